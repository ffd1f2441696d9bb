"""Sums of floats that are the same in any order.

Each value is cut, at fixed binary places, into whole-number *digits*. Those add up with no rounding.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIGIT_BITS = 26
"""Leaves room in an int64 for 2^37 values a sum."""


class Sums:
    def __init__(self, size: int) -> None:
        self.size = size
        self._digits: dict[int, NDArray[np.int64]] = {}

    def add(self, positions: NDArray[Any], values: NDArray[Any]) -> None:
        """Add each finite value to the sum at its position."""
        rest = values.astype(np.float64)
        while largest := float(np.abs(rest).max(initial=0)):
            place = (math.frexp(largest)[1] - 1) // DIGIT_BITS * DIGIT_BITS
            digits = np.trunc(np.ldexp(rest, -place))
            np.add.at(self._at(place), positions, digits.astype(np.int64))
            rest -= np.ldexp(digits, place)

    def merge(self, other: Sums) -> Sums:
        for place, digits in other._digits.items():
            self._at(place)[:] += digits
        return self

    def totals(self) -> NDArray[np.float64]:
        totals = np.zeros(self.size)
        with np.errstate(over="ignore"):
            for place in sorted(self._digits):
                totals += np.ldexp(self._digits[place].astype(np.float64), place)
        return totals

    def _at(self, place: int) -> NDArray[np.int64]:
        if place not in self._digits:
            self._digits[place] = np.zeros(self.size, np.int64)
        return self._digits[place]
