"""Kernels for long columns of one-byte codes. NumPy would widen each to eight bytes first, and hold the GIL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_int, kernel

Bytes = NDArray[np.uint8]
TILE = 128
LANES = 4
"""Counters for each code, so that a run of one code need not wait for a single counter."""


def counted(codes: NDArray[np.int8]) -> NDArray[np.int64]:
    """How often each byte occurs."""
    counts = np.zeros((LANES, 256), np.int64)
    _count(np.ascontiguousarray(codes).view(np.uint8), counts.ravel())
    return counts.sum(axis=0)


def looked_up(table: NDArray[Any], codes: NDArray[np.int8]) -> NDArray[Any]:
    """`table.take(codes)`, where -1 is the last item."""
    out = np.empty(len(codes), table.dtype)
    by_byte = table.take(np.arange(256).astype(np.int8), mode="wrap")
    _look_up(by_byte, np.ascontiguousarray(codes).view(np.uint8), out)
    return out


def narrowed(matrix: NDArray[Any]) -> NDArray[Any]:
    """A row-major matrix of integers as columns of int8, if they all fit."""
    out = np.empty(matrix.shape[::-1], np.int8)
    return out.T if _narrow(matrix, out, np.empty(TILE * matrix.shape[1], np.int8)) else matrix


@kernel
def _count(codes: Bytes, counts: NDArray[np.int64]) -> None:
    own, whole = offset(counts, 0), len(codes) // LANES * LANES
    for first in range(0, whole, LANES):
        some = offset(codes, first)
        for lane in range(LANES):
            own[lane * 256 + some[lane]] += 1
    for at in range(whole, len(codes)):
        own[codes[at]] += 1


@kernel
def _look_up(table: NDArray[Any], codes: Bytes, out: NDArray[Any]) -> None:
    for at in range(len(codes)):
        out[at] = table[codes[at]]


@kernel
def _narrow(matrix: NDArray[Any], out: NDArray[np.int8], tile: NDArray[np.int8]) -> bool:
    count, width = matrix.shape
    for first in range(0, count, TILE):
        size, bits = min(TILE, count - first), 0
        for i in range(size):
            row, small = offset(matrix[first + i], 0), offset(tile, i * width)
            for j in range(width):
                bits |= as_int(row[j]) + 128
                small[j] = np.int8(row[j])
        if bits >> 8:
            return False
        for j in range(width):
            column, small = offset(out[j], first), offset(tile, j)
            for i in range(size):
                column[i] = small[i * width]
    return True
