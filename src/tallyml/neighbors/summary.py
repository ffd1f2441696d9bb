"""What is learned from the training rows besides themselves: scales and a digest. No order changes either."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.hashing import scramble
from tallyml.base.intrinsics import bits_of, offset
from tallyml.base.jit import inline, kernel
from tallyml.base.struct import F64, I64
from tallyml.base.sums import Sums
from tallyml.neighbors.rows import Rows

TILE = 32
_scramble = inline(scramble)


def row_hashes(rows: Rows) -> NDArray[np.uint64]:
    """Equal for equal rows, whether they are dense or sparse."""
    matrix, hashes = rows.matrix, np.zeros(len(rows), np.uint64)
    salts = scramble(np.arange(matrix.shape[1], dtype=np.uint64))
    if rows.sparse:
        _hash_sparse(matrix.data, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64), salts, hashes)
    else:
        _hash_dense(matrix, salts, hashes)
    return hashes


@inline
def _hash(value: float, salt: Any) -> Any:
    bits = np.uint64(np.int64(bits_of(value) if value == value else -1))
    return _scramble(bits ^ salt) if value != 0 else np.uint64(0)


@kernel
def _hash_dense(matrix: NDArray[Any], salts: NDArray[np.uint64], hashes: NDArray[np.uint64]) -> None:
    for row in range(len(hashes)):
        total = np.uint64(0)
        for column in range(len(salts)):
            total += _hash(np.float64(matrix[row, column]), salts[column])
        hashes[row] = total


@kernel
def _hash_sparse(data: F64, columns: I64, starts: I64, salts: NDArray[np.uint64], hashes: NDArray[np.uint64]) -> None:
    for row in range(len(hashes)):
        for entry in range(starts[row], starts[row + 1]):
            hashes[row] += _hash(data[entry], salts[columns[entry]])


@kernel
def _bound(matrix: NDArray[Any], low: F64, high: F64, known: I64) -> None:
    # Some rows at a time, so that a column's bounds stay in registers.
    width = len(low)
    for first in range(0, len(matrix), TILE):
        for column in range(width):
            values, least, most, count = offset(matrix, first * width + column), low[column], high[column], 0
            for i in range(min(TILE, len(matrix) - first)):
                value = np.float64(values[i * width])
                least, most = value if value < least else least, value if value > most else most
                count += value == value
            low[column], high[column], known[column] = least, most, known[column] + count


@dataclass
class Extent:
    """By column of a matrix. One with no known value runs from infinity to minus infinity."""

    low: NDArray[Any]
    high: NDArray[Any]
    known: NDArray[np.int64]

    @classmethod
    def of(cls, matrix: Any) -> Extent:
        count, width = matrix.shape
        extent = cls(np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width, np.int64))
        if isinstance(matrix, np.ndarray):
            _bound(np.ascontiguousarray(matrix), extent.low, extent.high, extent.known)
            return extent
        zeros = np.bincount(matrix.indices, minlength=width) < count
        extent.low[zeros] = extent.high[zeros] = 0
        np.fmin.at(extent.low, matrix.indices, matrix.data)
        np.fmax.at(extent.high, matrix.indices, matrix.data)
        extent.known += count - np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=width)
        return extent


@dataclass
class Summary:
    extent: Extent
    """Of the features. Those of wide integers are Python's, so that their ranges are exact."""
    class_counts: NDArray[np.int64]
    digest: int

    @classmethod
    def of(cls, wide: NDArray[np.int64], n_classes: int, rows: Rows) -> Summary:
        assert rows.labels is not None
        found, width = Extent.of(rows.matrix), rows.matrix.shape[1] - len(wide)
        kind = object if len(wide) else np.float64
        extent = Extent(found.low[:width].astype(kind), found.high[:width].astype(kind), found.known[:width])
        for place, column in enumerate(wide.tolist()):
            if extent.known[column]:
                whole = _whole(rows.matrix, column, width + place)
                extent.low[column], extent.high[column] = int(whole.min()), int(whole.max())
        labels = rows.labels.astype(np.uint64)
        if rows.marks is not None:
            labels = scramble(row_hashes(Rows(rows.marks.astype(np.float64))))
        digest = int(scramble(row_hashes(rows) + labels).sum())
        return cls(extent, np.bincount(rows.labels, minlength=n_classes), digest)

    def merge(self, other: Summary) -> Summary:
        a, b = self.extent, other.extent
        extent = Extent(np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.known + b.known)
        return Summary(extent, self.class_counts + other.class_counts, (self.digest + other.digest) % 2**64)

    @property
    @np.errstate(all="ignore")
    def ranges(self) -> NDArray[np.float64]:
        return (self.extent.high - self.extent.low).astype(np.float64)  # type: ignore[no-any-return]

    def powers(self, wide: NDArray[np.int64], rows: Rows) -> Sums:
        """By feature, the sums of the values mapped onto 0 to 1; then those of their squares."""
        matrix, width = rows.matrix, len(self.extent.known)
        low, sums = self.extent.low.astype(np.float64), Sums(3 * width)
        if rows.sparse:
            columns, values = matrix.indices, matrix.data - low[matrix.indices]
        else:
            shifted = matrix[:, :width] - low
            for place, column in enumerate(wide.tolist()):
                above = _whole(matrix, column, width + place) - np.int64(self.extent.low[column])
                shifted[~np.isnan(matrix[:, column]), column] = above.view(np.uint64)
            columns, values = np.tile(np.arange(width), len(rows)), shifted.ravel()
        known = ~np.isnan(values)
        columns, values = columns[known], values[known] / np.where(self.ranges, self.ranges, 1)[columns[known]]
        for power in range(3):
            sums.add(columns + power * width, values**power)
        return sums

    def deviations(self, powers: Sums) -> NDArray[np.float64]:
        stored, first, second = powers.totals().reshape(3, -1)
        known, ranges = self.extent.known, self.ranges
        zero = np.where(known > stored, -self.extent.low.astype(np.float64), 0) / np.where(ranges, ranges, 1)
        mean, square = ((total + (known - stored) * zero**n) / known for n, total in [(1, first), (2, second)])
        return ranges * np.sqrt(np.maximum(square - mean**2, 0))


def _whole(matrix: NDArray[Any], column: int, low_bits: int) -> NDArray[np.int64]:
    known = ~np.isnan(matrix[:, column])
    return matrix[known, column].astype(np.int64) + matrix[known, low_bits].astype(np.int64)  # type: ignore[no-any-return]
