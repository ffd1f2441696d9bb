"""The job of evaluating.

The data is read once, and cached. Each split learns from a view of some of its rows as if they were a table of
their own, so that a vocabulary, a scale or a threshold cannot come from a test row.
"""

import copy
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add, attrgetter, itemgetter
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError, listed, notices, notify
from tallyml.base.params import Params
from tallyml.data.frames import MemoryTable
from tallyml.data.selection import Layout
from tallyml.data.survey import wanted_columns
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary
from tallyml.engines.base import Blocks, Engine
from tallyml.evaluation import sizes
from tallyml.evaluation.apart import Apart
from tallyml.evaluation.cases import Cases, View, cases_of, described, numbered, read_once
from tallyml.evaluation.caveats import caveats, for_sending
from tallyml.evaluation.options import BASELINE, Candidate, Splitting
from tallyml.evaluation.records import Records
from tallyml.evaluation.results import Evaluation
from tallyml.evaluation.scoring import BYTES_A_PROBABILITY
from tallyml.evaluation.splits import By, Split, Splitter, Stratified, split_by
from tallyml.evaluation.tasks import OneClass, Task
from tallyml.evaluation.trial import Frames, Trainer, Trial, attempt
from tallyml.models.sources import engine_for

MOST_COMPARISONS = 10**12
"""Of cells, by kNN in all splits together."""
FEWEST_SAMPLED_ROWS = 2_000
FEWEST_PROBABILITIES, MOST_PROBABILITIES = 2**16, 2**22
"""The distinct ones that a model's ranking keeps apart, where memory allows."""
COPIES_IN_A_TASK = 5
"""Of the data: all rows, the split's, and those as a learner holds them."""
FEWEST_SHARED_CELLS = 2**18
"""Smaller fits are mostly Python, and threads would only wait for each other."""


@dataclass(kw_only=True)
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
    if request.keep and request.scores is None:
        raise TallyError("Columns are kept only in a file of scores. Name one with --scores (scores in Python).")
    if request.keep and isinstance(tested, MemoryTable):
        raise TallyError("Columns are kept only from files. For data in memory, join on the scores' column `row`.")
    if tested.spark is not None and request.table.spark is None:
        raise TallyError("The test data is on Spark and the training data is not. Put both in one place.")


class Job:
    def __init__(self, request: Request, engine: Engine) -> None:
        self.request, self.engine, self.task = request, engine, request.task
        self.table = table = copy.copy(request.table)
        self.by = None if request.split_by is None else table.find([request.split_by], "column to split by")[0]
        if self.by in self.task.read:
            raise TallyError(f"Column {self.by!r} cannot split the rows, as it is what they are judged by.")
        if self.by is not None:  # The values that are tested would all be new to a model.
            table.ignored = [*table.ignored, self.by]
        self.models = [self._spelled(model) for model in request.models]
        self.records = Records(self.models)

    def _spelled(self, model: Candidate) -> Candidate:
        """With its columns as the table spells them."""
        columns = model.columns and self.table.find(model.columns)
        if columns and self.by in columns:
            notify(f"Column {self.by!r} splits the rows, so it is not learned from.")
            columns = [name for name in columns if name != self.by]
        return replace(model, columns=columns, categorical=self.table.find(model.categorical))

    def run(self) -> Frames:
        whole = self._read()
        trainer = Trainer(self.task, whole, self.table)
        surveyed, _ = trainer.prepare(self._everything())
        cases = whole.batches.map(partial(cases_of, self.task.survey(surveyed)))
        self.data = getattr(surveyed, "features", surveyed)
        self.positive = self._positive()
        if self.request.refit or self.request.test:
            self._fit_on_all(trainer)
        if self.request.test:
            yield from self._test_apart(whole, cases, *self.request.test)
        else:
            yield from self._test_splits(whole, cases.cache())

    def _read(self) -> View:
        table, task, request = self.table, self.task, self.request
        wishes = [wanted_columns(table, own.columns, task.codes(own, table), task.read) for own in self.models]
        if self.by is not None and all(self.by not in own for own in wishes):
            wishes.append({self.by: None})
        scanned = table.for_training(task.class_column)
        batches = read_once(
            scanned, self.engine, [*wishes, task.read], [] if request.test else table.find(request.keep)
        )
        return replace(View(**described(table), batches=numbered(batches)), conventions=scanned.conventions)

    def _everything(self) -> Candidate:
        """Sees every column that a model does, and every class."""
        columns = [own.columns for own in self.models]
        chosen = None if None in columns else list(dict.fromkeys(name for own in columns for name in own or ()))
        codes = set().union(*(self.task.codes(own, self.table) for own in self.models))
        return Candidate("", Params(), chosen, sorted(codes))

    def _positive(self) -> int | None:
        given, classes, weights = self.request.positive, self.task.classes, self.data.class_weights
        if given is None:
            return int(min(np.flatnonzero(weights)[::-1], key=weights.item)) if np.count_nonzero(weights) == 2 else None
        if (code := Vocabulary(classes).code(given)) < 0:
            raise TallyError(f"The data has no class {given!r}. Its classes are {listed(classes, 10)}.")
        return code

    def _fit_on_all(self, trainer: Trainer) -> None:
        for model in self.models:
            with attempt(model, record := self.records[model.name]):
                record.whole, seconds = trainer.fit(model)
                if self.request.test:
                    record.note_fit(1, record.whole, seconds)

    def _trial(self, whole: View, tested_rows: float) -> Trial:
        """With its budgets, for so many tested rows in all splits together."""
        room = min(self.engine.memory, self.engine.task_memory) // (BYTES_A_PROBABILITY * len(self.models))
        affordable = max(FEWEST_SAMPLED_ROWS, MOST_COMPARISONS / (self.data.rows * self.data.cells_a_row))
        return Trial(
            task=self.task,
            models=self.models,
            columns=described(whole),
            keeps_scores=self.request.scores is not None,
            seed=self.request.options.seed,
            most_probabilities=min(max(room, FEWEST_PROBABILITIES), MOST_PROBABILITIES),
            search_share=min(1, (self.request.options.knn_rows or affordable) / tested_rows),
            size_share=sizes.ROWS / tested_rows,
        )

    def _test_splits(self, whole: View, cases: Blocks[Cases]) -> Frames:
        options, engine = self.request.options, self.engine
        data_bytes = cases.reduce(attrgetter("nbytes"), add, "Splitting") or 0
        whole.batches.release()  # The cases hold all that is still needed.
        tiny = cases.resident and self.data.rows * self.data.cells_a_row < FEWEST_SHARED_CELLS
        splitter: Splitter
        if self.by is None:
            splitter = Stratified(options, cases, len(self.data.schema.classes))
        else:
            cases, splitter = split_by(options, cases, By(Layout(whole), self.by), self.by in whole.categorical)
        splits = splitter.splits()
        self.method, self.splits = splitter.method, len(splits)
        tested_rows = self.data.rows * splitter.tested_share * options.repeats
        trial = self._trial(whole, tested_rows)
        score_bytes = 8 * tested_rows * len(self.task.classes) * len(self.records) if trial.keeps_scores else 0
        if not tiny and COPIES_IN_A_TASK * data_bytes <= engine.task_memory and score_bytes <= engine.side_bytes:
            yield from self._in_tasks(trial, splits, cases)
        else:
            for split in splits:
                yield from trial.run(split, cases, self.records)

    def _in_tasks(self, trial: Trial, splits: list[Split], cases: Blocks[Cases]) -> Frames:
        """Where a task can hold all rows, each takes a split. That keeps more cores busy than one fit does."""
        engine, frames = self.engine, []
        threads = max(1, engine.workers // len(splits)) if engine.spark is None else 1
        work = partial(_run_in_task, trial, splits, threads, engine.task_memory)
        for number, records, own in cases.regroup(partial(_for_all, len(splits)), work, "Evaluating"):
            frames.append((number, own))
            for name, record in records.items():
                self.records[name].add(record)
        return (frame for _, own in sorted(frames, key=itemgetter(0)) for frame in own)

    def _test_apart(self, whole: View, cases: Blocks[Cases], test: Table, given: Any) -> Frames:
        fitted = {name: record.whole for name, record in self.records.items() if record.whole}
        try:
            apart = Apart(self.task, test, given, self.data.schema, {name: own.model for name, own in fitted.items()})
            tests, rows = apart.read(self.engine, self.request.keep)
        except TallyError as error:
            raise TallyError(f"Testing on {_names(test) or 'other data'}: {error}") from error
        self.method, self.splits = f"tested on {_names(test) or 'other data'}", 1
        trial = self._trial(whole, rows)
        yield from trial.test_baseline(1, self.records[BASELINE], trial.class_weights(cases), tests)
        for model in self.models:
            if model.name in fitted:
                with attempt(model, record := self.records[model.name]):
                    yield from trial.test(1, record, fitted[model.name], apart.encoder(model.name), tests)

    def result(self, said: list[str]) -> Evaluation:
        """`said` gathers the notices, those given here too."""
        unseen = self.records[BASELINE].unseen
        found = Evaluation(
            models=self.records.results(self.positive),
            source=_names(self.table),
            target=self.task.target,
            classes=self.task.classes,
            multilabel=not isinstance(self.task, OneClass),
            positive=self.positive,
            rows=self.data.rows,
            method=self.method,
            splits=self.splits,
            seed=self.request.options.seed,
            unseen={self.task.classes[index]: max(1, round(unseen[index])) for index in np.flatnonzero(unseen)},
        )
        for caveat in caveats(found):
            notify(caveat)
        tested_paths = self.request.test[0].paths if self.request.test else []
        found.notices = for_sending(said, [*self.table.paths, *tested_paths])
        return found


def _for_all(count: int, cases: Cases) -> list[tuple[int, Cases]]:
    return [(index, cases) for index in range(count)]


def _run_in_task(trial: Trial, splits: list[Split], threads: int, memory: int, index: int, cases: list[Cases]) -> Any:
    return trial.run_in_task(splits[index], cases, threads, memory)


def _names(table: Table) -> str:
    sources = table.reading["source"] if table.reading else []
    names = [os.path.basename(source.rstrip("/")) for source in sources]
    return ", ".join(names[:3] + ["..."] * (len(names) > 3))
