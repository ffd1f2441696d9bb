"""A batch: some rows of a table, typed and compact, before any schema is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError

GAP = np.iinfo(np.int64).min
"""A gap among int64 values, as NaN is among floats."""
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
    values: pl.Series
    """Distinct text, booleans or numbers. Some may be unused."""

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + int(self.values.estimated_size())

    def gaps(self) -> NDArray[np.bool_]:
        return self.codes < 0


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


def labels_of(series: pl.Series) -> Labels:
    """Each distinct value of any type as a category."""
    if series.dtype.is_float():
        series = (series + 0.0).fill_nan(None)
    if isinstance(series.dtype, pl.Enum):
        values, positions = series.dtype.categories, series.to_physical().cast(pl.Int32)
    elif series.dtype in (pl.String, pl.Categorical):
        # Categories of its own, so that no table of text outlives the batch.
        categories = pl.Categories.random()
        coded = series.cast(pl.String).cast(pl.Categorical(categories))
        values, positions = categories.to_series(), coded.to_physical().cast(pl.Int32)
    else:
        values = series.drop_nulls().unique().sort()
        positions = pl.select(
            pl.when(series.is_not_null()).then(values.search_sorted(series).cast(pl.Int32))
        ).to_series()
    return Labels(positions.fill_null(-1).to_numpy().astype(narrowest_integer(-1, len(values))), values.alias(""))


def cells_of(series: pl.Series, shrink: bool = False) -> Cells:
    """A typed Polars column. With `shrink`, integers are copied to the narrowest type that holds them."""
    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        return labels_of(series)
    if dtype == pl.Null:
        return Numbers(np.full(len(series), np.nan, np.float32))
    if dtype.is_float():
        return Numbers(series.cast(pl.Float64 if dtype == pl.Float64 else pl.Float32).to_numpy())
    if dtype.is_integer():
        return _whole_numbers(series, shrink)
    if isinstance(dtype, pl.Decimal):
        return _whole_numbers(series, shrink) if dtype.scale == 0 else Numbers(series.cast(pl.Float64).to_numpy())
    if dtype in (pl.Date, pl.Datetime):
        unit: Literal["us", "ns"] = "ns" if getattr(dtype, "time_unit", None) == "ns" else "us"
        return Dates(series.dt.epoch(unit).fill_null(GAP).to_numpy(), unit)
    if dtype in (pl.Duration, pl.Time):
        return Numbers(series.cast(pl.Duration).dt.total_seconds(fractional=True).to_numpy())
    raise TallyError(
        f"Column {series.name!r} holds values of type {dtype}, which cannot be learned from. "
        "Leave it out with --ignore or columns=, or turn it into plain columns."
    )


def _whole_numbers(series: pl.Series, shrink: bool) -> Numbers:
    if not shrink and series.dtype in (pl.UInt8, pl.Int8, pl.Int16, pl.Int32, pl.Int64) and not series.has_nulls():
        return Numbers(series.to_numpy())
    low, high = (int(value or 0) for value in (series.min(), series.max()))  # type: ignore[arg-type]
    if low <= GAP or high > -(GAP + 1):
        raise TallyError(
            f"Column {series.name!r} holds {high if high > -low else low}, past the range of 64-bit integers. "
            "Declare it categorical, leave it out, or store it as floats."
        )
    values = series.cast(pl.Int64).fill_null(GAP).to_numpy()
    return Numbers(values if series.has_nulls() else values.astype(narrowest_integer(low, high)))
