"""The loops over pairs of rows. A *tile* has a row for each row of `a` and a column for each row of `b`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import bit_count, offset
from tallyml.base.jit import as_int, inline, kernel
from tallyml.base.struct import F64, I32, I64, Struct
from tallyml.neighbors.space import Sparse

CATEGORY = -1.0
"""As a column's range: its values are the same or different."""


@kernel
def to_unit_length(data: F64, starts: I64, lengths: F64) -> None:
    for row in range(len(lengths)):
        values, count, largest, total = offset(data, starts[row]), starts[row + 1] - starts[row], 0.0, 0.0
        for i in range(count):
            largest = max(largest, abs(values[i]))
        if largest > 0:
            for i in range(count):
                values[i] /= largest  # Or the squares might overflow.
            for i in range(count):
                total += values[i] * values[i]
            total = math.sqrt(total)
            for i in range(count):
                values[i] /= total
        lengths[row] = largest * total


@kernel
def sparse_dots(a: Sparse, first: int, b: Sparse, tile: NDArray[np.float64]) -> None:
    """`a` is by row, from `first` on, and `b` by column."""
    index, data = b.index, b.data
    for row in range(len(tile)):
        out = offset(tile[row], 0)
        for j in range(tile.shape[1]):
            out[j] = 0
        for entry in range(a.start[first + row], a.start[first + row + 1]):
            column, x = a.index[entry], a.data[entry]
            for other in range(b.start[column], b.start[column + 1]):
                out[index[other]] += x * data[other]


@inline
def _difference(x: float, y: float, span: float) -> float:
    """Gower's, and 0 with a gap. Only a zero that stands in for a value can be out of range."""
    apart = abs(x - y)
    if not apart > 0:
        return 0.0
    return apart / span if apart < span else 1.0


@kernel
def dense_differences(a: NDArray[Any], b_by_column: NDArray[Any], spans: F64, tile: NDArray[np.float64]) -> None:
    for row in range(len(tile)):
        out = offset(tile[row], 0)
        for column in range(len(spans)):
            x, ys, span = a[row, column], offset(b_by_column[column], 0), spans[column]
            for j in range(tile.shape[1]):
                out[j] += _difference(x, ys[j], span)


@kernel
def sparse_differences(a: Sparse, first: int, b: Sparse, spans: F64, tile: NDArray[np.float64]) -> None:
    """Each entry is first taken to meet a zero. That is put right where two entries meet."""
    for column in range(len(spans)):
        for other in range(b.start[column], b.start[column + 1]):
            tile[0, b.index[other]] += _difference(0.0, b.data[other], spans[column])
    for row in range(len(tile) - 1, -1, -1):
        out, alone = offset(tile[row], 0), 0.0
        for j in range(tile.shape[1]):
            out[j] = tile[0, j]
        for entry in range(a.start[first + row], a.start[first + row + 1]):
            column, x = a.index[entry], a.data[entry]
            span = spans[column]
            own = _difference(x, 0.0, span)
            alone += own
            for other in range(b.start[column], b.start[column + 1]):
                y = b.data[other]
                out[b.index[other]] += _difference(x, y, span) - own - _difference(0.0, y, span)
        for j in range(tile.shape[1]):
            out[j] += alone


@kernel
def add_gaps(features: NDArray[np.float64], labels: NDArray[np.float64], a: I64, b: I64, sums: F64) -> None:
    """By column, the tiles' absolute differences. `a` and `b` are positions: a row with itself adds nothing."""
    others, out = offset(b, 0), offset(sums, 0)
    for row in range(len(a)):
        f, d, own = offset(features[row], 0), offset(labels[row], 0), a[row]
        for j in range(len(b)):
            gap = abs(f[j] - d[j])
            out[j] += gap if others[j] != own else 0.0


class Sharing(Struct):
    """Two runs of rows with cosines on both sides. The buffers are zero between rows."""

    rows: int
    same: int  # Whether `a` and `b` are one run, of whose pairs only those above the diagonal count.
    a_features: Sparse
    a_labels: Sparse
    b_features: Sparse
    b_labels: Sparse  # By column.
    words: int  # The length of a row as bits, or 0 if the features are not in that form.
    a_bits: I64
    b_bits: I64
    a_levels: F64
    b_levels: F64
    spread: F64
    shared: F64
    met: I32


@inline
def _dot(spread: Any, index: Any, data: Any, count: int) -> float:
    at, s0, s1, s2, s3 = 0, 0.0, 0.0, 0.0, 0.0  # Four sums, so that no addition waits for the last.
    while at + 4 <= count:
        s0 += spread[index[at]] * data[at]
        s1 += spread[index[at + 1]] * data[at + 1]
        s2 += spread[index[at + 2]] * data[at + 2]
        s3 += spread[index[at + 3]] * data[at + 3]
        at += 4
    for last in range(at, count):
        s0 += spread[index[last]] * data[last]
    return (s0 + s1) + (s2 + s3)


@kernel
def to_bits(matrix: Sparse, bits: NDArray[np.int64], levels: F64) -> bool:
    """Each row as bits, and the one value that its entries have, as with 0/1 features. False if some have more."""
    for row in range(len(levels)):
        own = offset(bits[row], 0)
        for entry in range(matrix.start[row], matrix.start[row + 1]):
            if matrix.data[entry] != matrix.data[matrix.start[row]]:
                return False
            levels[row], column = matrix.data[entry], as_int(matrix.index[entry])
            own[column >> 6] |= as_int(1) << (column & 63)
    return True


@kernel
def add_columns(matrix: Sparse, entries: int, counts: F64, sums: F64) -> None:
    for entry in range(entries):
        offset(counts, 0)[matrix.index[entry]] += 1
        offset(sums, 0)[matrix.index[entry]] += matrix.data[entry]


@kernel
def overlap(run: Sharing) -> float:
    """The sum of min(feature cosine, label cosine), for which only the pairs that share a label need a look."""
    a, labels, b, postings = run.a_features, run.a_labels, run.b_features, run.b_labels
    spread, shared, met, index, data, total = run.spread, run.shared, run.met, b.index, b.data, 0.0
    words = run.words
    for row in range(run.rows):
        count, floor = 0, row if run.same else -1
        for entry in range(labels.start[row], labels.start[row + 1]):
            label, weight = labels.index[entry], labels.data[entry]
            for posting in range(postings.start[label], postings.start[label + 1]):
                other = postings.index[posting]
                if other > floor:
                    met[count] = other
                    count += shared[other] == 0
                    shared[other] += weight * postings.data[posting]
        for entry in range(a.start[row], 0 if words else a.start[row + 1]):
            spread[a.index[entry]] = a.data[entry]
        own = 0.0
        for k in range(count):
            other = met[k]
            if words:
                mine, theirs, common = offset(run.a_bits, row * words), offset(run.b_bits, other * words), 0
                for word in range(words):
                    common += bit_count(mine[word] & theirs[word])
                cosine = common * run.a_levels[row] * run.b_levels[other]
            else:
                at = b.start[other]
                cosine = _dot(spread, offset(index, at), offset(data, at), b.start[other + 1] - at)
            own += min(cosine, shared[other])
            shared[other] = 0
        total += own
        for entry in range(a.start[row], 0 if words else a.start[row + 1]):
            spread[a.index[entry]] = 0
    return total
