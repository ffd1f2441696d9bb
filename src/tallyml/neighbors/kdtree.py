"""A k-d tree whose leaves are the sieve's panels (Friedman, Bentley and Finkel, 1977).

The node over panels `low` to `high` has its left child next to it, and its right child after the left one's
2 * (middle - low) - 1 nodes. So the tree is no more than an order of the points and a box for each node.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel, step
from tallyml.base.struct import I64
from tallyml.neighbors.lanes import PANEL

STACK = 3 * 64
SAMPLE = 32


def arranged(points: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The points' order, and each node's lowest and highest corner."""
    order, nodes = np.arange(len(points)), 2 * -(-len(points) // PANEL) - 1
    boxes = np.empty((nodes, 2, points.shape[1]), np.float32)
    _build(
        points, order, boxes, np.zeros(nodes, np.int64), np.empty(STACK, np.int64), np.empty(len(points), np.float32)
    )
    return order, boxes


@step
def _widest(points: NDArray[np.float32], order: I64, start: int, stop: int) -> int:
    best, widest, spacing = 0, -1.0, max(1, (stop - start) // SAMPLE)
    for axis in range(points.shape[1]):
        low = high = points[order[start], axis]
        for at in range(start, stop, spacing):
            low, high = min(low, points[order[at], axis]), max(high, points[order[at], axis])
        if high - low > widest:
            best, widest = axis, high - low
    return best


@step
def _move_ahead(keys: Any, order: I64, start: int, stop: int, below: Any) -> int:
    """A partition with no branch to mispredict. Returns where the keys that are not `below` begin."""
    edge = start
    for at in range(start, stop):
        key, point = keys[at], order[at]
        keys[at], order[at] = keys[edge], order[edge]
        keys[edge], order[edge] = key, point
        edge += key < below
    return edge


@step
def _select(keys: Any, order: I64, start: int, stop: int, rank: int) -> None:
    """Quickselect: no key before `rank` is above one after it."""
    chance = 1
    while stop - start > 1:
        chance = (chance * 48271) % 2147483647
        a, b, c = keys[start], keys[start + chance % (stop - start)], keys[stop - 1 - (chance >> 8) % (stop - start)]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = _move_ahead(keys, order, start, stop, pivot)
        if edge == start:  # The pivot is the least key, and may be most of them.
            edge = _move_ahead(keys, order, start, stop, np.nextafter(pivot, np.float32(np.inf)))
            if rank <= edge:
                return
        start, stop = (start, edge) if rank < edge else (edge, stop)


@kernel
def _build(points: Any, order: I64, boxes: Any, right: I64, stack: I64, keys: Any) -> None:
    stack[0], stack[1], stack[2], top = 0, 0, (len(boxes) + 1) // 2, 3
    while top:
        top -= 3
        node, low, high = stack[top], stack[top + 1], stack[top + 2]
        start, stop, middle = low * PANEL, min(high * PANEL, len(order)), (low + high) // 2
        if high - low == 1:
            for axis in range(points.shape[1]):
                least = most = points[order[start], axis]
                for at in range(start, stop):
                    least, most = min(least, points[order[at], axis]), max(most, points[order[at], axis])
                boxes[node, 0, axis], boxes[node, 1, axis] = least, most
            continue
        axis = _widest(points, order, start, stop)
        for at in range(start, stop):
            keys[at] = points[order[at], axis]
        _select(keys, order, start, stop, middle * PANEL)
        right[node] = node + 2 * (middle - low)
        stack[top], stack[top + 1], stack[top + 2] = right[node], middle, high
        stack[top + 3], stack[top + 4], stack[top + 5] = node + 1, low, middle
        top += 6
    for node in range(len(boxes) - 1, -1, -1):
        for axis in range(points.shape[1] if right[node] else 0):
            boxes[node, 0, axis] = min(boxes[node + 1, 0, axis], boxes[right[node], 0, axis])
            boxes[node, 1, axis] = max(boxes[node + 1, 1, axis], boxes[right[node], 1, axis])
