"""One column in memory, of any library, becomes a batch's cells.

This goes through NumPy and Arrow and never through Polars, whose threads do not survive a fork.
"""

import sys
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import GAP, Cells, Dates, Labels, Numbers, check_range, narrowest_integer, unusable
from tallyml.data.views import TYPES

PLAIN_TYPES = set(TYPES)
MANY_TEXTS = 2**12


def is_instance(value: Any, module: str, name: str) -> bool:
    """An instance check that does not import the module: nobody holds an instance if it is not loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def as_array(values: Any) -> NDArray[Any]:
    if is_instance(values, "numpy.ma", "MaskedArray") and values.mask.any():
        return np.asarray(values.tolist(), object)
    try:
        array = np.asarray(values)
    except ValueError:  # Rows of different lengths.
        return np.fromiter(values, object)
    # NumPy would turn the numbers and NaNs of a mixed list into text.
    return np.asarray(values, object) if isinstance(values, list | tuple) and array.dtype.kind == "U" else array


def as_series(values: Any) -> Any:
    """pandas' other kinds of column as a series. Through NumPy, whole numbers with a gap would become floats."""
    pandas = sys.modules.get("pandas")
    other = pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray) and values.ndim == 1
    return pandas.Series(values) if pandas and other else values


def sliceable(values: Any, name: str) -> Any:
    """A column as a NumPy array of plain numbers where that is free, else as an Arrow array."""
    values = as_series(values)
    from_pandas, typed = is_instance(values, "pandas", "Series"), isinstance(getattr(values, "dtype", None), np.dtype)
    if from_pandas and typed:
        values = values.values  # NumPy's own conversion asks pandas for attributes that are slow to miss.
    elif not typed and hasattr(values, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            column = pa.array(values) if from_pandas else pa.chunked_array(values)
            if not isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
                return column
        except TypeError, pa.ArrowException:
            if not from_pandas:
                raise
        values = values.to_numpy(object, na_value=None) if from_pandas else list(values)  # Periods and the like.
    array = as_array(values)
    if array.dtype.kind == "c":
        raise TallyError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if array.ndim != 1:
        raise unusable(name, "list")
    if array.dtype == np.longdouble or not array.dtype.isnative:
        array = array.astype(np.float64 if array.dtype.kind == "f" else array.dtype.newbyteorder("="))
    return array if array.dtype in PLAIN_TYPES else _to_arrow(array, name)


def _to_arrow(array: NDArray[Any], name: str) -> Any:
    import pyarrow as pa

    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] != "ns":
        array = array.astype(f"{array.dtype.kind}8[us]")
    if array.dtype.kind not in "OT":
        return pa.array(np.char.decode(array) if array.dtype.kind == "S" else array)
    values = array.tolist()
    if set(map(type, values)) <= {str, type(None)}:
        try:
            return pa.array(values, pa.large_string())
        except UnicodeError as error:
            raise TallyError(f"Column {name!r} holds text that is not valid Unicode: {error.args[1]!r}.") from None
    gaps = [getattr(sys.modules.get("pandas"), gap, None) for gap in ("NA", "NaT")]
    plain = (value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values)
    values = [None if v is gaps[0] or v is gaps[1] or (type(v) is float and v != v) else v for v in plain]
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, set, np.ndarray}:
        raise unusable(name, "list")
    if kinds == {int}:
        known = [value for value in values if value is not None]
        check_range(name, min(known), max(known))
    elif len(kinds) > 1 and all(issubclass(kind, Real | Decimal) for kind in kinds):
        values = [None if value is None else float(value) for value in values]
    elif len(kinds) > 1 and all(issubclass(kind, date) for kind in kinds):
        return pa.array(np.array(values, "datetime64[us]"))
    elif not all(issubclass(kind, Real | Decimal | date | time | timedelta) for kind in kinds):
        values = [None if value is None else str(value) for value in values]
    return pa.array(values)


def cells_of_array(column: Any, name: str) -> Cells:
    """A slice of what `sliceable` gave."""
    if isinstance(column, np.ndarray):
        return Numbers(column)
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, test = column.type, pa.types
    if _is_text(kind) or test.is_boolean(kind):
        column = column.dictionary_encode()
    if test.is_dictionary(column.type):
        if _is_text(column.dictionary.type) and len(column.dictionary) >= MANY_TEXTS:
            return _many_texts(column.indices, column.dictionary.cast(pa.large_string()), kind == column.type)
        if _is_text(column.dictionary.type):
            values = column.dictionary.to_numpy(False).tolist()  # Many times faster than `to_pylist`.
        else:
            values = [own if isinstance(own, int | float) else str(own) for own in column.dictionary.to_pylist()]
        codes = column.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return _distinct(codes, values, column.dictionary.is_null(nan_is_null=True), kind == column.type)
    if test.is_decimal(kind) and kind.scale:
        column = column.cast(pa.string()).cast(pa.float64())  # Arrow's direct cast does not round to nearest.
    if test.is_floating(column.type) or test.is_null(kind):
        return Numbers(column.cast(pa.float64() if column.type == pa.float64() else pa.float32()).to_numpy(False))
    if test.is_integer(kind) or test.is_decimal(kind):
        check_range(name, *(int(value or 0) for value in pc.min_max(column).as_py().values()))
        if column.null_count or test.is_decimal(kind) or np.dtype(kind.to_pandas_dtype()) not in PLAIN_TYPES:
            column = column.cast(pa.int64()).fill_null(GAP)
        return Numbers(column.to_numpy())
    if test.is_date(kind) or test.is_timestamp(kind):
        unit: Literal["us", "ns"] = "ns" if getattr(kind, "unit", None) == "ns" else "us"
        ticks = column.cast(pa.timestamp(unit, getattr(kind, "tz", None))).cast(pa.int64())
        return Dates(ticks.fill_null(GAP).to_numpy(), unit)
    if test.is_duration(kind) or test.is_time(kind):
        ticks = column.view(pa.int64() if kind.bit_width == 64 else pa.int32()).to_numpy(False)
        return Numbers(ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit])
    raise unusable(name, kind)


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _many_texts(indices: Any, texts: Any, given: bool) -> Labels:
    """As `_distinct`, within Arrow."""
    if given:
        distinct = texts.dictionary_encode()
        indices, texts = distinct.indices.take(indices), distinct.dictionary
    return Labels(indices.fill_null(-1).to_numpy().astype(narrowest_integer(-1, len(texts))), texts)


def _distinct(codes: NDArray[Any], values: list[Any], gaps: Any, given: bool) -> Labels:
    """A dictionary that the caller made, and so not Arrow, may repeat a value or hold a gap."""
    if given:
        positions: dict[Any, int] = {}
        pairs = zip(values, gaps.to_pylist(), strict=True)
        codes = np.array([*(-1 if gap else positions.setdefault(value, len(positions)) for value, gap in pairs), -1])[
            codes
        ]
        values = list(positions)
    return Labels(codes.astype(narrowest_integer(-1, len(values))), values)
