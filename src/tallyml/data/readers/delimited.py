"""Delimited text. Polars parses regular chunks; Python's `csv` tidies the others and names their faults."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.readers.chunks import Chunk, TextFile, count_of
from tallyml.data.readers.dialect import (
    Record,
    first_records,
    joins_rows,
    quote_fault,
    quotes_are_text,
    records_of,
    sniff_separator,
)
from tallyml.data.readers.layout import extra_cell_advice, find_layout
from tallyml.data.readers.options import Options
from tallyml.data.readers.quoting import Quoting
from tallyml.data.readers.sheets import Hint, TextSheet

# A name above numbers that may have a decimal comma.
ONE_COLUMN = re.compile(r"[^,;|\t\n]*+(?:\n[^,;|\t \n]*+(?:,[0-9]++%?\r?)?)++")


@dataclass(kw_only=True)
class Delimited(TextSheet):
    separator: str
    quoted: bool
    trailing: bool = False
    """Whether rows end in a separator."""
    escape: str | None = None
    below_header: int = 0
    """The offset of the notes."""
    empty: int = 0
    """From how many empty cells on a line is a row; 0 for never."""

    @classmethod
    def of(cls, source: TextFile, options: Options) -> Delimited:
        head = source.head()
        text = head.text()
        if "\0" in text[:2] or text.count("\0") > len(text) // 4:
            raise TallyError(f"{source.file} is not UTF-8 text. Give --encoding (utf-16-le?) or --format.")
        separator = options.separator or ("\t" if options.format == "tsv" else None)
        if said := re.match(r'"?sep=([ -~\t])"?\r?\n', text):  # A line that tells Excel the separator.
            separator = separator or said[1]
            head, text = Chunk(source, head.start + said.end(), head.data[said.end() :]), text[said.end() :]
        if not separator and options.decimal == "," and ONE_COLUMN.fullmatch(text):
            separator = ";"
        separator = separator or sniff_separator(text, source.file.suffix)
        guess = separator == "\t" and options.format is None and '"' in text
        quoted = options.format != "tsv" and not (guess and quotes_are_text(text))
        records = first_records(text, separator, quoted)
        if len(records) < 2:
            list(records_of(head, separator, quoted))  # If a fault cut them short, this names it.
        rows = [record.cells for record in records]
        layout = find_layout(source.file, rows, options, lambda row: head.where(records[row].line))
        lines = head.data.splitlines(keepends=True)
        above = records[layout.skip - 1].end if layout.skip else 0
        header_end = records[layout.skip - 1 - len(layout.notes.rows)].end if layout.notes else above
        return cls(
            header=layout.header,
            notes=layout.notes,
            below_header=head.start + sum(map(len, lines[:header_end])),
            file=source.file,
            names=layout.names,
            named=layout.named,
            source=source,
            separator=separator,
            quoted=quoted,
            start=head.start + sum(map(len, lines[:above])),
            line_bytes=len(head.data) // len(lines),
            trailing=len(rows[-1]) == len(layout.names) + 1,
        )

    @property
    def quoting(self) -> bytes:
        return self.separator.encode() * self.quoted

    def every_row(self, with_notes: bool) -> Delimited:
        sheet = replace(self, empty=min(len(self.names), 2), told=set())
        return replace(sheet, start=self.below_header, notes=None) if self.notes and with_notes else sheet

    def lines(self, chunk: Chunk) -> Iterator[int]:
        return (record.line for record in self._records(self.prepared(chunk)))

    def _records(self, chunk: Chunk) -> Iterator[Record]:
        return records_of(chunk, self.separator, self.quoted, self.escape, self.empty)

    def _tell_of_blank_lines(self) -> None:
        if self.empty:
            self.tell_once("blank", lambda: f"{self.file} has blank lines. They are no rows, and get no prediction.")

    def prepared(self, chunk: Chunk) -> Chunk:
        """The chunk without what a format adds to delimited text, on the same lines."""
        return chunk

    def cells(self, chunk: Chunk, hints: Mapping[str, Hint]) -> pl.DataFrame:
        chunk = self.prepared(chunk)
        if chunk.data.endswith((b"\n\n", b"\n\r\n")) and self.empty != 1:  # Too usual to take the slow way for.
            if not self.source.plain or chunk.start + len(chunk.data) < self.file.size:
                self._tell_of_blank_lines()
            chunk = replace(chunk, data=chunk.data.rstrip(b"\r\n") + b"\n")
        quoting = Quoting(chunk.data, self.separator) if self.quoted and b'"' in chunk.data else None
        if self._looks_regular(chunk.data) and (quoting is None or self._quotes_serve(quoting)):
            with suppress(pl.exceptions.PolarsError):
                frame = self._parse(chunk.data, hints, self.quoted, self.trailing)
                if (rows := self._rows(frame, chunk.data, quoting, hints)) is not None:
                    return rows.drop("") if self.trailing else rows
        return self._parse(self._tidied(chunk), hints, True, False)

    def _looks_regular(self, data: bytes) -> bool:
        """False for what Polars would read wrongly without a word."""
        if self.escape and self.escape.encode() in data:
            return False
        if self.separator == " " and (
            data[:1] == b" " or any(run in data for run in (b"  ", b"\n ", b" \r", b" \n", b"\t"))
        ):
            return False
        return not (len(self.names) == 1 and b"\r" in data and data.count(b"\r") != data.count(b"\r\n"))

    def _quotes_serve(self, quoting: Quoting) -> bool:
        """False also where stray quote marks may have joined rows, and that has yet to be said."""
        if not (quoting.regular and quoting.closed):
            return False
        width = len(self.names) + self.trailing
        if self.separator == "\t":
            return not quoting.breaks_lines()
        return "quotes" in self.told or width == 1 or not quoting.joins_rows(width)

    def _parse(self, data: bytes, hints: Mapping[str, Hint], quoted: bool, trailing: bool) -> pl.DataFrame:
        names = self.names + [""] * trailing
        if not data:
            return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        hints = {name: hints[name] for name in self.names if name in hints}
        # Polars takes text that starts with `x^` for zlib's output, and then finds no rows.
        guard = data[:1] == b"x"

        def read(hints: Mapping[str, Hint], **more: Any) -> pl.DataFrame:
            return pl.read_csv(
                b"\n" + data if guard else data,
                has_header=False,
                skip_lines=int(guard),
                truncate_ragged_lines=False,
                separator=self.separator,
                quote_char='"' if quoted else None,
                schema={name: hints[name].dtype if name in hints else pl.String for name in names},
                null_values={name: hint.gap for name, hint in hints.items() if hint.gap} or None,
                **more,
            )

        try:
            return read(hints)
        except pl.exceptions.ComputeError:
            if not hints:
                raise
        # Some cell is not the number that was expected. Only columns that show a null can hold it.
        frame = read(hints, ignore_errors=True)
        return read(
            {column.name: hints[column.name] for column in frame if column.name in hints and not column.has_nulls()}
        )

    def _rows(
        self, frame: pl.DataFrame, data: bytes, quoting: Quoting | None, hints: Mapping[str, Hint]
    ) -> pl.DataFrame | None:
        """The rows of the frame, if each line gave a full one. Polars pads short rows and blank lines with nulls."""
        if self.trailing and frame.to_series(-1).null_count() < frame.height:
            return None
        separators = quoting.separator_count() if quoting else count_of(data, self.separator)
        if separators != frame.height * (frame.width - 1):
            return None
        if not len(blank := _blank_rows(frame)):
            return frame
        if any(hint.gap for hint in hints.values()):
            # A row of words for gaps is null too, but it is a row.
            empty_line = rb'\n[ \t\r"%s]*+\n' % re.escape(self.separator.encode())
            return None if re.search(empty_line, b"\n" + data) else frame
        return frame if self.empty else frame.filter(pl.repeat(True, frame.height, eager=True).scatter(blank, False))

    def _tell_of_joined_rows(self, chunk: Chunk, line: int) -> None:
        self.tell_once(
            "quotes",
            lambda: (
                f"{chunk.where(line)}: quote marks join lines that each look like a row into one. If they are "
                f"text, as inch marks are, give --format tsv --separator '{self.separator}'."
            ),
        )

    def _tidied(self, chunk: Chunk) -> bytes:
        width = len(self.names)
        out = io.StringIO()
        writer = csv.writer(out, delimiter=self.separator, lineterminator="\r\n")
        lines = chunk.text().split("\n")
        used = 0
        for record in self._records(chunk):
            used += record.end - record.line
            cells = record.cells if "".join(record.cells).strip() else [""] * width
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise TallyError(
                    f"{chunk.where(record.line)} has {len(cells):,} cells ({listed(cells, 3)}), but the table "
                    f"has {width:,} columns. Mend the line, put quotes around cells that hold "
                    f"{self.separator!r}, or give another --separator."
                    + extra_cell_advice(cells, width, self.named and chunk.start == self.start and not out.tell())
                )
            if record.end > record.line + 1 and joins_rows(record, lines, self.separator):
                if self.separator == "\t":
                    raise quote_fault(chunk, record.line, "a quote mark would join whole rows into one cell", "\t")
                if width > 1:
                    self._tell_of_joined_rows(chunk, record.line)
            writer.writerow(cells[:width])
        if used < len(lines) - 1:
            self._tell_of_blank_lines()
        return out.getvalue().encode()


def _blank_rows(frame: pl.DataFrame) -> NDArray[Any]:
    rows = np.arange(frame.height)
    # Numbers go first: they are the quicker to judge, and leave few rows.
    for at in np.argsort([dtype == pl.String for dtype in frame.dtypes], kind="stable").tolist():
        column = frame.to_series(at)
        if column.dtype == pl.String:
            own = column if len(rows) == len(column) else column.gather(rows)
            rows = rows[own.str.strip_chars_start().eq("").fill_null(True).to_numpy()]
        else:
            rows = rows[column.is_null().to_numpy()[rows]] if column.has_nulls() else rows[:0]
        if not len(rows):
            break
    return rows
