"""Bagging (Breiman, 1996) and MReC4.5 (Wu et al., 2009). The data is encoded and binned once for all trees."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel
from tallyml.data.block import Block, only_columns
from tallyml.data.dataset import Dataset
from tallyml.engines.base import Blocks
from tallyml.ensembles.learners import Bagging
from tallyml.ensembles.model import BaggedModel
from tallyml.ensembles.sampling import DRAW_BITS, Sampler
from tallyml.trees.growth.binned import Binned, job_for, task_engine, with_bins
from tallyml.trees.growth.draft import check_size
from tallyml.trees.growth.placement import TreeBlock
from tallyml.trees.learners import C45
from tallyml.trees.model import TreeModel
from tallyml.trees.plan import Plan, plan_for
from tallyml.trees.tree import Tree

EVERY_ROW = -1
"""Stands for a tree whose sample is the whole input."""


def fit(params: Bagging, data: Dataset) -> BaggedModel:
    plan = plan_for(params.estimator or C45(), data)
    data = data.in_fixed_point() if plan.shares_rows else data
    # Rows are drawn more than once, so weights in fixed point need headroom.
    shift = DRAW_BITS if data.unit >= 2**DRAW_BITS else 0
    policy = replace(
        plan.policy(data.class_weights),
        unit=data.unit >> shift,
        max_features=params.columns_drawn(len(data.schema.features)),
    )
    sampler = Sampler(params.random_state, params.n_estimators, params.sampling == "partition")
    grown = with_bins(data.blocks, job_for(data, policy), _Forest(plan, sampler, shift))
    trees = [TreeModel(data.schema, tree, plan.smoothing, plan.empty_leaves) for tree in grown.values()]
    model = BaggedModel(data.schema, trees, sampler.partition)
    if not sampler.partition and EVERY_ROW not in grown:
        weights = data.blocks.reduce(partial(_out_of_bag, model, sampler, list(grown)), np.add, "Scoring out of bag")
        assert weights is not None
        model.oob_score = int(weights[0]) / int(weights[1]) if weights[1] else None
    return model


@dataclass
class _Forest:
    plan: Plan
    sampler: Sampler
    shift: int

    def __call__(self, data: Binned) -> dict[int, Tree]:
        sizes = data.blocks.reduce(partial(self._sizes, data.job.policy.n_classes), np.add, "Sampling")
        assert sizes is not None
        # On very few rows a sample can be empty. Its tree is left out.
        samples: dict[int, Any] = {tree: size for tree, size in enumerate(sizes) if size[-1]} or {EVERY_ROW: None}
        if data.blocks.resident and len(samples) > 1:
            grow = partial(self._grow_in_task, data, list(data.blocks.stream("Sampling")))
            trees = data.blocks.engine.hold(list(samples.items())).map(grow).stream("Growing trees")
        else:
            trees = (
                self._grow(data, data.blocks.map(partial(self._sample, tree)), tree, size)
                for tree, size in samples.items()
            )
        grown, nodes = {}, 0
        for index, tree in zip(samples, trees, strict=True):
            grown[index] = tree
            check_size(nodes := nodes + len(tree), data.job.most_nodes)
        return grown

    def _sizes(self, n_classes: int, rows: TreeBlock) -> NDArray[np.int64]:
        """For each tree, its sample's weight by class and last its rows."""
        sizes = np.zeros((self.sampler.trees, n_classes + 1), np.int64)
        for tree, size in enumerate(sizes):
            sample = self._sample(tree, rows).block
            assert sample.labels is not None
            assert sample.weights is not None
            _measure(sample.labels, sample.weights, size)
        return sizes

    def _sample(self, tree: int, rows: TreeBlock) -> TreeBlock:
        block = rows.block
        weights = np.ones(block.rows, np.int64) if tree == EVERY_ROW else self.sampler.draws(tree, block)
        if block.weights is not None:
            weights *= np.maximum(block.weights >> self.shift, 1)
        return replace(rows, block=replace(block, weights=weights))

    def _grow_in_task(self, data: Binned, blocks: list[TreeBlock], sample: tuple[int, Any]) -> Tree:
        with task_engine() as engine:
            return self._grow(data, engine.hold([self._sample(sample[0], rows) for rows in blocks]), *sample)

    def _grow(self, data: Binned, blocks: Blocks[TreeBlock], tree: int, size: NDArray[np.int64] | None) -> Tree:
        job, shared = replace(data.job, seeds=np.array([self.sampler.seed_of(tree)])), data.job.policy
        if size is not None:
            own = self.plan.policy(size[:-1] / shared.unit)
            job = replace(job, sizes=size[-1:], policy=replace(own, unit=shared.unit, max_features=shared.max_features))
        return self.plan.learn(Binned(blocks, data.bins, job))


def _out_of_bag(model: BaggedModel, sampler: Sampler, trees: list[int], block: Block) -> NDArray[np.int64]:
    """The weight of the rows that the trees without them get right, and of all rows that some tree is without."""
    sums = np.zeros((block.rows, len(model.schema.classes)))
    block = only_columns(block, model.used)
    for position, tree in enumerate(trees):
        outside = np.flatnonzero(sampler.draws(tree, block) == 0).astype(np.int32)
        _add_rows(sums, outside, model.answer(position, block, outside))
    weights = np.where(sums.any(axis=1), 1 if block.weights is None else block.weights, 0)
    return np.array([weights[sums.argmax(axis=1) == block.labels].sum(), weights.sum()])


# NumPy would hold the GIL for these two.
@kernel
def _measure(labels: NDArray[np.int32], weights: NDArray[np.int64], size: NDArray[np.int64]) -> None:
    rows = 0
    for row in range(len(labels)):
        size[labels[row]] += weights[row]
        rows += weights[row] > 0
    size[-1] = rows


@kernel
def _add_rows(sums: NDArray[np.float64], rows: NDArray[np.int32], answers: NDArray[np.float64]) -> None:
    for i in range(len(rows)):
        for label in range(sums.shape[1]):
            sums[rows[i], label] += answers[i, label]
