"""Sending rows down a finished tree."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel, step
from tallyml.base.struct import I32, I64, Struct
from tallyml.data.batch import GAP
from tallyml.data.block import Block
from tallyml.data.keys import Values, cell_key, code_of, stored_key, values_of
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.tree import Tree

TILE = 128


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


def map_of(tree: Tree, position: NDArray[np.int64]) -> Map:
    """`position` gives each of the tree's columns in the blocks that will be walked."""
    arrays = {name: getattr(tree, name) for name in Map.__annotations__}
    return Map(**{**arrays, "column": np.where(tree.column == LEAF, LEAF, position[tree.column])})


def walk(tree: Map, block: Block) -> NDArray[np.int32]:
    """The node at which each row stops: a leaf, or a node that has no single branch for it."""
    nodes = np.zeros(block.rows, np.int32)
    if tree.column[0] != LEAF:
        _walk(tree, values_of(block), nodes, np.empty(TILE, np.int64))
    return nodes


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
def _walk(tree: Map, values: Values, nodes: NDArray[np.int32], moving: NDArray[np.int64]) -> None:
    # A tile's rows take each step together, so that the processor overlaps their waits for memory.
    column, threshold, first_child, n_routes = tree.column, tree.threshold, tree.first_child, tree.n_routes
    sparse = values.sparse
    for first in range(0, len(nodes), TILE):
        size = min(TILE, len(nodes) - first)
        for i in range(size):
            moving[np.uint64(i)] = first + i
        while size:
            still = np.uint64(0)
            for i in range(size):
                row = moving[np.uint64(i)]
                node = nodes[np.uint64(row)]
                key = cell_key(values, row, np.int64(column[node])) if sparse else stored_key(values, row, column[node])
                branch = np.int64(key > threshold[node])
                if (key == GAP) | (n_routes[node] != 0):
                    branch = branch_for(tree, np.int64(node), key)
                    if branch < 0:
                        continue
                child = first_child[node] + branch
                nodes[np.uint64(row)], moving[still] = child, row
                still += np.uint64(column[child] != LEAF)
            size = np.int64(still)
