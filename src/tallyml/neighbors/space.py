"""The distance between two rows. Every result is decided by the functions here, in float64.

A number adds its scaled difference, a category adds 0 or 1, and a gap on either side adds 1 (HEOM; Wilson
and Martinez, 1997). Terms add up in the order of the columns. A Euclidean distance stays squared until
it is reported.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import as_int, inline, step
from tallyml.base.struct import F64, I32, I64, U8, Struct
from tallyml.data.batch import Kind
from tallyml.data.schema import Schema
from tallyml.neighbors.learners import COSINE, EUCLIDEAN, MANHATTAN, METRICS
from tallyml.neighbors.rows import compressed

CELLS_AT_ONCE = 2**18
LONG_ROW = 32
NEARLY_PARALLEL = 2.0**-20
"""Below this, 1 - cosine has cancelled, and is taken anew as half the squared distance between rows of length 1."""
PARALLEL = 2.0**-96
"""What rounding alone can put between such rows."""


class Space(Struct):
    metric: int
    width: int
    has_low_bits: int
    categorical: U8
    low_bits: I64  # The column that holds a feature's low bits, or 0.
    divisor: F64
    scale: F64  # Infinite for a constant column, which so adds nothing.


def wide_features(schema: Schema) -> NDArray[np.int64]:
    return np.flatnonzero(schema.features.wide_integer)


def space_of(schema: Schema, metric: str, scales: NDArray[np.float64]) -> Space:
    width, wide = len(schema.features), wide_features(schema)
    categorical = schema.features.of_kind(Kind.CATEGORICAL)
    scale = np.where(categorical, 1, np.where(scales > 0, scales, np.inf))
    space = Space(metric=METRICS.index(metric), width=width, categorical=categorical, scale=scale)
    # For the cosine, `placed` scales the rows, and their low bits do not count.
    space.divisor, space.low_bits = np.ones(width) if space.metric == COSINE else scale, np.zeros(width)
    if space.metric != COSINE:
        space.low_bits[wide], space.has_low_bits = width + np.arange(len(wide)), len(wide)
    return space


@np.errstate(all="ignore")
def placed(space: Space, matrix: Any) -> Any:
    """Rows as distances read them. For the cosine, a row's numbers are scaled and then brought to length 1."""
    if space.metric != COSINE:
        return matrix
    if isinstance(matrix, np.ndarray) and len(matrix) > (step_rows := max(1, CELLS_AT_ONCE // space.width)):
        whole = np.empty((len(matrix), space.width))
        for first in range(0, len(matrix), step_rows):
            whole[first : first + step_rows] = placed(space, matrix[first : first + step_rows])
        return whole
    unit = compressed(matrix[:, : space.width])
    numbers = np.flatnonzero((space.categorical[unit.indices] == 0) & ~np.isnan(unit.data))
    row = np.repeat(np.arange(unit.shape[0]), np.diff(unit.indptr))[numbers]
    values = np.nan_to_num(unit.data[numbers] / space.scale[unit.indices[numbers]])
    largest = np.full(unit.shape[0], 5e-324)
    np.maximum.at(largest, row, np.abs(values))
    values /= largest[row]  # Or their squares might overflow.
    unit.data[numbers] = values / np.sqrt(np.maximum(np.bincount(row, values**2, unit.shape[0]), 1))[row]
    return unit.toarray() if isinstance(matrix, np.ndarray) else unit


@inline
def _term(metric: int, categorical: int, divisor: float, x: float, y: float, low: float) -> float:
    """With no branch, so that a loop of these can be vectorised. `low` is the difference of the low bits."""
    difference = ((x - y) + low) / divisor
    term = abs(difference) if metric == MANHATTAN else difference * difference
    term = -x * y if metric == COSINE else term
    term = 1.0 if (x != x) | (y != y) else term
    return np.float64(x != y) if categorical else term


@inline
def term(space: Space, column: int, x: float, y: float) -> float:
    """What a column of sparse rows adds."""
    return _term(space.metric, space.categorical[column], space.divisor[column], x, y, 0.0)


@step
def _dense_total(space: Space, metric: int, x: Any, y: Any, terms: F64) -> float:
    categorical, divisor, total = space.categorical, space.divisor, 0.0
    if space.width >= LONG_ROW and not space.has_low_bits:
        for column in range(space.width):
            terms[column] = _term(metric, categorical[column], divisor[column], np.float64(x[column]), y[column], 0.0)
        for column in range(space.width):
            total += terms[column]
        return total
    for column in range(space.width):
        at = space.low_bits[column]
        low = x[at] - y[at] if at else 0.0
        total += _term(metric, categorical[column], divisor[column], np.float64(x[column]), y[column], low)
    return total


@inline
def _halved(squares: float) -> float:
    return squares / 2 if squares > PARALLEL else 0.0


@step
def dense_distance(space: Space, x: Any, y: Any, terms: F64) -> float:
    """`terms` is scratch, for each column."""
    total = _dense_total(space, space.metric, x, y, terms)
    if space.metric != COSINE:
        return total
    return 1 + total if 1 + total >= NEARLY_PARALLEL else _halved(_dense_total(space, as_int(EUCLIDEAN), x, y, terms))


class Sparse(Struct):
    """A CSR or CSC matrix."""

    start: I64
    index: I32
    data: F64


def sparse_of(matrix: Any) -> Sparse:
    return Sparse(start=matrix.indptr, index=matrix.indices, data=matrix.data)


@step
def _sparse_total(space: Space, metric: int, xs: Sparse, x: int, ys: Sparse, y: int) -> float:
    i, i_end, j, j_end, total = xs.start[x], xs.start[x + 1], ys.start[y], ys.start[y + 1], 0.0
    while i < i_end or j < j_end:
        left, right = xs.index[i] if i < i_end else space.width, ys.index[j] if j < j_end else space.width
        column = min(left, right)
        a, b = xs.data[i] if left == column else 0.0, ys.data[j] if right == column else 0.0
        total += _term(metric, space.categorical[column], space.divisor[column], a, b, 0.0)
        i, j = i + (left == column), j + (right == column)
    return total


@step
def sparse_distance(space: Space, xs: Sparse, x: int, ys: Sparse, y: int) -> float:
    total = _sparse_total(space, space.metric, xs, x, ys, y)
    if space.metric != COSINE:
        return total
    return 1 + total if 1 + total >= NEARLY_PARALLEL else _halved(_sparse_total(space, as_int(EUCLIDEAN), xs, x, ys, y))
