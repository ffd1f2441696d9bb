"""Python objects as rows of a Spark frame.

The JVM moves bytes quickly and single values slowly, so a block crosses it as one pickle. That is cut
into *cells*, a row each, so that no size of block meets one of Spark's limits.
"""

import pickle
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, cloudpickle

CELL_BYTES = 2**22
SCHEMA = "key long, position long, last boolean, data binary"
"""Sorting by key and position undoes a shuffle: each object's cells are together again, and in order."""


def partition() -> int:
    """The number of the partition that this task works on."""
    context = TaskContext.get()
    return context.partitionId() if context else 0


def pickled(value: object) -> bytes:
    return cloudpickle.dumps(value, protocol=5)  # type: ignore[no-any-return,no-untyped-call]


def to_cells(keyed: Iterable[tuple[int, object]]) -> Iterator[pa.RecordBatch]:
    positions = count(partition() << 32)
    for key, value in keyed:
        content = pa.py_buffer(pickled(value))
        for start in range(0, len(content), CELL_BYTES):
            data = content[start : start + CELL_BYTES]
            edges = pa.py_buffer(np.array([0, len(data)], np.int32))
            cell = {"key": [key], "position": [next(positions)], "last": [start + len(data) == len(content)]}
            yield pa.record_batch(cell | {"data": pa.Array.from_buffers(pa.binary(), 1, [None, edges, data])})


def from_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    return assembled(
        cell
        for batch in batches
        for cell in zip(
            batch["key"].to_pylist(),
            batch["last"].to_pylist(),
            (data.as_buffer() for data in batch["data"]),
            strict=True,
        )
    )


def assembled(cells: Iterable[tuple[int, bool, Any]]) -> Iterator[tuple[int, Any]]:
    held = []
    for key, last, data in cells:
        held.append(data)
        if last:
            value = pickle.loads(b"".join(held))
            held.clear()
            yield key, value


def values_in(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (value for _, value in from_cells(batches))
