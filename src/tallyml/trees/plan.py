"""What a tree learner is: rules to grow by, and what it does to the draft. Bagging runs the same plans."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
from numpy.typing import NDArray

from tallyml.data.dataset import Dataset
from tallyml.trees.growth.binned import Binned, job_for, with_bins
from tallyml.trees.learners import TreeParams
from tallyml.trees.model import TreeModel
from tallyml.trees.rules import Policy
from tallyml.trees.tree import Tree


class Plan(ABC):
    """It holds no rows, so that it can travel to a task."""

    shares_rows = False
    """Whether rows are split into pieces, for which weights must be in fixed point."""
    empty_leaves = False

    def __init__(self, data: Dataset, smoothing: float) -> None:
        self.smoothing = smoothing
        self.wide_integer = data.schema.features.wide_integer

    @abstractmethod
    def policy(self, class_weights: NDArray[np.float64]) -> Policy:
        """The rules for rows whose classes weigh so much."""

    @abstractmethod
    def learn(self, data: Binned) -> Tree:
        """Grow by `data.job.policy`, which is `policy` as bagging or fixed point may have changed it."""

    def fit(self, data: Dataset, in_one_task: bool = True) -> TreeModel:
        if self.shares_rows:
            data = data.in_fixed_point()
        job = job_for(data, replace(self.policy(data.class_weights), unit=data.unit))
        return TreeModel(
            data.schema, with_bins(data.blocks, job, self.learn, in_one_task), self.smoothing, self.empty_leaves
        )


def plan_for(params: TreeParams, data: Dataset) -> Plan:
    return resolve_name(params.plan)(params, data)  # type: ignore[no-any-return]


def fit(params: TreeParams, data: Dataset) -> TreeModel:
    return plan_for(params, data).fit(data)
