"""MRID4: ID3 with thresholds on numbers, from class counts (Martins, 2014)."""

import numpy as np

from tallyml.data.dataset import Dataset
from tallyml.trees.growth.grow import grow
from tallyml.trees.learners import MRID4
from tallyml.trees.model import TreeModel
from tallyml.trees.rules import ENTROPY, GAIN_RATIO, GAP_BRANCH, GINI, Policy
from tallyml.trees.tree import finished, midpoints

CRITERIA = {"entropy": ENTROPY, "gain_ratio": GAIN_RATIO, "gini": GINI}
THESIS_PURITY = 0.9


def fit(learner: MRID4, data: Dataset) -> TreeModel:
    majority = data.class_weights.max() / data.class_weights.sum()
    policy = Policy(
        n_classes=len(data.schema.classes),
        unit=data.unit,
        criterion=CRITERIA[learner.criterion],
        gaps=GAP_BRANCH,
        min_leaf=learner.min_samples_leaf,
        max_depth=learner.max_depth,
        # With the thesis' value, a class rarer than a tenth would end up in no leaf.
        purity=learner.purity or max(THESIS_PURITY, 1 - (1 - majority) / 4),
    )
    draft = grow(data, policy)
    wide_integer = np.array([column.wide_integer for column in data.schema.features])
    return TreeModel(data.schema, finished(draft, midpoints(draft, wide_integer), data.unit), learner.smoothing)
