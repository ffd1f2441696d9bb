"""What a user says about an evaluation. Importing it loads no compiler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tallyml.base.errors import TallyError
from tallyml.base.params import Params, param

DEFAULT_MODELS = ("tree", "c45", "bayes", "knn")
DEFAULT_MULTILABEL_MODELS = ("tree", "bayes", "mlknn")
BASELINE = "majority"
FOLDS, HOLDOUT = 10, 0.25


@dataclass(frozen=True)
class Splitting(Params):
    folds: int | None = param(None, int, f"Cross-validate in so many folds. Default: {FOLDS}.", low=2, high=10_000)
    holdout: float | None = param(
        None, float, "Test on this share of the rows, such as 0.3.", low=0, above_low=True, high=0.99
    )
    repeats: int = param(1, int, "How often to draw the holdout or the folds anew.", low=1, high=1000)
    split_as: str | None = param(
        None,
        str,
        "What the column to split by holds. Default: groups for text, codes and ids, and else time.",
        choices=("time", "group"),
    )
    seed: int = param(0, int, "Another seed draws other splits.", low=0, high=2**32)
    knn_rows: int | None = param(
        None, int, "About how many test rows kNN scores. Default: all, unless that takes many minutes.", low=1
    )

    def check(self, split_by: str | None, tested_apart: bool) -> None:
        if self.folds and self.holdout:
            raise TallyError("Choose either folds or a holdout, and not both.")
        if tested_apart and (self.folds or self.holdout or self.repeats > 1 or split_by is not None):
            raise TallyError("With test data, all rows are learned from. Drop folds, holdout, repeats and split-by.")
        if self.split_as and split_by is None:
            raise TallyError(f"To split by {self.split_as}, name its column with --split-by (split_by in Python).")


@dataclass
class Candidate:
    """A model to evaluate."""

    name: str
    params: Params
    columns: Sequence[str] | None = None
    categorical: Sequence[str] = ()
    class_weight: Any = None
    optional: bool = False
    """Whether the user did not ask for it, so that data which it refuses only takes it off the list."""
