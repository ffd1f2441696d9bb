"""A batch: some rows of a table, typed and compact, before any schema is known."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError

if TYPE_CHECKING:
    import polars as pl

GAP = np.iinfo(np.int64).min
"""A gap among int64 values, as NaN is among floats."""
MISSING, UNSEEN = -1, -2
"""Among a block's codes: a gap, and a value that is none of the categories."""
FEWEST_COMPILED_ROWS = 2**14
"""For fewer, loading a kernel costs more than it saves."""
FLOAT_EXACT = 2**53
"""Up to here every whole number is a float64."""


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    DATE = "date"
    IGNORED = "ignored"


@dataclass
class Numbers:
    values: NDArray[Any]
    """Floats with NaN for a gap, or integers. Of the integers only int64 has gaps, as `GAP`."""

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def gaps(self) -> NDArray[np.bool_]:
        if self.values.dtype.kind == "f":
            return np.isnan(self.values)
        return self.values == GAP if self.values.dtype == np.int64 else np.zeros(len(self.values), bool)


@dataclass
class Dates(Numbers):
    """int64 ticks since 1970, in UTC where the input had a time zone."""

    unit: Literal["us", "ns"] = "us"


@dataclass
class Labels:
    codes: NDArray[Any]
    """Positions in `values`, and -1 for a gap."""
    values: Any
    """Distinct text, booleans or numbers, as a list or a Polars series. Some may be unused.

    Many texts from a frame stay an Arrow array, which is counted and looked up with no Python object for each.
    """

    @property
    def nbytes(self) -> int:
        if isinstance(self.values, list):
            return self.codes.nbytes + 80 * len(self.values)
        return self.codes.nbytes + int(self.values.nbytes if self.in_arrow else self.values.estimated_size())

    @property
    def in_arrow(self) -> bool:
        return hasattr(self.values, "dictionary_encode")

    def listed(self) -> list[Any]:
        if self.in_arrow:
            return self.values.to_numpy(False).tolist()  # type: ignore[no-any-return]
        return self.values if isinstance(self.values, list) else self.values.to_list()

    def gaps(self) -> NDArray[np.bool_]:
        return self.codes < 0

    @cached_property
    def counts(self) -> list[int]:
        """The rows that have each value."""
        if self._small:
            from tallyml.data.small_codes import counted

            return [*counted(self.codes)[: min(128, len(self.values))].tolist(), *[0] * (len(self.values) - 128)]
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.values) + 1)[1:].tolist()  # type: ignore[no-any-return]

    def looked_up(self, table: NDArray[Any]) -> NDArray[Any]:
        """Each row's item of a table that has one for each value, then one for a gap."""
        if self._small:
            from tallyml.data.small_codes import looked_up

            return looked_up(table, self.codes)
        return table.take(self.codes)

    @property
    def _small(self) -> bool:
        return self.codes.dtype == np.int8 and len(self.codes) >= FEWEST_COMPILED_ROWS


Cells = Numbers | Labels


@dataclass
class Batch:
    rows: int
    place: tuple[int, ...]
    """Sorts a table's batches into the order of its rows."""
    columns: dict[str, Cells] = field(default_factory=dict)
    matrix: Any = None
    """The table's `matrix_names` columns, all of them: a 2-D array of numbers or a SciPy CSR array.

    NaN is a gap. Where the table declares categories for a column, it holds their positions.
    """
    weights: NDArray[np.float64] | None = None
    kept: pl.DataFrame | None = None
    """Columns that pass through to the output as they came."""

    @property
    def nbytes(self) -> int:
        size = sum(cells.nbytes for cells in self.columns.values())
        if self.matrix is not None:
            size += self.matrix.nbytes if isinstance(self.matrix, np.ndarray) else 12 * self.matrix.nnz
        return size + (0 if self.weights is None else self.weights.nbytes)


def narrowest_integer(low: int, high: int) -> np.dtype[Any]:
    return np.min_scalar_type(-max(-low, high + 1, 1))


def check_range(name: str, low: int, high: int) -> None:
    if low <= GAP or high > -(GAP + 1):
        raise TallyError(
            f"Column {name!r} holds {high if high > -low else low}, past the range of 64-bit integers. "
            "Leave it out, or store it as text or as floats."
        )


def unusable(name: str, held: object) -> TallyError:
    return TallyError(
        f"Column {name!r} holds values of type {held}, which cannot be learned from. "
        "Leave it out with --ignore or columns=, or turn it into plain columns."
    )
