"""ARFF files. One whose first row is sparse gives a sparse matrix."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import FLOAT_EXACT, Batch, Cells, Dates, Kind, Labels, Numbers, narrowest_integer
from tallyml.data.readers.arff_header import QUOTED, Header, read_header
from tallyml.data.readers.arff_rows import RowParser
from tallyml.data.readers.chunks import Chunk, TextFile, read_chunks
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width, distinct_names
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import as_text
from tallyml.data.readers.sparse import sparse_matrix
from tallyml.data.schema import Column, Conventions
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine


@dataclass(kw_only=True, eq=False)
class ArffTable(Table):
    sources: list[tuple[TextFile, int]]
    """Each file, with the offset of its rows."""
    parser: RowParser

    def for_prediction(self, features: Mapping[str, Column], trained: Conventions) -> ArffTable:
        own = self.parser
        return replace(self, parser=RowParser(own.names, own.attributes, own.spaced, own.options.after(trained)))

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        at = {name: column for column, name in enumerate(self.names)}
        in_matrix = set(self.matrix_names)
        single = [at[name] for name in wanted if name not in in_matrix]
        build = BatchBuilder(self.parser, bool(in_matrix), single, [at[name] for name in keep])
        # A cell of two bytes takes some forty while it is parsed.
        batches = read_chunks(engine, self.sources, engine.block_bytes // 4).map(build)
        return batches.cache() if None in wanted.values() else batches


def read_arff(files: list[File], options: Options) -> ArffTable:
    sources = [TextFile.of(file, options.encoding) for file in files]
    header = read_header(sources[0])
    starts = [header.start]
    for source in sources[1:]:
        other = read_header(source)
        _check_same(files[0], header, source.file, other)
        starts.append(other.start)
        header.first_row = header.first_row or other.first_row
    names = distinct_names(files[0], header.names)
    sparse = header.first_row.startswith(b"{")
    if not sparse:
        check_width(files[0], len(names))
    if abs(header.label_count) > len(names):
        raise TallyError(f"{files[0]} says -C {header.label_count}, but has only {len(names)} attributes.")
    unquoted_row = re.sub(QUOTED.encode(), b"''", header.first_row)
    spaced = not sparse and len(names) > 1 and b"," not in unquoted_row
    parser = RowParser(names, header.attributes, spaced, options)
    count = header.label_count
    return ArffTable(
        names=names,
        matrix_names=[name for name, other in zip(names, parser.other, strict=True) if sparse and not other],
        declared={name: list(own.values) for name, own in zip(names, header.attributes, strict=True) if own.values},
        labels=names[:count] if count >= 0 else names[count:],
        sources=list(zip(sources, starts, strict=True)),
        parser=parser,
    )


def _check_same(first: File, header: Header, file: File, other: Header) -> None:
    ours, theirs = (list(zip(own.names, own.attributes, strict=True)) for own in (header, other))
    if ours != theirs:
        odd = next((a for a, b in zip(ours, theirs, strict=False) if a != b), max(ours, theirs, key=len)[-1])
        raise TallyError(f"The attributes of {file} differ from those of {first}, as at {odd[0]!r}.")


@dataclass
class BatchBuilder:
    parser: RowParser
    sparse: bool
    wanted: list[int]
    keep: list[int]

    def __call__(self, piece: tuple[int, Chunk]) -> Batch:
        number, chunk = piece
        parser = self.parser
        batch = Batch(0, (number, chunk.start))
        others: dict[int, Cells] = {}
        table: Any = None if self.sparse else parser.plain_table(chunk)
        if table is not None:
            batch.rows = len(table)
        else:
            entries = parser.entries(chunk)
            batch.rows, batch.weights, others = entries.count, entries.weights, entries.others
            shape = (entries.count, len(parser.names))
            if self.sparse:
                table = sparse_matrix(entries.rows, entries.columns, entries.values, shape)
                batch.matrix = table[:, np.flatnonzero(~parser.other)] if others else table
            else:
                table = np.zeros(shape, order="F")
                table[entries.rows, entries.columns] = entries.values
        declared = [pl.Series(values, dtype=pl.String) for values in parser.domains]

        def cells(column: int) -> Cells:
            if column in others:
                return others[column]
            values = table[:, [column]].toarray().ravel() if self.sparse else table[:, column]
            if (domain := parser.domain[column]) < 0:
                return Numbers(_compact(values))
            codes = np.fmax(values, -1).astype(narrowest_integer(-1, len(parser.domains[domain])))
            return Labels(codes, declared[domain])

        batch.columns = {parser.names[column]: cells(column) for column in self.wanted}
        if self.keep:
            batch.kept = pl.DataFrame({parser.names[column]: _shown(cells(column)) for column in self.keep})
        return batch


def _compact(values: NDArray[np.float64]) -> NDArray[Any]:
    """Whole numbers as the integers that any other file would give. Always a copy, so the table can go."""
    if len(values) and values[0].is_integer() and np.array_equal(values, np.rint(values)):
        low, high = values.min(), values.max()
        if max(-low, high) <= FLOAT_EXACT:
            return values.astype(narrowest_integer(int(low), int(high)))
    return values.copy()


def _shown(cells: Cells) -> pl.Series:
    """A column for the output, of the same type in every batch."""
    gaps = pl.Series(cells.gaps())
    if isinstance(cells, Labels):
        return cells.values.gather(pl.Series(cells.codes).set(gaps, None))  # type: ignore[no-any-return]
    values = pl.Series(cells.values).set(gaps, None)
    return values.cast(pl.Datetime("us")) if isinstance(cells, Dates) else as_text(values)
