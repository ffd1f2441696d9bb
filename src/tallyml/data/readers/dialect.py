"""The separator and quoting of delimited text: finding them, and splitting records by them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tallyml.base.errors import TallyError
from tallyml.base.limits import MAX_LINE_BYTES
from tallyml.data.readers.chunks import Chunk
from tallyml.data.readers.layout import ROWS_JUDGED

# Where two fit equally, the earlier wins: commas also stand in numbers and text.
SEPARATORS = "\t;|,"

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


def _split(text: str, separator: str, quoted: bool, escape: str | None = None, empty: int = 0) -> Iterator[Record]:
    """Records with only empty cells are left out, unless they have at least `empty` > 0 of them."""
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
            if "".join(cells).strip() or 0 < empty <= max(len(cells), 1):
                yield Record(line, reader.line_num, cells)
            line = reader.line_num
    except csv.Error as error:
        raise QuoteError(line, "end of data" in str(error)) from error


def first_records(text: str, separator: str, quoted: bool) -> list[Record]:
    """Those before any fault, which is left for the parser to name."""
    records: list[Record] = []
    with suppress(QuoteError):
        records.extend(islice(_split(text, separator, quoted), ROWS_JUDGED))
    return records


def sniff_separator(text: str, suffix: str) -> str:
    """The separator that gives most of the first rows one width."""

    def score(separator: str) -> float:
        if separator not in text:
            return 0
        try:
            records = list(islice(_split(text, separator, True), ROWS_JUDGED))
            doubt = 0.0
        except QuoteError:
            # Quotes that do not pair up are text, or else a sign of the wrong separator.
            records, doubt = first_records(text, separator, False), 0.1
        widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
        return max(widths.values(), default=0) / max(len(records), 1) - doubt

    scores = {separator: score(separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= (0.25 if best == "," else 0.5):
        return best
    # One column of words has spaces too, but seldom the same number on every line.
    top = text.partition("\n")[0]
    spaced = suffix != ".csv" or (" " in top and re.search(r"[0-9] +-?[0-9]", text))
    if re.match(r'"[^"\n]*"(?: "[^"\n]*")+\r?\n"', text):
        return " "  # R's write.table, whose header may be a cell short.
    return " " if spaced and score(" ") > 0.8 else ","


def joins_rows(record: Record, lines: Sequence[str], separator: str = "\t") -> bool:
    """Whether a record's lines would each be a whole row if quote marks were text."""
    own = lines[record.line : record.end]
    return len(own) > 1 and all(line.count(separator) == len(record.cells) - 1 for line in own)


def quotes_are_text(text: str) -> bool:
    """Many programs write tab-separated text with no quoting at all."""
    lines = text.split("\n")
    try:
        return any(joins_rows(record, lines) for record in _split(text, "\t", True))
    except QuoteError as error:
        return not error.unclosed or len({line.count("\t") for line in lines[error.line :] if line}) == 1


def records_of(
    chunk: Chunk, separator: str, quoted: bool, escape: str | None = None, empty: int = 0
) -> Iterator[Record]:
    """The records that are not blank. A fault in their quoting is an error that names its line."""
    try:
        yield from _split(chunk.text(), separator, quoted, escape, empty)
    except QuoteError as error:
        if not quoted:
            raise TallyError(f"{chunk.where(error.line)} ends in a backslash, which escapes nothing.") from None
        cause = "is never closed" if error.unclosed else "goes on after its closing quote mark"
        raise quote_fault(chunk, error.line, f"a quoted cell {cause}", separator) from None


def quote_fault(chunk: Chunk, line: int, cause: str, separator: str) -> TallyError:
    return TallyError(
        f"{chunk.where(line)}: {cause}. Within quotes, write a quote mark twice. If this file has no quoting "
        f"and its quote marks are text, give --format tsv"
        + ("." if separator == "\t" else f" --separator '{separator}'.")
    )
