"""The parameters of the tree learners. Importing them compiles nothing, and loads no library."""

from dataclasses import dataclass
from typing import ClassVar

from tallyml.base.params import Params, param

MAX_DEPTH = "The most tests on the way to a leaf. Default: no limit."
MIN_LEAF = "The least weight, in rows, that two branches of a split must each get."
SMOOTHING = "Added to each class's count at a leaf, for its probabilities."


@dataclass(frozen=True)
class TreeParams(Params):
    plan: ClassVar[str]
    """Where its `Plan` is."""


@dataclass(frozen=True)
class DefaultTree(TreeParams):
    """A tree of two-way splits that is as small as the data allows, with no tuning."""

    plan = "tallyml.trees.default:DefaultPlan"

    penalty: float = param(1.0, float, "Scales what a split must save. Higher values give smaller trees.", low=0)
    max_leaf_nodes: int | None = param(None, int, "The most leaves. Default: no limit.", low=1)
    max_depth: int | None = param(None, int, MAX_DEPTH, low=0)
    min_samples_leaf: int = param(1, int, MIN_LEAF, low=1)
    smoothing: float = param(1.0, float, SMOOTHING, low=0, high=1e12)


@dataclass(frozen=True)
class MRID4(TreeParams):
    """An exact tree with a branch for each category, a threshold for numbers and a branch for gaps."""

    plan = "tallyml.trees.mrid4:MRID4Plan"

    criterion: str = param("entropy", str, "How splits are scored.", choices=("entropy", "gain_ratio", "gini"))
    purity: float | None = param(
        None,
        float,
        "The majority share at which a node becomes a leaf. Default: 0.9, or more if a class is rare.",
        low=0,
        above_low=True,
        high=1,
    )
    max_depth: int | None = param(None, int, MAX_DEPTH, low=0)
    min_samples_leaf: int = param(1, int, MIN_LEAF, low=1)
    smoothing: float = param(1.0, float, SMOOTHING, low=0, high=1e12)


@dataclass(frozen=True)
class C45(TreeParams):
    """C4.5 release 8, as Weka's J48 has it: gain ratio, fractional rows for gaps, and error-based pruning."""

    plan = "tallyml.trees.c45.plan:C45Plan"

    confidence: float = param(0.25, float, "Lower values prune harder.", low=1e-6, high=0.5)
    min_samples_leaf: int = param(2, int, MIN_LEAF, low=1)
    prune: bool = param(True, bool, "Whether to prune by estimated errors.")
    subtree_raising: bool = param(True, bool, "Whether pruning may put a node's largest branch in its place.")
    missing: str = param(
        "fractional",
        str,
        "A row with a gap goes down every branch in part, or a branch of its own.",
        choices=("fractional", "branch"),
    )
    max_depth: int | None = param(None, int, MAX_DEPTH, low=0)
    smoothing: float = param(1.0, float, SMOOTHING, low=0, high=1e12)
