"""The nearest rows of some queries: how a search collects them, and how two searches add up.

Each training row has a *payload*, a sparse row of whole numbers: its class, or its labels. A result holds
the k nearest rows with their payloads, and for the further rows that tie with the k-th only their
number and the sum of their payloads. So its size does not depend on how many tie.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_int, step
from tallyml.base.struct import F64, I32, I64, Struct

NOBODY = np.iinfo(np.int64).max
"""In a place that no row has taken. Its distance is infinite."""


@dataclass
class Neighbours:
    distances: NDArray[np.float64]
    rows: NDArray[np.int64]
    """Both are queries by k, in order of distance and then of position."""
    payloads: Any
    """A CSR row for each of `rows`, a query after another."""
    tied: NDArray[np.int64]
    tied_payloads: NDArray[np.int64]

    def merge(self, other: Neighbours) -> Neighbours:
        count, k = self.rows.shape
        distances, rows = np.hstack([self.distances, other.distances]), np.hstack([self.rows, other.rows])
        order = np.lexsort((rows, distances))
        distances, rows = np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
        source = (order // k * count + np.arange(count)[:, None]) * k + order % k
        payloads, bound = vstack([self.payloads, other.payloads], format="csr"), distances[:, k - 1]
        dropped = (distances[:, k:] == bound[:, None]) & (rows[:, k:] != NOBODY)
        tied, sums = dropped.sum(axis=1), _sums(dropped.astype(np.int64), payloads[source[:, k:].ravel()])
        for side in (self, other):
            still = side.distances[:, -1] == bound
            tied, sums = tied + side.tied * still, sums + side.tied_payloads * still[:, None]
        return Neighbours(distances[:, :k], rows[:, :k], payloads[source[:, :k].ravel()], tied, sums)

    def shared(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each query's weighted sum of payloads. The rows at the k-th distance share the places that are left.

        `weights` are by place, and equal for equal distances.
        """
        last = self.distances == self.distances[:, -1:]
        places = (last & (self.rows != NOBODY)).sum(axis=1)
        tallies = _sums(last.astype(np.int64), self.payloads) + self.tied_payloads
        shares = tallies * places[:, None] / np.maximum(places + self.tied, 1)[:, None]
        return _sums(np.where(last, 0, weights), self.payloads) + shares * weights[:, -1:]  # type: ignore[no-any-return]


def _sums(weights: NDArray[Any], payloads: Any) -> NDArray[Any]:
    (count, k), width = weights.shape, payloads.shape[1]
    place = np.repeat(np.arange(count * k), np.diff(payloads.indptr))
    sums = np.bincount(place // k * width + payloads.indices, weights.ravel()[place] * payloads.data, count * width)
    return sums.astype(weights.dtype, copy=False).reshape(count, width)


class Points(Struct):
    """The distinct training rows. Equal rows are one *point*, and cost one distance however many they are."""

    count: int
    first_member: I64
    members: I64  # Each point's rows, in order.
    shift: int  # From a point's number to its row of payloads, which holds the sum of its members'.
    payload_start: I64
    payload_column: I32
    payload_amount: I64


class Heaps(Struct):
    """A search under way. Each query's k places are a heap, with the farthest row first."""

    count: int
    k: int
    width: int
    own: I64  # The row that a query must not find, or a number that is no row's.
    distances: F64
    rows: I64
    tied: I64
    tied_payloads: I64


@step
def _tie(heaps: Heaps, query: int, points: Points, payload: int, times: int) -> None:
    for entry in range(points.payload_start[payload], points.payload_start[payload + 1]):
        heaps.tied_payloads[query * heaps.width + points.payload_column[entry]] += times * points.payload_amount[entry]


@step
def _replace_farthest(distances: Any, rows: Any, k: int, distance: float, row: int) -> None:
    at = 0
    while 2 * at + 1 < k:
        child = 2 * at + 1
        if child + 1 < k and (distances[child + 1], rows[child + 1]) > (distances[child], rows[child]):
            child += 1
        if (distances[child], rows[child]) <= (distance, row):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row


@step
def offer(heaps: Heaps, query: int, points: Points, point: int, distance: float) -> None:
    distances, rows = offset(heaps.distances, query * heaps.k), offset(heaps.rows, query * heaps.k)
    if not distance <= distances[0]:
        return
    first, end, own = points.first_member[point], points.first_member[point + 1], heaps.own[query]
    member = first
    while member < end and (distance, points.members[member]) < (distances[0], rows[0]):
        if points.members[member] != own:
            bound, dropped = distances[0], rows[0]
            _replace_farthest(distances, rows, heaps.k, distance, points.members[member])
            if distances[0] == bound and dropped != NOBODY:
                heaps.tied[query] += 1
                _tie(heaps, query, points, dropped, as_int(1))
            elif heaps.tied[query]:
                heaps.tied[query] = 0
                for column in range(heaps.width):
                    heaps.tied_payloads[query * heaps.width + column] = 0
        member += 1
    if member < end and distance == distances[0]:
        # The rest tie. They may be millions, so they count as the whole point less the members before them.
        heaps.tied[query] += end - member
        _tie(heaps, query, points, points.members[first] if not points.shift else points.shift + point, as_int(1))
        for before in range(first, member):
            _tie(heaps, query, points, points.members[before], as_int(-1))
        while member + 1 < end:
            middle = (member + end) >> 1
            member, end = (middle, end) if points.members[middle] <= own else (member, middle)
        if points.members[member] == own:
            heaps.tied[query] -= 1
            _tie(heaps, query, points, own, as_int(-1))
