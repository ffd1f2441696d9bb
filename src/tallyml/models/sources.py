"""Whatever a user hands over becomes a table, and the table decides which engine runs."""

from __future__ import annotations

import os
from typing import Any

from tallyml.data.frames import table_of
from tallyml.data.table import Table
from tallyml.engines.base import Engine
from tallyml.engines.local import LocalEngine
from tallyml.engines.resources import parse_memory


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        from tallyml.data.readers import read_table

        return read_table(data)
    return table_of(data)


def engine_for(table: Table, threads: int | None, memory: str | int | None) -> Engine:
    return LocalEngine(threads, parse_memory(memory))
