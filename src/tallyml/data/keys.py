"""How kernels read a block's values in place, whatever their type and layout.

A *key* is an int64 that sorts as its value does: a wide integer is its own key, and any other value
has the bits of its float64, mirrored where it is negative. So one compiled kernel serves float32,
float64 and integer columns in any mix, with no copy and no rounding. Zero's key is 0 and a gap's is `GAP`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base import intrinsics as memory
from tallyml.base.intrinsics import bits_of, float_of
from tallyml.base.jit import inline, kernel, step
from tallyml.base.struct import I32, I64, Struct, address_of
from tallyml.data.batch import GAP, MISSING
from tallyml.data.block import Block, Domain
from tallyml.data.views import BLANK, SIZES, STORAGE, MatrixColumns, PackedColumns

HIGHEST = np.iinfo(np.int64).max
LOWEST = GAP + 1
FLOAT32, FLOAT64, INT8, UINT8, INT16, INT32, INT64, WIDE = range(8)
"""The storages of `views.py`, and int64 that is read as it is."""
LEAST_STORAGE = np.array([WIDE if domain == Domain.WIDE_INTEGER else 0 for domain in Domain])
GAPS = np.array([MISSING if domain == Domain.CODE else GAP for domain in Domain])
ZERO = np.zeros(1, np.int8)
TILE = 256


class Values(Struct):
    """Where a block's values lie. A sparse block has one array of them, described as column 0."""

    n_columns: int
    address: I64
    stride: I64
    storage: I64
    gap: I64  # The integer that stands for a gap.
    sparse: int
    row_start: I64
    entry_column: I32


def values_of(block: Block) -> Values:
    arrays, domains = block.columns, block.domains
    values = Values(n_columns=len(domains))
    if block.sparse is not None:
        arrays, domains = [block.sparse.data], np.array([Domain.NUMBER])
        values.sparse, values.row_start, values.entry_column = 1, block.sparse.indptr, block.sparse.indices
    values.address, values.stride, storage = _located(arrays)
    values.storage, values.gap = np.maximum(storage, LEAST_STORAGE.take(domains)), GAPS.take(domains)
    values._held["arrays"] = arrays
    return values


def _located(columns: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    """Three rows: each column's address, stride and storage."""
    table = np.empty((3, len(columns)), np.int64)
    if isinstance(columns, PackedColumns):
        records = columns.records
        table[0], table[1], table[2] = address_of(records) + columns.offsets, records.shape[1], columns.storage
        table.T[columns.storage == BLANK] = address_of(ZERO), 0, INT8
    elif isinstance(columns, MatrixColumns):
        matrix = columns.matrix
        table[0] = address_of(matrix) + columns.positions * matrix.strides[1]
        table[1], table[2] = matrix.strides[0], STORAGE[matrix.dtype]
        if columns.others:
            table[:, list(columns.others)] = _located(list(columns.others.values()))
    elif columns:
        table.T[:] = [(address_of(array), array.strides[0], STORAGE[array.dtype]) for array in columns]
    return table


def mirror(bits: Any) -> Any:
    """A float's bits as its key, or a key as its float's bits."""
    return bits ^ ((bits >> 63) & HIGHEST)


mirrored = inline(mirror)


def keys_of(numbers: NDArray[Any]) -> NDArray[np.int64]:
    return mirror((np.asarray(numbers, np.float64) + 0.0).view(np.int64))  # type: ignore[no-any-return]


def numbers_of(keys: NDArray[np.int64]) -> NDArray[np.float64]:
    return mirror(keys).view(np.float64)  # type: ignore[no-any-return]


@inline
def key_of(number: float) -> int:
    return mirrored(bits_of(number + 0.0)) if number == number else GAP  # Adding zero turns -0.0 into 0.0.


@inline
def code_of(key: int) -> int:
    """The category that a key stands for; negative for an unseen one."""
    return int(float_of(key)) if key >= 0 else -1


@inline
def key_at(address: int, storage: int, gap: int) -> int:
    if storage == FLOAT32:
        return key_of(memory.read_f32(address))
    if storage == FLOAT64:
        return key_of(memory.read_f64(address))
    whole: int
    if storage == INT8:
        whole = memory.read_i8(address)
    elif storage == UINT8:
        whole = memory.read_u8(address)
    elif storage == INT16:
        whole = memory.read_i16(address)
    elif storage == INT32:
        whole = memory.read_i32(address)
    else:
        whole = memory.read_i64(address)
    if whole == gap:
        return GAP
    return whole if storage == WIDE else key_of(float(whole))


@inline
def stored_key(values: Values, index: int, column: int) -> int:
    """The key of a dense column's row, or with column 0 of a sparse block's entry."""
    return key_at(values.address[column] + index * values.stride[column], values.storage[column], values.gap[column])


@step
def find_entry(values: Values, row: int, column: int) -> int:
    """Which entry of a sparse block holds a cell; -1 if the cell is an unstored zero."""
    low, end = values.row_start[row], values.row_start[row + 1]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if values.entry_column[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low if low < end and values.entry_column[low] == column else -1


@step
def cell_key(values: Values, row: int, column: int) -> int:
    if values.sparse:
        row, column = find_entry(values, row, column), 0
    return 0 if row < 0 else stored_key(values, row, column)


@kernel
def _copy_rows(source: Values, rows: NDArray[np.int32], sizes: NDArray[np.int64], out: int, length: int) -> None:
    # A tile of rows at a time, so that each side is fetched from memory once, whatever its layout.
    for first in range(0, len(rows), TILE):
        last, to = min(first + TILE, len(rows)), out
        for column in range(source.n_columns):
            start, stride, size = source.address[column], source.stride[column], sizes[column]
            for i in range(first, last):
                at = start + rows[i] * stride
                if size == 4:
                    memory.write_i32(to + i * length, memory.read_i32(at))
                elif size == 8:
                    memory.write_i64(to + i * length, memory.read_i64(at))
                elif size == 2:
                    memory.write_i16(to + i * length, memory.read_i16(at))
                elif size == 1:
                    memory.write_i8(to + i * length, memory.read_i8(at))
            to += size


def take(
    block: Block, rows: NDArray[np.int32], needed: NDArray[np.bool_] | None = None, values: Values | None = None
) -> Block:
    """A copy of some rows. Dense columns that are not `needed` are blank in it, and take no room.

    `values` are the block's, if the caller has them already.
    """
    taken = replace(
        block,
        rows=len(rows),
        labels=None if block.labels is None else block.labels.take(rows),
        weights=None if block.weights is None else block.weights.take(rows),
    )
    if block.sparse is not None:
        taken.sparse = block.sparse[rows]
        return taken
    values = values or values_of(block)
    storage = np.minimum(values.storage, INT64).astype(np.int8)
    if needed is not None:
        storage[~needed] = BLANK
    sizes = SIZES[storage]
    records = np.empty((len(rows), sizes.sum()), np.uint8)
    _copy_rows(values, np.array(rows, np.int32), sizes, address_of(records), records.shape[1])
    taken.columns = PackedColumns(records, storage)
    return taken
