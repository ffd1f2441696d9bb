"""Some training rows, made ready to be searched."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, vstack

from tallyml.base import progress
from tallyml.base.jit import kernel
from tallyml.base.struct import I32, I64
from tallyml.neighbors.found import NOBODY, Heaps, Neighbours, Points
from tallyml.neighbors.postings import Postings
from tallyml.neighbors.rows import Rows, compressed
from tallyml.neighbors.sieve import Sieve
from tallyml.neighbors.space import Space, placed
from tallyml.neighbors.summary import row_hashes

MOST_QUERIES = 768
"""Searched at a time: their coordinates stay in the processor's cache, and Ctrl-C does not wait long."""
MOST_WORK = 2**34
"""Nor does it with many rows: a scan takes fewer queries, to stay within about so many steps of the dense sieve."""


class Index:
    def __init__(self, space: Space, rows: Rows, payloads: Any) -> None:
        """`payloads` is a CSR array of whole numbers, with a row for each row."""
        self.space, self.first, self.sparse, count = space, rows.first, rows.sparse, len(rows)
        leader = _leaders(rows)
        distinct = np.flatnonzero(leader == np.arange(count))
        members, first_member, shift = distinct, np.arange(count + 1), 0
        if len(distinct) < count:
            point = np.cumsum(leader == np.arange(count))[leader] - 1
            groups = csc_array((np.ones(count, np.int64), point, np.arange(count + 1)), (len(distinct), count)).tocsr()
            members, first_member, shift = groups.indices, groups.indptr, count
            payloads = vstack([payloads, groups @ payloads], format="csr")
        self.payloads = payloads
        self.points = Points(count=len(distinct), first_member=first_member, members=members, shift=shift)
        self.points.payload_start, self.points.payload_column = payloads.indptr, payloads.indices
        self.points.payload_amount = payloads.data
        self.finder = (Postings if self.sparse else Sieve)(space, placed(space, rows.matrix), distinct)
        work = (count + rows.matrix.nnz) << 7 if self.sparse else count * space.width
        fewest = 1 if self.sparse else MOST_QUERIES if isinstance(self.finder, Sieve) and self.finder.is_tree else 48
        self._most_queries = min(MOST_QUERIES, max(fewest, MOST_WORK // max(work, 1)))
        self.nbytes = rows.nbytes + self.finder.nbytes + 24 * (count + payloads.nnz)

    def search(self, queries: Rows, k: int, themselves: bool = False, wanted: Any = None) -> Neighbours:
        """With `themselves`, the queries are training rows, and none is its own neighbour.

        Queries that the mask `wanted` leaves out find nobody.
        """
        count, width = len(queries), self.payloads.shape[1]
        distances, rows = np.full((count, k), np.inf), np.full((count, k), NOBODY)
        tied, tied_payloads = np.zeros(count, np.int64), np.zeros((count, width), np.int64)
        own = np.arange(count) + queries.first - self.first if themselves else np.full(count, -1)
        wanted = np.ones(count, bool) if wanted is None else wanted
        for start in range(0, count, self._most_queries):
            progress.stop_if_abandoned()
            some = slice(start, start + self._most_queries)
            heaps = Heaps(k=k, width=width, own=own[some], distances=distances[some], rows=rows[some])
            heaps.tied, heaps.tied_payloads = tied[some], tied_payloads[some]
            matrix = queries.matrix[some]
            if self.sparse:
                matrix = compressed(matrix)
            else:
                matrix = np.ascontiguousarray(matrix.toarray() if queries.sparse else matrix, np.float64)
            self.finder.search(placed(self.space, matrix), self.points, heaps, wanted[some])
        order = np.lexsort((rows, distances))
        distances, rows = np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
        taken = rows.ravel() != NOBODY
        picked = self.payloads[rows.ravel()[taken]]
        starts = picked.indptr[np.append(0, np.cumsum(taken))]
        payloads = csr_array((picked.data, picked.indices, starts), (count * k, width))
        return Neighbours(distances, rows + self.first * (rows != NOBODY), payloads, tied, tied_payloads)


def _leaders(rows: Rows) -> NDArray[np.int64]:
    """For each row, the first that equals it."""
    leader, table = np.empty(len(rows), np.int64), np.zeros(2 << len(rows).bit_length(), np.int32)
    _first_with_hash(row_hashes(rows).view(np.int64), table, leader)
    followers = np.flatnonzero(leader != np.arange(len(rows)))
    for some in np.array_split(followers, len(followers) * rows.nbytes // max(len(rows), 1) // 2**22 + 1):
        # A hash is no proof. A row that differs from its leader stands alone, which costs time and nothing else.
        a, b = rows.matrix[some], rows.matrix[leader[some]]
        if len(some) and (unequal := a != b).max():
            differ = unequal.sum(axis=1) > ((a != a) * (b != b)).sum(axis=1)
            leader[some[differ]] = some[differ]
    return leader


@kernel
def _first_with_hash(hashes: I64, table: I32, leader: I64) -> None:
    for row in range(len(hashes)):
        slot = hashes[row] & (len(table) - 1)
        while table[slot] and hashes[table[slot] - 1] != hashes[row]:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            table[slot] = row + 1
        leader[row] = table[slot] - 1
