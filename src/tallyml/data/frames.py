"""Data that is in memory already, as a table: NumPy, SciPy sparse, pandas, Polars and Arrow."""

import sys
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.arrays import PLAIN_TYPES, as_array, cells_of_array, is_instance, sliceable
from tallyml.data.batch import FEWEST_COMPILED_ROWS, FLOAT_EXACT, Batch, Kind
from tallyml.data.names import Names
from tallyml.data.pandas_frames import split_frame
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

FEWEST_SHARED_ROWS = 2**14


@dataclass(kw_only=True, eq=False)
class MemoryTable(Table):
    rows: int
    columns: Mapping[str, Any] = field(default_factory=dict)
    """As the caller gave them: a column is converted only once it is wanted."""
    matrix: Any = None
    weights: NDArray[np.float64] | None = None
    effort: int = 1
    """How many times the usual work each row will get. With more, fewer rows are worth a thread."""

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        assert not keep, "a caller who holds the data holds these columns already"
        sources = self._sources(wanted)
        size = Batch(self.rows, (), matrix=self.matrix).nbytes + 8 * self.rows * len(sources)
        size //= self.matrix.itemsize if (coded := self._holds_codes(wanted)) else 1
        shares = self.rows * self.effort // FEWEST_SHARED_ROWS
        count = max(-(-size // engine.block_bytes), min(2 * engine.workers, shares), 1)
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
        batches = engine.hold(slices).map(_batch)
        if coded:
            batches = batches.map(_by_columns)
        costly = coded or not all(isinstance(source, np.ndarray) for source in sources.values())
        return batches.cache() if costly and None in wanted.values() else batches

    def whole(self, wanted: Mapping[str, Kind | None]) -> Batch:
        """All rows as one batch."""
        return _batch(_Slice(0, self.rows, self._sources(wanted), self.matrix, self.weights))

    def _sources(self, wanted: Mapping[str, Kind | None]) -> dict[str, Any]:
        return {name: sliceable(self.columns[name], name) for name in wanted if name in self.columns}

    def _holds_codes(self, wanted: Mapping[str, Kind | None]) -> bool:
        """Whether the matrix is a long, row-major one of integer codes, which are read a column at a time."""
        matrix = self.matrix
        if not (isinstance(matrix, np.ndarray) and matrix.dtype.kind == "i" and matrix.flags.c_contiguous):
            return False
        codes = (wanted.get(name) == Kind.CATEGORICAL for name in self.matrix_names)
        return self.rows >= FEWEST_COMPILED_ROWS and len(self.matrix_names) > 1 and all(codes)

    def with_column(self, name: str, values: Any) -> tuple[MemoryTable, str]:
        """The table with one more column, and its name: the one given, with underscores if that is taken."""
        while name in self.names:
            name += "_"
        columns = ChainMap({name: values}, self.columns)  # type: ignore[arg-type]
        return replace(self, names=Names.of(self.names).plus(name), columns=columns), name


def _by_columns(batch: Batch) -> Batch:
    from tallyml.data.small_codes import narrowed

    return replace(batch, matrix=narrowed(batch.matrix))


@dataclass
class _Slice:
    start: int
    rows: int
    sources: dict[str, Any]
    matrix: Any
    weights: NDArray[np.float64] | None


def _rows_of(array: Any, start: int, stop: int) -> Any:
    if array is None or (start == 0 and stop >= array.shape[0]):
        return array
    return array[start:stop]


def _batch(part: _Slice) -> Batch:
    columns = {name: cells_of_array(source, name) for name, source in part.sources.items()}
    return Batch(part.rows, (part.start,), columns, part.matrix, part.weights)


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_spark_frame(data: Any) -> bool:
    return is_instance(data, "pyspark.sql", "DataFrame")


def table_of(data: Any) -> MemoryTable:
    if is_sparse(data):
        return _sparse_table(data)
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "pandas", "DataFrame"):
        labels = data.columns.tolist()
        named = labels != list(range(len(labels)))
        names = _checked_names(labels) if named else Names(numbered=len(labels))
        columns, matrix, in_matrix = split_frame(data, names)
        return MemoryTable(
            names=names, named=named, rows=len(data), columns=columns, matrix=matrix, matrix_names=in_matrix
        )
    if is_instance(data, "polars", "DataFrame"):
        return _frame_table(data.columns, data.get_columns(), len(data))
    if isinstance(data, Mapping):
        if not all(hasattr(values, "__len__") and not isinstance(values, str) for values in data.values()):
            raise TallyError("A dict must hold a list of values for each column. For one row, give lists of one value.")
        if len(lengths := set(map(len, data.values()))) > 1:
            raise TallyError(f"The columns have different lengths: {listed(sorted(lengths))}. Make them equal.")
        return _frame_table(list(data), list(data.values()), max(lengths, default=0))
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        import pyarrow as pa

        arrow = pa.table(data)
        return _frame_table(arrow.column_names, arrow.columns, len(arrow))
    return _array_table(as_array(data))


def _checked_names(labels: list[Any]) -> Names:
    names = list(map(str, labels))
    if len(set(names)) < len(names):
        repeated = (name for name, count in Counter(names).items() if count > 1)
        raise TallyError(f"More than one column is named {listed(repeated)}. Rename them.")
    return Names(names)


def _frame_table(labels: list[Any], columns: list[Any], rows: int) -> MemoryTable:
    names = _checked_names(labels)
    return MemoryTable(names=names, rows=rows, columns=dict(zip(names, columns, strict=True)))


def _array_table(array: NDArray[Any]) -> MemoryTable:
    if array.dtype.names and array.ndim == 1:
        return _frame_table(list(array.dtype.names), [array[name] for name in array.dtype.names], len(array))
    _require_two_dimensions(array)
    names = Names(numbered=array.shape[1])
    table = MemoryTable(names=names, named=False, inferred=False, rows=len(array))
    if array.dtype in PLAIN_TYPES:
        table.matrix, table.matrix_names = array, names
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
    names = Names(numbered=matrix.shape[1])
    return MemoryTable(
        names=names,
        matrix_names=names,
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
