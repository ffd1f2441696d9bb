"""What an evaluation comes to: which model did best, and whether its lead could be chance."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from tallyml.evaluation.results import Evaluation, ModelResult

CONFIDENCE = 0.95
NOTABLE_AUC = 0.01
USEFUL_AUC, USEFUL_LIFT = 0.7, 1.5
FEWEST_ROWS = 10
"""A class with fewer is not called the weakest: its recall is mostly luck."""


@dataclass
class Verdict:
    leader: ModelResult
    """The best of the models, even where the baseline is better."""
    baseline: ModelResult
    guess: float
    """The score to beat: what can be had without the features."""
    wins: bool
    clearly: bool
    """Whether it beats the guess by more than chance would."""
    level: list[ModelResult]
    """The models with the same score."""
    close: list[ModelResult]
    """The others that it does not clearly beat."""
    weakest: int | None
    """The class of which it finds the smallest share."""
    rare_aside: bool
    """Whether it finds a still smaller share of some class with too few rows."""
    ranker: ModelResult | None
    """Another model, if that ranks rows notably better."""
    useful_ranker: ModelResult | None
    """The best at ranking the positive class, if that is of use."""


def verdict_on(found: Evaluation) -> Verdict:
    *models, baseline = found.models
    leader = max(models, key=found.score)
    level = [model for model in models if model is not leader and found.score(model) == found.score(leader)]
    behind = [model for model in models if found.score(model) < found.score(leader)]
    wins = found.score(leader) > found.best_guess
    if found.multilabel:  # Micro F1 comes without a spread.
        clearly, close = wins, []
    else:
        clearly = beats(leader, replace(baseline, measures={"accuracy": found.best_guess}), found.rows)
        close = [model for model in behind if not beats(leader, model, found.rows)]

    rows, recalls = leader.per_class["rows"], leader.per_class["recall"]
    judged = np.where(rows >= FEWEST_ROWS, recalls, np.inf)
    weakest = int(judged.argmin()) if np.isfinite(judged).sum() > 1 and judged.min() < 1 else None
    rare_aside = bool(np.any(recalls[rows > 0] < judged.min()))

    better = [model for model in models if model.auc >= max(leader.auc + NOTABLE_AUC, USEFUL_AUC)]
    ranker = max(better, key=lambda model: model.auc, default=None)
    useful = (ranker or leader) if _ranks_usefully(ranker or leader, found) else None
    return Verdict(leader, baseline, found.best_guess, wins, clearly, level, close, weakest, rare_aside, ranker, useful)


def _ranks_usefully(model: ModelResult, found: Evaluation) -> bool:
    """Well enough, and better than a random ranking of so few rows might."""
    if found.positive is None or not (model.auc >= USEFUL_AUC and model.lift >= USEFUL_LIFT):
        return False
    tested = model.per_class["rows"]
    share = tested[found.positive] / (model.rows if found.multilabel else tested.sum())
    rows = min(model.effective_rows, found.rows)  # Repeats test the same rows again.
    by_chance = 1 / math.sqrt(12 * rows * share * (1 - share))  # The standard deviation of a random ranking's AUC.
    return bool(rows * share >= FEWEST_ROWS and model.auc - 0.5 > 2 * by_chance)


def beats(one: ModelResult, other: ModelResult, rows: int) -> bool:
    """Among splits by Nadeau and Bengio's corrected t-test, as they share training rows; else by standard errors."""
    splits = len(one.split_accuracies)
    if splits > 1 and splits == len(other.split_accuracies):
        tested = max(one.rows, other.rows) / splits
        spread = float(np.std(np.subtract(one.split_accuracies, other.split_accuracies), ddof=1))
        # A few splits of a few rows may agree by luck, and one row of each could have gone the other way.
        one_row = splits / min(one.rows, other.rows)
        error = max(spread, one_row) * math.sqrt(1 / splits + tested / max(1, rows - tested))
        freedom = splits - 1
    else:
        error, freedom = math.hypot(one.accuracy_std, other.accuracy_std), max(1, min(one.rows, other.rows) - 1)
    return bool(one.accuracy - other.accuracy > stdtrit(freedom, (1 + CONFIDENCE) / 2) * error)
