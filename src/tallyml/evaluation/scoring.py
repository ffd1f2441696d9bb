"""A model's predictions for test rows, tallied where they are made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyml.data.batch import Labels
from tallyml.data.block import stacked
from tallyml.data.encoding import Encoder
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Label, Schema
from tallyml.data.vocabulary import spell
from tallyml.engines.base import Blocks
from tallyml.evaluation.cases import Cases, Positions, Truth
from tallyml.evaluation.tallies import Tally
from tallyml.models.joins import Asked, join
from tallyml.models.output import Columns, as_polars, columns_of, labels_of
from tallyml.neighbors.model import KNNModel
from tallyml.neighbors.rows import Rows
from tallyml.neighbors.voting import Voting

if TYPE_CHECKING:
    import polars as pl

BYTES_A_PROBABILITY = 128
"""While it is ranked and tallied."""


@dataclass
class Outcome:
    tally: Tally
    truth: Truth | None = None
    scores: Scores | None = None

    def add(self, other: Outcome) -> Outcome:
        return Outcome(self.tally.add(other.tally))


@dataclass
class Judge:
    tally: type[Tally]
    classes: int
    positions: Positions
    """Where the model's classes stand among all. It may lack some."""
    keeps_scores: bool
    most_probabilities: int

    def __call__(self, truth: Truth, scores: Scores) -> Outcome:
        scores = self.widened(scores)
        tally = self.tally(scores, truth, self.most_probabilities)
        return Outcome(tally, truth, scores) if self.keeps_scores else Outcome(tally)

    def widened(self, scores: Scores) -> Scores:
        if np.array_equal(self.positions, np.arange(self.classes)):
            return scores

        def spread(table: Any) -> Any:
            wide = np.zeros((len(table), self.classes), table.dtype)
            wide[:, self.positions] = table
            return wide

        called = spread(scores.classes) if scores.classes.ndim == 2 else self.positions[scores.classes]
        return Scores(called, spread(scores.probabilities))


def in_pieces(tests: Blocks[Cases], classes: int) -> Blocks[Cases]:
    """None is empty, and none has more probabilities than a task has room for."""
    size = max(64, min(tests.engine.task_memory, 2**28) // (BYTES_A_PROBABILITY * classes))
    return tests.split(lambda cases: cases.pieces(size))


def _run(tests: Blocks[Cases], judge: Judge, score: Callable[[Cases], Scores]) -> Iterator[Outcome]:
    outcomes = in_pieces(tests, judge.classes).map(lambda cases: judge(cases.truth, score(cases)))
    if judge.keeps_scores:
        yield from outcomes.stream("Testing")
    elif total := outcomes.reduce(lambda outcome: outcome, Outcome.add, "Testing"):
        yield total


def of_constant(answer: Scores, tests: Blocks[Cases], judge: Judge) -> Iterator[Outcome]:
    return _run(tests, judge, lambda cases: Scores(*(np.repeat(part, cases.batch.rows, axis=0) for part in answer)))  # type: ignore[arg-type]


def of_model(model: Model, encoder: Encoder, tests: Blocks[Cases], judge: Judge) -> Iterator[Outcome]:
    if not isinstance(model, KNNModel):
        return _run(tests, judge, lambda cases: model.score(encoder(cases.batch), True))
    voting = model.voting
    queries = in_pieces(tests, judge.classes).map(partial(_question, voting, encoder))

    def finish(some: Any, found: Any) -> Outcome:
        return judge(some.truth, voting.vote(True, found))

    engine = tests.engine
    if isinstance(model.training, Rows):
        return join(model, engine, queries, voting.search, voting.k, finish)
    # Each block of queries costs a pass over the training rows, and a split or a sample leaves them small.
    merged = _merged(queries.stream("Testing"), min(engine.side_bytes, engine.task_memory // 8))
    return (
        found for some in merged for found in join(model, engine, engine.hold([some]), voting.search, voting.k, finish)
    )


def _merged(questions: Iterator[Any], room: int) -> Iterator[Asked]:
    for first in questions:
        held, size = [first], first.rows.nbytes
        while size < room and (some := next(questions, None)):
            held.append(some)
            size += some.rows.nbytes
        yield _Question(
            Rows(stacked([own.rows.matrix for own in held])), truth=Truth.of_all([own.truth for own in held])
        )


@dataclass(kw_only=True)
class _Question(Asked):
    truth: Truth

    def pieces(self, size: int) -> Iterator[Asked]:
        for number, rows in enumerate(self.rows.pieces(size)):
            yield _Question(rows, truth=self.truth.at(slice(number * size, (number + 1) * size)))


def _question(voting: Voting, encoder: Encoder, cases: Cases) -> Asked:
    return _Question(voting.queries(encoder(cases.batch)), truth=cases.truth)


def as_frame(name: str, split: int, classes: list[Label], outcome: Outcome) -> pl.DataFrame:
    """Rows for a file of scores: what `predict` would write, after where they come from and the true answer."""
    truth, scores = outcome.truth, outcome.scores
    assert truth is not None
    assert scores is not None
    several, first = truth.answers.ndim == 2, np.zeros(len(truth), np.int32)
    labels: list[Label] = classes if len(set(map(type, classes))) == 1 else [spell(label) for label in classes]
    schema = Schema([], "", labels, multilabel=several)
    front: Columns = {"model": Labels(first, [name]), "split": Labels(first, [split]), "row": truth.rows + 1}
    front["actual"] = labels_of(schema, truth.answers.toarray() if several else truth.answers)
    front |= {} if truth.weights is None else {"row_weight": truth.weights}
    answers = columns_of(schema, scores)
    for column in [] if truth.kept is None else truth.kept:
        free = column.name
        while free in front or free in answers:
            free += "_"
        front[free] = column
    return as_polars(front | answers)
