"""Test data that comes apart from the training data. It is read as `predict` would read it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add, attrgetter
from typing import Any

from tallyml.base.errors import TallyError, notify
from tallyml.base.text import counted
from tallyml.data.encoding import Encoder
from tallyml.data.model import Model
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine
from tallyml.evaluation.cases import Cases, cases_of, numbered, read_once
from tallyml.evaluation.tasks import Task
from tallyml.models.prediction import Scorer


class Apart:
    """Its cases, and how each model reads them. The task learns of the classes that only this data has."""

    def __init__(self, task: Task, table: Table, given: Any, trained: Schema, models: Mapping[str, Model]) -> None:
        self.task, self.table, self.conventions = task, table, trained.conventions
        if trained.named and table.named:
            table.find(trained.features.names)  # A LIBSVM file gains the columns that none of its rows has.
        self.answers = task.test_columns(table, given)
        features = replace(table, names=[name for name in table.names if name not in self.answers], target=None)
        self.scorers = {name: Scorer(model, features, True) for name, model in models.items()}

    def encoder(self, model: str) -> Encoder:
        return self.scorers[model].encoder

    def read(self, engine: Engine, keep: Sequence[str]) -> tuple[Blocks[Cases], int]:
        """The rows that can be scored, and their number."""
        features = {name: column for scorer in self.scorers.values() for name, column in scorer.features.items()}
        scanned = self.table.for_prediction(features, self.conventions)
        wishes: list[Any] = [*(scorer.wanted for scorer in self.scorers.values()), self.answers]
        batches = numbered(read_once(scanned, engine, wishes, self.table.find(keep)))
        cases = batches.map(partial(cases_of, self.task.survey_test(self.table, batches)))
        if not (rows := cases.reduce(attrgetter("batch.rows"), add, "Reading")):
            raise TallyError("No row has all its labels, so there is nothing to score.")
        if unscored := (batches.reduce(attrgetter("rows"), add, "Reading") or 0) - rows:
            notify(f"Left out {counted(unscored, 'test row')} with a gap in the answer or a weight of zero.")
        return cases, rows
