"""What the sparse formats share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError


def check_distinct(rows: NDArray[Any], columns: NDArray[Any], where: Callable[[int], str]) -> None:
    """Refuse a row that gives a column twice. Entries come in row order."""
    if ((columns[1:] > columns[:-1]) | (rows[1:] != rows[:-1])).all():
        return
    order = np.lexsort((columns, rows))
    twice = order[1:][(np.diff(columns[order]) == 0) & (np.diff(rows[order]) == 0)]
    if twice.size:
        raise TallyError(f"{where(int(rows[twice[0]]))} gives index {columns[twice[0]]} twice.")


def sparse_matrix(rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], shape: tuple[int, int]) -> Any:
    """A CSR array of entries that come in row order."""
    from scipy.sparse import csr_array

    starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype)).astype(np.int32)
    matrix = csr_array((np.array(values, np.float64), columns.astype(np.int32), starts), shape=shape)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix
