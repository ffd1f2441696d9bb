"""What is counted of predictions, and the measures that follow. Tallies add up in any order.

The measures are defined as in scikit-learn, over all tested rows together.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.data.model import Scores
from tallyml.evaluation.cases import Truth
from tallyml.evaluation.ranking import Curves, Ranking

Floats = NDArray[np.float64]
CALIBRATION_EDGES = np.linspace(0, 1, 11)[1:-1]
SMALLEST_PROBABILITY = np.finfo(np.float64).eps


@dataclass
class Calibration:
    """For each tenth of the range of probabilities that has rows."""

    predicted: Floats
    observed: Floats
    rows: Floats


@dataclass
class Judged:
    measures: dict[str, float]
    per_class: dict[str, Floats]
    curves: list[Curves | None]
    calibration: list[Calibration]
    exact: bool


def _ratio(above: Any, below: Any) -> Any:
    """0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


class Tally(ABC):
    sums: dict[str, Any]
    """Numbers and arrays that simply add up."""

    def __init__(self, scores: Scores, truth: Truth, most: int) -> None:
        """It keeps at `most` so many distinct probabilities apart, in all classes together."""
        probabilities, weights = scores.probabilities, truth.weights
        assert probabilities is not None
        classes = probabilities.shape[1]
        self.rankings, calibration = [], np.zeros((classes, 3, len(CALIBRATION_EDGES) + 1))
        sizes = np.ones(len(truth)) if weights is None else weights
        marks = truth.answers.toarray().T > 0 if truth.answers.ndim == 2 else None
        for label, own in enumerate(np.ascontiguousarray(probabilities.T)):
            hits = truth.answers == label if marks is None else marks[label]
            self.rankings.append(Ranking(own, hits, weights, max(256, most // classes)))
            bins = np.searchsorted(CALIBRATION_EDGES, own)
            calibration[label] = [np.bincount(bins, sizes * part, calibration.shape[2]) for part in (own, hits, 1)]
        self.sums = {"rows": len(truth), "weight": sizes.sum(), "squares": sizes @ sizes, "calibration": calibration}
        self.sums |= self._sums(scores.classes, probabilities, truth)

    @abstractmethod
    def _sums(self, predicted: NDArray[Any], probabilities: Floats, truth: Truth) -> dict[str, Any]: ...

    def add(self, other: Self) -> Self:
        self.sums = {name: own + other.sums[name] for name, own in self.sums.items()}
        for own, theirs in zip(self.rankings, other.rankings, strict=True):
            own.add(theirs)
        return self

    @property
    def accuracy(self) -> float:
        return float(self.sums["right"] / self.sums["weight"])

    @abstractmethod
    def _measures(self, per_class: dict[str, Floats]) -> dict[str, float]: ...

    def judged(self, positive: int | None) -> Judged:
        """The ranking measures are those of the `positive` class, or else the means of all classes."""
        hits, actual, called = (self.sums[name] for name in ("hits", "actual", "called"))
        ranked, curves, exact = zip(*(ranking.judged() for ranking in self.rankings), strict=True)
        per_class = {
            "rows": actual,
            "precision": _ratio(hits, called),
            "recall": _ratio(hits, actual),
            "f1": _ratio(2 * hits, actual + called),
        } | {name: np.array([own[name] for own in ranked]) for name in ranked[0]}
        measures = {"accuracy": self.accuracy} | self._measures(per_class)
        measures |= {name: _mean(per_class[name]) if positive is None else ranked[positive][name] for name in ranked[0]}
        calibration = [
            Calibration(*(part[rows > 0] for part in (_ratio(predicted, rows), _ratio(observed, rows), rows)))
            for predicted, observed, rows in self.sums["calibration"]
        ]
        return Judged(
            {name: float(own) for name, own in measures.items()}, per_class, list(curves), calibration, all(exact)
        )


class ClassTally(Tally):
    def _sums(self, predicted: NDArray[Any], probabilities: Floats, truth: Truth) -> dict[str, Any]:
        classes, weights = (
            probabilities.shape[1],
            np.ones(len(truth)) if truth.weights is None else truth.weights,
        )
        confusion = csr_array((weights, (truth.answers, predicted)), (classes, classes))
        return {
            "confusion": confusion,
            "hits": confusion.diagonal(),
            "actual": confusion.sum(axis=1),
            "called": confusion.sum(axis=0),
            "right": confusion.trace(),
            "loss": log_loss(probabilities, truth),
        }

    def _measures(self, per_class: dict[str, Floats]) -> dict[str, float]:
        actual, called, weight = (self.sums[name] for name in ("actual", "called", "weight"))
        by_chance = (actual * called).sum() / weight**2
        return {
            "balanced_accuracy": per_class["recall"][actual > 0].mean(),
            "macro_f1": per_class["f1"][actual + called > 0].mean(),
            "kappa": (self.accuracy - by_chance) / (1 - by_chance) if np.count_nonzero(actual + called) > 1 else np.nan,
            "log_loss": self.sums["loss"] / weight,
        }


def log_loss(probabilities: Floats, truth: Truth) -> float:
    """Summed over the rows."""
    given = probabilities[np.arange(len(truth)), truth.answers]
    losses = -np.log(np.clip(given, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    return float(losses.sum() if truth.weights is None else (losses * truth.weights).sum())


class LabelTally(Tally):
    BY_ROW = ("sample_f1", "one_error", "coverage", "ranking_loss", "ranking_precision")

    def _sums(self, predicted: NDArray[Any], probabilities: Floats, truth: Truth) -> dict[str, Any]:
        called, actual = predicted > 0, truth.answers.toarray() > 0
        hits, sizes, labels = called & actual, actual.sum(axis=1), actual.shape[1]
        rows, ranks, own_ranks = _ranks(probabilities, actual)
        coverage = np.zeros(len(truth))
        np.maximum.at(coverage, rows, ranks)
        precision = _ratio(np.bincount(rows, own_ranks / ranks, len(truth)), sizes)
        return {
            "hits": hits.sum(axis=0, dtype=np.float64),
            "actual": actual.sum(axis=0, dtype=np.float64),
            "called": called.sum(axis=0, dtype=np.float64),
            "right": (called == actual).all(axis=1).sum(),
            "sample_f1": _ratio(2 * hits.sum(axis=1), sizes + called.sum(axis=1)).sum(),
            "one_error": (~actual[np.arange(len(truth)), probabilities.argmax(axis=1)]).sum(),
            "coverage": coverage.sum(),
            "ranking_loss": _ratio(np.bincount(rows, ranks - own_ranks, len(truth)), sizes * (labels - sizes)).sum(),
            "ranking_precision": np.where(sizes > 0, precision, 1).sum(),
        }

    def _measures(self, per_class: dict[str, Floats]) -> dict[str, float]:
        hits, marks = self.sums["hits"].sum(), self.sums["actual"].sum() + self.sums["called"].sum()
        return {
            "hamming_loss": (marks - 2 * hits) / (self.sums["rows"] * len(self.rankings)),
            "micro_f1": _ratio(2 * hits, marks),
            "macro_f1": per_class["f1"].mean(),
        } | {name: self.sums[name] / self.sums["rows"] for name in self.BY_ROW}


def _ranks(probabilities: Floats, actual: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    """For each true label: its row, and how many of the row's labels, and of its true ones, are at least as likely."""
    order = np.argsort(-probabilities, axis=1)
    ordered, true = (np.take_along_axis(array, order, axis=1) for array in (probabilities, actual))
    last_of_equals = np.ones(ordered.shape, bool)
    last_of_equals[:, :-1] = ordered[:, 1:] != ordered[:, :-1]
    ends, entries = np.flatnonzero(last_of_equals), np.flatnonzero(true)
    end = ends[np.searchsorted(ends, entries)]
    rows, width = entries // ordered.shape[1], ordered.shape[1]
    return rows, end % width + 1, np.searchsorted(entries, end, "right") - np.searchsorted(entries, rows * width)
