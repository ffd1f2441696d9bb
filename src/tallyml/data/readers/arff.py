"""ARFF files. One whose first row is sparse gives a sparse matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import FLOAT_EXACT, Batch, Cells, Dates, Kind, Labels, Numbers, narrowest_integer
from tallyml.data.readers.arff_header import QUOTED, Header, read_header
from tallyml.data.readers.arff_kernel import NUMERIC, OTHER
from tallyml.data.readers.arff_rows import RowParser
from tallyml.data.readers.chunks import Chunk, TextFile, read_chunks
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width, distinct_names
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import as_text
from tallyml.data.schema import Column, Conventions
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

# A quote mark opens only at the start of a cell. One that is never closed takes the rest, to be looked at just once.
QUOTES_AND_COMMENT = re.compile(rf"""(?<!\S)(?:{QUOTED}|['"].*)|%.*""".encode())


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
        # A cell of two bytes takes some thirty while it is parsed.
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
    spaced = not sparse and len(names) > 1 and b"," not in QUOTES_AND_COMMENT.sub(b"", header.first_row)
    parser = RowParser(names, header.attributes, spaced, options)
    count = header.label_count
    return ArffTable(
        names=names,
        matrix_names=list(compress(names, parser.types != OTHER)) if sparse else [],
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
        names, types = self.parser.names, self.parser.types
        entries, cells = self.parser.parse(chunk)
        batch = Batch(entries.rows, (number, chunk.start))
        if (entries.heads != 1).any():
            batch.weights = entries.heads
        single = [column for column in dict.fromkeys(self.wanted + self.keep) if column not in cells]
        if self.sparse:
            matrix = entries.sparse(len(names))
            batch.matrix = matrix[:, np.flatnonzero(types != OTHER)] if cells else matrix
            cells |= self._cells(matrix[:, single].toarray(), single, range(len(single))) if single else {}
        else:
            cells |= self._cells(entries.dense(len(names)), single, single)
        batch.columns = {names[column]: cells[column] for column in self.wanted}
        if self.keep:
            batch.kept = pl.DataFrame({names[column]: _shown(cells[column]) for column in self.keep})
        return batch

    def _cells(self, table: NDArray[np.float64], columns: list[int], places: Sequence[int]) -> dict[int, Cells]:
        """Copies of the columns that the table has at `places`. A call to NumPy serves all that are alike."""
        types, lists = self.parser.types.tolist(), self.parser.lists
        alike: dict[np.dtype[Any] | None, dict[int, int]] = {}
        code_types = [narrowest_integer(-1, len(values)) for values in lists]
        for column, place in zip(columns, places, strict=True):
            alike.setdefault(None if types[column] == NUMERIC else code_types[types[column]], {})[column] = place
        cells: dict[int, Cells] = {}
        for code_type, own in alike.items():
            values = np.ascontiguousarray(table.T[list(own.values())])
            if code_type is None:
                cells |= zip(own, map(Numbers, _compact(values)), strict=True)
            else:
                codes = np.fmax(values, -1, out=values).astype(code_type)
                cells |= {column: Labels(row, lists[types[column]]) for column, row in zip(own, codes, strict=True)}
        return cells


def _compact(columns: NDArray[np.float64]) -> list[NDArray[Any]]:
    """Columns of whole numbers as the integers that any other file would give."""
    starts = columns[:, :4]
    likely = np.flatnonzero((starts == np.rint(starts)).all(1))
    if not (len(likely) and columns.size):
        return list(columns)
    tried = columns[likely]
    whole = (tried == np.rint(tried)).all(1)
    types = {
        column: narrowest_integer(int(low), int(high))
        for column, low, high in zip(
            *(own[whole].tolist() for own in (likely, tried.min(1), tried.max(1))), strict=True
        )
        if max(-low, high) <= FLOAT_EXACT
    }
    # The others are copied too, or they would keep the floats of all alive.
    return [values.astype(types.get(column, np.float64)) for column, values in enumerate(columns)]


def _shown(cells: Cells) -> pl.Series:
    """A column for the output, of the same type in every batch."""
    gaps = pl.Series(cells.gaps())
    if isinstance(cells, Labels):
        return pl.Series(cells.values, dtype=pl.String).gather(pl.Series(cells.codes).set(gaps, None))
    values = pl.Series(cells.values).set(gaps, None)
    return values.cast(pl.Datetime("us")) if isinstance(cells, Dates) else as_text(values)
