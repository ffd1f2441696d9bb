"""A dense block's columns where they lie in one array. A view of each is made only when it is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES = [np.dtype(name) for name in ("f4", "f8", "i1", "u1", "i2", "i4", "i8")]
"""What a block's columns are stored as. A column's *storage* is its type's position here."""
STORAGE = {dtype: code for code, dtype in enumerate(TYPES)}
BLANK = -1
"""The storage of a column that takes no room, and reads as zeros."""
SIZES = np.array([*(dtype.itemsize for dtype in TYPES), 0])


class MatrixColumns(Sequence[NDArray[Any]]):
    """Those of a matrix at some `positions`, but for the `others`, which have arrays of their own."""

    def __init__(self, matrix: NDArray[Any], positions: NDArray[np.int64], others: dict[int, NDArray[Any]]) -> None:
        self.matrix, self.positions, self.others = matrix, positions, others

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        return self.others[at] if at in self.others else self.matrix[:, self.positions[at]]

    def __reduce__(self) -> Any:
        if self.whole:
            return MatrixColumns, (self.matrix, self.positions, {})
        own = np.delete(np.arange(len(self)), list(self.others))
        positions = np.zeros(len(self), np.int64)
        positions[own] = np.arange(len(own))
        return MatrixColumns, (self.matrix[:, self.positions[own]], positions, self.others)

    @property
    def whole(self) -> bool:
        """Whether they are the matrix, as it is."""
        return not self.others and np.array_equal(self.positions, np.arange(self.matrix.shape[1]))

    @property
    def nbytes(self) -> int:
        own = len(self.matrix) * self.matrix.itemsize * (len(self) - len(self.others))
        return own + sum(array.nbytes for array in self.others.values())

    def take(self, indices: NDArray[np.int64]) -> MatrixColumns:
        pairs = enumerate(indices.tolist() if self.others else ())
        others = {to: self.others[at] for to, at in pairs if at in self.others}
        return MatrixColumns(self.matrix, self.positions[indices], others)


class PackedColumns(Sequence[NDArray[Any]]):
    """Columns that lie row by row in one array of bytes, and so travel and join as one, however many they are."""

    def __init__(self, records: NDArray[np.uint8], storage: NDArray[np.int8]) -> None:
        self.records, self.storage = records, storage
        self.offsets = np.cumsum(SIZES[storage]) - SIZES[storage]

    def __len__(self) -> int:
        return len(self.storage)

    def __getitem__(self, index: Any) -> Any:
        (rows, stride), storage = self.records.shape, self.storage[index]
        if storage == BLANK:
            return np.broadcast_to(np.int8(0), rows)
        return np.ndarray(rows, TYPES[storage], self.records, self.offsets[index] if rows else 0, (stride,))

    def __reduce__(self) -> Any:
        return PackedColumns, (self.records, self.storage)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes
