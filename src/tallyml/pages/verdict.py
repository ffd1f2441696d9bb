"""What an evaluation comes to: which model did best, and whether its lead could be chance."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from tallyml.evaluation.results import Evaluation, ModelResult

CONFIDENCE = 0.95
NOTABLE_AUC = 0.01
FEWEST_ROWS = 10
"""A class with fewer is not called the weakest: its recall is mostly luck."""


@dataclass
class Verdict:
    leader: ModelResult
    """The best of the models, even where the baseline is better."""
    baseline: ModelResult
    wins: bool
    clearly: bool
    """Whether it beats the baseline by more than chance would."""
    close: list[ModelResult]
    """The models that it does not clearly beat."""
    weakest: int | None
    """The class of which it finds the smallest share."""
    ranker: ModelResult | None
    """Another model, if that ranks rows notably better."""


def verdict_on(found: Evaluation) -> Verdict:
    *models, baseline = found.models
    leader = max(models, key=lambda model: model.measures["micro_f1" if found.multilabel else "accuracy"])
    wins = found.best is not baseline
    recalls = np.where(leader.per_class["rows"] >= FEWEST_ROWS, leader.per_class["recall"], np.inf)
    weakest = int(recalls.argmin()) if np.isfinite(recalls).sum() > 1 and recalls.min() < 1 else None
    ranking = [model for model in models if model.auc >= leader.auc + NOTABLE_AUC]
    ranker = max(ranking, key=lambda model: model.auc, default=None)
    if found.multilabel:  # Micro F1 comes without a spread.
        return Verdict(leader, baseline, wins, wins, [], weakest, ranker)
    close = [model for model in models if model is not leader and not beats(leader, model, found.rows)]
    return Verdict(leader, baseline, wins, beats(leader, baseline, found.rows), close, weakest, ranker)


def beats(one: ModelResult, other: ModelResult, rows: int) -> bool:
    """Among splits by Nadeau and Bengio's corrected t-test, as they share training rows; else by standard errors."""
    splits = len(one.split_accuracies)
    if splits > 1 and splits == len(other.split_accuracies):
        tested = max(one.rows, other.rows) / splits
        spread = float(np.std(np.subtract(one.split_accuracies, other.split_accuracies), ddof=1))
        # A few splits of a few rows may agree by luck, and one row of each could have gone the other way.
        error = max(spread, 1 / tested) * math.sqrt(1 / splits + tested / max(1, rows - tested))
        freedom = splits - 1
    else:
        error, freedom = math.hypot(one.accuracy_std, other.accuracy_std), max(1, min(one.rows, other.rows) - 1)
    return bool(one.accuracy - other.accuracy > stdtrit(freedom, (1 + CONFIDENCE) / 2) * error)
