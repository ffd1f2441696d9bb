"""Quality against size: a tree cut back to its most useful splits, and tested at each size."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tallyml.data.encoding import Encoder
from tallyml.data.keys import HIGHEST
from tallyml.engines.base import Blocks
from tallyml.evaluation.cases import Cases, Positions
from tallyml.evaluation.results import SizePoint
from tallyml.evaluation.scoring import Judge, in_pieces
from tallyml.evaluation.tallies import Floats, log_loss
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import NO_BRANCH
from tallyml.trees.model import TreeModel
from tallyml.trees.tree import Tree

ROWS = 20_000
"""The test rows of all splits together that are enough for the curve."""


def with_splits(tree: Tree, inner: NDArray[np.bool_]) -> Tree:
    """Only the `inner` nodes keep their children. Their parents must be among them."""
    kept, routes = np.append(True, inner[tree.parent]), np.repeat(inner, tree.n_routes)
    as_leaf = {"column": LEAF, "threshold": HIGHEST, "n_children": 0, "gap_branch": NO_BRANCH, "n_routes": 0}
    arrays = {name: np.where(inner[kept], getattr(tree, name)[kept], value) for name, value in as_leaf.items()}
    route_code, route_branch = tree.route_code[routes], tree.route_branch[routes]
    return Tree(**arrays, route_code=route_code, route_branch=route_branch, counts=tree.counts[kept], unit=tree.unit)


def best_first(tree: Tree) -> Positions:
    """The inner nodes, each after its parent, by the entropy that their splits remove for each leaf that they add."""
    worth = tree.gains / np.maximum(tree.n_children - 1, 1)
    for level in tree.levels[1:]:
        worth[level] = np.minimum(worth[level], worth[tree.parent[level.start - 1 : level.stop - 1]])
    inner = np.flatnonzero(tree.n_children)
    return inner[np.argsort(-worth[inner], kind="stable")]


def cut_back(model: TreeModel) -> list[TreeModel]:
    """To 0, 1, 3, 7 and so on splits, and last the tree as it is."""
    order, smaller = best_first(model.tree), []
    for power in range(len(order).bit_length()):
        inner = np.zeros(len(model.tree), bool)
        inner[order[: 2**power - 1]] = True
        smaller.append(replace(model, tree=with_splits(model.tree, inner), reads=model.used))
    return [*smaller, model]


def tested(model: TreeModel, encoder: Encoder, tests: Blocks[Cases], judge: Judge) -> Floats | None:
    """For each size: its leaves, and the weight of the rows, of those predicted right, and of their log loss."""
    models = cut_back(model)

    def measure(cases: Cases) -> Floats:
        block, truth, sums = encoder(cases.batch), cases.truth, []
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights
        for own in models:
            called, probabilities = judge.widened(own.score(block, True))
            assert probabilities is not None
            sums.append([weights.sum(), weights[called == truth.answers].sum(), log_loss(probabilities, truth)])
        return np.array(sums)

    sums = in_pieces(tests, judge.classes).reduce(measure, np.add, "Testing smaller trees")
    return None if sums is None else np.column_stack([[own.sizes()["leaves"] for own in models], sums])


def curve(splits: list[Floats]) -> list[SizePoint]:
    """A split whose tree is smaller than the others' counts with its whole tree."""
    steps = np.arange(max(map(len, splits), default=0))
    totals = sum((own.take(steps, axis=0, mode="clip") for own in splits), np.zeros((len(steps), 4)))
    return [SizePoint(leaves / len(splits), right / rows, loss / rows) for leaves, rows, right, loss in totals.tolist()]
