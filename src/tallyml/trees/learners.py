"""The parameters of the tree learners. Importing them compiles nothing, and loads no library."""

from dataclasses import dataclass

from tallyml.base.params import Params, param

MAX_DEPTH = "The most tests on the way to a leaf. Default: no limit."
MIN_LEAF = "The least weight, in rows, that two branches of a split must each get."
SMOOTHING = "Added to each class's count at a leaf, for its probabilities."


@dataclass(frozen=True)
class MRID4(Params):
    """An exact tree with a branch for each category, a threshold for numbers and a branch for gaps."""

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
    smoothing: float = param(1.0, float, SMOOTHING, low=0)
