"""The parameters of bagging. Importing them compiles nothing, and loads no library."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real

from tallyml.base.errors import TallyError
from tallyml.base.params import Params, param
from tallyml.trees.learners import TreeParams

MAX_FEATURES = "How many columns each node draws: 'sqrt', 'log2', a number, or a share. Default: all."


@dataclass(frozen=True)
class Bagging(Params):
    """Many trees, each on its own sample of the rows. With `max_features` it is a random forest."""

    estimator: TreeParams | None = field(default=None, metadata={"help": "The tree learner. Default: C4.5."})
    n_estimators: int = param(20, int, "The number of trees.", low=1, high=100_000)
    sampling: str = param(
        "bootstrap",
        str,
        "Bootstrap trees average their probabilities. Partition trees each get a share of the rows, and vote.",
        choices=("bootstrap", "partition"),
    )
    max_features: str | float | None = field(default=None, metadata={"help": MAX_FEATURES})
    random_state: int = param(0, int, "The seed of the samples.", low=0, high=2**60)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.estimator, TreeParams | None):
            raise TallyError(f"estimator must be one of tallyml's single trees, not {self.estimator!r}.")
        most = self.max_features
        if (
            isinstance(most, Real)
            and not isinstance(most, bool)
            and 0 < float(most) <= (math.inf if isinstance(most, Integral) else 1)
        ):
            object.__setattr__(self, "max_features", int(most) if isinstance(most, Integral) else float(most))
        elif not isinstance(most, str | None) or most not in (None, "sqrt", "log2"):
            raise TallyError(f"max_features must be 'sqrt', 'log2', a whole number, or a share up to 1, not {most!r}.")

    def columns_drawn(self, columns: int) -> int | None:
        most = self.max_features
        if isinstance(most, str):
            most = int(math.sqrt(columns) if most == "sqrt" else math.log2(columns))
        elif isinstance(most, float):
            most = int(most * columns)
        return None if most is None or most >= columns else max(1, most)
