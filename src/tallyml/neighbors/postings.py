"""Searching sparse rows through each column's list of entries.

A distance is the point's from zero, plus the query's, plus a correction for each column that both store.
That sum cancels, so it is only a sieve, with the slack of `sieve.py` at the precision of float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel, step
from tallyml.base.struct import F64, I64
from tallyml.neighbors.found import Heaps, Points, offer
from tallyml.neighbors.learners import COSINE
from tallyml.neighbors.space import Space, Sparse, sparse_distance, sparse_of, term


class Postings:
    def __init__(self, space: Space, matrix: Any, rows: NDArray[np.int64]) -> None:
        distinct = matrix if len(rows) == matrix.shape[0] else matrix[rows]
        self.space, self.by_point, self.by_column = space, sparse_of(distinct), sparse_of(distinct.tocsc())
        self.sizes = np.empty(len(rows))
        _measure(space, self.by_point, self.sizes)
        self.nbytes = 32 * distinct.nnz + 16 * len(rows) + 8 * space.width

    def search(self, matrix: Any, points: Points, heaps: Heaps, wanted: NDArray[np.bool_]) -> None:
        own = self.by_point, self.by_column, self.sizes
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
    space: Space, by_point: Sparse, by_column: Sparse, sizes: F64, asked: Sparse, queries: I64, shared: F64,
    points: Points, heaps: Heaps,
) -> None:  # fmt: skip
    slack, base = (space.width + 16) * 2.0**-49, 1.0 if space.metric == COSINE else 0.0
    for query in queries:
        for entry in range(asked.start[query], asked.start[query + 1]):
            column, y = asked.index[entry], asked.data[entry]
            alone = term(space, column, 0.0, y)
            for at in range(by_column.start[column], by_column.start[column + 1]):
                x = by_column.data[at]
                shared[by_column.index[at]] += term(space, column, x, y) - term(space, column, x, 0.0) - alone
        size = base + _size(space, asked, query)
        for point in range(points.count):
            least = (size + sizes[point]) * (1 - slack) + shared[point] - 1e-300
            shared[point] = 0.0
            if not heaps.distances[query * heaps.k] < least < np.inf:
                offer(heaps, query, points, point, sparse_distance(space, by_point, point, asked, query))
