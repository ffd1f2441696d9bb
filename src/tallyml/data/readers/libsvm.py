"""LIBSVM files: a label, then `index:value` for each value that is not zero."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.data.batch import Batch, Kind
from tallyml.data.readers.chunks import Chunk, TextFile, read_chunks
from tallyml.data.readers.files import File
from tallyml.data.readers.options import Options
from tallyml.data.readers.sparse import check_distinct, sparse_matrix
from tallyml.data.series import cells_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

TARGET = "class"
FEATURE = re.compile("f(0|[1-9][0-9]{0,6})")
SCAN_BYTES = 2**21


class Rows(NamedTuple):
    labels: pl.Series
    rows: NDArray[Any]
    indices: NDArray[Any]
    values: pl.Series


@dataclass(kw_only=True, eq=False)
class LibsvmTable(Table):
    """Columns are named for their indices as written, so files agree whether or not they use index 0."""

    sources: list[TextFile]
    options: Options
    indices: range = range(0)

    def cover(self, indices: Sequence[int]) -> None:
        if any(index not in self.indices for index in indices):
            self.indices = range(
                min(self.indices.start if self.indices else 1, *indices),
                max(self.indices.stop - 1, *indices) + 1,
            )
            self.matrix_names = [f"f{index}" for index in self.indices]
            self.names = [TARGET, *self.matrix_names]

    def find(self, names: Iterable[str], role: str = "column") -> list[str]:
        # A file does not say how wide it is: a column that a model asks for, and no row gives, is all zeros.
        names = list(names)
        asked = [int(name[1:]) for name in names if FEATURE.fullmatch(name)]
        self.cover([index for index in asked if index <= MAX_SPARSE_COLUMNS])
        return super().find(names, role)

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        chunks = read_chunks(engine, [(source, 0) for source in self.sources], engine.block_bytes // 2)
        batches = chunks.map(partial(_batch, self.indices, list(keep), self.options))
        return batches.cache() if None in wanted.values() else batches


def read_libsvm(files: list[File], options: Options) -> LibsvmTable:
    sources = [TextFile.of(file, options.encoding) for file in files]
    ends = []
    for source in sources:
        for chunk in source.chunks(0, SCAN_BYTES):
            if (indices := _parse(chunk).indices).size:
                ends += [int(indices.min()), int(indices.max())]
    table = LibsvmTable(names=[TARGET], target=TARGET, inferred=False, sources=sources, options=options)
    table.cover([1, *ends])
    return table


def _parse(chunk: Chunk) -> Rows:
    lines = chunk.lines()
    if b"#" in chunk.data or b"qid:" in chunk.data:
        lines = lines.str.replace_all(r"#.*|\sqid:\S*", "")
    lines = lines.str.strip_chars()
    numbers = (lines != "").arg_true()
    if b"\t" in chunk.data or b"  " in chunk.data:
        lines = lines.str.replace_all(r"\s+", " ")
    words = lines.gather(numbers).str.split(" ")

    def where(row: int) -> str:
        return chunk.where(numbers[row])

    written = words.list.first()
    labels = written.cast(pl.Float64, strict=False)
    if (row := labels.is_null().arg_true().first()) is not None:
        assert isinstance(row, int)
        hint = " Several labels to a row are not read: use ARFF." if "," in written[row] else ""
        raise TallyError(f"{where(row)} starts with {written[row]!r}, which is not a number.{hint}")
    whole = labels.cast(pl.Int64, strict=False)
    labels = whole if whole.eq_missing(labels).all() else labels

    rows = np.repeat(np.arange(len(words), dtype=np.int32), words.list.len().to_numpy() - 1)
    pairs = words.list.slice(1).explode().drop_nulls()
    index, value = pairs.str.splitn(":", 2).struct.unnest()
    indices, values = index.cast(pl.UInt64, strict=False), value.cast(pl.Float64, strict=False)
    if (entry := (indices.is_null() | values.is_null()).arg_true().first()) is not None:
        assert isinstance(entry, int)
        raise TallyError(f"{where(int(rows[entry]))} holds {pairs[entry]!r} where index:value must stand.")
    columns = indices.to_numpy()
    if columns.max(initial=0) > MAX_SPARSE_COLUMNS:
        raise TallyError(
            f"{where(int(rows[columns.argmax()]))} has the index {columns.max():,}, past the limit of "
            f"{MAX_SPARSE_COLUMNS:,} columns."
        )
    check_distinct(rows, columns, where)
    return Rows(labels.alias(TARGET), rows, columns.astype(np.int32), values)


def _batch(indices: range, keep: list[str], options: Options, piece: tuple[int, Chunk]) -> Batch:
    number, chunk = piece
    labels, rows, columns, values = _parse(chunk)
    if columns.size and not (int(columns.min()) in indices and int(columns.max()) in indices):
        raise TallyError(f"{chunk.source.file} changed while it was being read.")
    shape = (len(labels), len(indices))
    matrix = sparse_matrix(rows, columns - indices.start, options.with_gaps(values).to_numpy(), shape)
    batch = Batch(len(labels), (number, chunk.start), {TARGET: cells_of(options.with_gaps(labels), True)}, matrix)
    if keep:
        batch.kept = pl.DataFrame(
            {
                name: labels if name == TARGET else matrix[:, [int(name[1:]) - indices.start]].toarray().ravel()
                for name in keep
            }
        )
    return batch
