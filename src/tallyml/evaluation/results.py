"""What an evaluation found."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.base.reporting import Reported
from tallyml.data.schema import Label
from tallyml.evaluation.ranking import Curves
from tallyml.evaluation.tallies import Calibration
from tallyml.models.fitted import Fitted

NOTABLE_SCORE = 0.005


class Measure(NamedTuple):
    title: str
    format: str
    higher_is_better: bool
    meaning: str

    def spell(self, value: float) -> str:
        return "-" if math.isnan(value) else format(value, self.format)


MEASURES = {
    "accuracy": Measure("accuracy", ".1%", True, "The share of rows whose whole answer is right."),
    "balanced_accuracy": Measure("balanced", ".1%", True, "The mean of the classes' recalls."),
    "hamming_loss": Measure("Hamming", ".4f", False, "The share of all labels of all rows that are predicted wrong."),
    "micro_f1": Measure("micro F1", ".3f", True, "F1 of all labels' counts together."),
    "macro_f1": Measure("macro F1", ".3f", True, "The mean of the classes' F1."),
    "sample_f1": Measure("row F1", ".3f", True, "The mean of the rows' F1."),
    "kappa": Measure("kappa", "z.3f", True, "Accuracy on a scale from 0 for chance to 1 for no error."),
    "log_loss": Measure("log loss", ".3f", False, "How surprised the model is by the true class."),
    "one_error": Measure("one-error", ".3f", False, "The share of rows whose likeliest label is wrong."),
    "coverage": Measure("coverage", ".2f", False, "How many of a row's likeliest labels it takes to have all its own."),
    "ranking_loss": Measure("rank loss", ".3f", False, "How often a wrong label is as likely as a true one, or more."),
    "ranking_precision": Measure("LRAP", ".3f", True, "Of the labels down to a true one, the share that are true."),
    "auc": Measure("ROC AUC", ".3f", True, "The chance that a row of the class ranks above another row."),
    "average_precision": Measure("avg. prec.", ".3f", True, "The precision at the rank of each row of the class."),
    "lift": Measure("lift", ".2f", True, "How much commoner the class is in the likeliest 10% of rows than in all."),
}
CLASS_MEASURES = {
    "rows": Measure("rows", ",.0f", True, "The tested rows of the class, by weight."),
    "precision": Measure("precision", ".1%", True, "Of the rows predicted as the class, the share that are."),
    "recall": Measure("recall", ".1%", True, "Of the rows of the class, the share that are predicted so."),
    "f1": Measure("F1", ".3f", True, "The harmonic mean of precision and recall."),
} | {name: MEASURES[name] for name in ("auc", "average_precision", "lift")}


class SizePoint(NamedTuple):
    """A tree cut back to its most useful splits."""

    leaves: float
    accuracy: float
    log_loss: float


@dataclass(repr=False, eq=False)
class ModelResult:
    """One model's figures. Each of its `measures` is also an attribute."""

    name: str
    learner: str | None
    """None for the baseline."""
    rows: int
    """How many predictions were judged."""
    effective_rows: float
    """How many rows of equal weight would tell as much."""
    sampled: bool
    """Whether they are only a sample of the test rows."""
    measures: dict[str, float]
    """Some of `MEASURES`, in that order. NaN where one is not defined."""
    split_accuracies: list[float]
    per_class: dict[str, NDArray[np.float64]]
    """Each of `CLASS_MEASURES`, in the order of the classes."""
    curves: list[Curves | None]
    calibration: list[Calibration]
    """Both by class."""
    size: dict[str, float]
    """The mean over the splits of its leaves, nodes and so on."""
    fit_seconds: float
    predict_seconds: float
    """Both for one split: the median."""
    size_curve: list[SizePoint] = field(default_factory=list)
    fitted: Fitted | None = None
    """The model of all rows, or else, if it is small, of the first split."""
    fitted_on_all: bool = False
    sparse_confusion: Any = None

    def __getattr__(self, name: str) -> float:
        if name not in self.__dict__.get("measures", ()):
            raise AttributeError(f"This result has no {name!r}.")
        return self.measures[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.measures]

    def __repr__(self) -> str:
        return f"<{self.name}: " + ", ".join(f"{name}={value:.4g}" for name, value in self.measures.items()) + ">"

    @property
    def accuracy_std(self) -> float:
        """The standard deviation among the splits. For one split, the standard error that its number of rows gives."""
        if len(self.split_accuracies) > 1:
            return float(np.std(self.split_accuracies, ddof=1))
        return math.sqrt(max(0, self.accuracy * (1 - self.accuracy)) / self.effective_rows)

    @property
    def confusion(self) -> NDArray[np.float64] | None:
        """A row for each true class and a column for each predicted one. None for multi-label data."""
        return None if self.sparse_confusion is None else self.sparse_confusion.toarray()

    @property
    def estimator(self) -> Any:
        """The fitted estimator of all rows."""
        if not self.fitted_on_all:
            raise TallyError(f"{self.name!r} was not fitted on all rows. For a learner, refit=True does that.")
        return resolve_name("tallyml.estimators.classifiers:estimator_of")(self.fitted)


@dataclass(repr=False, eq=False)
class Evaluation(Reported):
    """Indexed by a model's name. It prints as text, and draws itself in a notebook."""

    _pages = "tallyml.pages.evaluation"

    models: list[ModelResult]
    """In the order given, and last the baseline."""
    source: str
    """The names of the files, if any."""
    target: str
    classes: list[Label]
    """Last come those that only the test data has."""
    multilabel: bool
    positive: int | None
    """The position of the class that AUC, average precision and lift are of. With none, they are means."""
    rows: int
    method: str
    splits: int
    seed: int
    unseen: dict[Label, int]
    """For each class, the tested rows whose model had learned from no row of it."""
    notices: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> ModelResult:
        for model in self.models:
            if model.name == name:
                return model
        raise KeyError(f"There is no model {name!r}, only {listed((model.name for model in self.models), 20)}.")

    def __iter__(self) -> Iterator[ModelResult]:
        return iter(self.models)

    def score(self, model: ModelResult) -> float:
        """What the best is chosen by: the accuracy, or for multi-label data the micro F1."""
        return model.measures["micro_f1" if self.multilabel else "accuracy"]

    @property
    def best(self) -> ModelResult:
        """By `score`. It may be the baseline, which wins a tie."""
        return max([self.models[-1], *self.models], key=self.score)

    @property
    def best_guess(self) -> float:
        """The `score` to beat: the baseline's, unless one answer for all tested rows does notably better.

        The baseline falls short of that where classes drift, or where holding out a row tips the majority against it.
        For multi-label data it mostly does: no label may be on most rows, and naming none has an F1 of 0.
        """
        baseline = self.models[-1]
        rows = np.sort(baseline.per_class["rows"])[::-1]
        if self.multilabel:  # Name the commonest label, the two commonest, and so on.
            fixed = np.max(2 * rows.cumsum() / (rows.sum() + baseline.rows * np.arange(1, len(rows) + 1)))
        else:
            fixed = rows[0] / rows.sum()
        return float(fixed) if fixed > self.score(baseline) + NOTABLE_SCORE else self.score(baseline)

    def table(self) -> list[dict[str, Any]]:
        """A row for each model, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        return [
            {"model": model.name, "accuracy": model.accuracy, "accuracy_std": model.accuracy_std}
            | model.measures
            | {"leaves": model.size.get("leaves"), "rows": model.rows}
            | {"fit_seconds": model.fit_seconds, "predict_seconds": model.predict_seconds}
            for model in self.models
        ]

    def __repr__(self) -> str:
        return "\n".join(resolve_name("tallyml.evaluation.text:lines")(self))
