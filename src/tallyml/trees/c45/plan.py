"""C4.5's phases: grow, place the thresholds, collapse, prune."""

import math

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel
from tallyml.base.struct import I32, I64
from tallyml.data.block import Block
from tallyml.data.dataset import Dataset
from tallyml.engines.base import Blocks
from tallyml.trees import rules
from tallyml.trees.c45.errors import pessimism_of
from tallyml.trees.c45.pruning import pruned_by_counts, pruned_with_raising
from tallyml.trees.c45.thresholds import on_values
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.draft import LEAF, ROOT, Draft, subtrees_of
from tallyml.trees.growth.grow import grow
from tallyml.trees.learners import C45
from tallyml.trees.model import TreeModel
from tallyml.trees.plan import Plan
from tallyml.trees.tree import Tree, finished, midpoints

MANY_VALUES_SHARE = 0.3
COLLAPSE_SLACK = 1e-3


class C45Plan(Plan):
    empty_leaves = True

    def __init__(self, params: C45, data: Dataset) -> None:
        super().__init__(data, params.smoothing)
        self.params, self.shares_rows = params, params.missing == "fractional" and bool(data.has_gaps.any())
        self.unlabelled: Blocks[Block] | None = None
        self.unlabelled_rows = 0
        self.fewest_categories = int(data.schema.features.n_categories.min())

    def policy(self, class_weights: NDArray[np.float64]) -> rules.Policy:
        params, many = self.params, MANY_VALUES_SHARE * (class_weights.sum() + self.unlabelled_rows) - rules.EPSILON
        return rules.Policy(
            n_classes=len(class_weights),
            criterion=rules.C45,
            gaps=rules.GAP_SHARED if params.missing == "fractional" else rules.GAP_BRANCH,
            min_leaf=params.min_samples_leaf,
            max_depth=params.max_depth,
            many_values=math.inf if self.fewest_categories >= many else many,
        )

    def fit(self, data: Dataset, in_one_task: bool = True) -> TreeModel:
        # Rows without a class count for thresholds. They are in no task, so then the steering stays here.
        self.unlabelled = data.unlabelled if data.unlabelled_rows else None
        self.unlabelled_rows = data.unlabelled_rows
        return super().fit(data, in_one_task=self.unlabelled is None)

    def learn(self, data: Binned) -> Tree:
        unit = data.job.policy.unit
        draft = _collapsed(subtrees_of(grow(data), ROOT), unit)
        # 0.561 lies midway between 0.56 and 0.562, however the three are rounded.
        limits = midpoints(draft, self.wide_integer, beyond=1e-9)
        draft.below = on_values(data, draft, limits, self.unlabelled)
        if self.params.prune:
            pessimism = pessimism_of(self.params.confidence, data.job.policy.n_classes, unit)
            if self.params.subtree_raising:
                draft = pruned_with_raising(data, draft, pessimism, self.shares_rows)
            else:
                draft = pruned_by_counts(draft, pessimism)
        return finished(draft, draft.below, unit)


def _collapsed(draft: Draft, unit: int) -> Draft:
    """Without the subtrees that make no fewer errors than a leaf would."""
    errors = draft.counts.sum(axis=1) - draft.counts.max(axis=1)
    _collapse(draft.column, draft.first_child, draft.n_children, errors, COLLAPSE_SLACK * unit)
    return subtrees_of(draft, ROOT)


@kernel
def _collapse(column: I32, first_child: I32, n_children: I32, errors: I64, slack: float) -> None:
    """Children follow their parents. Each node's `errors` become those of the leaves that it was grown with."""
    for node in range(len(column) - 1, -1, -1):
        if column[node] != LEAF:
            as_leaf, errors[node] = errors[node], 0
            for child in range(first_child[node], first_child[node] + n_children[node]):
                errors[node] += errors[child]
            if as_leaf - errors[node] <= slack:
                column[node] = LEAF
