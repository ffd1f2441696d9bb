"""Adding one model's rows to another's. Each may know classes, categories and columns that the other does not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.bayes.learners import DISTRIBUTIONS
from tallyml.bayes.model import BayesModel, Plan
from tallyml.bayes.moments import Moments
from tallyml.data.batch import Kind
from tallyml.data.schema import Column, Label
from tallyml.data.vocabulary import Vocabulary, categories_of


def distributions_of(model: BayesModel) -> dict[str, str]:
    pairs = zip(model.schema.features, model.plan.distributions.tolist(), strict=True)
    return {column.name: DISTRIBUTIONS[kind] for column, kind in pairs}


def merged(models: Sequence[BayesModel], classes: Sequence[Label] = ()) -> BayesModel:
    """The model of all their rows, which also knows `classes`. They have columns of the same names."""
    first = models[0].schema
    labels = list(dict.fromkeys([*(label for model in models for label in model.schema.classes), *classes]))
    if len({type(label) for label in labels}) > 1:
        raise TallyError(f"The classes {listed(labels, 10)} are of several types. Give every batch the same type.")
    columns = {column.name: column for column in first.columns}
    distributions: dict[str, str] = {}
    for model in models:
        columns |= {column.name: _union(columns[column.name], column) for column in model.schema.features}
        distributions |= distributions_of(model)
    schema = replace(
        first, columns=list(columns.values()), classes=labels if labels == first.classes else sorted(labels)
    )
    plan = Plan(schema, np.array([DISTRIBUTIONS.index(distributions[c.name]) for c in schema.features], np.int8))
    position = {column.name: index for index, column in enumerate(schema.features)}

    n = len(labels)
    weights, counts, sums = np.zeros(n), np.zeros((n, plan.first_category[-1])), np.zeros((n, len(plan.multinomial)))
    moments = Moments.none(n, len(plan.gaussian))
    for model in models:
        rows = np.array([*map(Vocabulary(schema.classes).code, model.schema.classes)])[:, None]
        features = np.array([position[column.name] for column in model.schema.features], np.int64)
        slots: list[int] = []
        for own, index in zip(model.plan.categorical, features[model.plan.categorical], strict=True):
            codes = map(Vocabulary(schema.features[index].categories).code, model.schema.features[own].categories)
            slots += [plan.first_category[plan.place[index]] + code for code in codes]
        weights[rows[:, 0]] += model.class_weights
        np.add.at(counts, (rows, np.array(slots, np.int64)), model.counts)
        sums[rows, plan.place[features[model.plan.multinomial]]] += model.sums
        widened, places = Moments.none(n, len(plan.gaussian)), plan.place[features[model.plan.gaussian]]
        for table, given in zip(widened, model.tallied, strict=True):
            table[rows, places] = given
        for feature, place in zip(model.plan.gaussian.tolist(), places.tolist(), strict=True):
            if (unit := schema.features[plan.gaussian[place]].unit) != model.schema.features[feature].unit:
                _rescale(widened, place, Fraction(1000) if unit == "ns" else Fraction(1, 1000))
        moments = moments.merge(widened)
    return BayesModel(plan, models[-1].alpha, weights, counts, moments, sums)


def renamed(model: BayesModel, names: Mapping[str, str]) -> BayesModel:
    columns = [replace(column, name=names.get(column.name, column.name)) for column in model.schema.columns]
    return replace(model, plan=Plan(replace(model.schema, columns=columns), model.plan.distributions))


def reweighted(model: BayesModel, factors: NDArray[np.float64], mean: float = 1.0) -> BayesModel:
    """With each class's rows weighted by a factor, and all scaled so that their total is `mean` times what it was."""
    scales = (factors * (mean * model.class_weights.sum() / (model.class_weights @ factors)))[:, None]
    moments = model.tallied._replace(weight=model.tallied.weight * scales, squares=model.tallied.squares * scales)
    return BayesModel(
        model.plan, model.alpha, model.class_weights * scales[:, 0], model.counts * scales, moments, model.sums * scales
    )


def _rescale(moments: Moments, place: int, factor: Fraction) -> None:
    """Put a column of dates into another unit."""
    for origins, means in zip(moments.origin, moments.mean, strict=True):
        exact = (Fraction(origins[place]) + Fraction(means[place])) * factor
        origins[place], means[place] = float(exact), float(exact - Fraction(float(exact)))
    moments.squares[:, place] *= float(factor**2)


def _union(earlier: Column, later: Column) -> Column:
    if earlier.kind == Kind.IGNORED or earlier == later:
        return later
    if earlier.kind != later.kind:
        raise TallyError(
            f"Column {later.name!r} was {earlier.kind} in earlier rows, and is {later.kind} in these. Give it one type."
        )
    if earlier.unit != later.unit:
        return earlier
    categories = earlier.categories
    if not set(later.categories) <= set(categories):
        categories = categories_of(dict.fromkeys([*categories, *later.categories], 1), False)
    return replace(earlier, categories=categories, wide_integer=earlier.wide_integer and later.wide_integer)
