"""A Spark frame as a table. Its rows stay on the executors.

An ML vector column `v` becomes the matrix columns `v[0]`, `v[1]` and so on.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import Column, types
from pyspark.sql import functions as sql

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Batch, Kind
from tallyml.data.block import spread
from tallyml.data.series import cells_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.spark.cells import partition
from tallyml.engines.spark.engine import SparkEngine
from tallyml.engines.spark.session import require_pyspark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PACKED_TYPES = ("tinyint", "smallint", "int", "bigint", "float", "double")
FEWEST_PACKED = 4
SPARSE = 0
"""The `type` field of a sparse vector."""


@dataclass(kw_only=True, eq=False)
class SparkTable(Table):
    frame: DataFrame
    """With its columns renamed: Spark would take a dot in a name for a path, and ignore letter case."""
    fields: dict[str, types.StructField]
    """The user's columns, by their own names."""
    vectors: dict[str, list[str]]
    """The matrix columns that each vector column stands for."""
    ordered: bool = True
    """Whether the job goes by the rows' positions."""

    def in_any_order(self) -> Table:
        return replace(self, ordered=False)

    def find(self, names: Iterable[str], role: str = "column") -> list[str]:
        """A vector's name stands for all its elements."""
        names = list(names)
        if role != "column" and (vectors := self.vectors.keys() & names):
            raise TallyError(f"The {role} {min(vectors)!r} holds vectors. Name a column of single values.")
        return super().find([own for name in names for own in self.vectors.get(name, [name])], role)

    def batcher(self, wanted: Iterable[str], keep: Sequence[str] = ()) -> Batcher:
        wanted, aliases = list(wanted), dict(zip(self.fields, self.frame.columns, strict=True))
        columns = {name: aliases[name] for name in wanted if name in aliases}
        vectors = self.vectors if len(columns) < len(wanted) else {}
        return Batcher(
            columns,
            {name: aliases[name] for name in keep},
            {name: (aliases[name], len(elements)) for name, elements in vectors.items()},
        )

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        assert isinstance(engine, SparkEngine)
        if self.frame.isStreaming:
            raise TallyError("A streaming frame has no end to learn up to. Train on a table that holds its rows.")
        batcher = self.batcher(wanted, keep)
        vectors = [alias for alias, _ in batcher.vectors.values()]
        # All rows decide, since a model may depend on this and must not depend on their order.
        batcher.sparse = any(not self.frame.where(_parts(alias)["type"] == SPARSE).isEmpty() for alias in vectors)
        plain = list(dict.fromkeys([*batcher.columns.values(), *batcher.kept.values()]))
        packs = _packs(self.frame, plain)
        packed = {alias for aliases in packs.values() for alias in aliases}
        frame = self.frame.select(
            *(alias for alias in plain if alias not in packed),
            *(sql.array(*aliases).alias(pack) for pack, aliases in packs.items()),
            *(_parts(alias).alias(alias) for alias in vectors),
        )
        size, cached = 2 * engine.block_bytes, None in wanted.values()
        # The cache fixes the order of the rows, unless Spark loses a part of it and computes that again.
        batcher.sealed = cached and self.ordered
        batches = engine.read_frame(frame, lambda pieces: batcher.batches(map(partial(_unpacked, packs), pieces), size))
        return batches.cache() if cached else batches


def _alias(index: int) -> str:
    return f"c{index}"


def _parts(alias: str) -> Column:
    return sql.unwrap_udt(sql.col(alias))


def _packs(frame: DataFrame, aliases: list[str]) -> dict[str, list[str]]:
    """Numeric columns by type. Spark converts one array to Arrow much faster than as many columns."""
    type_of = dict(frame.dtypes)
    packs = {name: [alias for alias in aliases if type_of[alias] == name] for name in PACKED_TYPES}
    return {name: members for name, members in packs.items() if len(members) >= FEWEST_PACKED}


def _unpacked(packs: dict[str, list[str]], piece: pa.RecordBatch) -> pa.RecordBatch:
    columns, rows = dict(zip(piece.schema.names, piece.columns, strict=True)), piece.num_rows
    for pack, aliases in packs.items():
        values = columns.pop(pack).flatten().take(_transposing(rows, len(aliases)))
        columns |= {alias: values.slice(index * rows, rows) for index, alias in enumerate(aliases)}
    return pa.record_batch(columns) if packs else piece


@lru_cache(len(PACKED_TYPES))
def _transposing(rows: int, width: int) -> pa.Array:
    return pa.array(np.arange(rows * width, dtype=np.int32).reshape(rows, width).T.ravel())


def spark_table(data: DataFrame) -> SparkTable:
    require_pyspark()
    own = data.schema.fields
    frame = data.toDF(*map(_alias, range(len(own))))
    vectors = {
        field.name: [f"{field.name}[{i}]" for i in range(_vector_size(frame, _alias(index), field))]
        for index, field in enumerate(own)
        if type(field.dataType).__name__ == "VectorUDT"
    }
    names = [name for field in own for name in vectors.get(field.name, [field.name])]
    if repeated := [name for name, count in Counter([*names, *vectors]).items() if count > 1]:
        raise TallyError(f"More than one column is named {listed(repeated)}. Rename them.")
    return SparkTable(
        names=names,
        matrix_names=[name for elements in vectors.values() for name in elements],
        spark=data.sparkSession,
        frame=frame,
        fields={field.name: field for field in own},
        vectors=vectors,
    )


def _vector_size(frame: DataFrame, alias: str, field: types.StructField) -> int:
    if size := field.metadata.get("ml_attr", {}).get("num_attrs"):
        return int(size)
    if frame.isStreaming:
        raise TallyError(f"The size of the vectors in {field.name!r} is unknown. State it with VectorSizeHint.")
    parts = _parts(alias)
    first = frame.where(parts.isNotNull()).select(sql.coalesce(parts["size"], sql.size(parts["values"]))).head()
    return 0 if first is None else int(first[0])


@dataclass
class Batcher:
    """Turns Arrow data into batches. It runs in tasks."""

    columns: dict[str, str]
    kept: dict[str, str]
    vectors: dict[str, tuple[str, int]]
    """By name: the alias, and for a vector also the size."""
    sparse: bool = False
    """Whether the matrix is sparse even where a batch has only dense vectors."""
    sealed: bool = False
    """Whether a batch's place ends in a checksum, so that no later pass takes other rows for those of the first."""

    def batches(self, pieces: Iterator[pa.RecordBatch], size: int) -> Iterator[Batch]:
        """Spark's pieces, joined up to about so many bytes."""
        held: list[pa.RecordBatch] = []
        number = filled = 0
        for piece in pieces:
            held.append(piece)
            filled += piece.get_total_buffer_size()
            if filled >= size:
                yield self(pa.Table.from_batches(held), (partition(), number))
                held, number, filled = [], number + 1, 0
        if held:
            yield self(pa.Table.from_batches(held), (partition(), number))

    def __call__(self, rows: pa.Table, place: tuple[int, ...] = ()) -> Batch:
        series = {name: _series(name, rows[alias]) for name, alias in self.columns.items()}
        columns = {name: cells_of(own, shrink=True) for name, own in series.items()}
        kept = pl.DataFrame([_series(name, rows[alias]) for name, alias in self.kept.items()]) if self.kept else None
        matrix = self._matrix(rows) if self.vectors else None
        place += (_checksum(series, matrix),) if self.sealed else ()
        return Batch(rows.num_rows, place, columns, matrix, kept=kept)

    def _matrix(self, rows: pa.Table) -> Any:
        from scipy.sparse import hstack

        stored = {name: rows[alias].combine_chunks() for name, (alias, _) in self.vectors.items()}
        parts = [_vectors(name, stored[name], size) for name, (_, size) in self.vectors.items()]
        matrix = parts[0] if len(parts) == 1 else hstack(parts, format="csr")
        if not (self.sparse or any(_is_sparse(vectors).any() for vectors in stored.values())):
            return matrix.toarray()
        matrix.eliminate_zeros()
        return matrix


def _checksum(series: dict[str, pl.Series], matrix: Any) -> int:
    """Of the rows, in their order."""
    arrays = [pl.DataFrame(series).hash_rows().to_numpy()] if series else []
    if matrix is not None:
        arrays += [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]
    return reduce(lambda total, array: zlib.crc32(np.ravel(array).data, total), arrays, 0)


def _series(name: str, values: pa.ChunkedArray) -> pl.Series:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"))  # Polars does not know every zone that a session may be in.
    return pl.Series(name, values)


def _is_sparse(vectors: pa.StructArray) -> Any:
    return vectors.flatten()[0].fill_null(1 - SPARSE).to_numpy() == SPARSE


def _vectors(name: str, vectors: pa.StructArray, size: int) -> Any:
    """A CSR array. A row with no vector is all gaps."""
    from scipy.sparse import csr_array

    _, sizes, indices, values = vectors.flatten()
    sparse, absent = _is_sparse(vectors), vectors.is_null().to_numpy(zero_copy_only=False)
    counts = values.value_lengths().fill_null(size).to_numpy()
    lengths = np.where(sparse, sizes.fill_null(0).to_numpy(), counts)
    if (lengths != size).any():
        raise TallyError(
            f"Column {name!r} holds vectors of {size:,} and of {lengths[lengths != size][0]:,} values. "
            "Give them all one size."
        )
    columns = spread(np.zeros(len(counts), np.int64), counts).astype(np.int32)
    columns[np.repeat(sparse, counts)] = indices.flatten().to_numpy()
    data = np.full(len(columns), np.nan)
    data[np.repeat(~absent, counts)] = values.flatten().to_numpy()
    return csr_array((data, columns, np.append(0, np.cumsum(counts)).astype(np.int32)), shape=(len(counts), size))
