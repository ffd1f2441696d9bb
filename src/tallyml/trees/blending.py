"""The answer for a row that C4.5 shares among branches, added up from the leaves towards the root.

Rounding can decide a tie between classes, so the order of the sums is fixed, and is one that SQL and ONNX can follow
to the last bit: at each node the leaves first and then the other branches, each times its share.
"""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import as_int, kernel
from tallyml.base.struct import F64, I64
from tallyml.data.keys import cell_key
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.sharing import Trail
from tallyml.trees.tree import Tree
from tallyml.trees.walk import branch_for


def adding_order(tree: Tree) -> NDArray[np.int64]:
    """All nodes, with siblings in the order in which their answers are added."""
    return np.append(0, np.lexsort((tree.n_children[1:] > 0, tree.parent)) + 1)


def blend(trail: Trail, order: NDArray[np.int64], answers: NDArray[np.float64]) -> NDArray[np.float64]:
    blended = np.empty((trail.rows, answers.shape[1]))
    _blend(trail, order, answers, blended, np.empty(len(order), np.int64), np.empty(answers.shape))
    return blended


@kernel
def _blend(
    trail: Trail, order: I64, answers: F64, blended: NDArray[np.float64], owners: I64, sums: NDArray[np.float64]
) -> None:
    tree, nodes, parts = trail.tree, trail.nodes, trail.parts
    for row in range(trail.rows):
        nodes[0], at, listed = trail.stops[row], 0, 1
        while at < listed:
            node, branch = nodes[at], NO_BRANCH
            if tree.column[node] != LEAF:
                branch = branch_for(tree, node, cell_key(trail.values, row, as_int(tree.column[node])))
            if branch >= 0:
                nodes[at] = tree.first_child[node] + branch
                continue
            for label in range(answers.shape[1]):
                sums[at, label] = 0.0 if branch == ALL_BRANCHES else answers[node, label]
            if branch == ALL_BRANCHES:
                for place in range(tree.n_children[node] - 1, -1, -1):  # The list is added up from its end.
                    child = order[tree.first_child[node] + place]
                    nodes[listed], parts[listed], owners[listed] = child, trail.shares[child], at
                    listed += 1
            at += 1
        for entry in range(listed - 1, 0, -1):
            for label in range(answers.shape[1]):
                sums[owners[entry], label] += parts[entry] * sums[entry, label]
        for label in range(answers.shape[1]):
            blended[row, label] = sums[0, label]
