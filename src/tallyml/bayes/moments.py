"""Means and variances by class, which merge without losing digits (Chan, Golub and LeVeque, 1979)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Moments(NamedTuple):
    """All are classes by columns, unless the classes share one `origin` for each column."""

    origin: Floats
    """Near the mean, which counts from it, so that neither a large offset nor an outlier costs it any digits."""
    weight: Floats
    mean: Floats
    squares: Floats
    """The weighted sum of the squared distances from the mean."""

    @classmethod
    def none(cls, n_classes: int, n_columns: int) -> Moments:
        return cls(*np.zeros((4, n_classes, n_columns)))

    @np.errstate(all="ignore")  # Overflow is reported by column, once all is added up.
    def merge(self, other: Moments) -> Moments:
        swap = other.weight > self.weight
        heavy, light = (
            Moments(*(np.where(swap, b, a) for a, b in zip(*pair, strict=True)))
            for pair in [(self, other), (other, self)]
        )
        weight = self.weight + other.weight
        share = ratio(light.weight, weight)
        step = np.where(share > 0, (light.origin - heavy.origin) + (light.mean - heavy.mean), 0)
        squares = self.squares + other.squares + step * (step * (heavy.weight * share))
        origin, mean = two_sum(heavy.origin, heavy.mean + step * share)
        return Moments(origin, weight, mean, squares)

    @np.errstate(all="ignore")
    def with_shared_origins(self) -> Moments:
        """From the origin that is nearest to zero, every class's mean has at least the digits of a float64."""
        if self.origin.ndim == 1:
            return self
        nearest = np.where(self.weight > 0, abs(self.origin), np.inf).argmin(axis=0)
        origin = np.take_along_axis(self.origin, nearest[None], 0)[0]
        return self._replace(origin=origin, mean=np.where(self.weight > 0, (self.origin - origin) + self.mean, 0))

    @np.errstate(all="ignore")
    def pooled(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes."""
        shares = ratio(self.weight, self.weight.sum(axis=0))
        # Counting from one class's mean leaves a constant column with no rounding error for a variance.
        anchor = np.take_along_axis(self.mean, self.weight.argmax(axis=0)[None], 0)[0]
        apart = np.where(shares > 0, self.mean - anchor, 0)
        mean = (shares * apart).sum(axis=0)
        return anchor + mean, (shares * (ratio(self.squares, self.weight) + (apart - mean) ** 2)).sum(axis=0)


@np.errstate(all="ignore")
def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The sum, and what rounding took from it (Knuth)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)  # type: ignore[no-any-return]
