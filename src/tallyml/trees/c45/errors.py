"""The pessimistic estimate of a leaf's errors, and the decision that rests on it."""

import math
from statistics import NormalDist

import numpy as np

from tallyml.base.jit import step
from tallyml.base.struct import I64, Struct
from tallyml.trees.rules import EPSILON

KEEP, CUT, RAISE = range(3)
SLACK = 0.1 + EPSILON


class Pessimism(Struct):
    n_classes: int
    scale: float
    confidence: float
    z: float


def pessimism_of(confidence: float, n_classes: int, unit: int) -> Pessimism:
    single = np.float32(confidence)  # As J48 holds it.
    z = NormalDist().inv_cdf(min(float(np.float32(1) - single), 1 - 1e-16))
    return Pessimism(n_classes=n_classes, scale=1 / unit, confidence=float(single), z=z)


@step
def _upper_errors(pessimism: Pessimism, rows: float, errors: float) -> float:
    """The upper confidence limit of the errors, where there is at least one."""
    if errors + 0.5 >= rows:
        return max(rows, errors)
    z, rate = pessimism.z, (errors + 0.5) / rows
    spread = z * math.sqrt(rate * (1 - rate) / rows + z * z / (4 * rows * rows))
    return rows * (rate + z * z / (2 * rows) + spread) / (1 + z * z / rows)


@step
def estimate(pessimism: Pessimism, counts: I64) -> float:
    weight = most = 0
    for label in range(pessimism.n_classes):
        weight, most = weight + counts[label], max(most, counts[label])
    rows, errors = weight * pessimism.scale, (weight - most) * pessimism.scale
    if rows < EPSILON:
        return 0.0
    if errors >= 1:
        return _upper_errors(pessimism, rows, errors)
    none: float = rows * (1 - pessimism.confidence ** (1 / rows))
    return errors + none + errors * (_upper_errors(pessimism, rows, 1.0) - 1 - none)


@step
def verdict(as_leaf: float, as_it_is: float, as_largest_branch: float) -> int:
    if as_leaf - as_it_is < SLACK and as_leaf - as_largest_branch < SLACK:
        return CUT
    return RAISE if as_largest_branch - as_it_is < SLACK else KEEP


@step
def largest_branch(pessimism: Pessimism, counts: I64, branches: int) -> int:
    """Of the children whose class counts lie in `counts`. Unlike other ties, this one goes to the last."""
    record, largest = 0.0, 0
    for branch in range(branches):
        weight = 0
        for label in range(pessimism.n_classes):
            weight += counts[branch * pessimism.n_classes + label]
        if record - weight * pessimism.scale < EPSILON:
            record, largest = weight * pessimism.scale, branch
    return largest
