"""Following a row down all branches wherever its value is missing, as C4.5 does.

The nodes at which its pieces come to rest are its *ends*, and each has a *part* of the row.
"""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_int, kernel, step
from tallyml.base.ranking import Ranking, rank
from tallyml.base.struct import F64, I32, I64, Struct
from tallyml.data.keys import Values, cell_key
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.walk import Map, branch_for


class Trail(Struct):
    """Some rows on their way through a tree."""

    tree: Map
    values: Values
    shares: F64
    rows: int
    stops: I32  # Where `walk` left each row.
    size: int
    # Nodes that wait are stacked from the back, and ends are listed from the front. No node is in both.
    nodes: I64
    parts: F64


def trail_of(tree: Map, values: Values, shares: NDArray[np.float64], stops: NDArray[np.int32]) -> Trail:
    size = len(shares)
    room = {"nodes": np.empty(size, np.int64), "parts": np.empty(size)}
    return Trail(tree=tree, values=values, shares=shares, rows=len(stops), stops=stops, size=size, **room)


@step
def _follow(trail: Trail, row: int) -> int:
    """List a row's ends, from the last branch to the first, and return their number."""
    tree, nodes, parts, top, ends = trail.tree, trail.nodes, trail.parts, trail.size - 1, 0
    nodes[top], parts[top] = trail.stops[row], 1.0
    while top < trail.size:
        node, part, branch = nodes[top], parts[top], NO_BRANCH
        if tree.column[node] != LEAF:
            branch = branch_for(tree, node, cell_key(trail.values, row, as_int(tree.column[node])))
        top += 1
        if branch >= 0:
            top -= 1
            nodes[top] = tree.first_child[node] + branch
        elif branch == ALL_BRANCHES:
            for child in range(tree.first_child[node], tree.first_child[node] + tree.n_children[node]):
                top -= 1
                nodes[top], parts[top] = child, part * trail.shares[child]
        else:
            nodes[ends], parts[ends], ends = node, part, ends + 1
    return ends


@kernel
def rank_ends(trail: Trail, numbers: I64, ranking: Ranking, counts: I64) -> None:
    """Rank the `numbers` of each row's ends by their parts, and count them."""
    for row in range(trail.rows):
        counts[row] = _follow(trail, row)
        for end in range(counts[row]):
            rank(ranking, row, numbers[trail.nodes[end]], trail.parts[end])


@kernel
def credit(trail: Trail, parent: I64, answers: NDArray[np.float64], labels: I32, credits: NDArray[np.float64]) -> None:
    """Add to each row's columns what the splits on them do to the answer for its label (Saabas's method)."""
    for row in range(trail.rows):
        own, label = offset(credits, row * credits.shape[1]), labels[row]
        for end in range(_follow(trail, row)):
            node, part = trail.nodes[end], trail.parts[end]
            while node:
                above = parent[node - 1]
                own[trail.tree.column[above]] += part * (answers[node, label] - answers[above, label])
                node = above


@kernel
def rank_credits(credits: NDArray[np.float64], first_row: int, ranking: Ranking) -> None:
    for row in range(credits.shape[0]):
        for column in range(credits.shape[1]):
            rank(ranking, first_row + row, column, credits[row, column])
