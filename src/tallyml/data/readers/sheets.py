"""A *sheet* is a file that does not say what kind each column is: delimited text, a workbook or JSON."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from tallyml.base.errors import notify
from tallyml.data.batch import Kind
from tallyml.data.readers.chunks import Chunk, Span, TextFile
from tallyml.data.readers.evidence import Spot
from tallyml.data.readers.files import File
from tallyml.data.readers.layout import Notes
from tallyml.data.readers.spellings import STORED_NUMBER

HEAD_ROWS = 200
BATCH_ROWS = 200_000


class Hint(NamedTuple):
    """That a column will probably parse as plain numbers, which is several times faster than text.

    Or, with `pl.String`, that it must not: as floats, its long integers would be rounded.
    """

    dtype: type[pl.Int64] | type[pl.Float64] | type[pl.String]
    gap: str | None
    """How it spells a gap, besides an empty cell."""


@dataclass(kw_only=True)
class Sheet(ABC):
    file: File
    names: list[str]
    named: bool = True
    separator: str | None = None
    ignored: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    """The header's cells as written, if it has one."""
    notes: Notes | None = None
    told: set[str] = field(default_factory=set)
    # What a file beside the data may declare.
    target: str | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    declared: dict[str, list[str]] = field(default_factory=dict)

    def every_row(self, with_notes: bool) -> Sheet:
        """The sheet with its rows of empty cells, and perhaps its notes, as data, so that output lines up with it."""
        return self

    def tell_once(self, topic: str, notice: Callable[[], str]) -> None:
        if topic not in self.told:
            self.told.add(topic)
            notify(notice())

    @abstractmethod
    def parts(self, size: int) -> Sequence[Any]:
        """Pieces that tasks can read on their own, in chunks of about `size` bytes."""

    @abstractmethod
    def chunks(self, part: Any) -> Iterable[tuple[int, int, Any]]:
        """A part's chunks, each after its start and length."""

    @abstractmethod
    def cells(self, chunk: Any, hints: Mapping[str, Hint]) -> pl.DataFrame:
        """Every column, as text or, where that loses nothing, as numbers."""

    @abstractmethod
    def head(self) -> tuple[int, int, pl.DataFrame]:
        """The start, length and cells of the first rows."""

    @abstractmethod
    def where(self, spot: Spot) -> str:
        """A row's place, for a message."""


@dataclass(kw_only=True)
class TextSheet(Sheet):
    """A sheet that is read in chunks of text."""

    source: TextFile
    line_bytes: int
    """The usual length of a line."""
    start: int = 0
    """The offset of the first row of data."""

    @property
    def quoting(self) -> bytes:
        """The separator, if a quoted cell may span lines."""
        return b""

    @abstractmethod
    def lines(self, chunk: Chunk) -> Iterator[int]:
        """The line of the chunk on which each row starts."""

    def parts(self, size: int) -> list[Span]:
        return self.source.spans(self.start, min(size, self.line_bytes * BATCH_ROWS), self.quoting)

    def chunks(self, part: Span) -> Iterator[tuple[int, int, Chunk]]:
        return ((chunk.start, len(chunk.data), chunk) for chunk in part.chunks())

    def head(self) -> tuple[int, int, pl.DataFrame]:
        size = min(self.line_bytes * HEAD_ROWS + 2**12, 2**22)
        empty = Chunk(self.source, self.start, b"")
        chunk = next(self.source.chunks(self.start, size, quoting=self.quoting), empty)
        return chunk.start, len(chunk.data), self.cells(chunk, {})

    def where(self, spot: Spot) -> str:
        data = b"".join(self.source.blocks(spot.start, 2**22, spot.start + spot.length))
        chunk = Chunk(self.source, spot.start, data)
        return chunk.where(next(islice(self.lines(chunk), spot.row, None), 0))


def as_text(column: pl.Series) -> pl.Series:
    """Numbers as a spreadsheet shows them: 3, not 3.0."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def as_shown(column: pl.Series) -> pl.Series:
    """For the output."""
    return as_text(column).str.strip_prefix(STORED_NUMBER)
