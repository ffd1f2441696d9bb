"""Searching sparse rows through each column's list of entries.

A distance is the point's from zero, plus the query's, plus a correction for each column that both store.
That sum cancels, so it is only a sieve, with the slack of `sieve.py` at the precision of float64.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel, step
from tallyml.base.struct import F64, I64, U8
from tallyml.neighbors.found import Heaps, Points, offer
from tallyml.neighbors.learners import COSINE, MANHATTAN
from tallyml.neighbors.space import Space, Sparse, sparse_distance, sparse_of, term


class Postings:
    def __init__(self, space: Space, matrix: Any, rows: NDArray[np.int64]) -> None:
        distinct = matrix if len(rows) == matrix.shape[0] else matrix[rows]
        # The columns in which a correction is a multiple of x y, with no fear that its factor underflows.
        self.products = (space.categorical == 0) & (space.divisor > 1e-100) & (space.divisor < 1e100)
        self.products[distinct.indices[np.isnan(distinct.data)]] = False
        self.products &= space.metric != MANHATTAN
        self.space, self.by_point, self.by_column = space, sparse_of(distinct), sparse_of(distinct.tocsc())
        self.sizes = np.empty(len(rows))
        _measure(space, self.by_point, self.sizes)
        self.nbytes = 32 * distinct.nnz + 16 * len(rows) + 9 * space.width

    def search(self, matrix: Any, points: Points, heaps: Heaps, wanted: NDArray[np.bool_]) -> None:
        own = self.by_point, self.by_column, self.products, self.sizes
        _scan(self.space, *own, sparse_of(matrix), np.flatnonzero(wanted), np.zeros(points.count), points, heaps)


@step
def _size(space: Space, rows: Sparse, row: int) -> float:
    total = 0.0
    for entry in range(rows.start[row], rows.start[row + 1]):
        total += term(space, rows.index[entry], rows.data[entry], 0.0)
    return total


@kernel
def _measure(space: Space, rows: Sparse, sizes: F64) -> None:
    for row in range(len(sizes)):
        sizes[row] = _size(space, rows, row)


@kernel
def _scan(
    space: Space, by_point: Sparse, by_column: Sparse, products: U8, sizes: F64, asked: Sparse, queries: I64,
    scratch: F64, points: Points, heaps: Heaps,
) -> None:  # fmt: skip
    slack, base = (space.width + 16) * 2.0**-49, 1.0 if space.metric == COSINE else 0.0
    shared, size_of, holders, values = offset(scratch, 0), offset(sizes, 0), by_column.index, by_column.data
    for query in queries:
        for entry in range(asked.start[query], asked.start[query + 1]):
            column, y = asked.index[entry], asked.data[entry]
            first, end, divisor = by_column.start[column], by_column.start[column + 1], space.divisor[column]
            if products[column] and y == y:
                factor = -y if space.metric == COSINE else -2 * y / divisor / divisor
                for at in range(first, end):
                    shared[holders[at]] += values[at] * factor
                continue
            alone = term(space, column, 0.0, y)
            for at in range(first, end):
                shared[holders[at]] += term(space, column, values[at], y) - term(space, column, values[at], 0.0) - alone
        size, farthest = base + _size(space, asked, query), heaps.distances[query * heaps.k]
        for point in range(points.count):
            least = (size + size_of[point]) * (1 - slack) + shared[point] - 1e-300
            shared[point] = 0.0
            if not farthest < least < np.inf:
                offer(heaps, query, points, point, sparse_distance(space, by_point, point, asked, query))
                farthest = heaps.distances[query * heaps.k]
