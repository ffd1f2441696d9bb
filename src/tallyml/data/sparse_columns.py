"""Some columns of a sparse matrix. SciPy takes two passes, with a branch at each entry, and so longer than a walk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel


def columns_at(matrix: Any, positions: NDArray[np.int64]) -> Any:
    """`matrix[:, positions]`, for a CSR array and distinct positions."""
    places = np.full(matrix.shape[1], -1, matrix.indices.dtype)
    places[positions] = np.arange(len(positions))
    data, indices, starts = (
        np.require(own, None, ["C", "A", "W"]) for own in (matrix.data, matrix.indices, matrix.indptr)
    )
    values, columns, ends = map(np.empty_like, (data, indices, starts))
    _keep(places, data, indices, starts, values, columns, ends)
    return csr_array((values[: ends[-1]], columns[: ends[-1]], ends), (matrix.shape[0], len(positions)))


@kernel
def _keep(
    places: NDArray[Any], data: NDArray[Any], indices: NDArray[Any], starts: NDArray[Any],
    kept_data: NDArray[Any], kept_indices: NDArray[Any], kept_starts: NDArray[Any],
) -> None:  # fmt: skip
    place_of, values, columns = offset(places, 0), offset(data, 0), offset(indices, 0)
    kept_values, kept_columns = offset(kept_data, 0), offset(kept_indices, 0)
    size = kept_starts[0] = 0
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            place = place_of[columns[entry]]
            kept_values[size], kept_columns[size] = values[entry], place
            size += place >= 0
        kept_starts[row + 1] = size
