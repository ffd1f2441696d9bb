"""Sending rows down a finished tree."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import float_of, offset, read_f32, read_f64, read_u8
from tallyml.base.jit import as_int, inline, kernel, step
from tallyml.base.struct import I32, I64, Struct
from tallyml.data.batch import GAP
from tallyml.data.block import Block
from tallyml.data.keys import FLOAT32, FLOAT64, Values, cell_key, code_of, key_at, mirrored, stored_key, values_of
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.tree import Tree

TILE = 128
STRIDE = 4
"""The steps between looks at which rows have stopped. Meanwhile a leaf leads to itself."""
MOST_FETCHED_COLUMNS = 64
ENTRIES_A_LEVEL = 8
ROUTED = 1 << 31
COLUMN_MASK = ROUTED - 1
COPIED_FIELDS = ("threshold", "n_children", "gap_branch", "n_routes", "route_code", "route_branch")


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
    float_hops: I64  # The same, with each threshold as the bits of its float64.
    routed: int  # Whether any node tests categories.
    depth: int


def map_of(tree: Tree, used: NDArray[np.int64]) -> Map:
    """`used` are the columns, in order, of the blocks that will be walked."""
    own = {name: getattr(tree, name) for name in COPIED_FIELDS}
    mapped, size = Map(**own, routed=len(tree.route_code)), len(tree)
    mapped.enlarge(size, "column", "first_child", "first_route")
    mapped.enlarge(2 * size, "hops", "float_hops")
    places = np.empty(used[-1] + 1 if len(used) else 0, np.int32)
    places[used] = np.arange(len(used))
    _link(mapped, np.require(tree.column, np.int32, ["C", "A", "W"]), places)
    return mapped


@kernel
def _link(tree: Map, column: I32, places: I32) -> None:
    """Fill in what follows from the nodes being in breadth-first order. `places` are the columns' in a block."""
    first_child, first_route, level_end = as_int(1), as_int(0), as_int(0)
    for node in range(len(column)):
        if node == level_end:
            tree.depth, level_end = tree.depth + 1, first_child
        place, hop, key = as_int(LEAF), node << 32, tree.threshold[node]
        if column[node] != LEAF:
            place = as_int(places[column[node]])
            hop = first_child << 32 | (ROUTED if tree.n_routes[node] else 0) | place
        tree.column[node], tree.first_child[node], tree.first_route[node] = place, first_child, first_route
        tree.hops[2 * node], tree.float_hops[2 * node] = key, mirrored(key)  # HIGHEST is NaN, which nothing is above.
        tree.hops[2 * node + 1] = tree.float_hops[2 * node + 1] = hop
        first_child, first_route = first_child + tree.n_children[node], first_route + tree.n_routes[node]


def walk(tree: Map, block: Block, rows: NDArray[np.int32] | None = None) -> NDArray[np.int32]:
    """The node at which each row, or each of `rows`, stops: a leaf, or a node that has no single branch for it."""
    nodes = np.zeros(block.rows, np.int32)
    chosen, count = (nodes[:0], block.rows) if rows is None else (rows, len(rows))
    if tree.column[0] != LEAF and block.sparse is None:
        _walk(tree, values_of(block), chosen, count, nodes, np.empty((3, TILE), np.int64))
    elif tree.column[0] != LEAF:
        _walk_sparse(tree, values_of(block), chosen, count, nodes, np.zeros(len(block.domains), np.int64))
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


@inline
def _compare(tree: Map, float_hops: I64, value: float, at: I64, stuck: I64, i: int) -> None:
    node = at[i]
    first_child = float_hops[2 * node + 1] >> 32
    at[i] = first_child + (value > float_of(float_hops[2 * node]))
    if value != value:
        branch = tree.gap_branch[node]
        at[i], stuck[i] = node if branch < 0 else first_child + branch, branch < 0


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
    hops, float_hops, stops = tree.hops, tree.float_hops, offset(nodes, 0)
    rows, at, stuck = offset(scratch[0], 0), offset(scratch[1], 0), offset(scratch[2], 0)
    address, stride, storage, gap = values.address, values.stride, values.storage, values.gap
    # The commonest input, a matrix of floats, needs no keys and no look-up of how each column is stored.
    floats, spacing, kind = not tree.routed, stride[0], storage[0]
    for column in range(values.n_columns if floats else 0):
        floats &= kind <= FLOAT64 and storage[column] == kind and stride[column] == spacing
    for first in range(0, count, TILE):
        size = min(TILE, count - first)
        for i in range(size):
            rows[i], at[i], stuck[i] = chosen[first + i] if len(chosen) else first + i, 0, 0
        if floats and not len(chosen) and spacing <= 8 and values.n_columns <= MOST_FETCHED_COLUMNS:
            # Column by column, memory delivers a tile far sooner than in the order in which its rows will ask.
            fetched = 0
            for column in range(values.n_columns):
                for byte in range(first * spacing, (first + size) * spacing, 64):
                    fetched += read_u8(address[column] + byte)
            stuck[0] = fetched < 0  # It never is, but unused reads would be compiled away.
        while size:
            for _ in range(STRIDE):
                if floats and kind == FLOAT32:
                    for i in range(size):
                        cell = address[float_hops[2 * at[i] + 1] & COLUMN_MASK] + rows[i] * spacing
                        _compare(tree, float_hops, read_f32(cell), at, stuck, i)
                elif floats:
                    for i in range(size):
                        cell = address[float_hops[2 * at[i] + 1] & COLUMN_MASK] + rows[i] * spacing
                        _compare(tree, float_hops, read_f64(cell), at, stuck, i)
                for i in range(0 if floats else size):
                    node = at[i]
                    hop = hops[2 * node + 1]
                    column = hop & COLUMN_MASK
                    key = key_at(address[column] + rows[i] * stride[column], storage[column], gap[column])
                    at[i] = (hop >> 32) + (key > hops[2 * node])
                    if (key == GAP) | (hop & ROUTED != 0):
                        branch = branch_for(tree, node, key)
                        at[i], stuck[i] = node if branch < 0 else (hop >> 32) + branch, branch < 0
            moving = 0
            for i in range(size):
                row, node, moved = rows[i], at[i], not stuck[i]
                stops[row], rows[moving], at[moving], stuck[moving] = node, row, node, 0
                moving += moved & (hops[2 * node + 1] >> 32 != node)
            size = moving


@kernel
def _walk_sparse(
    tree: Map, values: Values, chosen: NDArray[np.int32], count: int, nodes: NDArray[np.int32], zeros: NDArray[np.int64]
) -> None:
    # Trees on text are deep. Spreading a short row's keys over all columns then costs less than a search at each node.
    hops, keys = tree.hops, offset(zeros, 0)
    for i in range(count):
        row = as_int(chosen[i]) if len(chosen) else i
        first, end = values.row_start[row], values.row_start[row + 1]
        spread = end - first <= ENTRIES_A_LEVEL * tree.depth
        for entry in range(first, end if spread else first):
            keys[values.entry_column[entry]] = stored_key(values, entry, as_int(0))
        node, hop = as_int(0), hops[1]
        while hop >> 32 != node:
            column = hop & COLUMN_MASK
            key = keys[column]
            if not spread:
                key = cell_key(values, row, column)
            branch = as_int(key > hops[2 * node])
            if (key == GAP) | (hop & ROUTED != 0):
                branch = as_int(branch_for(tree, node, key))
                if branch < 0:
                    break
            node = (hop >> 32) + branch
            hop = hops[2 * node + 1]
        nodes[row] = node
        for entry in range(first, end if spread else first):
            keys[values.entry_column[entry]] = 0
