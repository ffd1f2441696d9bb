"""What sets one tree learner apart from another, in the form that kernels read.

Counts are integers, in units of weight. A *cost* is a weight times an impurity, in rows and natural
logarithms: the thesis' equation 6. Splits minimise the cost of their branches.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import inline, kernel, step
from tallyml.base.struct import F64, Struct

ENTROPY, GAIN_RATIO, GINI, C45 = range(4)
"""Criteria."""
GAP_BRANCH, GAP_SHARED, GAP_SIDE = range(3)
"""Where rows with a gap go: to a branch of their own, to every branch in part, or to the better side."""

TIE = 1e-12
"""Scores this close, per unit of a node's weight, are equal."""
EPSILON = 1e-6
"""C4.5's slack on weights and gains."""
NO_DEPTH_LIMIT = 2**62
LARGEST_TABLE_BITS = 17


@dataclass(frozen=True)
class Policy:
    n_classes: int
    unit: int = 1
    """The weight of one row: a power of two."""
    criterion: int = ENTROPY
    gaps: int = GAP_BRANCH
    min_leaf: float = 1
    max_depth: int | None = None
    purity: float = 1.0
    least_subtree: float = 0.0
    """For pruning by description length: a node whose classes take no more nats than this is a leaf."""
    evidence: tuple[float, ...] = ()
    """And by class, the independent rows that a row's worth of weight stands for."""
    many_values: float = math.inf
    """For C4.5: a column with so many categories is left out of the average gain."""
    max_features: int | None = None
    """How many columns a node draws at a time, until they give a split. None for all at once."""


class Rules(Struct):
    n_classes: int
    criterion: int
    gaps: int
    min_leaf: int  # In units.
    min_rows: float  # The same in rows.
    max_depth: int
    purity: float
    least_subtree: float
    evidence: F64  # By class, for a unit.
    many_values: float
    max_features: int  # 0 for all.
    unit_bits: int
    scale: float  # Rows per unit.
    phi_size: int
    phi: F64  # x log x of whole numbers.


def rules_of(policy: Policy, rows: int) -> Rules:
    phi = _phi_table(min(max(rows.bit_length(), 12), LARGEST_TABLE_BITS))
    # Scaled weights are rounded: three thirds must still make a row.
    min_leaf = math.ceil(policy.min_leaf * policy.unit * (1 - TIE))
    if policy.criterion == C45:
        min_leaf = int((policy.min_leaf - EPSILON) * policy.unit) + 1
    return Rules(
        n_classes=policy.n_classes,
        criterion=policy.criterion,
        gaps=policy.gaps,
        min_leaf=min(min_leaf, 2**62),
        max_depth=min(NO_DEPTH_LIMIT if policy.max_depth is None else policy.max_depth, NO_DEPTH_LIMIT),
        min_rows=policy.min_leaf,
        purity=policy.purity,
        least_subtree=policy.least_subtree,
        evidence=np.array(policy.evidence) / policy.unit,
        many_values=policy.many_values,
        max_features=policy.max_features or 0,
        unit_bits=policy.unit.bit_length() - 1,
        scale=1 / policy.unit,
        phi_size=len(phi),
        phi=phi,
    )


@cache
def _phi_table(bits: int) -> NDArray[np.float64]:
    table = np.zeros(2**bits)
    _fill_phi(table)
    return table


@kernel
def _fill_phi(table: NDArray[np.float64]) -> None:
    # Not NumPy's log: the table must agree with `phi` to the last bit.
    for x in range(1, len(table)):
        table[x] = x * math.log(x)


@inline
def phi(rules: Rules, count: int) -> float:
    whole = count >> rules.unit_bits
    if whole < rules.phi_size and whole << rules.unit_bits == count:
        return rules.phi[whole]  # type: ignore[no-any-return]
    x = count * rules.scale
    return x * math.log(x)


@inline
def term(rules: Rules, count: int) -> float:
    """What one class's count takes off a cost."""
    return (count * rules.scale) ** 2 if rules.criterion == GINI else phi(rules, count)


@inline
def cost_of(rules: Rules, weight: int, terms: float) -> float:
    """The cost of a set of rows, from its weight and the sum of its classes' terms."""
    if rules.criterion == GINI:
        return weight * rules.scale - terms / (weight * rules.scale) if weight else 0.0
    return phi(rules, weight) - terms


@step
def least_side(rules: Rules, known: int) -> int:
    """The weight that a threshold must leave on each side, of `known` in all."""
    share = 0.1 * known * rules.scale / rules.n_classes
    if rules.criterion != C45 or share - rules.min_rows < EPSILON:
        return rules.min_leaf
    return int((min(share, 25.0) - EPSILON) / rules.scale) + 1
