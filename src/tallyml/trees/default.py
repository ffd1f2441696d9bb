"""The default tree: two-way splits by entropy, pruned by description length."""

from __future__ import annotations

from tallyml.data.dataset import Dataset
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.draft import ROOT, subtrees_of
from tallyml.trees.growth.grow import grow
from tallyml.trees.learners import DefaultTree
from tallyml.trees.plan import Plan
from tallyml.trees.rules import ENTROPY, GAP_SIDE, Policy
from tallyml.trees.tree import Tree, finished, midpoints


class DefaultPlan(Plan):
    def __init__(self, params: DefaultTree, data: Dataset) -> None:
        super().__init__(data, params.smoothing)
        self.params = params
        self.policy = Policy(
            n_classes=len(data.schema.classes),
            criterion=ENTROPY,
            gaps=GAP_SIDE,
            min_leaf=params.min_samples_leaf,
            max_depth=params.max_depth,
        )

    def learn(self, data: Binned) -> Tree:
        draft = subtrees_of(grow(data), ROOT)
        return finished(draft, midpoints(draft, self.wide_integer), data.job.policy.unit)
