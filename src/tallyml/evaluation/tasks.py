"""What differs between predicting one class a row and predicting several labels."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base import limits
from tallyml.base.errors import TallyError, listed, notify
from tallyml.data import tally, vocabulary
from tallyml.data.batch import Batch, Kind
from tallyml.data.dataset import Dataset, Roles, prepare
from tallyml.data.model import Scores
from tallyml.data.names import Names
from tallyml.data.schema import Label, Schema
from tallyml.data.selection import Layout, Usable
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary
from tallyml.engines.base import Blocks
from tallyml.evaluation.cases import Answers, Cases, Positions, View
from tallyml.evaluation.options import Candidate
from tallyml.evaluation.tallies import ClassTally, Floats, Tally
from tallyml.models import training
from tallyml.models.fitted import Fitted

Wanted = dict[str, Kind | None]


class Task(ABC):
    tally: type[Tally]
    target: str
    read: Wanted
    """The columns that hold the answers."""
    classes: list[Label]
    """Known once the data has been surveyed. Test data may add some."""
    class_column = ""

    def codes(self, model: Candidate, table: Table) -> list[str]:
        """The columns that a model takes for categories."""
        declared = model.params.categorical([name for name in table.names if name not in self.read])
        return list(dict.fromkeys([*model.categorical, *declared]))

    @abstractmethod
    def prepare(self, view: View, model: Candidate, origin: Table | None) -> Any:
        """What `fit` takes. The `origin` has the same rows, and is where kNN may find them again."""

    @abstractmethod
    def fit(self, model: Candidate, data: Any) -> Fitted: ...

    @abstractmethod
    def survey(self, data: Any) -> Answers:
        """Take the classes from all the data, as `prepare` gave it."""

    @abstractmethod
    def test_columns(self, test: Table, given: Any) -> Wanted:
        """Where test data has its answers. `given` is to it what the task's own arguments were to the data."""

    @abstractmethod
    def survey_test(self, test: Table, batches: Blocks[Batch]) -> Answers:
        """Add the classes that only the test data has."""

    @abstractmethod
    def positions(self, schema: Schema) -> Positions:
        """Where a model's classes stand among all."""

    @abstractmethod
    def prior(self, weights: Floats, total: float) -> Scores:
        """The baseline's answer for one row."""


def weighed(classes: int, cases: Cases) -> Floats:
    """The weight of each class, and last of all rows."""
    answers, weights = cases.truth.answers, cases.truth.weights
    by_class = np.bincount(answers, weights, classes) if answers.ndim == 1 else answers.sum(axis=0, dtype=np.float64)
    by_class = np.pad(by_class, (0, classes - len(by_class)))  # Test data may have further labels.
    return np.append(by_class, len(cases.truth) if weights is None else weights.sum()).astype(np.float64)


class OneClass(Task):
    tally = ClassTally

    def __init__(self, table: Table, target: str, weight: str | None) -> None:
        self.usable = _usable(table, target, weight)
        self.target = self.class_column = self.usable.target
        self.read = dict.fromkeys(self.usable.columns)
        self.width, self.named = len(table.names), table.named
        self.places = {name: Names.of(table.names).position(name) for name in self.read}

    def _roles(self, model: Candidate) -> Roles:
        return Roles(self.target, model.columns, model.categorical, self.usable.weight_column, model.class_weight)

    def prepare(self, view: View, model: Candidate, origin: Table | None) -> Dataset:
        roles = replace(self._roles(model), categorical=self.codes(model, view))
        return replace(prepare(view, roles, view.batches.engine), table=origin or view)

    def fit(self, model: Candidate, data: Dataset) -> Fitted:
        return training.fit(model.params, data, self._roles(model))

    def survey(self, data: Dataset) -> Answers:
        self.classes = list(data.schema.classes)
        return partial(_answers, self.usable, Vocabulary(self.classes))

    def test_columns(self, test: Table, given: tuple[str, str | None]) -> Wanted:
        target, weight = given
        if not (self.named and test.named) and len(test.names) == self.width and target not in test.names:
            target = test.names[self.places[self.target]]  # Without a header, columns go by position.
            weight = self.usable.weight_column and test.names[self.places[self.usable.weight_column]]
        try:
            test.find([] if weight is None else [weight])
        except TallyError:
            notify(f"The test data has no weight column {weight!r}, so each of its rows counts once.")
            weight = None
        self.in_test = _usable(test, target, weight)
        return {
            name: Kind.CATEGORICAL if name == self.in_test.target else Kind.NUMERIC for name in self.in_test.columns
        }

    def survey_test(self, test: Table, batches: Blocks[Batch]) -> Answers:
        usable, known = self.in_test, Vocabulary(list(self.classes))
        found = batches.reduce(lambda batch: tally.Tally(usable(batch)[1]), tally.Tally.add, "Reading")
        if not (found and found.counts):
            also = " and a weight above zero" if usable.weight_column else ""
            raise TallyError(f"No row has a value for the target {usable.target!r}{also}.")
        new = sorted(label for label in found.counts if known.code(label) < 0)
        if len(new) == len(found.counts) or len(self.classes) + len(new) > limits.MAX_CLASSES:
            raise TallyError(
                f"The test data has other classes than the training data: {listed(new)}, against "
                f"{listed(self.classes)}. Check that {usable.target!r} is the same column, and spelled alike."
            )
        self.classes += new
        return partial(_test_answers, usable, known, Vocabulary(new))

    def positions(self, schema: Schema) -> Positions:
        return np.array(list(map(Vocabulary(self.classes).code, schema.classes)))

    def prior(self, weights: Floats, total: float) -> Scores:
        return Scores(np.array([weights.argmax()]), weights[None] / total)


def _usable(table: Table, target: str, weight: str | None) -> Usable:
    weights = table.find([] if weight is None else [weight], "weight column")
    return Usable(Layout(table), table.find([target], "target column")[0], next(iter(weights), None), Vocabulary([]))


def _answers(usable: Usable, classes: Vocabulary, batch: Batch) -> tuple[NDArray[np.bool_], Any, Floats | None]:
    codes, weights = classes.codes(usable.layout.cells(batch, usable.target), np.int32), usable.weights(batch)
    return (codes != vocabulary.MISSING) & (True if weights is None else weights > 0), codes, weights


def _test_answers(
    usable: Usable, known: Vocabulary, new: Vocabulary, batch: Batch
) -> tuple[NDArray[np.bool_], Any, Floats | None]:
    counted, codes, weights = _answers(usable, known, batch)
    further = len(known.categories) + _answers(usable, new, batch)[1]
    return counted, np.where(codes == vocabulary.UNSEEN, further, codes), weights
