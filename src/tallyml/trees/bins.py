"""Coding each column into a few ordered bins. The edges affect speed, and never a result.

A numeric column has up to 255 bins of values; a categorical one has a bin for each category. The last
bin of either is for gaps. Bins are numbered across all columns, so one array holds a node's counts:

    counts[bin * n_classes + label],  bin = start[column] + code
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset, only_if
from tallyml.base.jit import inline, kernel
from tallyml.base.struct import I32, I64, U8, Struct
from tallyml.data.batch import GAP
from tallyml.data.block import Block, concat
from tallyml.data.keys import HIGHEST, LOWEST, Values, code_of, key_at, keys_of, stored_key, take, values_of

MOST_BINS = 255
FEWEST_BINS = 16
COUNTS_AIMED_AT = 2**22
"""Columns get fewer bins where a node's counts would have more cells than this."""
SAMPLE_ROWS = 2**15
SAMPLE_CELLS = 2**22
TILE = 256
NUMERIC, CATEGORICAL, WIDE_CATEGORICAL = range(3)
"""Kinds of column. A wide one has too many codes for a byte, and is counted from its values."""


class Bins(Struct):
    n_columns: int
    kind: U8
    start: I64  # By column, and one more.
    word: I64  # By column, and one more: where its bits begin in a mask of bins.
    zero: I32  # By column: the code of a sparse block's unstored cells.
    upper: I64  # By bin: the highest key that belongs in it.
    low: I64  # By bin: the lowest and the highest key that it holds, in all blocks.
    high: I64


def sample_step(rows: int, cells_a_row: float) -> int:
    wanted = max(1024, min(SAMPLE_ROWS, int(SAMPLE_CELLS / cells_a_row)))
    return max(1, rows // wanted) | 1  # Odd, as rows often alternate.


def bins_for(rows: int) -> int:
    """Scanning a column costs its bins, and looking inside one its rows: few rows are best served by few bins."""
    return min(MOST_BINS, max(2 * FEWEST_BINS, int(1.5 * rows**0.5)))


def sample_of(block: Block, every: int) -> list[Block]:
    return [block if every == 1 else take(block, np.arange(0, block.rows, every, dtype=np.int32))]


def make_bins(samples: Sequence[Block], categories: NDArray[np.int64], n_classes: int, most: int) -> Bins:
    """`categories` gives their number for each column, and 0 for a numeric one."""
    sample, width = concat(samples), len(categories)
    most = min(most, max(FEWEST_BINS, COUNTS_AIMED_AT // (width * n_classes)))
    keys, offsets = sorted_keys(sample)
    room = np.where(categories > 0, categories, np.minimum(np.diff(offsets) + 3, most + 3)) + 1
    bins = Bins(
        n_columns=width,
        kind=np.where(categories > MOST_BINS, WIDE_CATEGORICAL, np.where(categories > 0, CATEGORICAL, NUMERIC)),
        start=np.zeros(width + 1),
        zero=np.zeros(width),
        upper=np.full(room.sum(), HIGHEST),
    )
    _choose_edges(bins, keys, offsets, categories.astype(np.int64), most, sample.sparse is not None)
    bins.upper = bins.upper[: bins.start[-1]].copy()
    bins.word = np.concatenate([[0], np.cumsum((np.diff(bins.start) + 63) // 64)])
    return bins


def sorted_keys(sample: Block) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each column's keys in order, end to end, and where each column begins."""
    if sample.sparse is not None:
        by_column = sample.sparse.tocsc()
        keys = np.where(np.isnan(by_column.data), GAP, keys_of(by_column.data))
        offsets = by_column.indptr.astype(np.int64)
        return keys[np.lexsort((keys, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))))], offsets
    table = np.empty((len(sample.columns), sample.rows), np.int64)
    _read_keys(values_of(sample), table)
    table.sort(axis=1)
    return table.reshape(-1), np.arange(len(table) + 1) * sample.rows


@kernel
def _read_keys(values: Values, table: NDArray[np.int64]) -> None:
    for column in range(table.shape[0]):
        for row in range(table.shape[1]):
            table[column, row] = stored_key(values, row, column)


@kernel
def _choose_edges(
    bins: Bins,
    keys: NDArray[np.int64],
    offsets: NDArray[np.int64],
    categories: NDArray[np.int64],
    most: int,
    sparse: bool,
) -> None:
    """Bins of about equal size. A common value gets one to itself, as does zero in a sparse block."""
    for column in range(bins.n_columns):
        first = bins.start[column]
        if categories[column]:
            bins.start[column + 1] = first + categories[column] + 1
            continue
        at, end, distinct = offsets[column], offsets[column + 1], 0
        while at < end and keys[at] == GAP:
            at += 1
        for i in range(at, end):
            distinct += i == at or keys[i] != keys[i - 1]
        edges, held, zero_due = first, 0, sparse
        while at < end or zero_due:
            if zero_due and (at == end or keys[at] >= 0):
                bins.upper[edges], bins.upper[edges + 1] = -1, 0
                bins.zero[column] = edges + 1 - first
                edges, held, zero_due = edges + 2, 0, False
                continue
            key, run = keys[at], 1
            while at + run < end and keys[at + run] == key:
                run += 1
            free = most - 1 - (edges - first) - 2 * zero_due
            share = (end - at + held) / (free + 1)
            if free > 1 and held and run >= share:
                bins.upper[edges] = key - 1
                edges, free = edges + 1, free - 1
            at, held, distinct = at + run, held + run, distinct - 1
            fresh = edges == first or key > bins.upper[edges - 1]
            if free > 0 and at < end and fresh and (held >= share or distinct <= free):
                bins.upper[edges] = key
                edges, held = edges + 1, 0
        bins.start[column + 1] = edges + 2


class Ranges:
    """The lowest and highest key seen in each bin. A bin where they are equal needs no look inside."""

    def __init__(self, size: int) -> None:
        self.both = np.array([[HIGHEST], [LOWEST]]).repeat(size, axis=1)

    @property
    def low(self) -> NDArray[np.int64]:
        return self.both[0]  # type: ignore[no-any-return]

    @property
    def high(self) -> NDArray[np.int64]:
        return self.both[1]  # type: ignore[no-any-return]

    def add(self, other: Ranges) -> Ranges:
        np.minimum(self.low, other.low, out=self.low)
        np.maximum(self.high, other.high, out=self.high)
        return self


def code_block(block: Block, bins: Bins) -> tuple[NDArray[np.uint8], Ranges]:
    """A byte for each cell, row by row, or for each entry of a sparse block."""
    ranges = Ranges(len(bins.upper))
    if block.sparse is None:
        codes = np.empty((block.rows, bins.n_columns), np.uint8)
        _code_dense(values_of(block), bins, codes, ranges.both, np.empty((2, TILE), np.int64))
    else:
        codes = np.empty(block.sparse.nnz, np.uint8)
        zeros = bins.start[:-1] + bins.zero
        ranges.low[zeros] = ranges.high[zeros] = 0
        _code_sparse(values_of(block), bins, codes, ranges.both)
    return codes, ranges


@inline
def _narrow(upper: I64, found: int, half: int, key: int) -> int:
    """One step of a binary search with no branch."""
    return found + only_if(upper[found + half] < key, half)


@inline
def _settle(bins: Bins, column: int, before: int, key: int, low: I64, high: I64) -> int:
    """The code for a key, given the last bin that lies wholly before it."""
    if key == GAP:
        return (bins.start[column + 1] - 1 - bins.start[column]) & 255  # type: ignore[no-any-return]
    if bins.kind[column] != NUMERIC:
        return code_of(key) & 255
    if key < low[before + 1]:
        low[before + 1] = key
    if key > high[before + 1]:
        high[before + 1] = key
    return before + 1 - bins.start[column]  # type: ignore[no-any-return]


@inline
def _candidates(bins: Bins, column: int) -> int:
    return bins.start[column + 1] - bins.start[column] - 1 if bins.kind[column] == NUMERIC else 1


@kernel
def _code_dense(
    values: Values, bins: Bins, codes: NDArray[np.uint8], ranges: NDArray[np.int64], scratch: NDArray[np.int64]
) -> None:
    upper, width = bins.upper, bins.n_columns
    low, high, keys, before = offset(ranges, 0), offset(ranges[1], 0), offset(scratch, 0), offset(scratch[1], 0)
    # A tile's searches take each step together, so that the processor overlaps them.
    for first in range(0, len(codes), TILE):
        size = min(TILE, len(codes) - first)
        for column in range(width):
            stride, storage, gap = values.stride[column], values.storage[column], values.gap[column]
            address, none, left = (
                values.address[column] + first * stride,
                bins.start[column] - 1,
                _candidates(bins, column),
            )
            for i in range(size):
                keys[i], before[i] = key_at(address + i * stride, storage, gap), none
            while left > 1:
                half = left >> 1
                for i in range(size):
                    before[i] = _narrow(upper, before[i], half, keys[i])
                left -= half
            out = offset(codes, first * width + column)
            for i in range(size):
                out[i * width] = _settle(bins, column, before[i], keys[i], low, high)


@kernel
def _code_sparse(values: Values, bins: Bins, codes: NDArray[np.uint8], ranges: NDArray[np.int64]) -> None:
    for entry in range(len(codes)):
        column, key = values.entry_column[entry], stored_key(values, entry, 0)
        before, left = bins.start[column] - 1, _candidates(bins, column)
        while left > 1:
            before, left = _narrow(bins.upper, before, left >> 1, key), left - (left >> 1)
        codes[entry] = _settle(bins, column, before, key, offset(ranges, 0), offset(ranges[1], 0))


def inexact_columns(bins: Bins) -> NDArray[np.bool_]:
    """The columns whose codes do not tell their values, so that growing needs the values too."""
    return np.logical_or.reduceat(bins.low < bins.high, bins.start[:-1]) | (bins.kind == WIDE_CATEGORICAL)  # type: ignore[no-any-return]
