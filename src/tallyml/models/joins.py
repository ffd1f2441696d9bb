"""The job of finding neighbours, where neither the queries nor the training rows need fit in memory."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from tallyml.base.errors import Notice, TallyError
from tallyml.data.batch import Batch
from tallyml.data.block import Block
from tallyml.data.dataset import Dataset
from tallyml.data.encoding import Encoder
from tallyml.data.model import Model
from tallyml.data.numbering import Numbering
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.local import LocalEngine
from tallyml.engines.resources import parse_memory
from tallyml.models.prediction import PLAIN, Request, Scored, Scorer
from tallyml.models.sources import engine_for
from tallyml.neighbors.found import Neighbours
from tallyml.neighbors.index import MOST_QUERIES, Index
from tallyml.neighbors.link import Link
from tallyml.neighbors.model import KNNModel, summary_of
from tallyml.neighbors.rows import Rows, rows_of
from tallyml.neighbors.voting import Voting

if TYPE_CHECKING:
    import polars as pl

Search = Callable[[Rows, Index], Neighbours]

FEWEST_QUERIES = 96
RESULT_COPIES = 4
"""While two results merge."""
REMEDY = "Put it back as it was, or train the model again."


@dataclass
class Asked:
    """Some queries, and what goes with them to the output."""

    rows: Rows
    kept: pl.DataFrame | None = None
    unseen: dict[str, int] = field(default_factory=dict)

    def pieces(self, size: int) -> Iterator[Asked]:
        for number, rows in enumerate(self.rows.pieces(size)):
            kept = None if self.kept is None else self.kept.slice(number * size, size)
            yield Asked(rows, kept, {} if number else self.unseen)


def asked(voting: Voting, encoder: Encoder, batch: Batch) -> Asked:
    block = encoder(batch)
    return Asked(voting.queries(block), batch.kept, encoder.unseen(block))


def join[R](
    model: KNNModel,
    engine: Engine,
    queries: Blocks[Asked] | None,
    search: Search,
    k: int,
    finish: Callable[[Asked, Neighbours], R],
) -> Iterator[R]:
    """`finish` of the queries, a few at a time and in order. With none, the training rows are the queries."""
    training, workers = model.training, engine.workers
    result_bytes = 64 * k + 8 * len(model.schema.classes)
    if isinstance(training, Rows):
        most = max(1, engine.task_memory // RESULT_COPIES // result_bytes)

        def pieces(some: Asked) -> Iterator[Asked]:
            count = workers * -(-len(some.rows) // (workers * MOST_QUERIES)) or 1
            return some.pieces(min(most, max(FEWEST_QUERIES, -(-len(some.rows) // count))))

        queries = engine.hold([Asked(training)]) if queries is None else queries
        answers = queries.split(pieces).map(lambda some: finish(some, search(some.rows, model.index)))
        yield from answers.stream("Searching")
        return
    with ExitStack() as stack:
        rows = linked_rows(model, engine, stack)
        room = min(rows.engine.task_memory // RESULT_COPIES, rows.engine.side_bytes)
        most = max(1, room // result_bytes)
        queries = (rows.map(Asked) if queries is None else queries).split(lambda some: some.pieces(most))
        indexes = rows.map(model.voting.index).cache()
        stack.callback(indexes.release)
        pairs = queries.pair(indexes, lambda some: partial(search, some.rows), Neighbours.merge, "Searching")
        yield from (finish(some, found) for some, found in pairs)


def _linked_data(model: KNNModel, engine: Engine, stack: ExitStack) -> Dataset:
    link = model.training
    assert isinstance(link, Link)
    try:
        table = link.open()
        if table.spark is not None and table.spark is not engine.spark:
            engine = stack.enter_context(engine_for(table, None, None))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Notice)  # Training gave them.
            return model.prepared(table, link.roles, engine)
    except TallyError as error:
        raise TallyError(f"This kNN model needs its training data, {link}. {error} {REMEDY}") from error


def linked_rows(model: KNNModel, engine: Engine, stack: ExitStack) -> Blocks[Rows]:
    """The rows that a model refers to, if they are still the ones that it learned from."""
    data = _linked_data(model, engine, stack)
    rows = data.blocks.map(rows_of)
    same = (data.schema.features, data.schema.classes) == (model.schema.features, model.schema.classes)
    if not same or summary_of(model.schema, rows).digest != model.digest:
        raise TallyError(f"The training data of this kNN model, {model.training}, has changed. {REMEDY}")
    return rows.split(lambda some: [some] if len(some) else [])  # All of a block's rows may have been left out.


def numbering_of(model: KNNModel, threads: int | None, memory: str | int | None) -> Numbering:
    if isinstance(model.training, Rows):
        return model.numbering
    with LocalEngine(threads, parse_memory(memory)) as engine, ExitStack() as stack:
        return Numbering.of(_linked_data(model, engine, stack))


def votes(
    model: Model, batches: Blocks[Batch], encoder: Encoder, probabilities: bool, request: Request = PLAIN
) -> Iterator[Scored]:
    assert isinstance(model, KNNModel)
    voting = model.voting
    queries = batches.map(partial(asked, voting, encoder))
    finish = partial(voted, voting, probabilities, request)
    return join(
        model,
        batches.engine,
        queries,
        voting.search,
        voting.k,
        lambda some, found: replace(finish(found), kept=some.kept, unseen=some.unseen),
    )


def searched(model: Model, block: Block, probabilities: bool, request: Request) -> Scored:
    """Within one task, for a model that holds its rows."""
    assert isinstance(model, KNNModel)
    voting = model.voting
    return voted(voting, probabilities, request, voting.search(voting.queries(block), model.index))


def voted(voting: Voting, probabilities: bool, request: Request, found: Neighbours) -> Scored:
    seen = replace(found, distances=voting.distances(found)) if request.explainer else None
    return request.answer(seen, voting.vote(probabilities, found))


def none_found(model: Model) -> Neighbours:
    assert isinstance(model, KNNModel)
    rows, sums = np.zeros((0, model.voting.k), np.int64), np.zeros((0, len(model.schema.classes)), np.int64)
    return Neighbours(rows.astype(np.float64), rows, csr_array(sums), np.zeros(0, np.int64), sums)


def nearest(
    model: KNNModel, table: Table | None, k: int, threads: int | None, memory: str | int | None
) -> tuple[Any, Any]:
    """The distances and positions of each query's k nearest rows; with no table, of each training row's."""
    k, voting, themselves = replace(model.learner, n_neighbors=k).n_neighbors, model.voting, table is None
    if k > model.rows - themselves:
        raise TallyError(f"Cannot find {k:,} neighbours among {model.rows - themselves:,} rows. Lower n_neighbors.")

    def search(rows: Rows, index: Index) -> Neighbours:
        return index.search(rows, k, themselves)

    with LocalEngine(threads, parse_memory(memory)) if table is None else engine_for(table, threads, memory) as engine:
        queries = None
        if table is not None:
            scorer = Scorer(model, table, False)
            queries = scorer.as_trained(table).scan(engine, scorer.wanted).map(partial(asked, voting, scorer.encoder))
        parts = list(join(model, engine, queries, search, k, lambda _, found: (voting.distances(found), found.rows)))
    distances, rows = zip((np.zeros((0, k)), np.zeros((0, k), np.int64)), *parts, strict=True)
    return np.concatenate(distances), np.concatenate(rows)
