"""What a Naive Bayes model has learned, with the columns that tell the most first."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, ndtr, rel_entr

from tallyml.bayes.learners import CATEGORICAL
from tallyml.bayes.model import BayesModel
from tallyml.data.schema import Column
from tallyml.data.vocabulary import spell, spell_date

Floats = NDArray[np.float64]
EDGES = np.array([-np.inf, *np.linspace(-4, 4, 33), np.inf])
"""Of the bins into which a Gaussian column is cut, in deviations from its mean."""
MOST_CLASSES, MOST_VALUES, MOST_WORDS = 8, 8, 10


@dataclass
class Profile:
    """One column by class."""

    name: str
    bells: list[tuple[str, str]]
    """For a Gaussian column, each class's mean and deviation."""
    values: list[tuple[str, list[float]]]
    """For a categorical column, the commonest values, each with its probability in each class."""
    more: int = 0


def information(model: BayesModel) -> Floats:
    """By feature: the share of the class's entropy that it alone removes, by the model's own distributions."""
    plan, priors, found = model.plan, model.priors, np.zeros(len(model.schema.features))
    if len(plan.categorical):
        found[plan.categorical] = np.add.reduceat(_told(priors, model.category_probabilities), plan.first_category[:-1])
    (means, deviations), (mean, variance) = model.bells, model.moments.pooled()
    with np.errstate(all="ignore"):  # Constant columns have no deviation.
        for low, high in pairwise(EDGES):
            below, above = (ndtr((mean + edge * np.sqrt(variance) - means) / deviations) for edge in (low, high))
            found[plan.gaussian] += _told(priors, above - below)
    return np.where(model.skipped, 0, np.nan_to_num(found).clip(0)) / (float(entr(priors).sum()) or 1)


def _told(priors: Floats, likelihoods: Floats) -> Floats:
    """What each value adds to the mutual information."""
    joint = priors[:, None] * likelihoods
    terms: Floats = rel_entr(joint, priors[:, None] * joint.sum(axis=0))
    return np.where(np.isfinite(terms), terms, 0).sum(axis=0)


def largest_classes(model: BayesModel) -> list[int]:
    return sorted(np.argsort(-model.priors, kind="stable")[:MOST_CLASSES].tolist())


def profile(model: BayesModel, index: int) -> Profile:
    column, place, classes = model.schema.features[index], model.plan.place[index], largest_classes(model)
    if model.plan.distributions[index] == CATEGORICAL:
        own = model.category_probabilities[:, slice(*model.plan.first_category[place : place + 2])]
        common = sorted(np.argsort(-(model.priors @ own), kind="stable")[:MOST_VALUES].tolist())
        values = [(column.categories[code], own[classes, code].tolist()) for code in common]
        return Profile(column.name, [], values, len(column.categories) - len(values))
    means, deviations = (values[classes, place] for values in model.bells)
    bells = zip((model.moments.origin[place] + means).tolist(), deviations.tolist(), strict=True)
    return Profile(column.name, [_bell(column, *bell, float(deviations.max())) for bell in bells], [])


def _bell(column: Column, mean: float, deviation: float, widest: float) -> tuple[str, str]:
    if column.unit:
        second = 1e9 if column.unit == "ns" else 1e6
        moment = np.datetime64(round(min(max(mean / second, -1e18), 1e18)), "s")
        return spell_date(moment), f"{deviation / second / 86400:,.3g} days"
    if not 1e-6 < widest < 1e12 or abs(mean) > 1e15:
        return f"{mean:.6g}", f"{deviation:.3g}"
    digits = max(0, 2 - int(np.floor(np.log10(widest))))
    return f"{mean:z,.{digits}f}", f"{deviation:,.{digits}f}"


def marking_words(model: BayesModel, most: int) -> list[tuple[str, list[str]]]:
    """For each of the largest classes, the counted columns that speak most for it."""
    if not len(model.plan.multinomial):
        return []
    overall, found = model.priors @ model.word_probabilities, []
    for label in sorted(np.argsort(-model.priors, kind="stable")[:most].tolist()):
        weights = rel_entr(model.word_probabilities[label], overall)
        best = [place for place in np.argsort(-weights, kind="stable")[:MOST_WORDS] if weights[place] > 0]
        names = [model.schema.features[index].name for index in model.plan.multinomial[best]]
        found.append((spell(model.schema.classes[label]), names))
    return found
