"""How well one class's probabilities rank the rows: a tally of the weight at each distinct probability."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
HALF = np.float64(0.5).view(np.uint64)
LIFT_SHARE = 0.1
MOST_POINTS = 400


class Counts(NamedTuple):
    keys: NDArray[np.uint64]
    hits: Floats
    """The weight of the class's rows."""
    others: Floats


@dataclass
class Curves:
    """Points to join by straight lines."""

    false_rate: Floats
    true_rate: Floats
    """With `false_rate`, the ROC curve."""
    share: Floats
    lift: Floats
    """How much commoner the class is in that `share` of the likeliest rows than in all."""


def _keys(probabilities: Floats) -> NDArray[np.uint64]:
    """In the same order. Dropping their last bits merges as little near 1 as it does near 0."""
    clipped = np.clip(probabilities, 0, 1) + 0.0
    return np.where(clipped <= 0.5, clipped.view(np.uint64), 2 * HALF - (1 - clipped).view(np.uint64))


def _summed(counts: Counts) -> Counts:
    """Of sorted keys, each once."""
    if not len(counts.keys):
        return counts
    starts = np.flatnonzero(np.append(True, counts.keys[1:] != counts.keys[:-1]))
    return Counts(counts.keys[starts], np.add.reduceat(counts.hits, starts), np.add.reduceat(counts.others, starts))


class Ranking:
    """Past `most` probabilities, it drops as few of their last bits as it must, which is the same in any order."""

    def __init__(self, probabilities: Floats, hits: NDArray[np.bool_], weights: Floats | None, most: int) -> None:
        self._most, self._dropped = most, 0
        order = np.argsort(keys := _keys(probabilities))
        sizes: Any = 1.0 if weights is None else weights[order]
        self._parts = [_summed(Counts(keys[order], own := hits[order] * sizes, sizes - own))]
        self._waiting = 0

    def add(self, other: Ranking) -> None:
        self._dropped = max(self._dropped, other._dropped)
        self._parts += other._parts
        self._waiting += sum(len(part.keys) + 64 for part in other._parts)
        if self._waiting > max(len(self._parts[0].keys), 1024):  # Seldom enough to cost each part little.
            self._merged()

    def _merged(self) -> Counts:
        keys, hits, others = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(keys := self._coarse(keys), kind="stable")
        counts = _summed(Counts(keys[order], hits[order], others[order]))
        if len(counts.keys) > self._most:
            changes = counts.keys[1:] ^ counts.keys[:-1]
            self._dropped = int(np.partition(changes, -self._most)[-self._most]).bit_length()
            counts = _summed(counts._replace(keys=self._coarse(counts.keys)))
        self._parts, self._waiting = [counts], 0
        return counts

    def _coarse(self, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return keys >> np.uint64(self._dropped) << np.uint64(self._dropped)

    def judged(self) -> tuple[dict[str, float], Curves | None, bool]:
        """The measures, NaN where no row or every row is of the class; the curves; and whether they are exact."""
        _, hits, others = self._merged()
        found, wrong = (np.append(0, np.cumsum(weights[::-1])) for weights in (hits, others))
        if not (found[-1] and wrong[-1]):
            return dict.fromkeys(("auc", "average_precision", "lift"), np.nan), None, True
        true_rate, false_rate, share = found / found[-1], wrong / wrong[-1], (found + wrong) / (found[-1] + wrong[-1])
        measures = {
            "auc": float(np.trapezoid(true_rate, false_rate)),
            "average_precision": float(np.sum(np.diff(true_rate) * found[1:] / (found + wrong)[1:])),
            # Tied rows are called in random order, so the cut may fall among them.
            "lift": float(np.interp(LIFT_SHARE, share, true_rate)) / LIFT_SHARE,
        }
        steps = np.searchsorted(true_rate + false_rate, np.linspace(0, 2, MOST_POINTS // 2))
        shown, shares = np.unique(np.append(steps, np.maximum(steps - 1, 0))), np.linspace(0.01, 1, 100)
        curves = Curves(false_rate[shown], true_rate[shown], shares, np.interp(shares, share, true_rate) / shares)
        return measures, curves, not self._dropped
