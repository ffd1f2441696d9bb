"""The similarities. Each turns a matrix of encoded rows into vectors, and two runs of vectors into tiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from tallyml.base.hashing import scramble
from tallyml.multilabel import kernels
from tallyml.multilabel.kernels import CATEGORY
from tallyml.neighbors.space import sparse_of

Tiles = Callable[[slice], NDArray[np.float64]]
"""Some rows of one run against all rows of another."""
AS_NUMBER = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0}


@dataclass
class Columns:
    """One side of the measure."""

    categories: dict[int, list[str]]
    """Of the categorical columns, by rising position."""
    low: NDArray[np.float64]
    span: NDArray[np.float64]
    """The lowest value and the range; 0 and 1 where numbers are taken as they are."""
    cells_a_row: float


def is_dense(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray)


def stored(matrix: Any) -> NDArray[Any]:
    return matrix.reshape(-1) if is_dense(matrix) else matrix.data  # type: ignore[no-any-return]


def as_dense(matrix: Any) -> NDArray[np.float64]:
    return np.array(matrix if is_dense(matrix) else matrix.toarray(), np.float64, order="C")


def dots(a: Any, b: Any) -> Tiles:
    if is_dense(a):
        return lambda rows: a[rows] @ b.T
    by_row, by_column = sparse_of(a), sparse_of(b.tocsc())

    def tile(rows: slice) -> NDArray[np.float64]:
        out = np.empty((rows.stop - rows.start, b.shape[0]))
        kernels.sparse_dots(by_row, rows.start, by_column, out)
        return out

    return tile


class Similarity(ABC):
    width: int
    dense: bool
    cells_a_row: float

    @abstractmethod
    def vectors(self, matrix: Any, positions: NDArray[np.int64]) -> Any: ...

    @abstractmethod
    def tiles(self, a: Any, b: Any) -> Tiles: ...

    @property
    def cost(self) -> float:
        """Roughly, the nanoseconds that a pair takes."""
        return self.width / 30 if self.dense else self.cells_a_row / 6

    @property
    def row_bytes(self) -> float:
        return 8 * self.width if self.dense else 16 * self.cells_a_row + 8

    def _own_copy(self, matrix: Any) -> Any:
        return as_dense(matrix) if self.dense else csr_array(matrix, dtype=np.float64, copy=True)


class _Expanded(Similarity):
    """Rows as plain numbers: a 0/1 category is that number, any other is one-hot, and a gap is 0."""

    def __init__(self, columns: Columns, sparse: bool = False) -> None:
        self.columns, self.cells_a_row = columns, columns.cells_a_row
        coded = {index: own for index, own in columns.categories.items() if own != ["0", "1"]}
        self.coded = {
            index: np.array([AS_NUMBER[value] for value in own]) if set(own) <= set(AS_NUMBER) else len(own)
            for index, own in coded.items()
        }
        self.plain = np.delete(np.arange(len(columns.low)), list(coded))
        self.width = len(self.plain) + sum(own if isinstance(own, int) else 1 for own in self.coded.values())
        self.dense = not sparse and self.width <= max(32, 8 * self.cells_a_row)

    def vectors(self, matrix: Any, positions: NDArray[np.int64]) -> Any:
        expanded = self._scaled(self._own_copy(matrix[:, self.plain] if self.coded else matrix))
        if self.coded:
            codes = as_dense(matrix[:, list(self.coded)]).T
            parts = [_spelled_out(*pair) for pair in zip(codes, self.coded.values(), strict=True)]
            expanded = self._own_copy(hstack([csr_array(expanded), *parts], format="csr"))
        values = stored(expanded)
        values[np.isnan(values)] = 0
        return expanded

    def _scaled(self, matrix: Any) -> Any:
        low, span = self.columns.low[self.plain], self.columns.span[self.plain]
        if not low.any() and (span == 1).all():
            return matrix
        span = np.where(span > 0, span, np.inf)
        if self.dense:
            return (matrix - low) / span
        if low.any():  # Only these columns fill up.
            matrix = matrix - csr_array(np.ones((matrix.shape[0], 1))) @ csr_array(low[None, :])
        matrix.data /= span[matrix.indices]
        return matrix


def _spelled_out(codes: NDArray[np.float64], reading: NDArray[np.float64] | int) -> Any:
    rows = np.flatnonzero(codes >= 0)
    known = codes[rows].astype(np.intp)
    if isinstance(reading, int):
        return csr_array((np.ones(len(rows)), (rows, known)), shape=(len(codes), reading))
    return csr_array((reading[known], (rows, np.zeros_like(rows))), shape=(len(codes), 1))


class Cosine(_Expanded):
    def vectors(self, matrix: Any, positions: NDArray[np.int64]) -> Any:
        vectors, lengths = super().vectors(matrix, positions), np.empty(len(positions))
        starts = np.arange(len(positions) + 1) * self.width if self.dense else vectors.indptr.astype(np.int64)
        kernels.to_unit_length(stored(vectors), starts, lengths)
        self._thin(vectors, starts, lengths, positions)
        return vectors

    def _thin(self, vectors: Any, starts: NDArray[Any], lengths: NDArray[Any], positions: NDArray[Any]) -> None:
        """Every entry stays."""

    def tiles(self, a: Any, b: Any) -> Tiles:
        return dots(a, b)


class Dimsum(Cosine):
    """Cosines from a sample of each long vector's entries (Zadeh and Carlsson, 2014)."""

    def __init__(self, columns: Columns, sparse: bool, gamma: float, seed: int) -> None:
        super().__init__(columns, sparse)
        self.gamma, self.seed = gamma, seed

    def _thin(self, vectors: Any, starts: NDArray[Any], lengths: NDArray[Any], positions: NDArray[Any]) -> None:
        counts, values = np.diff(starts), stored(vectors)
        chance = np.repeat(np.minimum(1, np.sqrt(self.gamma) / np.where(lengths > 0, lengths, 1)), counts)
        columns = np.tile(np.arange(self.width), len(positions)) if self.dense else vectors.indices
        luck = scramble(np.repeat(hashed(self.seed, positions), counts) + columns.astype(np.uint64)) / 2.0**64
        values[:] = np.divide(values, chance, out=np.zeros(len(values)), where=luck < chance)
        if not self.dense:
            vectors.eliminate_zeros()


def hashed(seed: int, numbers: NDArray[Any]) -> NDArray[np.uint64]:
    return scramble(scramble(np.array([seed], np.uint64)) + numbers.astype(np.uint64))  # type: ignore[no-any-return]


class Jaccard(_Expanded):
    """Of the entries that are not zero."""

    def vectors(self, matrix: Any, positions: NDArray[np.int64]) -> Any:
        vectors = super().vectors(matrix, positions)
        stored(vectors)[:] = stored(vectors) != 0
        return vectors

    def tiles(self, a: Any, b: Any) -> Tiles:
        common, a_sizes, b_sizes = dots(a, b), a.sum(axis=1), b.sum(axis=1)

        def tile(rows: slice) -> NDArray[np.float64]:
            both = common(rows)
            return both / np.maximum(a_sizes[rows, None] + b_sizes - both, 1)  # type: ignore[no-any-return]

        return tile


class Gower(Similarity):
    """The mean agreement over the columns that both rows know (Gower, 1971)."""

    def __init__(self, columns: Columns, sparse: bool = False) -> None:
        self.width, self.cells_a_row = len(columns.low), columns.cells_a_row
        self.spans = columns.span.copy()
        self.spans[list(columns.categories)] = CATEGORY
        self.dense = self.width <= 4 * self.cells_a_row

    @property
    def cost(self) -> float:
        return 3 + (self.width / 3 if self.dense else self.cells_a_row)

    def vectors(self, matrix: Any, positions: NDArray[np.int64]) -> Any:
        return self._own_copy(matrix)

    def tiles(self, a: Any, b: Any) -> Tiles:
        a_gaps, b_gaps = (_gaps_of(own) for own in (a, b))
        a_missing, b_missing, both_missing = a_gaps.sum(axis=1), b_gaps.sum(axis=1), dots(a_gaps, b_gaps)
        by_row: Any = a if self.dense else sparse_of(a)
        by_column: Any = np.ascontiguousarray(b.T) if self.dense else sparse_of(b.tocsc())

        def tile(rows: slice) -> NDArray[np.float64]:
            apart = np.zeros((rows.stop - rows.start, b.shape[0]))
            if self.dense:
                kernels.dense_differences(by_row[rows], by_column, self.spans, apart)
            else:
                kernels.sparse_differences(by_row, rows.start, by_column, self.spans, apart)
            if not (a_gaps.nnz or b_gaps.nnz):
                return 1 - apart / self.width
            known = self.width - a_missing[rows, None] - b_missing + both_missing(rows)
            return (known - apart) / np.maximum(known, 1)  # type: ignore[no-any-return]

        return tile


def _gaps_of(matrix: Any) -> Any:
    return csr_array(np.isnan(matrix) if is_dense(matrix) else matrix != matrix, dtype=np.float64)


class Hamming(Gower):
    """The share of equal values."""

    def __init__(self, columns: Columns, sparse: bool = False) -> None:
        super().__init__(columns)
        self.spans = np.full(self.width, CATEGORY)


SIMILARITIES: dict[str, Callable[[Columns, bool], Similarity]] = {
    "cosine": Cosine,
    "jaccard": Jaccard,
    "hamming": Hamming,
    "gower": Gower,
}
