"""The job of evaluating.

The data is read once, and cached. Each split learns from a view of some of its rows as if they were a table of
their own, so that a vocabulary, a scale or a threshold cannot come from a test row.
"""

from __future__ import annotations

import copy
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyml.base.errors import TallyError, listed, notices, notify
from tallyml.base.params import Params
from tallyml.base.text import counted
from tallyml.data.batch import Batch
from tallyml.data.encoding import Encoder
from tallyml.data.frames import MemoryTable
from tallyml.data.model import Model
from tallyml.data.selection import Layout
from tallyml.data.survey import wanted_columns
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary
from tallyml.engines.base import Blocks, Engine
from tallyml.evaluation import scoring, sizes
from tallyml.evaluation.cases import Cases, View, cases_of, numbered, read_once
from tallyml.evaluation.options import BASELINE, Candidate, Splitting
from tallyml.evaluation.records import Record
from tallyml.evaluation.results import Evaluation
from tallyml.evaluation.scoring import Judge, Outcome
from tallyml.evaluation.splits import By, Splitter, Stratified, in_sample, split_by
from tallyml.evaluation.tallies import Floats
from tallyml.evaluation.tasks import OneClass, Task, weighed
from tallyml.evaluation.trainer import Trainer
from tallyml.models.fitted import Fitted
from tallyml.models.prediction import Scorer
from tallyml.models.sources import engine_for
from tallyml.trees.model import TreeModel

if TYPE_CHECKING:
    import polars as pl

Frames = Iterator["pl.DataFrame"]
MOST_COMPARISONS = 10**12
"""Of cells, by kNN in all splits together."""
FEWEST_SAMPLED_ROWS = 2_000


@dataclass
class Request:
    table: Table
    task: Task
    models: Sequence[Candidate]
    options: Splitting
    split_by: str | None = None
    test: tuple[Table, Any] | None = None
    """Test data, and what says where its answers are."""
    positive: Any = None
    refit: bool = False
    scores: str | os.PathLike[str] | None = None
    keep: Sequence[str] = ()


def evaluate(request: Request, threads: int | None = None, memory: str | int | None = None) -> Evaluation:
    request.options.check(request.split_by, request.test is not None)
    _check(request)
    with engine_for(request.table, threads, memory) as engine, notices() as said:
        job = Job(request, engine)
        if request.scores is None:
            deque(job.run(), maxlen=0)
        else:
            from tallyml.data.writers import write_table

            write_table(job.run(), request.scores)
        return job.result(said)


def _check(request: Request) -> None:
    names = [model.name for model in request.models]
    if not names or len({*names, BASELINE}) <= len(names):
        raise TallyError(f"Give at least one model, each under a name of its own that is not {BASELINE!r}.")
    tested = request.test[0] if request.test else request.table
    if request.keep and (request.scores is None or isinstance(tested, MemoryTable)):
        raise TallyError("Columns are kept only in a file of scores, and only from files. Its `row` finds the others.")
    if tested.spark is not None and request.table.spark is None:
        raise TallyError("The test data is on Spark and the training data is not. Put both in one place.")


class Job:
    def __init__(self, request: Request, engine: Engine) -> None:
        self.request, self.engine, self.task = request, engine, request.task
        self.records = [Record(model.name, model) for model in request.models]
        self.baseline = Record(BASELINE, share=1)
        self.unseen: Any = 0
        self.table = copy.copy(request.table)
        self.by = None if request.split_by is None else self.table.find([request.split_by], "column to split by")[0]
        if self.by in self.task.read:
            raise TallyError(f"Column {self.by!r} cannot split the rows, as it is what they are judged by.")
        if self.by is not None:  # The values that are tested would all be new to a model.
            self.table.ignored = [*self.table.ignored, self.by]

    def run(self) -> Frames:
        """Yields the scores, if they are to be saved."""
        request, task = self.request, self.task
        whole = self._read()
        trainer = Trainer(task, whole, self.engine, whole=True)
        surveyed = trainer.data_for(self._everything())
        cases = whole.batches.map(partial(cases_of, task.survey(surveyed)))
        self.rows, self.positive = surveyed.rows, self._positive()
        self.cells = getattr(surveyed, "features", surveyed).cells_a_row
        if request.refit or request.test:
            for record in list(self.records):
                with self._blaming(record):
                    record.fitted, record.fitted_on_all = self._fit(record, trainer), True
        if request.test:
            yield from self._test_apart(cases, *request.test)
        else:
            yield from self._test_splits(cases.cache(), whole)

    def _read(self) -> View:
        table, task, request = self.table, self.task, self.request
        wishes = [wanted_columns(table, own.columns, task.codes(own, table), task.read) for own in request.models]
        if self.by is not None and all(self.by not in own for own in wishes):
            wishes.append({self.by: None})
        scanned = table.for_training(task.class_column)
        batches = read_once(
            scanned, self.engine, [*wishes, task.read], [] if request.test else table.find(request.keep)
        )
        return replace(View.of(table, numbered(batches)), conventions=scanned.conventions)

    def _everything(self) -> Candidate:
        """Sees every column that a model does, and every class."""
        models = self.request.models
        columns = [own.columns for own in models]
        chosen = None if None in columns else list(dict.fromkeys(name for own in columns for name in own or ()))
        codes = set().union(*(self.task.codes(own, self.table) for own in models))
        return Candidate("", Params(), chosen, sorted(codes))

    def _positive(self) -> int | None:
        given, classes = self.request.positive, self.task.classes
        if given is not None and (code := Vocabulary(classes).code(given)) < 0:
            raise TallyError(f"The data has no class {given!r}. Its classes are {listed(classes, 10)}.")
        return None if given is None else code

    def _test_splits(self, cases: Blocks[Cases], whole: View) -> Frames:
        task, options, everything = self.task, self.request.options, cases
        splitter: Splitter
        if self.by is None:
            splitter = Stratified(options, cases, len(task.classes) if isinstance(task, OneClass) else 1)
        else:
            cases, splitter = split_by(options, cases, By(Layout(whole), self.by), self.by in whole.categorical)
        if everything.resident or self.engine.spark is None:
            whole.batches.release()  # The cases hold all that is still needed.
        self.method, self.splits = splitter.method, len(splits := splitter.splits())
        self.tested_rows = self.rows * splitter.tested_share * options.repeats
        total = self._weights(cases)
        for number, split in enumerate(splits, 1):
            tests = cases.map(lambda some, split=split: some.where(split.tested(some))).cache()  # type: ignore[misc]
            learned = cases.map(lambda some, split=split: some.where(split.learned(some))).cache()  # type: ignore[misc]
            started = perf_counter()
            weights = self._weights(learned)
            trainer = Trainer(task, replace(whole, batches=learned.split(_batch_if_any)), self.engine, whole=False)
            self.baseline.fit_seconds.append(perf_counter() - started)
            yield from self._test_baseline(number, weights, tests)
            for record in list(self.records):
                with self._blaming(record):
                    fitted = self._fit(record, trainer)
                    encoder = _encoder_for(fitted.model, whole)
                    yield from self._test(number, record, fitted, encoder, tests)
            tests.release()
            learned.release()
        self.class_weights = total[:-1]

    def _test_apart(self, cases: Blocks[Cases], test: Table, given: Any) -> Frames:
        task, read = self.task, self.task.test_columns(test, given)
        features = replace(test, names=[name for name in test.names if name not in read], target=None)
        scorers = {record: Scorer(record.fitted.model, features, True) for record in self.records if record.fitted}
        trained = {name: column for scorer in scorers.values() for name, column in scorer.features.items()}
        scanned = test.for_prediction(trained, next(iter(scorers.values())).model.schema.conventions)
        wishes = [*(scorer.wanted for scorer in scorers.values()), read]
        batches = numbered(read_once(scanned, self.engine, wishes, test.find(self.request.keep)))  # type: ignore[arg-type]
        started, known = perf_counter(), self._weights(cases)
        self.baseline.fit_seconds.append(perf_counter() - started)
        tests = batches.map(partial(cases_of, task.survey_test(test, batches)))
        weights = np.insert(known, -1, np.zeros(len(task.classes) + 1 - len(known)))
        self.method, self.splits, self.class_weights = f"tested on {_names(test) or 'other data'}", 1, weights[:-1]
        yield from self._test_baseline(1, weights, tests)
        if self.baseline.tally is None:
            raise TallyError("No row of the test data has all its labels, so there is nothing to score.")
        self.tested_rows = self.baseline.tally.sums["rows"]
        for record, scorer in scorers.items():
            with self._blaming(record):
                assert record.fitted
                yield from self._test(1, record, record.fitted, scorer.encoder, tests)

    def _weights(self, cases: Blocks[Cases]) -> Floats:
        weights = cases.reduce(partial(weighed, len(self.task.classes)), np.add, "Counting classes")
        assert weights is not None
        return weights

    @contextmanager
    def _blaming(self, record: Record) -> Iterator[None]:
        assert record.model
        try:
            yield
        except TallyError as error:
            if not record.model.optional or len(self.records) == 1:
                raise TallyError(f"{record.name}: {error}") from error
            notify(f"Left {record.name} out of the comparison. {error}")
            self.records.remove(record)

    def _fit(self, record: Record, trainer: Trainer) -> Fitted:
        assert record.model
        with notices(passed_on=False):  # All the data has given them.
            fitted, seconds = trainer.fit(record.model)
        if self.request.test or not trainer.whole:
            record.fit_seconds.append(seconds)
            record.sizes.append(fitted.model.sizes())
        if record.fitted is None and not fitted.model.searches:
            record.fitted = fitted
        return fitted

    def _judge(self, positions: Any) -> Judge:
        return Judge(self.task.tally, len(self.task.classes), positions, self.request.scores is not None)

    def _test_baseline(self, number: int, weights: Floats, tests: Blocks[Cases]) -> Frames:
        record, answer = self.baseline, self.task.prior(weights[:-1], weights[-1])
        before = record.tally.sums["actual"] if record.tally else np.zeros(len(weights) - 1)
        yield from self._note(number, record, scoring.of_constant(answer, tests, self._judge(np.arange(len(before)))))
        tested = record.tally.sums["actual"] - before if record.tally else before
        self.unseen = self.unseen + tested * (weights[:-1] == 0)

    def _test(self, number: int, record: Record, fitted: Fitted, encoder: Encoder, tests: Blocks[Cases]) -> Frames:
        model, judge = fitted.model, self._judge(self.task.positions(fitted.model.schema))
        record.share = record.share or self._share_for(fitted)
        yield from self._note(number, record, scoring.of_model(model, encoder, self._some(tests, record.share), judge))
        if isinstance(model, TreeModel):
            sums = sizes.tested(model, encoder, self._some(tests, sizes.ROWS / self.tested_rows), judge)
            record.size_sums += [] if sums is None else [sums]

    def _share_for(self, fitted: Fitted) -> float:
        if not fitted.model.searches:
            return 1
        affordable = max(FEWEST_SAMPLED_ROWS, MOST_COMPARISONS / (fitted.rows * self.cells))
        return float(min(1, (self.request.options.knn_rows or affordable) / self.tested_rows))

    def _some(self, tests: Blocks[Cases], share: float) -> Blocks[Cases]:
        seed = self.request.options.seed
        return tests if share >= 1 else tests.map(lambda some: some.where(in_sample(some.truth.rows, share, seed)))

    def _note(self, number: int, record: Record, outcomes: Iterator[Outcome]) -> Frames:
        total, seconds, started = None, 0.0, perf_counter()
        for outcome in outcomes:
            total = total.add(outcome.tally) if total else outcome.tally
            if outcome.scores is not None:
                seconds += perf_counter() - started
                yield scoring.as_frame(record.name, number, self.task.classes, outcome)
                started = perf_counter()
        record.predict_seconds.append(seconds + perf_counter() - started)
        if total:
            record.add(total)

    def result(self, said: list[str]) -> Evaluation:
        task, positive, models = self.task, self.positive, []
        if positive is None and isinstance(task, OneClass) and len(seen := np.flatnonzero(self.class_weights)) == 2:
            positive = int(min(reversed(seen), key=self.class_weights.__getitem__))
        if unseen := {task.classes[index]: round(self.unseen[index]) for index in np.flatnonzero(self.unseen)}:
            notify(
                f"Some tested rows have a class that their model never saw, and so could not predict: {listed(unseen)} "
                f"({counted(sum(unseen.values()), 'row')})."
            )
        for record in [*self.records, self.baseline]:
            if record.tally is None:
                raise TallyError(f"The sample for {record.name} has no row. Raise knn_rows.")
            model, exact = record.result(positive)
            models.append(model)
            if model.sampled:
                notify(
                    f"{model.name} was scored on a sample of {counted(model.rows, 'test row')}, about "
                    f"{100 * (record.share or 1):.2g}% of them. --knn-rows (knn_rows in Python) sets how many."
                )
            if not exact:
                notify(f"{model.name} gives so many different probabilities that its ranking ties the very closest.")
        several, seed = not isinstance(task, OneClass), self.request.options.seed
        facts = (self.rows, self.method, self.splits, seed, unseen, list(dict.fromkeys(said)))
        return Evaluation(models, _names(self.table), task.target, task.classes, several, positive, *facts)


def _batch_if_any(cases: Cases) -> list[Batch]:
    return [cases.batch] if cases.batch.rows else []


def _encoder_for(model: Model, view: View) -> Encoder:
    columns = [model.schema.features[index] for index in model.used]
    return Encoder(columns, [column.name for column in columns], Layout(view), measuring=model.measures)


def _names(table: Table) -> str:
    """Without their folders: a report is sent to others."""
    sources = table.reading["source"] if table.reading else []
    names = [os.path.basename(source.rstrip("/")) for source in sources]
    return ", ".join(names[:3] + ["..."] * (len(names) > 3))
