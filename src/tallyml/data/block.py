"""A block: some rows, encoded by a schema. Learners see nothing else of the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Domain(IntEnum):
    """How the values of a dense column are to be read."""

    NUMBER = 0
    """As float64, with no loss. A gap is NaN, or `GAP` in int64."""
    WIDE_INTEGER = 1
    """As int64, with `GAP` for a gap."""
    CODE = 2
    """As positions among the categories, or `MISSING`, or `UNSEEN`."""


class PackedColumns(list[NDArray[Any]]):
    """Columns that lie row by row in one array of bytes, and so travel and join as one, however many they are."""

    def __init__(self, records: NDArray[np.uint8], types: str) -> None:
        """`types` has NumPy's letter for each column, or "-" for a blank one, which takes no room."""
        self.records, self.types = records, types
        self.sizes, self.offsets = record_layout(types)
        rows, stride = records.shape
        blank = np.broadcast_to(np.int8(0), rows)
        super().__init__(
            blank if kind == "-" else np.ndarray(rows, kind, records, offset if rows else 0, (stride,))
            for kind, offset in zip(types, self.offsets.tolist(), strict=False)
        )

    def __reduce__(self) -> Any:
        return PackedColumns, (self.records, self.types)


@lru_cache(maxsize=16)
def record_layout(types: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each column's size, and its offset in a row; last, the row's length."""
    sizes = np.array([0 if kind == "-" else np.dtype(kind).itemsize for kind in types], np.int64)
    return sizes, np.concatenate([[0], np.cumsum(sizes)])


@dataclass
class Block:
    rows: int
    domains: NDArray[np.uint8]
    columns: list[NDArray[Any]]
    """One array a feature, with any stride, often a view of the caller's data. Empty if `sparse` is set."""
    sparse: Any = None
    """A SciPy CSR array of floats with sorted indices, one column a feature. Every gap is NaN."""
    labels: NDArray[np.int32] | None = None
    """Positions among the schema's classes."""
    weights: NDArray[np.int64] | None = None
    """Positive, in the data set's unit. None if every row weighs 1."""
    first_row: int = 0
    """The position of its first row among all the rows that are learned from."""
    marks: Any = None
    """For multi-label data, a CSR array of ones, with a column for each label."""

    @property
    def nbytes(self) -> int:
        arrays = [*self.columns, self.labels, self.weights]
        entries = sum(matrix.nnz for matrix in (self.sparse, self.marks) if matrix is not None)
        return int(sum(a.nbytes for a in arrays if a is not None) + 12 * entries)


def joined(arrays: Sequence[NDArray[Any] | None]) -> Any:
    """The arrays end to end; None if they are None."""
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)  # type: ignore[arg-type]


def stacked(matrices: Sequence[Any]) -> Any:
    """The same for the rows of matrices, dense or CSR."""
    if len(matrices) == 1 or matrices[0] is None or isinstance(matrices[0], np.ndarray):
        return joined(matrices)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")


def spread(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """The positions in the ranges that have these starts and sizes, end to end."""
    ends = np.cumsum(sizes, dtype=np.int64)
    return np.repeat(starts + sizes - ends, sizes) + np.arange(ends[-1] if len(ends) else 0)  # type: ignore[no-any-return]


def only_columns(block: Block, columns: Sequence[int] | NDArray[np.int64]) -> Block:
    if block.sparse is not None:
        return replace(block, domains=block.domains[columns], sparse=block.sparse[:, columns])
    return replace(block, domains=block.domains[columns], columns=[block.columns[index] for index in columns])


def _joined_columns(parts: list[Any]) -> list[NDArray[Any]]:
    if all(isinstance(part, PackedColumns) and part.types == parts[0].types for part in parts):
        return PackedColumns(np.concatenate([part.records for part in parts]), parts[0].types)
    return [joined(own) for own in zip(*parts, strict=True)]


def concat(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    return replace(
        first,
        rows=sum(block.rows for block in blocks),
        columns=_joined_columns([block.columns for block in blocks]),
        sparse=stacked([block.sparse for block in blocks]),
        marks=stacked([block.marks for block in blocks]),
        labels=joined([block.labels for block in blocks]),
        weights=joined([block.weights for block in blocks]),
    )
