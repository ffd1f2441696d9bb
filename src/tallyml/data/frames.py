"""Data that is in memory already, as a table: NumPy, SciPy sparse, pandas, Polars and Arrow."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import FLOAT_EXACT, Batch, Cells, Kind, Numbers, cells_of
from tallyml.data.table import Table, numbered_names
from tallyml.engines.base import Blocks, Engine

PLAIN_TYPES = {np.dtype(name) for name in ("f4", "f8", "i1", "u1", "i2", "i4", "i8")}
FEWEST_SHARED_ROWS = 2**14

Source = NDArray[Any] | pl.Series


@dataclass(kw_only=True, eq=False)
class MemoryTable(Table):
    rows: int
    columns: dict[str, Any] = field(default_factory=dict)
    """As the caller gave them: a column is converted only once it is wanted."""
    matrix: Any = None
    weights: NDArray[np.float64] | None = None

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        sources = {name: column_of(self.columns[name], name) for name in [*wanted, *keep] if name in self.columns}
        size = Batch(self.rows, (), matrix=self.matrix).nbytes + 8 * self.rows * len(sources)
        count = max(-(-size // engine.block_bytes), min(2 * engine.workers, self.rows // FEWEST_SHARED_ROWS), 1)
        length = max(1, -(-self.rows // count))
        slices = [
            _Slice(
                start,
                min(length, self.rows - start),
                {name: source[start : start + length] for name, source in sources.items()},
                _rows_of(self.matrix, start, start + length),
                _rows_of(self.weights, start, start + length),
            )
            for start in range(0, self.rows, length)
        ]
        batches = engine.hold(slices).map(partial(_batch, set(wanted), keep))
        costly = any(isinstance(source, pl.Series) for source in sources.values())
        return batches.cache() if costly and None in wanted.values() else batches


@dataclass
class _Slice:
    start: int
    rows: int
    sources: dict[str, Source]
    matrix: Any
    weights: NDArray[np.float64] | None


def _rows_of(array: Any, start: int, stop: int) -> Any:
    if array is None or (start == 0 and stop >= array.shape[0]):
        return array
    return array[start:stop]


def _batch(wanted: set[str], keep: Sequence[str], part: _Slice) -> Batch:
    columns = {name: _cells(source) for name, source in part.sources.items() if name in wanted}
    kept = pl.DataFrame({name: part.sources[name] for name in keep}) if keep else None
    return Batch(part.rows, (part.start,), columns, part.matrix, part.weights, kept)


def _cells(source: Source) -> Cells:
    return cells_of(source) if isinstance(source, pl.Series) else Numbers(source)


def _is(value: Any, module: str, name: str) -> bool:
    """An instance check that does not import the module: nobody holds an instance if it is not loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_spark_frame(data: Any) -> bool:
    return _is(data, "pyspark.sql", "DataFrame")


def column_of(values: Any, name: str) -> Source:
    """One column of any library, as an array of plain numbers where that is free, else as a Polars series."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if _is(values, "pandas", "Series") and not isinstance(values.dtype, np.dtype):
        return _extension_column(values, name)
    if hasattr(values, "__arrow_c_stream__") and not _is(values, "pandas", "Series"):
        return pl.Series(name, values)
    array = _unmasked(values)
    if array.dtype.kind == "c":
        raise TallyError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if array.dtype.kind in "OSTU":
        return _object_column(array, name)
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] != "ns":
        array = array.astype(f"{array.dtype.kind}8[us]")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype == np.longdouble:
        array = array.astype(np.float64)
    return array if array.dtype in PLAIN_TYPES else pl.Series(name, array)


def _unmasked(values: Any) -> NDArray[Any]:
    if _is(values, "numpy.ma", "MaskedArray") and values.mask.any():
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload,no-any-return]
    array = np.asarray(values)
    # NumPy would turn the numbers and NaNs of a mixed list into text.
    return np.asarray(values, object) if isinstance(values, list | tuple) and array.dtype.kind == "U" else array


def _extension_column(series: Any, name: str) -> Source:
    try:
        return pl.from_pandas(series.rename(name))  # type: ignore[no-any-return]
    except (
        TypeError,
        ValueError,
        pl.exceptions.PolarsError,
    ):  # Intervals, periods, sparse arrays and the like.
        return _object_column(series.to_numpy(object, na_value=None), name)


def _object_column(array: NDArray[Any], name: str) -> Source:
    if array.dtype.kind in "SU":
        return pl.Series(name, np.char.decode(array) if array.dtype.kind == "S" else array)
    values = array.tolist()
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(name, values, pl.String)
    gaps = [getattr(sys.modules.get("pandas"), gap, None) for gap in ("NA", "NaT")]
    plain = (value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values)
    values = [None if v is gaps[0] or v is gaps[1] or (type(v) is float and v != v) else v for v in plain]
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, list | dict | set | np.ndarray) for kind in kinds):
        raise TallyError(f"Column {name!r} holds lists or other collections. Leave it out, or flatten it.")
    if all(issubclass(kind, date) for kind in kinds) or all(
        issubclass(kind, Real) or kind.__name__ == "Decimal" for kind in kinds
    ):
        return pl.Series(name, values, strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def table_of(data: Any) -> MemoryTable:
    if is_sparse(data):
        return _sparse_table(data)
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if _is(data, "pandas", "DataFrame"):
        named = any(isinstance(name, str) for name in data.columns)
        names = [str(name) for name in data.columns] if named else numbered_names(data.shape[1])
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TallyError(f"More than one column is named {listed(repeated)}. Rename them.")
        columns = dict(zip(names, (series for _, series in data.items()), strict=True))
        return MemoryTable(names=names, named=named, rows=len(data), columns=columns)
    if isinstance(data, Mapping):
        data = pl.DataFrame({str(name): column_of(values, str(name)) for name, values in data.items()})
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
        return MemoryTable(names=frame.columns, rows=frame.height, columns=frame.to_dict())
    return _array_table(_unmasked(data))


def _array_table(array: NDArray[Any]) -> MemoryTable:
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return MemoryTable(names=names, rows=len(array), columns={name: array[name] for name in names})
    _require_two_dimensions(array)
    names = numbered_names(array.shape[1])
    table = MemoryTable(names=names, named=False, inferred=False, rows=len(array))
    if array.dtype in PLAIN_TYPES:
        table.matrix, table.matrix_names = array, list(names)
    else:
        table.columns = dict(zip(names, array.T, strict=True))
    return table


def _sparse_table(data: Any) -> MemoryTable:
    from scipy.sparse import csr_array

    _require_two_dimensions(data)
    if data.dtype.kind == "c":
        raise TallyError("Complex data not supported: the matrix holds complex numbers.")
    matrix = csr_array(data)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.dtype.kind in "iu" and matrix.nnz and max(-int(matrix.data.min()), int(matrix.data.max())) > FLOAT_EXACT:
        raise TallyError(
            "The sparse matrix holds integers past 2^53. Pass it as a dense array, which keeps them exact."
        )
    matrix = matrix.astype(np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64, copy=False)
    names = numbered_names(matrix.shape[1])
    return MemoryTable(
        names=names,
        matrix_names=list(names),
        named=False,
        inferred=False,
        rows=matrix.shape[0],
        matrix=matrix,
    )


def _require_two_dimensions(array: Any) -> None:
    if array.ndim != 2:
        raise TallyError(
            f"Expected a table of rows and columns, but got {array.ndim} dimensions. Reshape your data: "
            "array.reshape(-1, 1) for one column, or array.reshape(1, -1) for one row."
        )
