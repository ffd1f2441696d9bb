"""Taking a pandas frame apart. pandas needs some 50 microseconds to hand over a column, which a wide frame adds up."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.data.inference import FEWEST_ROWS_TO_JUDGE
from tallyml.data.names import Names
from tallyml.data.profile import named_as_identifier
from tallyml.data.views import STORAGE, TYPES

FEWEST_COLUMNS = 32
MOST_ROWS = 2**14
MOST_CELLS = 2**24
"""A matrix may be a copy. In a longer frame that costs more than the columns' own overhead."""


def split_frame(frame: Any, names: Names) -> tuple[Mapping[str, Any], NDArray[Any] | None, Names]:
    """Its columns by name, and for a short, wide frame those of its commonest type as a matrix, with their names."""
    rows, width = frame.shape
    if width >= FEWEST_COLUMNS and rows <= MOST_ROWS and rows * width <= MOST_CELLS:
        storage = np.array(
            [STORAGE.get(own, len(TYPES)) if isinstance(own, np.dtype) else len(TYPES) for own in frame.dtypes]
        )
        alike = np.flatnonzero(storage == np.bincount(storage)[: len(TYPES)].argmax())
        if len(alike) >= FEWEST_COLUMNS:
            matrix = (frame if len(alike) == width else frame.iloc[:, alike]).to_numpy()
            if matrix.dtype.kind != "f" and rows >= FEWEST_ROWS_TO_JUDGE:
                # One that may be an identifier or a row number must be profiled by itself.
                spans = matrix.max(axis=0).astype(np.int64) - matrix.min(axis=0)
                kept = (spans != rows - 1) & ~np.array([*map(named_as_identifier, names.take(alike))])
                matrix, alike = (matrix, alike) if kept.all() else (matrix[:, kept], alike[kept])
            if len(alike):
                in_matrix = names.take(alike)
                return _Series(frame, names, in_matrix), matrix, in_matrix
    return _Series(frame, names, Names()), None, Names()


class _Series(Mapping[str, Any]):
    """The columns that are not in the matrix, each fetched when it is wanted."""

    def __init__(self, frame: Any, names: Names, in_matrix: Names) -> None:
        self.frame, self.names, self.in_matrix = frame, names, in_matrix

    def __len__(self) -> int:
        return len(self.names) - len(self.in_matrix)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names.without(self.in_matrix))

    def __contains__(self, name: object) -> bool:
        return name in self.names and name not in self.in_matrix

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self.frame.iloc[:, self.names.position(name)]
