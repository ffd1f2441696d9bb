"""MRID4: ID3 with thresholds on numbers, from class counts (Martins, 2014)."""

import numpy as np
from numpy.typing import NDArray

from tallyml.data.dataset import Dataset
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.grow import grow
from tallyml.trees.learners import MRID4
from tallyml.trees.plan import Plan
from tallyml.trees.rules import ENTROPY, GAIN_RATIO, GAP_BRANCH, GINI, Policy
from tallyml.trees.tree import Tree, finished, midpoints

CRITERIA = {"entropy": ENTROPY, "gain_ratio": GAIN_RATIO, "gini": GINI}
THESIS_PURITY = 0.9


class MRID4Plan(Plan):
    def __init__(self, params: MRID4, data: Dataset) -> None:
        super().__init__(data, params.smoothing)
        self.params = params

    def policy(self, class_weights: NDArray[np.float64]) -> Policy:
        params, majority = self.params, class_weights.max() / class_weights.sum()
        return Policy(
            n_classes=len(class_weights),
            criterion=CRITERIA[params.criterion],
            gaps=GAP_BRANCH,
            min_leaf=params.min_samples_leaf,
            max_depth=params.max_depth,
            # With the thesis' value, a class rarer than a tenth would end up in no leaf.
            purity=params.purity or max(THESIS_PURITY, 1 - (1 - majority) / 4),
        )

    def learn(self, data: Binned) -> Tree:
        draft = grow(data)
        return finished(draft, midpoints(draft, self.wide_integer), data.job.policy.unit)
