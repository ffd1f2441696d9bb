"""Row and class weights as integers, so that counts add up to the same in any order."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Labels
from tallyml.data.schema import Label
from tallyml.data.vocabulary import Vocabulary, plain

TOTAL_BITS = 62
ClassWeight = Mapping[Any, float] | str | None
Exact = Fraction | int
"""Whole numbers stay `int`, which adds up far sooner."""


def exact_sums(labels: Labels, weights: NDArray[np.float64] | None, power: int = 1) -> Counter[Any]:
    """Each class's sum of a power of its weights, as a fraction: a float sum would depend on the rows' order."""
    values = labels.listed()
    if weights is None:
        return +Counter(dict(zip(values, labels.counts, strict=True)))
    mantissas, exponents = np.frexp(weights)
    exponents *= power
    whole = (mantissas**power * 2**53).astype(np.int64)
    groups, group = np.unique(labels.codes.astype(np.int64) * 8192 + exponents + 4096, return_inverse=True)
    high, low = np.zeros((2, len(groups)), np.int64)
    np.add.at(high, group, whole >> 26)
    np.add.at(low, group, whole & (2**26 - 1))
    sums: Counter[Any] = Counter()
    for key, upper, lower in zip(groups.tolist(), high.tolist(), low.tolist(), strict=True):
        sums[values[key // 8192]] += ((upper << 26) + lower) * Fraction(2) ** (key % 8192 - 4096 - 53)
    return sums


def finest_unit(total: int) -> int:
    """The largest power of two by which `total` can be multiplied and stay under 2^62."""
    return 1 << max(0, TOTAL_BITS - total.bit_length())


def check_class_weight(class_weight: ClassWeight) -> None:
    if isinstance(class_weight, Mapping):
        if all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in class_weight.values()):
            return
    elif class_weight in (None, "balanced"):
        return
    raise TallyError(f"class_weight must be 'balanced' or map classes to weights of 0 or more, not {class_weight!r}.")


def class_factors(class_weight: ClassWeight, classes: list[Label], sums: list[Exact]) -> list[Exact]:
    if class_weight == "balanced":
        return [Fraction(1, total) if total else 1 for total in sums]
    factors: list[Exact] = [1] * len(classes)
    if isinstance(class_weight, Mapping):
        vocabulary = Vocabulary(classes)
        codes = {label: vocabulary.code(plain(label)) for label in class_weight}
        unknown = [label for label, code in codes.items() if code < 0 and class_weight[label]]
        # A fold may lack a class. That is harmless, and no misspelling, if every class in it has a weight.
        if unknown and len(set(codes.values()) - {min(codes.values())}) < len(classes):
            raise TallyError(f"class_weight names {listed(unknown)}, but the classes are {listed(classes, 10)}.")
        for label, code in codes.items():
            if code >= 0:
                factors[code] = Fraction(float(class_weight[label]))
    return factors


@dataclass
class Weighting:
    """Turns a row's weight and class into a whole number of units."""

    unit: int
    """How many units one row weighs, on average."""
    repeats: bool
    """Whether the row weights are whole numbers, which act as repeated rows."""
    divisors: NDArray[np.float64] | None
    """By class: the row weight that comes to one row. None if nothing is scaled."""
    total: int
    """The weight of all rows, in rows."""

    @classmethod
    def of(cls, sums: list[Exact], factors: list[Exact], rows: int, whole: bool) -> Weighting:
        repeats = whole and sum(sums) < 2**53
        total = int(sum(sums)) if repeats else rows
        if repeats and len({factor for factor, weight in zip(factors, sums, strict=True) if weight}) <= 1:
            return cls(1, True, None, total)
        mean = sum(weight * factor for weight, factor in zip(sums, factors, strict=True)) / Fraction(total)
        divisors = [
            float(min(mean / factor, Fraction(np.finfo(float).max))) if factor else np.inf for factor in factors
        ]
        return cls(finest_unit(total), repeats, np.array(divisors), total)

    def evidence(self, sums: list[Exact], squares: list[Exact]) -> NDArray[np.float64]:
        """By class, how many independent rows a row's worth of weight stands for (Kish's effective sample size)."""
        if self.divisors is None:
            return np.ones(len(sums))
        each = [
            1 if self.repeats or not total else float(total / square)
            for total, square in zip(sums, squares, strict=True)
        ]
        return np.array([float(f"{value:.12g}") for value in np.nan_to_num(self.divisors * each, posinf=1)])

    def __call__(self, labels: NDArray[np.int32], weights: NDArray[np.float64] | None) -> NDArray[np.int64] | None:
        if self.divisors is None:
            return None if weights is None else weights.astype(np.int64)
        scaled = (1.0 if weights is None or self.repeats else weights) / self.divisors[labels]
        units: NDArray[np.int64] = np.maximum(np.rint(scaled * self.unit), 1).astype(np.int64)
        return units * weights.astype(np.int64) if weights is not None and self.repeats else units
