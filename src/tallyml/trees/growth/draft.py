"""A tree as growth leaves it: nodes in any order, and thresholds not yet chosen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError

LEAF = -1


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


def graft(top: Draft, subtrees: Sequence[tuple[NDArray[np.int64], Draft]]) -> Draft:
    """Put each subtree's roots in the place of the given leaves of `top`."""
    parts = [top, *(draft for _, draft in subtrees)]
    whole = Draft(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Draft)})
    nodes, routes = len(top.column), len(top.route_code)
    for leaves, draft in subtrees:
        own = slice(nodes, nodes + len(draft.column))
        whole.first_child[own] += nodes
        whole.first_route[own] += routes
        for name in NODE_FIELDS:
            getattr(whole, name)[leaves] = getattr(whole, name)[nodes : nodes + len(leaves)]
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
