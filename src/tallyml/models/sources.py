"""Whatever a user hands over becomes a table, and the table decides which engine runs."""

import os
from typing import Any

from tallyml.data.frames import is_spark_frame, table_of
from tallyml.data.table import Table
from tallyml.engines.base import Engine
from tallyml.engines.local import LocalEngine
from tallyml.engines.resources import parse_memory
from tallyml.engines.spark.session import require_pyspark


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if is_spark_frame(data):
        from tallyml.data.spark_frame import spark_table

        return spark_table(data)
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        from tallyml.data.readers import read_table

        return read_table(data)
    return table_of(data)


def engine_for(table: Table, threads: int | None, memory: str | int | None) -> Engine:
    if table.spark is not None:
        require_pyspark()
        from tallyml.engines.spark.engine import SparkEngine

        return SparkEngine(table.spark, parse_memory(memory))
    return LocalEngine(threads, parse_memory(memory))
