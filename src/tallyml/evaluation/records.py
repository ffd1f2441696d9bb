"""What is noted of each model while the splits go by, in any order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from tallyml.base.errors import TallyError, notify
from tallyml.base.text import counted
from tallyml.evaluation import sizes
from tallyml.evaluation.options import BASELINE, Candidate
from tallyml.evaluation.results import MEASURES, ModelResult
from tallyml.evaluation.tallies import Floats, Tally
from tallyml.models.fitted import Fitted
from tallyml.models.registry import learner_of

BY_SPLIT = ("accuracies", "sizes", "size_sums", "fit_seconds", "predict_seconds")


@dataclass(eq=False)
class Record:
    name: str
    learner: str | None = None
    tally: Tally | None = None
    accuracies: dict[int, float] = field(default_factory=dict)
    sizes: dict[int, dict[str, int]] = field(default_factory=dict)
    size_sums: dict[int, Floats] = field(default_factory=dict)
    fit_seconds: dict[int, float] = field(default_factory=dict)
    predict_seconds: dict[int, float] = field(default_factory=dict)
    unseen: Any = 0
    """By class: the weight of the tested rows whose split learned from no row of it."""
    share: float = 1
    """Of the test rows, how many it is tested on."""
    first: Fitted | None = None
    whole: Fitted | None = None
    """The models of the first split and of all rows."""
    refusal: str = ""

    def note_fit(self, number: int, fitted: Fitted, seconds: float) -> None:
        self.fit_seconds[number], self.sizes[number] = seconds, fitted.model.sizes()
        if number == 1 and not fitted.model.searches:  # That would hold on to the rows.
            self.first = fitted

    def add_tally(self, tally: Tally | None) -> None:
        self.tally = self.tally.add(tally) if self.tally and tally else self.tally or tally

    def add(self, other: Record) -> None:
        self.add_tally(other.tally)
        for name in BY_SPLIT:
            getattr(self, name).update(getattr(other, name))
        self.unseen, self.share = self.unseen + other.unseen, other.share
        self.first, self.refusal = self.first or other.first, self.refusal or other.refusal

    def result(self, positive: int | None) -> ModelResult:
        if self.tally is None:
            raise TallyError(f"The sample for {self.name} has no row. Raise --knn-rows (knn_rows in Python).")
        judged = self.tally.judged(positive)
        if self.share < 1:
            notify(
                f"{self.name} was scored on a sample of {counted(self.tally.sums['rows'], 'test row')}, about "
                f"{100 * self.share:.2g}% of them. --knn-rows (knn_rows in Python) sets how many."
            )
        if not judged.exact:
            notify(f"{self.name} gives so many different probabilities that its ranking ties the very closest.")
        return ModelResult(
            name=self.name,
            learner=self.learner,
            rows=self.tally.sums["rows"],
            effective_rows=float(self.tally.sums["weight"] ** 2 / self.tally.sums["squares"]),
            sampled=self.share < 1,
            measures={name: judged.measures[name] for name in MEASURES if name in judged.measures},
            split_accuracies=[own for _, own in sorted(self.accuracies.items())],
            per_class=judged.per_class,
            curves=judged.curves,
            calibration=judged.calibration,
            size={name: fmean(own[name] for own in self.sizes.values()) for name in self.sizes.get(1, ())},
            fit_seconds=median(self.fit_seconds.values() or [0.0]),
            predict_seconds=median(self.predict_seconds.values()),
            size_curve=sizes.curve(list(self.size_sums.values())),
            fitted=self.whole or self.first,
            fitted_on_all=self.whole is not None,
            sparse_confusion=self.tally.sums.get("confusion"),
        )


class Records(dict[str, Record]):
    """By name, and last the baseline."""

    def __init__(self, models: Iterable[Candidate] = ()) -> None:
        super().__init__({model.name: Record(model.name, learner_of(model.params).name) for model in models})
        self[BASELINE] = Record(BASELINE)

    def results(self, positive: int | None) -> list[ModelResult]:
        refused = [record for record in self.values() if record.refusal]
        if len(refused) == len(self) - 1:
            raise TallyError(refused[0].refusal)
        for record in refused:
            notify(f"Left {record.name} out of the comparison. {record.refusal}")
        return [record.result(positive) for record in self.values() if not record.refusal]
