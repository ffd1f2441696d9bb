"""Polars columns, as readers parse them, become a batch's cells."""

from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.data.batch import GAP, Cells, Dates, Labels, Numbers, check_range, narrowest_integer, unusable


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
        positions = coded.to_physical().cast(pl.Int32)
        # `categories.to_series()` would make a Python object of each.
        count = int(positions.max()) + 1 if positions.count() else 0  # type: ignore[arg-type]
        values = pl.Series(np.arange(count, dtype=np.uint32)).cat.to(coded.dtype).cast(pl.String)
    else:
        values = series.drop_nulls().unique().sort()
        positions = pl.select(
            pl.when(series.is_not_null()).then(values.search_sorted(series).cast(pl.Int32))
        ).to_series()
    return Labels(_filled(positions, -1).astype(narrowest_integer(-1, len(values))), values.alias(""))


def _filled(series: pl.Series, gap: int) -> NDArray[Any]:
    return (series.fill_null(gap) if series.has_nulls() else series).to_numpy()


def cells_of(series: pl.Series, shrink: bool = False) -> Cells:
    """A typed Polars column. With `shrink`, integers are copied to the narrowest type that holds them."""
    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        return labels_of(series)
    if dtype == pl.Null:
        return Numbers(np.full(len(series), np.nan, np.float32))
    if dtype.is_float():
        values = (series if dtype == pl.Float64 else series.cast(pl.Float32)).to_numpy()
        return Numbers(values.copy() if shrink else values)  # A parser's buffer may be twice the size of its values.
    if dtype.is_integer():
        return _whole_numbers(series, shrink)
    if isinstance(dtype, pl.Decimal):
        return _whole_numbers(series, shrink) if dtype.scale == 0 else Numbers(series.cast(pl.Float64).to_numpy())
    if dtype in (pl.Date, pl.Datetime):
        unit: Literal["us", "ns"] = "ns" if getattr(dtype, "time_unit", None) == "ns" else "us"
        return Dates(series.dt.epoch(unit).fill_null(GAP).to_numpy(), unit)
    if dtype in (pl.Duration, pl.Time):
        return Numbers(series.cast(pl.Duration).dt.total_seconds(fractional=True).to_numpy())
    raise unusable(series.name, dtype)


def _whole_numbers(series: pl.Series, shrink: bool) -> Numbers:
    if not shrink and series.dtype in (pl.UInt8, pl.Int8, pl.Int16, pl.Int32, pl.Int64) and not series.has_nulls():
        return Numbers(series.to_numpy())
    if series.dtype == pl.Int8 and not series.has_nulls():  # Nothing is narrower.
        return Numbers(series.to_numpy().copy())
    low, high = (int(value or 0) for value in (series.min(), series.max()))  # type: ignore[arg-type]
    check_range(series.name, low, high)
    values = _filled(series.cast(pl.Int64), GAP)
    return Numbers(values if series.has_nulls() else values.astype(narrowest_integer(low, high)))
