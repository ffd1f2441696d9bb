"""What is noted of one model while the splits go by."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean, median

from tallyml.evaluation import sizes
from tallyml.evaluation.options import Candidate
from tallyml.evaluation.results import MEASURES, ModelResult
from tallyml.evaluation.tallies import Floats, Tally
from tallyml.models.fitted import Fitted
from tallyml.models.registry import learner_of


@dataclass(eq=False)
class Record:
    name: str
    model: Candidate | None = None
    """None for the baseline."""
    tally: Tally | None = None
    accuracies: list[float] = field(default_factory=list)
    sizes: list[dict[str, int]] = field(default_factory=list)
    size_sums: list[Floats] = field(default_factory=list)
    fit_seconds: list[float] = field(default_factory=list)
    predict_seconds: list[float] = field(default_factory=list)
    share: float | None = None
    """Of the test rows, how many it is tested on. Settled at its first test."""
    fitted: Fitted | None = None
    fitted_on_all: bool = False

    def add(self, split: Tally) -> None:
        self.accuracies.append(split.accuracy)
        self.tally = self.tally.add(split) if self.tally else split

    def result(self, positive: int | None) -> tuple[ModelResult, bool]:
        """And whether its ranking measures are exact."""
        assert self.tally
        judged = self.tally.judged(positive)
        return ModelResult(
            name=self.name,
            learner=learner_of(self.model.params).name if self.model else None,
            rows=self.tally.sums["rows"],
            sampled=(self.share or 1) < 1,
            measures={name: judged.measures[name] for name in MEASURES if name in judged.measures},
            split_accuracies=self.accuracies,
            per_class=judged.per_class,
            curves=judged.curves,
            calibration=judged.calibration,
            size={name: fmean(own[name] for own in self.sizes) for name in next(iter(self.sizes), ())},
            fit_seconds=median(self.fit_seconds),
            predict_seconds=median(self.predict_seconds),
            size_curve=sizes.curve(self.size_sums),
            fitted=self.fitted,
            fitted_on_all=self.fitted_on_all,
            sparse_confusion=self.tally.sums.get("confusion"),
        ), judged.exact
