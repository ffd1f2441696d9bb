"""Sending rows down a finished tree."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset, read_f32
from tallyml.base.jit import kernel, step
from tallyml.base.struct import I32, I64, Struct
from tallyml.data.batch import GAP
from tallyml.data.block import Block
from tallyml.data.keys import FLOAT32, Values, cell_key, code_of, key_at, key_of, values_of
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.tree import Tree

TILE = 128
STRIDE = 4
"""The steps between looks at which rows have stopped. Meanwhile a leaf leads to itself."""
ROUTED = 1 << 31
COLUMN_MASK = ROUTED - 1


class Map(Struct):
    """A tree as kernels read it."""

    column: I32
    threshold: I64
    first_child: I32
    n_children: I32
    gap_branch: I32
    first_route: I64
    n_routes: I32
    route_code: I32
    route_branch: I32
    hops: I64  # For each node, in one cache line: its threshold, then first child << 32 | ROUTED | column.


def map_of(tree: Tree, position: NDArray[np.int64]) -> Map:
    """`position` gives each of the tree's columns in the blocks that will be walked."""
    arrays = {name: getattr(tree, name) for name in Map.__annotations__ if name != "hops"}
    arrays["column"] = column = np.where(tree.column == LEAF, LEAF, position[tree.column])
    hops = np.where(
        column == LEAF, np.arange(len(tree)) << 32, tree.first_child << 32 | (tree.n_routes > 0) * ROUTED | column
    )
    return Map(**arrays, hops=np.column_stack([tree.threshold, hops]))


def walk(tree: Map, block: Block, rows: NDArray[np.int32] | None = None) -> NDArray[np.int32]:
    """The node at which each row, or each of `rows`, stops: a leaf, or a node that has no single branch for it."""
    nodes = np.zeros(block.rows, np.int32)
    if tree.column[0] != LEAF:
        _walk(
            tree,
            values_of(block),
            nodes[:0] if rows is None else rows,
            block.rows if rows is None else len(rows),
            nodes,
            np.empty((3, TILE), np.int64),
        )
    return nodes if rows is None else nodes.take(rows)


@step
def branch_for(tree: Map, node: int, key: int) -> int:
    if key == GAP:
        return tree.gap_branch[node]  # type: ignore[no-any-return]
    if not tree.n_routes[node]:
        return int(key > tree.threshold[node])
    code, at, size = code_of(key), tree.first_route[node], int(tree.n_routes[node])
    while size > 1:
        half = size >> 1
        at, size = at + half * (tree.route_code[at + half] <= code), size - half
    if tree.route_code[at] == code:
        return tree.route_branch[at]  # type: ignore[no-any-return]
    # Where gaps are shared, a category that training never saw counts as one.
    return ALL_BRANCHES if code < 0 and tree.gap_branch[node] == ALL_BRANCHES else NO_BRANCH


@kernel
def _walk(
    tree: Map,
    values: Values,
    chosen: NDArray[np.int32],
    count: int,
    nodes: NDArray[np.int32],
    scratch: NDArray[np.int64],
) -> None:
    # A tile's rows take each step together, so that the processor overlaps their waits for memory.
    hops, stops, sparse = tree.hops, offset(nodes, 0), values.sparse
    rows, at, before = offset(scratch[0], 0), offset(scratch[1], 0), offset(scratch[2], 0)
    address, stride, storage, gap = values.address, values.stride, values.storage, values.gap
    # The commonest input, a float32 matrix, needs no look-up of how each column is stored.
    alike, spacing = not sparse, stride[0]
    for column in range(0 if sparse else values.n_columns):
        alike &= storage[column] == FLOAT32 and stride[column] == spacing
    for first in range(0, count, TILE):
        size = min(TILE, count - first)
        for i in range(size):
            rows[i], at[i] = chosen[first + i] if len(chosen) else first + i, 0
        while size:
            for _ in range(STRIDE):
                for i in range(size):
                    node = at[i]
                    hop = hops[2 * node + 1]
                    column = hop & COLUMN_MASK
                    if alike:
                        key = key_of(read_f32(address[column] + rows[i] * spacing))
                    elif sparse:
                        key = cell_key(values, rows[i], column)
                    else:
                        key = key_at(address[column] + rows[i] * stride[column], storage[column], gap[column])
                    before[i], at[i] = node, (hop >> 32) + (key > hops[2 * node])
                    if (key == GAP) | (hop & ROUTED != 0):
                        branch = branch_for(tree, node, key)
                        at[i] = node if branch < 0 else (hop >> 32) + branch
            moving = 0
            for i in range(size):
                row, node, moved = rows[i], at[i], at[i] != before[i]
                stops[row], rows[moving], at[moving] = node, row, node
                moving += moved & (hops[2 * node + 1] >> 32 != node)
            size = moving
