"""Means and variances by class, which merge without losing digits (Chan, Golub and LeVeque, 1979)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Moments(NamedTuple):
    """All but `origin` are classes by columns."""

    origin: Floats
    """One of each column's values. Means count from it, so that a large offset costs them no digits."""
    weight: Floats
    mean: Floats
    squares: Floats
    """The weighted sum of the squared distances from the mean."""

    @classmethod
    def none(cls, n_classes: int, n_columns: int) -> Moments:
        return cls(np.zeros(n_columns), *np.zeros((3, n_classes, n_columns)))

    @np.errstate(all="ignore")  # Overflow is reported by column, once all is added up.
    def merge(self, other: Moments) -> Moments:
        origin = np.where(self.weight.any(axis=0), self.origin, other.origin)
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)
        step = np.where(share > 0, (other.origin - origin) + other.mean - self.mean, 0)
        squares = self.squares + other.squares + step * (step * (self.weight * share))
        return Moments(origin, weight, self.mean + step * share, squares)

    @np.errstate(all="ignore")
    def pooled(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes."""
        shares = ratio(self.weight, self.weight.sum(axis=0))
        # Counting from one class's mean leaves a constant column with no rounding error for a variance.
        anchor = np.take_along_axis(self.mean, self.weight.argmax(axis=0)[None], 0)[0]
        apart = np.where(shares > 0, self.mean - anchor, 0)
        mean = (shares * apart).sum(axis=0)
        return anchor + mean, (shares * (ratio(self.squares, self.weight) + (apart - mean) ** 2)).sum(axis=0)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)  # type: ignore[no-any-return]
