"""Delimited text. Polars parses regular chunks; Python's `csv` tidies the others and names their faults."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from tallyml.base.errors import TallyError, listed
from tallyml.base.limits import MAX_LINE_BYTES
from tallyml.data.readers.chunks import Chunk, TextFile, read_plain_csv
from tallyml.data.readers.layout import ROWS_JUDGED, find_layout
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import Hint, TextSheet

# Where two fit equally, the earlier wins: commas also stand in numbers, and spaces in text.
SEPARATORS = "\t;|, "

# The limit can only be set for the whole process. Lines have one of their own.
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))


class Record(NamedTuple):
    line: int
    """Its first line, counted from 0."""
    end: int
    cells: list[str]


class QuoteError(Exception):
    def __init__(self, line: int, unclosed: bool) -> None:
        self.line, self.unclosed = line, unclosed


def _split(text: str, separator: str, quoted: bool, escape: str | None = None) -> Iterator[Record]:
    if separator == " ":
        text = text.replace("\t", " ")
    elif quoted and '" ' in text:
        # `csv` allows spaces before a quoted cell, but not after it.
        mark = re.escape(separator)
        text = re.sub(rf'(?<![^\r\n{mark}])( *+"[^"]*+(?:""[^"]*+)*+") *+(?![^\r\n{mark}])', r"\1", text)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        (line.rstrip(" \r\n") + "\n" for line in lines) if separator == " " else lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    line = 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield Record(line, reader.line_num, cells)
            line = reader.line_num
    except csv.Error as error:
        raise QuoteError(line, "end of data" in str(error)) from error


def _first_records(text: str, separator: str, quoted: bool, count: int) -> list[Record]:
    """Those before any fault, which is left for the parser to name."""
    records: list[Record] = []
    with suppress(QuoteError):
        records.extend(islice(_split(text, separator, quoted), count))
    return records


def _sniff_separator(text: str, suffix: str) -> str:
    """The separator that gives most lines one width."""
    text = text[: text.find("\n", 2**15) + 1 or None] if text.count("\n", 0, 2**15) > 60 else text

    def score(separator: str) -> float:
        if separator not in text:
            return 0
        shares = [0.0]
        for quoted in (True, False) if '"' in text else (False,):
            records = _first_records(text, separator, quoted, 100)
            lines = max(len(records), min(100, len(re.findall(r"(?m)^\s*\S", text[: 2**16]))) // 4, 1)
            widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
            shares.append(max(widths.values(), default=0) / lines - 0.01 * (not quoted and '"' in text))
        return max(shares)

    scores = {separator: score(separator) for separator in SEPARATORS[:-1]}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0.25 and (best == "," or scores[best] >= 0.5):
        return best
    # One column of words has spaces too, but seldom the same number on every line.
    spaced = suffix != ".csv" or (" " in text.partition("\n")[0] and re.search(r"[0-9] +-?[0-9]", text))
    return " " if spaced and score(" ") > 0.8 else ","


def _joins_rows(record: Record, lines: Sequence[str]) -> bool:
    """Whether a record's lines would each be a whole row if quote marks were text."""
    own = lines[record.line : record.end]
    return len(own) > 1 and all(line.count("\t") == len(record.cells) - 1 for line in own)


def _quotes_are_text(text: str) -> bool:
    """Many programs write tab-separated text with no quoting at all."""
    lines = text.split("\n")
    try:
        return any(_joins_rows(record, lines) for record in _split(text, "\t", True))
    except QuoteError as error:
        return not error.unclosed or len({line.count("\t") for line in lines[error.line :] if line}) == 1


@dataclass(kw_only=True)
class Delimited(TextSheet):
    separator: str
    quoted: bool
    trailing: bool = False
    """Whether rows end in a separator."""
    escape: str | None = None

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
        separator = separator or _sniff_separator(text, source.file.suffix)
        guess = separator == "\t" and options.format is None and '"' in text
        quoted = options.format != "tsv" and not (guess and _quotes_are_text(text))
        records = _first_records(text, separator, quoted, ROWS_JUDGED)
        if len(records) < 2:
            list(records_of(head, separator, quoted))
        rows = [record.cells for record in records]
        layout = find_layout(source.file, rows, options, lambda row: head.where(records[row].line))
        lines = head.data.splitlines(keepends=True)
        above = records[layout.skip - 1].end if layout.skip else 0
        return cls(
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

    def lines(self, chunk: Chunk) -> Iterator[int]:
        return (record.line for record in records_of(self.prepared(chunk), self.separator, self.quoted, self.escape))

    def prepared(self, chunk: Chunk) -> Chunk:
        """The chunk without what a format adds to delimited text, on the same lines."""
        return chunk

    def cells(self, chunk: Chunk, hints: Mapping[str, Hint]) -> pl.DataFrame:
        chunk = self.prepared(chunk)
        if chunk.data.endswith((b"\n\n", b"\n\r\n")):  # Too usual to take the slow way for.
            chunk = replace(chunk, data=chunk.data.rstrip(b"\r\n") + b"\n")
        if self._looks_regular(chunk.data):
            with suppress(pl.exceptions.PolarsError):
                frame = self._parse(chunk.data, hints, self.quoted, self.trailing)
                if self._is_whole(frame, chunk.data):
                    return frame.drop("") if self.trailing else frame
        return self._parse(self._tidied(chunk), hints, True, False)

    def _looks_regular(self, data: bytes) -> bool:
        """False for what Polars would read wrongly without a word."""
        if self.escape and self.escape.encode() in data:
            return False
        if self.separator == " " and (
            data[:1] == b" " or any(run in data for run in (b"  ", b"\n ", b" \r", b" \n", b"\t"))
        ):
            return False
        if b"\r" in data and len(self.names) == 1 and data.count(b"\r") != data.count(b"\r\n"):
            return False
        if not self.quoted or b'"' not in data:
            return True
        mark = f"\\x{ord(self.separator):02x}"
        cell = f'(?:"(?:[^"]|"")*"|[^"\\r\\n{mark}]*)'
        try:
            text = pl.Series([data]).cast(pl.String)
        except pl.exceptions.PolarsError:
            return False
        return bool(text.str.contains(rf"\A(?:{cell}(?:{mark}|\r?\n))*\z").item())

    def _parse(self, data: bytes, hints: Mapping[str, Hint], quoted: bool, trailing: bool) -> pl.DataFrame:
        names = self.names + [""] * trailing
        if not data:
            return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        hints = {name: hints[name] for name in self.names if name in hints}

        def read(hints: Mapping[str, Hint], **more: Any) -> pl.DataFrame:
            return read_plain_csv(
                data,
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

    def _is_whole(self, frame: pl.DataFrame, data: bytes) -> bool:
        """Whether each line gave one full row. Polars pads short rows and blank lines with nulls."""
        if self.separator == "\t" and b'"' in data and frame.height != data.count(b"\n"):
            return False
        last = frame.to_series(-1)
        if self.trailing and last.null_count() < frame.height:
            return False
        blank = last.is_null() if last.dtype != pl.String else last.str.strip_chars().fill_null("") == ""
        if not blank.any():
            return True
        filled = pl.all().cast(pl.String).str.strip_chars().fill_null("") != ""
        unsure = frame.filter(blank & frame.to_series().cast(pl.String).str.strip_chars().fill_null("").eq(""))
        if unsure.height and not unsure.select(pl.any_horizontal(filled).all()).item():
            return False
        extra = data.count(self.separator.encode()) - frame.height * (frame.width - 1)
        if self.quoted and b'"' in data:
            texts = (column for column in frame if column.dtype == pl.String)
            extra -= sum(int(column.str.count_matches(self.separator, literal=True).sum()) for column in texts)
        return extra == 0

    def _tidied(self, chunk: Chunk) -> bytes:
        width = len(self.names)
        out = io.StringIO()
        writer = csv.writer(out, delimiter=self.separator, lineterminator="\r\n")
        lines = chunk.text().split("\n") if self.separator == "\t" else []
        for record in records_of(chunk, self.separator, self.quoted, self.escape):
            cells = record.cells
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise TallyError(
                    f"{chunk.where(record.line)} has {len(cells):,} cells ({listed(cells, 3)}), but the table "
                    f"has {width:,} columns. Mend the line, put quotes around cells that hold "
                    f"{self.separator!r}, or give another --separator."
                )
            if record.end > record.line + 1 and _joins_rows(record, lines):
                raise _quote_fault(chunk, record.line, "a quote mark would join whole rows into one cell", "\t")
            writer.writerow(cells[:width])
        return out.getvalue().encode()


def records_of(chunk: Chunk, separator: str, quoted: bool, escape: str | None = None) -> Iterator[Record]:
    """The records that are not blank. A fault in their quoting is an error that names its line."""
    try:
        yield from _split(chunk.text(), separator, quoted, escape)
    except QuoteError as error:
        if not quoted:
            raise TallyError(f"{chunk.where(error.line)} ends in a backslash, which escapes nothing.") from None
        cause = "is never closed" if error.unclosed else "goes on after its closing quote mark"
        raise _quote_fault(chunk, error.line, f"a quoted cell {cause}", separator) from None


def _quote_fault(chunk: Chunk, line: int, cause: str, separator: str) -> TallyError:
    return TallyError(
        f"{chunk.where(line)}: {cause}. Within quotes, write a quote mark twice. If this file has no quoting "
        f"and its quote marks are text, give --format tsv"
        + ("." if separator == "\t" else f" --separator '{separator}'.")
    )
