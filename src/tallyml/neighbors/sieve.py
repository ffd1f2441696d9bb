"""Searching dense rows: a float32 sieve rules points out, and exact distances decide among the rest.

The sieve's coordinates are the scaled values less a centre, times a *gain* that keeps them within float32.
For a point x and a query q of n dimensions, let their *sizes* be |x|^2 and |q|^2 (for Manhattan, the 1-norms).
The sieve adds n + 1 terms whose magnitudes total at most 2 (sizes + distance), each from operands that are
off by 2^-24 at most. By the usual bound for a sum of products (Higham, 2002, section 3.1), it is off by less than

    slack * (sizes + distance),  slack = (n + 16) * 2^-22,

which leaves as much again for rounding the starts, the limits and the float64 distance itself. The point's
part is taken off its starting sum and the rest is added to the query's limit, so no point at or within the
k-th distance is ruled out, and an outlier loosens only its own test. `TINY` covers underflow.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import lowest_bit, offset, without_lowest_bit
from tallyml.base.jit import inline, kernel, step
from tallyml.base.struct import F32, F64, I64, Struct
from tallyml.neighbors.found import Heaps, Points, offer
from tallyml.neighbors.kdtree import STACK, arranged
from tallyml.neighbors.lanes import GROUP, PANEL, sift_group, sift_one
from tallyml.neighbors.learners import COSINE, MANHATTAN
from tallyml.neighbors.space import LONG_ROW, Space, dense_distance
from tallyml.neighbors.summary import Extent

TINY = 2.0**-100
REACH = 2.0**50
"""A row with a coordinate past this is not sieved. Training rows stay below 2^30 if they can."""
CENTRE_CELLS = 2**16
MOST_TREE_COLUMNS = 10
FEWEST_TREE_POINTS = 2048
FIRST_PANELS = 16
"""For long rows, so many are sieved before any distance is taken, to give the limits a good start."""


class Axes(Struct):
    """The sieve's dimensions: numbers with no gap in training, then other numbers, then categories."""

    complete: int
    numbers: int
    width: int
    manhattan: int
    column: I64
    low_bits: I64
    has_low_bits: int
    centre: F64
    factor: F64
    unit: float  # What a distance of 1 comes to.
    slack: float
    floor: float


class Panels(Struct):
    count: int
    coordinates: F32
    starts: F32
    point: I64
    row: I64
    spacing: int  # Panels are visited this far apart, or sorted data would bring a nearer row every time.
    boxes: F32


class Queries(Struct):
    count: int
    query: I64
    coordinates: F32
    lean: F64  # What the limit has beyond the k-th distance.
    limits: F32
    ends: I64
    masks: I64
    ahead: int  # The panels that are sieved first.
    sums: F32  # By group of queries, then panel of those, query and point.
    nearest: I64
    terms: F64
    stack: I64
    reach: F64


class Scan(Struct):
    space: Space
    axes: Axes
    panels: Panels
    queries: Queries
    points: Points
    heaps: Heaps


class Sieve:
    def __init__(self, space: Space, matrix: NDArray[Any], rows: NDArray[np.int64]) -> None:
        """`rows` has a row for each point."""
        self.space, self.matrix, self.axes = space, matrix, _axes(space, matrix)
        axes, point, boxes = self.axes, np.arange(len(rows)), np.empty(0, np.float32)
        if axes.complete and axes.width <= MOST_TREE_COLUMNS and len(rows) >= FEWEST_TREE_POINTS:
            flat, _, sizes = _coordinates(axes, matrix, rows, 1)
            if np.isfinite(sizes).all():
                point, boxes = arranged(np.ascontiguousarray(flat[:, : axes.complete, 0]))
        coordinates, squares, sizes = _coordinates(axes, matrix, rows[point], PANEL)
        count = len(coordinates)
        spacing = next(n for n in range(int(0.618 * count), 2 * count + 2) if math.gcd(n, count) == 1)
        shared = {"coordinates": coordinates, "point": point, "row": rows[point], "boxes": boxes}
        # By whether |x - q|^2 is taken as |x|^2 - 2 x q + |q|^2, which halves the work.
        self.panels = [
            Panels(count=count, spacing=spacing, starts=product * squares - axes.slack * sizes, **shared)
            for product in (False, True)
        ]
        self.is_tree = len(boxes) > 0
        self.nbytes = coordinates.nbytes + boxes.nbytes + 24 * len(rows)

    def search(self, matrix: NDArray[np.float64], points: Points, heaps: Heaps, wanted: NDArray[np.bool_]) -> None:
        axes, tree = self.axes, self.is_tree
        complete = matrix if axes.complete == axes.width else matrix[:, axes.column[: axes.complete]]
        products = ~np.isnan(complete).any(axis=1) & (not (axes.manhattan or tree))
        for product, panels in enumerate(self.panels):
            if not len(query := np.flatnonzero(wanted & (products == product))):
                continue
            coordinates, squares, sizes = _coordinates(axes, matrix, query, GROUP)
            coordinates[:, : product * axes.complete] *= -2
            ahead = min(FIRST_PANELS, panels.count) * (axes.width >= LONG_ROW)
            queries = Queries(
                count=len(query),
                query=query,
                coordinates=coordinates,
                lean=axes.slack * sizes - product * squares + axes.floor,
                limits=np.where(np.arange(len(sizes)) < len(query), np.inf, np.nan),
                ends=[product * axes.complete, 0 if axes.manhattan else axes.numbers, axes.numbers, axes.width],
                masks=np.zeros(GROUP),
                ahead=ahead,
                sums=np.full(max(len(sizes) * ahead, GROUP) * PANEL, np.inf, np.float32),
                nearest=np.zeros(FIRST_PANELS, np.int64),
                terms=np.empty(axes.width),
                stack=np.zeros(STACK),
                reach=np.zeros(STACK),
            )
            scan = Scan(space=self.space, axes=axes, panels=panels, queries=queries, points=points, heaps=heaps)
            if tree:  # Queries that lie close take their turns together, and find their panels in the cache.
                _nearest_panels(scan, homes := np.empty(len(query), np.int64))
                _descend(scan, self.matrix, matrix, homes.argsort())
            else:
                _scan(scan, self.matrix, matrix)


@np.errstate(all="ignore")
def _axes(space: Space, matrix: NDArray[Any]) -> Axes:
    extent, categorical = Extent.of(matrix), space.categorical.astype(bool)
    kinds = np.where(categorical, 2, extent.known[: space.width] < len(matrix))
    column = np.argsort(kinds, kind="stable")
    numbers = column[: np.count_nonzero(~categorical)]
    # A median, so that an outlier does not make every other row large.
    rows = min(255, max(15, CENTRE_CELLS // space.width))
    sample = np.sort(matrix[:: len(matrix) // rows + 1][:, numbers].astype(np.float64), axis=0)
    centre = np.nan_to_num(np.take_along_axis(sample, (~np.isnan(sample)).sum(axis=0)[None] // 2, 0)[0])
    # Between rows of length 1, the cosine distance is half the squared Euclidean one.
    factor = (0.5**0.5 if space.metric == COSINE else 1) / space.divisor[numbers]
    spans = np.maximum(extent.high[numbers] - centre, centre - extent.low[numbers]) * factor
    largest = np.max(spans, initial=0, where=np.isfinite(spans))
    gain = 2.0 ** min(30 - max(math.frexp(largest)[1], -20), 30 if kinds.any() else 50)
    gain = max(gain, 2.0**-500)  # Its square must not underflow. Rows that are still too large are not sieved.
    manhattan = space.metric == MANHATTAN
    unit = gain if manhattan else gain * gain
    return Axes(
        complete=np.count_nonzero(kinds == 0),
        numbers=len(numbers),
        width=space.width,
        manhattan=manhattan,
        column=column,
        low_bits=space.low_bits[column],
        has_low_bits=space.has_low_bits,
        centre=centre,
        factor=factor * gain,
        unit=unit,
        slack=(space.width + 16) * 2.0**-22,
        # 1 - cosine has an absolute error, where the others have a relative one.
        floor=TINY + (space.metric == COSINE) * unit * (space.width + 16) * 2.0**-50,
    )


def _coordinates(axes: Axes, matrix: NDArray[Any], rows: NDArray[np.int64], lanes: int) -> tuple[Any, Any, Any]:
    """Groups of `lanes` rows; each row's squared length in the complete dimensions; and its size."""
    shape = (-(-len(rows) // lanes), axes.width, lanes)
    room = np.zeros(math.prod(shape) + 16, np.float32)
    coordinates = room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)  # On a cache line.
    squares, sizes = np.zeros((2, shape[0] * lanes))
    _place(axes, matrix, rows, lanes, coordinates.ravel(), squares, sizes)
    return coordinates, squares, sizes


@kernel
def _place(axes: Axes, matrix: NDArray[Any], rows: I64, lanes: int, out: F32, squares: F64, sizes: F64) -> None:
    complete, numbers, manhattan = axes.complete, axes.numbers, axes.manhattan
    column, low_bits, centre, factor = axes.column, axes.low_bits, axes.centre, axes.factor
    plain = 0 if manhattan or axes.has_low_bits else complete
    for i in range(len(rows)):
        row, own = offset(matrix[rows[i]], 0), offset(out, (i - i % lanes) * axes.width + i % lanes)
        square = 0.0
        for axis in range(plain):  # The usual case, with no test. Only a row that fails one is done again.
            scaled = (row[column[axis]] - centre[axis]) * factor[axis]
            own[axis * lanes], square = scaled, square + scaled * scaled
        done = plain if square < REACH * REACH else 0
        size = square = square if done else 0.0
        for axis in range(done, numbers):
            value = row[column[axis]]
            scaled = ((value - centre[axis]) + (row[low_bits[axis]] if low_bits[axis] else 0.0)) * factor[axis]
            if abs(scaled) < REACH:
                square += scaled * scaled if axis < complete else 0.0
                size += abs(scaled) if manhattan else scaled * scaled
            elif value == value:
                scaled, size = 0.0, np.inf
            own[axis * lanes] = scaled
        for axis in range(numbers, axes.width):
            own[axis * lanes] = row[column[axis]]
        squares[i], sizes[i] = square, size


@step
def _decide(scan: Scan, training: Any, asked: Any, panel: int, i: int, sums: F32, mask: int) -> None:
    """Offer the i-th query those of a panel's points in `mask` that are still within its limit, and tighten that."""
    axes, panels, queries, points, heaps = scan.axes, scan.panels, scan.queries, scan.points, scan.heaps
    query = queries.query[i]
    while mask:
        lane, mask = lowest_bit(mask), without_lowest_bit(mask)
        at = panel * PANEL + lane
        if at < points.count and sums[lane] <= queries.limits[i]:
            x, y = offset(training[panels.row[at]], 0), offset(asked[query], 0)
            offer(heaps, query, points, panels.point[at], dense_distance(scan.space, x, y, queries.terms))
            limit = heaps.distances[query * heaps.k] * axes.unit * (1 + 2 * axes.slack) + queries.lean[i]
            queries.limits[i] = limit if limit == limit else np.inf


@inline
def _least(sums: F32, first: int) -> int:
    least, value = first, sums[first]
    for at in range(first + 1, first + PANEL):
        least, value = (at, sums[at]) if sums[at] < value else (least, value)
    return least


@step
def _decide_nearest_first(scan: Scan, training: Any, asked: Any, i: int) -> None:
    """Among the panels that were sieved ahead. Hardly more than k points then need their distance."""
    panels, queries = scan.panels, scan.queries
    sums, nearest = offset(queries.sums, ((i - i % GROUP) * queries.ahead + i % GROUP) * PANEL), queries.nearest
    for visit in range(queries.ahead):
        nearest[visit] = _least(sums, visit * GROUP * PANEL)
    while True:
        at = nearest[0]
        for visit in range(1, queries.ahead):
            at = nearest[visit] if sums[nearest[visit]] < sums[at] else at
        if sums[at] == np.inf or not sums[at] <= queries.limits[i]:
            return
        visit, first, mask = at // (GROUP * PANEL), at - at % PANEL, np.int64(1) << (at % PANEL)
        panel = visit * panels.spacing % panels.count
        _decide(scan, training, asked, panel, i, offset(sums, first), mask)
        sums[at] = np.inf
        nearest[visit] = _least(sums, first)


@kernel
def _scan(scan: Scan, training: Any, asked: Any) -> None:
    axes, panels, queries = scan.axes, scan.panels, scan.queries
    width, masks, ahead = axes.width, queries.masks, queries.ahead
    for visit in range(panels.count):
        panel = visit * panels.spacing % panels.count
        coordinates, starts = offset(panels.coordinates, panel * PANEL * width), offset(panels.starts, panel * PANEL)
        for first in range(0, queries.count, GROUP):
            group, limits = offset(queries.coordinates, first * width), offset(queries.limits, first)
            sums = offset(queries.sums, (first * ahead + visit * GROUP) * PANEL if visit < ahead else 0)
            if sift_group(coordinates, starts, group, limits, queries.ends, axes.unit, masks, sums) and visit >= ahead:
                for i in range(GROUP):
                    if masks[i]:
                        _decide(scan, training, asked, panel, first + i, offset(sums, i * PANEL), masks[i])
        for i in range(queries.count if visit + 1 == ahead else 0):
            _decide_nearest_first(scan, training, asked, i)


@step
def _to_box(axes: Axes, boxes: Any, node: int, query: Any) -> float:
    """No point in the box is nearer, but for the slack: a point's size is at most twice the query's and distance."""
    total, box = 0.0, offset(boxes, 2 * node * axes.complete)
    for axis in range(axes.complete):
        value = np.float64(query[axis * GROUP])
        apart = max(box[axis] - value, value - box[axes.complete + axis])
        apart = apart if apart > 0 else 0.0
        total += apart if axes.manhattan else apart * apart
    return total


@inline
def _query(scan: Scan, i: int) -> Any:
    return offset(scan.queries.coordinates, (i - i % GROUP) * scan.axes.width + i % GROUP)


@kernel
def _nearest_panels(scan: Scan, homes: I64) -> None:
    """For each query, where the way through the nearer boxes ends."""
    axes, boxes = scan.axes, scan.panels.boxes
    for i in range(len(homes)):
        query, node, low, high = _query(scan, i), 0, 0, scan.panels.count
        while high - low > 1:
            middle = (low + high) // 2
            left, right = node + 1, node + 2 * (middle - low)
            goes_left = _to_box(axes, boxes, left, query) < _to_box(axes, boxes, right, query)
            node, low, high = (left, low, middle) if goes_left else (right, middle, high)
        homes[i] = low


@kernel
def _descend(scan: Scan, training: Any, asked: Any, order: I64) -> None:
    axes, panels, queries = scan.axes, scan.panels, scan.queries
    width, stack, reach = axes.width, queries.stack, queries.reach
    for turn in range(queries.count):
        i = order[turn]
        query, limit = _query(scan, i), offset(queries.limits, i)
        stack[0], stack[1], stack[2], reach[0], top = 0, 0, panels.count, 0.0, 3
        while top:
            top -= 3
            node, low, high = stack[top], stack[top + 1], stack[top + 2]
            if reach[top] > limit[0]:
                continue
            if high - low == 1:
                coordinates, starts = (
                    offset(panels.coordinates, low * PANEL * width),
                    offset(panels.starts, low * PANEL),
                )
                if sift_one(coordinates, starts, query, limit, queries.ends, axes.unit, queries.masks, queries.sums):
                    _decide(scan, training, asked, low, i, queries.sums, queries.masks[0])
                continue
            middle = (low + high) // 2
            left, right = node + 1, node + 2 * (middle - low)
            to_left, to_right = _to_box(axes, panels.boxes, left, query), _to_box(axes, panels.boxes, right, query)
            at, other = (top + 3, top) if to_left < to_right else (top, top + 3)  # The nearer goes on top.
            stack[at], stack[at + 1], stack[at + 2], reach[at] = left, low, middle, to_left
            stack[other], stack[other + 1], stack[other + 2], reach[other] = right, middle, high, to_right
            top += 6
