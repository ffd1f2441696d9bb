"""Rows as a search reads them: one matrix of floats, with codes for categories and NaN for gaps.

No value is rounded. The matrix is float32 only if that holds every column, and an integer column past
2^53 keeps its low bits in a further column at the end.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel
from tallyml.data.batch import GAP
from tallyml.data.block import Block, Domain, stacked
from tallyml.data.keys import Values, values_of
from tallyml.data.numbers import LOW_BITS, load
from tallyml.data.views import TYPES, MatrixColumns

TILE = 64


@dataclass
class Rows:
    matrix: Any
    """Row-major, or CSR with float64 values and no stored zero."""
    labels: NDArray[np.int32] | None = None
    first: int = 0
    """The position of the first among all the training rows."""
    marks: Any = None
    """As a block's."""

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @property
    def nbytes(self) -> int:
        marks = 0 if self.marks is None else 8 * self.marks.nnz
        return int(16 * self.matrix.nnz if self.sparse else self.matrix.nbytes) + 12 * len(self) + marks

    def pieces(self, size: int) -> Iterator[Rows]:
        for start in range(0, len(self), size):
            some = slice(start, start + size)
            labels, marks = (None if own is None else own[some] for own in (self.labels, self.marks))
            yield Rows(self.matrix[some], labels, self.first + start, marks)


def rows_of(block: Block) -> Rows:
    if block.sparse is not None:
        return Rows(compressed(block.sparse), block.labels, block.first_row, block.marks)
    if isinstance(block.columns, MatrixColumns) and block.columns.whole and block.columns.matrix.dtype.kind == "f":
        return Rows(
            np.require(block.columns.matrix, None, ["C", "A", "W", "E"]), block.labels, block.first_row, block.marks
        )
    values = values_of(_with_low_bits(block) if Domain.WIDE_INTEGER in block.domains else block)
    types = (TYPES[storage] for storage in set(values.storage.tolist()))
    matrix = np.empty((block.rows, values.n_columns), np.result_type(np.float32, *types))
    _fill(values, matrix.ravel())
    return Rows(matrix, block.labels, block.first_row, block.marks)


def _with_low_bits(block: Block) -> Block:
    columns, wide = list(block.columns), np.flatnonzero(block.domains == Domain.WIDE_INTEGER).tolist()
    for index in wide:
        whole = columns[index]
        columns[index] = np.where(whole == GAP, np.nan, whole & ~LOW_BITS)
        columns.append((whole & LOW_BITS).astype(np.int16))
    domains = np.append(np.where(block.domains == Domain.CODE, Domain.CODE, Domain.NUMBER), [Domain.NUMBER] * len(wide))
    return replace(block, columns=columns, domains=domains)


def compressed(matrix: Any) -> Any:
    copy = csr_array(matrix, dtype=np.float64, copy=True)
    copy.eliminate_zeros()
    return copy


def gathered(pieces: Iterable[Rows], count: int) -> Rows:
    """`count` rows in one. Dense pieces are copied as they come, so that they need not all exist at once."""
    labels, sparse, done = np.empty(count, np.int32), [], 0
    matrix: Any = None
    marks = []
    for piece in pieces:
        assert piece.labels is not None
        labels[done : done + len(piece)] = piece.labels
        marks.append(piece.marks)
        if piece.sparse:
            sparse.append(piece.matrix)
        else:
            matrix = np.empty((count, piece.matrix.shape[1]), piece.matrix.dtype) if matrix is None else matrix
            matrix[done : done + len(piece)] = piece.matrix
        done += len(piece)
    assert done == count, "the first pass counted these rows"
    return Rows(vstack(sparse, format="csr") if sparse else matrix, labels, 0, stacked(marks))


@kernel
def _fill(values: Values, out: NDArray[Any]) -> None:
    width = values.n_columns
    count = len(out) // width
    for first in range(0, count, TILE):
        for column in range(width):
            load(values, column, first, min(TILE, count - first), 0.0, offset(out, first * width + column), width)
