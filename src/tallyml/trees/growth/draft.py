"""A tree as growth leaves it: nodes in any order, and thresholds not yet chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.jit import kernel
from tallyml.base.struct import I32, I64
from tallyml.data.block import spread
from tallyml.trees.members import NO_BRANCH

LEAF = -1
ROOT = np.zeros(1, np.int64)


@dataclass
class Draft:
    """The roots come first. A node's children lie together, in the order of their branches."""

    column: NDArray[np.int32]
    first_child: NDArray[np.int32]
    n_children: NDArray[np.int32]
    gap_branch: NDArray[np.int32]
    below: NDArray[np.int64]
    above: NDArray[np.int64]
    """The keys on either side of a threshold, among the node's rows; HIGHEST if it only parts values from gaps."""
    first_route: NDArray[np.int64]
    n_routes: NDArray[np.int32]
    counts: NDArray[np.int64]
    route_code: NDArray[np.int32]
    route_branch: NDArray[np.int32]
    """A categorical split's routes: its categories in order, and the branch that each takes."""


ROUTE_FIELDS = ("route_code", "route_branch")
NODE_FIELDS = tuple(f.name for f in fields(Draft) if f.name not in ROUTE_FIELDS)
TEST_FIELDS = tuple(name for name in NODE_FIELDS if name != "counts")


def leaves(size: int, n_classes: int) -> Draft:
    first_child, n_children, n_routes = np.zeros((3, size), np.int32)
    below, above, first_route = np.zeros((3, size), np.int64)
    column, gap_branch = np.full(size, LEAF, np.int32), np.full(size, NO_BRANCH, np.int32)
    counts, none = np.zeros((size, n_classes), np.int64), np.zeros(0, np.int32)
    return Draft(column, first_child, n_children, gap_branch, below, above, first_route, n_routes, counts, none, none)


def breadth_first(draft: Draft, roots: NDArray[np.int64]) -> NDArray[np.int64]:
    """The nodes that some roots reach. No root may reach another."""
    order = np.empty(len(draft.column), np.int64)
    order[: len(roots)] = roots
    return order[: _append_children(draft.column, draft.first_child, draft.n_children, order, len(roots))]


@kernel
def _append_children(column: I32, first_child: I32, n_children: I32, order: I64, size: int) -> int:
    at = 0
    while at < size:
        node, at = order[at], at + 1
        for branch in range(0 if column[node] == LEAF else n_children[node]):
            order[size], size = first_child[node] + branch, size + 1
    return size


def subtrees_of(draft: Draft, roots: NDArray[np.int64], consume: bool = False) -> Draft:
    """The nodes that some roots reach, in breadth-first order, and no trace of what was cut off.

    To `consume` the draft frees each of its arrays once it has been copied.
    """
    order = breadth_first(draft, roots)
    kept = {name: (vars(draft).pop if consume else vars(draft).get)(name)[order] for name in NODE_FIELDS}  # type: ignore[index]
    leaf = kept["column"] == LEAF
    kept["n_children"][leaf], kept["n_routes"][leaf], kept["gap_branch"][leaf] = 0, 0, NO_BRANCH
    routes = spread(kept["first_route"], kept["n_routes"])
    kept["first_child"] = kept["n_children"].cumsum(dtype=np.int32) - kept["n_children"] + len(roots)
    kept["first_route"] = kept["n_routes"].cumsum(dtype=np.int64) - kept["n_routes"]
    return Draft(**kept, route_code=draft.route_code[routes], route_branch=draft.route_branch[routes])


def graft(top: Draft, subtrees: Sequence[tuple[NDArray[np.int64], Draft]]) -> Draft:
    """Put each subtree's roots in the place of the given leaves of `top`."""
    parts = [top, *(draft for _, draft in subtrees)]
    whole = Draft(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Draft)})
    nodes, routes = len(top.column), len(top.route_code)
    for places, draft in subtrees:
        own = slice(nodes, nodes + len(draft.column))
        whole.first_child[own] += nodes
        whole.first_route[own] += routes
        for name in NODE_FIELDS:
            getattr(whole, name)[places] = getattr(whole, name)[nodes : nodes + len(places)]
        nodes, routes = own.stop, routes + len(draft.route_code)
    return whole


def most_nodes(memory: int, n_classes: int) -> int:
    """How large a tree may get. It is copied twice on its way to a model."""
    return min(memory // (3 * (8 * n_classes + 48)), 2**31 - 1)


def check_size(nodes: int, most: int) -> None:
    if nodes > most:
        raise TallyError(
            f"The tree has grown past {most:,} nodes, all that the memory limit has room for. Bound it with "
            "max_depth or min_samples_leaf, or raise memory_limit (--max-depth, --min-samples-leaf, --memory)."
        )
