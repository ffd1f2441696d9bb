"""How kernels read a dense block as float64, for the learners that do arithmetic on its values."""

from typing import Any

import numpy as np

from tallyml.base import intrinsics as memory
from tallyml.base.errors import TallyError
from tallyml.base.jit import step
from tallyml.data.keys import FLOAT32, FLOAT64, INT8, INT16, INT32, UINT8, Values

LOW_BITS = 2047
"""Without these, any int64 is a float64."""


@step
def load(values: Values, column: int, first: int, count: int, origin: float, out: Any, spacing: int) -> None:
    """Write some rows of a column, less `origin`, to every `spacing`-th item of `out`. A gap becomes NaN.

    An integer past 2^53 is rounded only after the subtraction.
    """
    stride, storage, gap = values.stride[column], values.storage[column], values.gap[column]
    start = values.address[column] + first * stride
    if storage == FLOAT32:
        for i in range(count):
            out[i * spacing] = memory.read_f32(start + i * stride) - origin
    elif storage == FLOAT64:
        for i in range(count):
            out[i * spacing] = memory.read_f64(start + i * stride) - origin
    elif storage == INT8:
        for i in range(count):
            small = memory.read_i8(start + i * stride)
            out[i * spacing] = np.nan if small == gap else small - origin
    else:
        for i in range(count):
            whole: int
            if storage == UINT8:
                whole = memory.read_u8(start + i * stride)
            elif storage == INT16:
                whole = memory.read_i16(start + i * stride)
            elif storage == INT32:
                whole = memory.read_i32(start + i * stride)
            else:
                whole = memory.read_i64(start + i * stride)
            low = whole & LOW_BITS
            out[i * spacing] = np.nan if whole == gap else (float(whole - low) - origin) + low


def infinite(name: str) -> TallyError:
    return TallyError(
        f"Column {name!r} holds infinity, or values too large or too small to compute with in float64. "
        "Rescale the column, make such values gaps, or use a tree, which only compares values."
    )
