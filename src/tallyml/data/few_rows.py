"""A few rows of numbers in a frame, as one matrix: column by column, reading them costs more than predicting them."""

from typing import Any

import numpy as np

from tallyml.data.arrays import PLAIN_TYPES, is_instance
from tallyml.data.batch import FLOAT_EXACT
from tallyml.data.frames import MemoryTable
from tallyml.data.names import Names

FEW_ROWS = 128
"""In memory, so many are predicted with no engine."""
POLARS_NUMBERS = {"Float32", "Float64", *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))}


def as_matrix(data: Any) -> MemoryTable | None:
    """Only to predict, as integers may become floats. None for other data, and where that might round one."""
    if is_instance(data, "pandas", "DataFrame") and 0 < len(data) <= FEW_ROWS:
        names, matrix = data.columns.tolist(), data.to_numpy()
    elif is_instance(data, "polars", "DataFrame") and 0 < len(data) <= FEW_ROWS:
        names, matrix = data.columns, _of_polars(data)
    else:
        return None
    if matrix is None or matrix.dtype not in PLAIN_TYPES or (abs(matrix) >= np.float64(FLOAT_EXACT)).any():
        return None
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return None
    return MemoryTable(names=(own := Names(names)), rows=len(matrix), matrix=matrix, matrix_names=own)


def _of_polars(frame: Any) -> Any:
    # The frame's own `to_numpy` may need Polars' threads.
    if {type(kind).__name__ for kind in frame.dtypes} <= POLARS_NUMBERS:
        return np.array([column.to_numpy() for column in frame.get_columns()]).T
    return None
