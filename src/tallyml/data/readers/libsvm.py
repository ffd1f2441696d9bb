"""LIBSVM files: a label, then `index:value` for each value that is not zero."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, notify
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.data.batch import FLOAT_EXACT, Batch, Kind
from tallyml.data.readers.chunks import Chunk, TextFile, read_chunks
from tallyml.data.readers.entries import Entries
from tallyml.data.readers.files import File
from tallyml.data.readers.libsvm_kernel import cut_rows
from tallyml.data.readers.options import Options
from tallyml.data.series import cells_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

TARGET = "class"
FEATURE = re.compile("f(0|[1-9][0-9]{0,6})")
SCAN_BYTES = 2**21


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
    if options.missing and 0.0 in options.missing_numbers:
        notify(f"{files[0]} leaves its zeros out, so --missing 0 applies only to its labels.")
    ends = []
    for source in sources:
        for chunk in source.chunks(0, SCAN_BYTES):
            if (indices := _cut(chunk).columns).size:
                ends += [int(indices.min()), int(indices.max())]
    table = LibsvmTable(names=[TARGET], target=TARGET, inferred=False, sources=sources, options=options)
    table.cover([1, *ends])
    return table


def _cut(chunk: Chunk) -> Entries:
    """The entries, but for the numbers that were put off."""
    entries = Entries(chunk, cut_rows, ":")
    if entries.fault:
        _read_late(entries)  # A label that is no number tells more.
        where, word = entries.where(entries.rows - 1), entries.text_at(entries.fault_at, " \t")
        if index := re.match("([0-9]+):", word):
            raise TallyError(
                f"{where} has the index {int(index[1]):,}, past the limit of {MAX_SPARSE_COLUMNS:,} columns."
            )
        raise TallyError(f"{where} holds {word!r} where index:value must stand.")
    entries.check_distinct()
    return entries


def _read_late(entries: Entries) -> None:
    late = entries.late
    if not len(late):
        return
    cells = entries.late_cells()
    read = cells.cast(pl.Float64, strict=False)
    if len(wrong := read.is_null().arg_true()):
        entry, cell = late[wrong[0]], cells[wrong[0]][:60]
        where = entries.where(entries.row_of(entry))
        if entry >= 0:
            raise TallyError(f"{where} holds {f'{entries.columns[entry]}:{cell}'!r} where index:value must stand.")
        hint = " Several labels to a row are not read: use ARFF." if "," in cell else ""
        raise TallyError(f"{where} starts with {cell!r}, which is not a number.{hint}")
    numbers, labels = read.to_numpy(), late < 0
    entries.heads[~late[labels]], entries.values[late[~labels]] = numbers[labels], numbers[~labels]


def _batch(indices: range, keep: list[str], options: Options, piece: tuple[int, Chunk]) -> Batch:
    number, chunk = piece
    entries = _cut(chunk)
    _read_late(entries)
    columns = entries.columns
    if columns.size and not (int(columns.min()) in indices and int(columns.max()) in indices):
        raise TallyError(f"{chunk.source.file} changed while it was being read.")
    columns -= indices.start
    if options.missing:
        marks = options.missing_numbers.to_numpy()
        entries.values[np.isin(entries.values, marks[marks != 0])] = np.nan
    matrix = entries.sparse(len(indices))
    for row in np.flatnonzero(np.abs(entries.heads) >= FLOAT_EXACT)[:1]:
        raise TallyError(f"{entries.where(row)} has a label of 2^53 or more, which could be taken for its neighbour.")
    labels = pl.Series(TARGET, entries.heads)
    whole = labels.cast(pl.Int64, strict=False)
    labels = whole if whole.eq_missing(labels).all() else labels
    batch = Batch(len(labels), (number, chunk.start), {TARGET: cells_of(options.with_gaps(labels), True)}, matrix)
    if keep:
        batch.kept = pl.DataFrame(
            {
                name: labels if name == TARGET else matrix[:, [int(name[1:]) - indices.start]].toarray().ravel()
                for name in keep
            }
        )
    return batch
