"""Predicting for a Spark frame: the result is a lazy frame too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from tallyml.base.errors import TallyError
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Schema
from tallyml.data.spark_frame import spark_table
from tallyml.engines.spark.tasks import mapped
from tallyml.models.prediction import Scored, Scorer, as_frame, no_scores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def predict_lazily(model: Model, frame: DataFrame, probabilities: bool) -> DataFrame:
    """The frame's columns, `prediction`, and with `probabilities` a column `p_CLASS` for each class."""
    columns = partial(_as_arrow, model.schema)
    none = columns(no_scores(model.schema, probabilities))
    fields = [StructField(field.name, from_arrow_type(field.type)) for field in none.schema]
    return with_scores(model, frame, probabilities, fields, lambda scores: columns(scores).columns)


def _as_arrow(schema: Schema, scores: Scores) -> pa.Table:
    table = as_frame(schema, Scored(scores, None, {})).to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.cast(pa.schema(f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema))


def with_scores(
    model: Model, frame: DataFrame, probabilities: bool, fields: list[StructField], columns: Callable[[Scores], Any]
) -> DataFrame:
    """The frame with further `fields`, for which `columns` makes the Arrow arrays."""
    table = spark_table(frame)
    if clash := {name.lower() for name in table.fields} & {field.name.lower() for field in fields}:
        raise TallyError(f"The frame has a column {min(clash)!r} already, which the output needs. Rename or drop it.")
    scorer = Scorer(model, table, probabilities)
    batcher = table.batcher(scorer.wanted)
    schema = StructType([*table.fields.values(), *fields])
    names = schema.names

    def work(pieces: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            rows = pa.Table.from_batches([piece])
            yield from pa.table([*rows.columns, *columns(scorer(batcher(rows)).scores)], names).to_batches()

    return mapped(table.frame, work, schema)
