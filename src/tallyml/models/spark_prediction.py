"""Predicting for a Spark frame: the result is a lazy frame too."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from operator import add, attrgetter
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from tallyml.base.errors import TallyError
from tallyml.data.model import Model
from tallyml.data.schema import Schema
from tallyml.data.spark_frame import Batcher, SparkTable, spark_table
from tallyml.engines.spark.engine import SparkBlocks, SparkEngine
from tallyml.engines.spark.tasks import mapped
from tallyml.models.joins import linked_rows, voted
from tallyml.models.output import as_arrow
from tallyml.models.prediction import Request, Scored, Scorer
from tallyml.neighbors.found import Neighbours
from tallyml.neighbors.link import Link
from tallyml.neighbors.model import KNNModel

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

INDEX_GROWTH = 6
"""The memory that a task needs for some training rows, as a multiple of their size."""


def predict_lazily(model: Model, frame: DataFrame, probabilities: bool, request: Request) -> DataFrame:
    """The frame's columns, `prediction`, with `probabilities` a column `p_CLASS` for each class, and any reasons."""
    table, output = spark_table(frame), partial(_as_arrow, model.schema, probabilities, request)
    scorer = Scorer(model, table, probabilities, request)
    fields = [StructField(field.name, from_arrow_type(field.type)) for field in output(scorer.none()).schema]
    return with_scores(scorer, table, fields, lambda scored: output(scored).columns)


def _as_arrow(schema: Schema, probabilities: bool, request: Request, scored: Scored) -> pa.Table:
    table = as_arrow(request.columns(schema, scored, probabilities))
    return table.cast(
        pa.schema(f.with_type(pa.string()) if pa.types.is_dictionary(f.type) else f for f in table.schema)
    )


def with_scores(
    scorer: Scorer, table: SparkTable, fields: list[StructField], columns: Callable[[Scored], Any]
) -> DataFrame:
    """The table's frame with further `fields`, for which `columns` makes the Arrow arrays."""
    if clash := {name.lower() for name in table.fields} & {field.name.lower() for field in fields}:
        raise TallyError(f"The frame has a column {min(clash)!r} already, which the output needs. Rename or drop it.")
    model, batcher = scorer.model, table.batcher(scorer.wanted)
    schema = StructType([*table.fields.values(), *fields])
    names = schema.names

    def extended(rows: pa.Table, scored: Scored) -> Any:
        return pa.table([*rows.columns, *columns(scored)], names).to_batches()

    if isinstance(model, KNNModel) and isinstance(model.training, Link):
        return _joined(model, table.frame, batcher, scorer, extended, schema)

    def work(pieces: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            rows = pa.Table.from_batches([piece])
            yield from extended(rows, scorer(batcher(rows)))

    return mapped(table.frame, work, schema)


def _joined(
    model: KNNModel,
    frame: DataFrame,
    batcher: Batcher,
    scorer: Scorer,
    extended: Callable[..., Any],
    schema: StructType,
) -> DataFrame:
    """For a model that does not hold its rows. They are checked now, and read again when the frame is computed."""
    voting, encoder, vote = (
        model.voting,
        scorer.encoder,
        partial(voted, model.voting, scorer.probabilities, scorer.request),
    )

    def questions(pieces: Iterator[pa.RecordBatch]) -> Iterator[Any]:
        tables = (pa.Table.from_batches([piece]) for piece in pieces)
        return ((voting.queries(encoder(batcher(rows))), rows) for rows in tables)

    with SparkEngine(frame.sparkSession) as engine, ExitStack() as stack:
        rows, queries = linked_rows(model, engine, stack), engine.read_frame(frame, questions)
        if rows.engine is not engine:
            raise TallyError("This kNN model reads its rows in another Spark session. Predict in that one.")
        size = rows.reduce(attrgetter("nbytes"), add, "Measuring") or 0
        indexes = rows.map(voting.index)
        assert isinstance(queries, SparkBlocks)
        assert isinstance(indexes, SparkBlocks)
        groups = max(engine.workers, -(-INDEX_GROWTH * size // engine.task_memory))
        pairs = queries.pair_lazily(indexes, groups, voting.search, Neighbours.merge)
    decode = pairs.decode
    return mapped(
        pairs.frame, lambda cells: (b for own, found in decode(cells) for b in extended(own, vote(found))), schema
    )
