"""The default tree: two-way splits by entropy, pruned to the shortest description (see `description.py`)."""

import math

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel
from tallyml.data.dataset import Dataset
from tallyml.data.keys import HIGHEST
from tallyml.trees.description import N_PRIORS, label_length, naming_price, subset_price
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.draft import LEAF, ROOT, Draft, breadth_first, subtrees_of
from tallyml.trees.growth.grow import grow
from tallyml.trees.learners import DefaultTree
from tallyml.trees.plan import Plan
from tallyml.trees.rules import ENTROPY, GAP_SIDE, TIE, Policy
from tallyml.trees.tree import Tree, finished, midpoints

Floats = NDArray[np.float64]


class DefaultPlan(Plan):
    def __init__(self, params: DefaultTree, data: Dataset) -> None:
        super().__init__(data, params.smoothing)
        self.params, self.evidence = params, data.evidence

    def policy(self, class_weights: Floats) -> Policy:
        # A subtree is at least one split and two leaves, each of which must name its first row's class.
        two_leaves = 2 * math.log(len(class_weights)) if self.evidence.min() >= 1 else 0
        return Policy(
            n_classes=len(class_weights),
            criterion=ENTROPY,
            gaps=GAP_SIDE,
            min_leaf=self.params.min_samples_leaf,
            max_depth=self.params.max_depth,
            least_subtree=self.params.penalty * naming_price(len(self.wide_integer)) + two_leaves,
            evidence=tuple(self.evidence),
        )

    def learn(self, data: Binned) -> Tree:
        draft, unit = subtrees_of(grow(data), ROOT), data.job.policy.unit
        scales = self.evidence / unit
        rows = (draft.counts * scales).sum(axis=1)
        prices, slack = self.params.penalty * _prices(draft, rows, len(self.wide_integer)), TIE * rows[0]
        shortest = np.inf
        for prior in range(N_PRIORS):
            as_leaf, lengths = np.empty((2, len(prices)))
            _shortest(draft.column, draft.first_child, draft.counts, scales, prior, prices, slack, as_leaf, lengths)
            if lengths[0] < shortest - slack:
                shortest, leaf_lengths, cut = lengths[0], as_leaf, lengths == as_leaf
        draft.column[cut] = LEAF
        if self.params.max_leaf_nodes:
            _cut_to_size(draft, leaf_lengths, prices, self.params.max_leaf_nodes)
        return finished(draft, midpoints(draft, self.wide_integer), unit)


def _prices(draft: Draft, rows: Floats, n_columns: int) -> Floats:
    """What each split costs to write down.

    A threshold is a parameter that n rows fix to about one part in sqrt(n). Gaps take a bit, for their side.
    """
    gaps, by_subset = draft.gap_branch >= 0, draft.n_routes > 0
    prices = np.where(draft.below == HIGHEST, 0, 0.5 * np.log(np.maximum(rows, 1)) + gaps * math.log(2))
    owners = np.repeat(np.arange(len(rows)), draft.n_routes)
    on_right = np.bincount(owners[draft.route_branch == 1], minlength=len(rows)) + (draft.gap_branch == 1)
    _price_subsets(np.flatnonzero(by_subset), (draft.n_routes + gaps).astype(np.int64), on_right, prices)
    return naming_price(n_columns) + prices


@kernel
def _price_subsets(
    nodes: NDArray[np.int64], categories: NDArray[np.int64], sizes: NDArray[np.int64], prices: Floats
) -> None:
    for i in range(len(nodes)):
        prices[nodes[i]] = subset_price(categories[nodes[i]], sizes[nodes[i]])


@kernel
def _shortest(
    column: NDArray[np.int32],
    first_child: NDArray[np.int32],
    counts: NDArray[np.int64],
    scales: Floats,
    prior: int,
    prices: Floats,
    slack: float,
    as_leaf: Floats,
    lengths: Floats,
) -> None:
    """Each node's length as a leaf, and with the best pruning of its subtree. Children follow their parents."""
    for node in range(len(column) - 1, -1, -1):
        lengths[node] = as_leaf[node] = label_length(offset(counts[node], 0), counts.shape[1], offset(scales, 0), prior)
        if column[node] != LEAF:
            split = prices[node] + lengths[first_child[node]] + lengths[first_child[node] + 1]
            if split < as_leaf[node] - slack:
                lengths[node] = split


def _cut_to_size(draft: Draft, as_leaf: Floats, prices: Floats, most: int) -> None:
    """Prune to the shortest description with at most so many leaves. It lies within the shortest of any size."""
    nodes = breadth_first(draft, ROOT).tolist()
    if len(nodes) < 2 * most:
        return
    best: dict[int, Floats] = {}  # By node: its shortest length with 1, 2, ... leaves.
    on_left: dict[int, NDArray[np.int64]] = {}  # And how many of those leaves lie to the left.
    for node in reversed(nodes):
        best[node] = as_leaf[node : node + 1]
        if draft.column[node] != LEAF:
            left, right = best.pop(draft.first_child[node]), best.pop(draft.first_child[node] + 1)
            best[node] = np.append(best[node], np.full(min(len(left) + len(right), most) - 1, np.inf))
            on_left[node] = np.zeros(len(best[node]), np.int64)
            short, long = sorted((left, right), key=len)
            for leaves, length in enumerate(short[: len(best[node]) - 1], 1):
                others = long[: len(best[node]) - leaves]
                to_left = np.full(len(others), leaves) if short is left else np.arange(1, len(others) + 1)
                lengths = prices[node] + length + others
                better = np.flatnonzero(lengths < best[node][leaves:][: len(lengths)])
                best[node][leaves + better], on_left[node][leaves + better] = lengths[better], to_left[better]
    stack = [(0, int(best[0].argmin()) + 1)]
    while stack:
        node, leaves = stack.pop()
        if leaves == 1:
            draft.column[node] = LEAF
        else:
            first, share = int(draft.first_child[node]), int(on_left[node][leaves - 1])
            stack += [(first, share), (first + 1, leaves - share)]
