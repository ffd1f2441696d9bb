"""How well one class's probabilities rank the rows: a tally of the weight at each distinct probability."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
HALF = np.float64(0.5).view(np.int64)
ALL_BITS = 63
LIFT_SHARE = 0.1
MOST_POINTS = 400


class Counts(NamedTuple):
    keys: NDArray[np.int64]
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


def _keys(probabilities: Floats) -> NDArray[np.int64]:
    """Distinct and in the same order, and nearly in proportion to the log of the odds."""
    clipped = np.clip(probabilities, 0, 1) + 0.0
    return np.where(clipped <= 0.5, clipped.view(np.int64) - HALF, HALF - (1 - clipped).view(np.int64))


def _rounded(keys: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """Toward zero, to so many significant bits."""
    if bits == ALL_BITS:
        return keys
    sizes = np.abs(keys)
    dropped = np.maximum(np.frexp(sizes >> 10)[1] + 10 - bits, 0)  # Shifted, so that it is exact as a float.
    return np.sign(keys) * (sizes >> dropped << dropped)  # type: ignore[no-any-return]


def _summed(counts: Counts) -> Counts:
    """Of sorted keys, each once."""
    if not len(counts.keys):
        return counts
    starts = np.flatnonzero(np.append(True, counts.keys[1:] != counts.keys[:-1]))
    return Counts(counts.keys[starts], np.add.reduceat(counts.hits, starts), np.add.reduceat(counts.others, starts))


class Ranking:
    """Past `most` probabilities, it rounds their keys as little as it must, which is the same in any order."""

    def __init__(self, probabilities: Floats, hits: NDArray[np.bool_], weights: Floats | None, most: int) -> None:
        self._most, self._bits = most, ALL_BITS
        order = np.argsort(keys := _keys(probabilities))
        sizes: Any = 1.0 if weights is None else weights[order]
        self._parts = [_summed(Counts(keys[order], own := hits[order] * sizes, sizes - own))]
        self._waiting = 0

    def add(self, other: Ranking) -> None:
        self._bits = min(self._bits, other._bits)
        self._parts += other._parts
        self._waiting += sum(len(part.keys) + 64 for part in other._parts)
        if self._waiting > max(len(self._parts[0].keys), 1024):  # Seldom enough to cost each part little.
            self._merged()

    def _merged(self) -> Counts:
        keys, hits, others = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(keys := _rounded(keys, self._bits), kind="stable")
        counts = _summed(Counts(keys[order], hits[order], others[order]))
        if len(counts.keys) > self._most:

            def distinct(bits: int) -> int:
                return 1 + int(np.count_nonzero(np.diff(_rounded(counts.keys, bits))))

            if self._bits == ALL_BITS:
                self._bits = bisect_right(range(1, ALL_BITS), self._most, key=distinct)
            while distinct(self._bits) > self._most:
                self._bits -= 1
            counts = _summed(counts._replace(keys=_rounded(counts.keys, self._bits)))
        self._parts, self._waiting = [counts], 0
        return counts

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
        return measures, curves, self._bits == ALL_BITS
