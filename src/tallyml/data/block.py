"""A block: some rows, encoded by a schema. Learners see nothing else of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.data.views import MatrixColumns, PackedColumns


class Domain(IntEnum):
    """How the values of a dense column are to be read."""

    NUMBER = 0
    """As float64, with no loss. A gap is NaN, or `GAP` in int64."""
    WIDE_INTEGER = 1
    """As int64, with `GAP` for a gap."""
    CODE = 2
    """As positions among the categories, or `MISSING`, or `UNSEEN`."""


@dataclass
class Block:
    rows: int
    domains: NDArray[np.uint8]
    columns: Sequence[NDArray[Any]]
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
        as_one = isinstance(self.columns, MatrixColumns | PackedColumns)
        arrays: list[Any] = [*([self.columns] if as_one else self.columns), self.labels, self.weights]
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
    ends = sizes.cumsum(dtype=np.int64)
    return (starts + sizes - ends).repeat(sizes) + np.arange(ends[-1] if len(ends) else 0)  # type: ignore[no-any-return]


def only_columns(block: Block, columns: Sequence[int] | NDArray[np.int64]) -> Block:
    if block.sparse is not None:
        return replace(block, domains=block.domains[columns], sparse=block.sparse[:, columns])
    if isinstance(block.columns, MatrixColumns):
        return replace(block, domains=block.domains[columns], columns=block.columns.take(np.asarray(columns, np.int64)))
    return replace(block, domains=block.domains[columns], columns=[block.columns[index] for index in columns])


def _joined_columns(parts: list[Any]) -> Sequence[NDArray[Any]]:
    first = parts[0]
    if all(isinstance(part, PackedColumns) and np.array_equal(part.storage, first.storage) for part in parts):
        return PackedColumns(np.concatenate([part.records for part in parts]), first.storage)
    if all(isinstance(part, MatrixColumns) and part.whole for part in parts):
        return MatrixColumns(np.concatenate([part.matrix for part in parts]), first.positions, {})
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
