"""One split: every model is fitted on some rows and tested on others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyml.base.errors import TallyError, notices
from tallyml.data.batch import Batch
from tallyml.data.encoding import Encoder
from tallyml.data.selection import Layout
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary, plain
from tallyml.engines.base import Blocks
from tallyml.engines.local import LocalEngine
from tallyml.evaluation import scoring, sizes
from tallyml.evaluation.cases import Cases, Positions, View
from tallyml.evaluation.options import BASELINE, Candidate
from tallyml.evaluation.records import Record, Records
from tallyml.evaluation.scoring import Judge, Outcome
from tallyml.evaluation.splits import Split, in_sample
from tallyml.evaluation.tallies import Floats
from tallyml.evaluation.tasks import Task, weighed
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

if TYPE_CHECKING:
    import polars as pl

Frames = Iterator["pl.DataFrame"]
"""The scores, if they are to be saved."""


@dataclass
class Trainer:
    """Fits models on one view. Those that read it alike share the work of surveying it."""

    task: Task
    view: View
    origin: Table | None = None
    """The table that has just these rows, if there is one."""
    prepared: dict[str, tuple[Any, float]] = field(default_factory=dict)

    def prepare(self, model: Candidate) -> tuple[Any, float]:
        key = repr((model.columns, sorted(self.task.codes(model, self.view)), model.class_weight))
        if key not in self.prepared:
            started = perf_counter()
            self.prepared[key] = self.task.prepare(self.view, model, self.origin), perf_counter() - started
        return self.prepared[key]

    def fit(self, model: Candidate) -> tuple[Fitted, float]:
        """And the seconds that it would have taken alone."""
        with notices(passed_on=False):  # All the data has given them.
            data, seconds = self.prepare(model)
            started = perf_counter()
            return self.task.fit(model, data), seconds + perf_counter() - started


@contextmanager
def attempt(model: Candidate, record: Record) -> Iterator[None]:
    try:
        yield
    except TallyError as error:
        if not model.optional:
            raise TallyError(f"{model.name}: {error}") from error
        record.refusal = str(error)


@dataclass
class Trial:
    """It holds no rows, so that it can travel to a task."""

    task: Task
    models: Sequence[Candidate]
    columns: dict[str, Any]
    """The table's description, for its views."""
    keeps_scores: bool
    seed: int
    most_probabilities: int
    search_share: float
    size_share: float
    """The shares of the test rows that are given to kNN, and to the smaller trees."""

    def run(self, split: Split, cases: Blocks[Cases], records: Records) -> Frames:
        tests = cases.map(lambda some: some.where(split.tested(some))).cache()
        learned = cases.map(lambda some: some.where(split.learned(some))).cache()
        weights = self.class_weights(learned)
        yield from self.test_baseline(split.number, records[BASELINE], weights, tests)
        view = View(**self.columns, batches=learned.split(_batch_if_any))
        trainer, layout = Trainer(self.task, view), Layout(view)
        for model in self.models:
            if not (record := records[model.name]).refusal:
                with attempt(model, record):
                    fitted, seconds = trainer.fit(self._for_classes(model, weights))
                    record.note_fit(split.number, fitted, seconds)
                    columns = fitted.model.schema.features.take(fitted.model.used)
                    encoder = Encoder(columns, columns.names, layout, measuring=fitted.model.measures)
                    yield from self.test(split.number, record, fitted, encoder, tests)
        tests.release()
        learned.release()

    def _for_classes(self, model: Candidate, weights: Floats) -> Candidate:
        """Without the class weights of the classes that a split lacks, which `fit` would take for misspellings."""
        if not isinstance(model.class_weight, Mapping):
            return model
        lacking = Vocabulary([self.task.classes[index] for index in np.flatnonzero(weights[:-1] == 0)])
        kept = {label: own for label, own in model.class_weight.items() if lacking.code(plain(label)) < 0}
        return replace(model, class_weight=kept or None)

    def run_in_task(
        self, split: Split, cases: list[Cases], threads: int, memory: int
    ) -> tuple[int, Records, list[pl.DataFrame]]:
        records = Records(self.models)
        own = sorted(cases, key=lambda some: some.batch.place)
        with LocalEngine(threads, memory, spill=False) as engine:
            return split.number, records, list(self.run(split, engine.hold(own), records))

    def class_weights(self, cases: Blocks[Cases]) -> Floats:
        """And last the weight of all rows."""
        weights = cases.reduce(partial(weighed, len(self.task.classes)), np.add, "Counting classes")
        assert weights is not None
        return weights

    def test_baseline(self, number: int, record: Record, weights: Floats, tests: Blocks[Cases]) -> Frames:
        answer, judge = self.task.prior(weights[:-1], weights[-1]), self._judge(np.arange(len(weights) - 1))
        yield from self._note(number, record, scoring.of_constant(answer, tests, judge), weights[:-1] == 0)

    def test(self, number: int, record: Record, fitted: Fitted, encoder: Encoder, tests: Blocks[Cases]) -> Frames:
        model, judge = fitted.model, self._judge(self.task.positions(fitted.model.schema))
        record.share = self.search_share if model.searches else 1
        yield from self._note(number, record, scoring.of_model(model, encoder, self._some(tests, record.share), judge))
        if isinstance(model, TreeModel):
            sums = sizes.tested(model, encoder, self._some(tests, self.size_share), judge)
            record.size_sums |= {} if sums is None else {number: sums}

    def _judge(self, positions: Positions) -> Judge:
        return Judge(self.task.tally, len(self.task.classes), positions, self.keeps_scores, self.most_probabilities)

    def _some(self, tests: Blocks[Cases], share: float) -> Blocks[Cases]:
        seed = self.seed
        return tests if share >= 1 else tests.map(lambda some: some.where(in_sample(some.truth.rows, share, seed)))

    def _note(self, number: int, record: Record, outcomes: Iterator[Outcome], unlearned: Any = False) -> Frames:
        total, seconds, started = None, 0.0, perf_counter()
        for outcome in outcomes:
            total = total.add(outcome.tally) if total else outcome.tally
            if outcome.scores is not None:
                seconds += perf_counter() - started
                yield scoring.as_frame(record.name, number, self.task.classes, outcome)
                started = perf_counter()
        record.predict_seconds[number] = seconds + perf_counter() - started
        if total:
            record.unseen = record.unseen + total.sums["actual"] * unlearned
            record.accuracies[number] = total.accuracy
            record.add_tally(total)


def _batch_if_any(cases: Cases) -> list[Batch]:
    return [cases.batch] if cases.batch.rows else []
