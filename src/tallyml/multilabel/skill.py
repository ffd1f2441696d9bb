"""Whether labels can be learned, and which rows' labels do not fit, from each row's nearest other rows.

A label's forecast is its prior, moved towards its share among the row's neighbours. The prior and how far to move
are fitted on other folds than the row's. Skill is Brier's: the share of the prior's squared error that this removes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallyml.multilabel.similarity import hashed

FOLDS = 10
LEAST_SKILL = 0.02
FEWEST_ROWS = 5
"""With a label, and without it. Fewer can look skilled by luck, with no spread to show it."""
STANDARD_ERRORS = 2.5
"""A skill counts only if it is so far above zero: among many labels, some look skilled by luck."""


@dataclass(frozen=True)
class Learnability:
    rows: int
    """The size of the sample."""
    neighbors: int
    metric: str
    skill: float
    """Of all labels together."""
    learnable: bool
    label_skill: NDArray[np.float64]
    """NaN for a label that all or none of the sample has."""
    label_learnable: NDArray[np.bool_]


def _line(truth: NDArray[np.float64], shares: NDArray[np.float64], folds: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each fold, from the other folds: the prior, the mean share, and the slope."""
    sums = np.array([np.bincount(folds, own, FOLDS) for own in (None, truth, shares, shares**2, truth * shares)])
    others = sums.sum(axis=1, keepdims=True) - sums
    prior, mean, square, product = others[1:] / np.maximum(others[0], 1)
    slope = np.divide(product - prior * mean, square - mean**2, out=np.zeros(FOLDS), where=square - mean**2 > 1e-12)
    # A row is never its own neighbour, so where neighbours say nothing the slope leans below zero: that is no skill.
    return np.array([prior, mean, slope.clip(0, 2)])


def _judged(gains: NDArray[np.float64], error: float) -> tuple[float, bool]:
    skill, standard_error = gains.sum() / error, gains.std() * np.sqrt(len(gains)) / error
    return float(skill), bool(skill >= max(LEAST_SKILL, STANDARD_ERRORS * standard_error))


def learnability(marks: NDArray[np.int8], shares: NDArray[np.float32], neighbors: int, metric: str) -> Learnability:
    rows, width = marks.shape
    folds = (hashed(0, np.arange(rows)) % np.uint64(FOLDS)).astype(np.intp)
    skills, learnable, all_gains, all_error = np.full(width, np.nan), np.zeros(width, bool), np.zeros(rows), 0.0
    rarer = np.minimum(marks.sum(axis=0), rows - marks.sum(axis=0))
    enough = rarer >= FEWEST_ROWS
    for label in np.flatnonzero(rarer):
        truth, share = marks[:, label].astype(np.float64), shares[:, label].astype(np.float64)
        prior, mean, slope = _line(truth, share, folds)[:, folds]
        errors = (truth - prior) ** 2
        gains = errors - (truth - (prior + slope * (share - mean)).clip(0, 1)) ** 2
        skills[label], learnable[label] = _judged(gains, errors.sum())
        learnable[label] &= enough[label]
        all_gains, all_error = all_gains + gains, all_error + errors.sum()
    skill, verdict = _judged(all_gains, all_error) if all_error else (0.0, False)
    return Learnability(rows, neighbors, metric, skill, verdict and bool(enough.any()), skills, learnable)


def misfits(marks: NDArray[np.int8], shares: NDArray[np.float32]) -> NDArray[np.float64]:
    """From 0, where all neighbours have just the row's labels, to 1, where they agree on others.

    A third of it compares the whole sets, which finds swapped and missing labels. The rest is the worst single
    label, which finds a stray one. Square roots credit a label that only a few neighbours have: it is plausible.
    """
    support = np.sqrt(shares)
    sizes = marks.sum(axis=1) + shares.sum(axis=1, dtype=np.float64)
    apart = np.maximum(sizes - 2 * (marks * support).sum(axis=1, dtype=np.float64), 0) / np.maximum(sizes, 1)
    return (apart + 2 * np.where(marks, 1 - support, shares**2).max(axis=1)) / 3  # type: ignore[no-any-return]
