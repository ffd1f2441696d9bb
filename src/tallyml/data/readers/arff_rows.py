"""The rows of an ARFF file. A chunk is cut into one long list of cells, so that a call serves all columns."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import GAP, Cells, Dates, Kind, Labels
from tallyml.data.readers.arff_header import QUOTED, Attribute, unquoted
from tallyml.data.readers.chunks import Chunk, read_plain_csv
from tallyml.data.readers.options import Options
from tallyml.data.readers.sparse import check_distinct
from tallyml.data.readers.spellings import GAP_WORDS, dates_by_format
from tallyml.data.series import labels_of

WEIGHT = r"(?:\s*,\s*|\s+|\})\{\s*[^\s{}',\"]+\s*\}$"
COMMENT_LINE = re.compile(rb"\n%[^\n]*")


@dataclass
class Entries:
    """A chunk's cells, in row order."""

    count: int
    """Of rows."""
    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[np.float64]
    """A number, the position of a nominal value, or NaN for a gap."""
    others: dict[int, Cells] = field(default_factory=dict)
    """The string and date columns, which `values` leaves at zero."""
    weights: NDArray[np.float64] | None = None


class RowParser:
    def __init__(self, names: list[str], attributes: list[Attribute], spaced: bool, options: Options) -> None:
        """`spaced` says that spaces or tabs separate the cells of dense rows."""
        self.names, self.attributes, self.spaced, self.options = names, attributes, spaced, options
        self.domains = list(dict.fromkeys(own.values for own in attributes if own.values is not None))
        numbers = {values: number for number, values in enumerate(self.domains)}
        self.domain = np.array([-1 if own.values is None else numbers[own.values] for own in attributes])
        self.numeric = np.array([own.kind == Kind.NUMERIC for own in attributes])
        self.other = ~self.numeric & (self.domain < 0)

    def plain_table(self, chunk: Chunk) -> NDArray[np.float64] | None:
        """The values by row and column, for the usual chunk: dense rows that are also CSV."""
        if self.other.any() or self.options.missing or self.spaced:
            return None
        data = b"\n" + chunk.data
        data = (COMMENT_LINE.sub(b"", data) if b"%" in data else data).strip()
        if not data or any(mark in data for mark in b'{%\\"') or (b"'" in data and b"'?'" in data):
            return None
        if b" " in data and self.domains:
            data = data.replace(b", ", b",")
        if any("," in value or "'" in value for values in self.domains for value in values):
            return None
        enums = [pl.Enum(values) for values in self.domains]
        schema = {
            str(at): pl.Float64 if domain < 0 else enums[domain] for at, domain in enumerate(self.domain.tolist())
        }
        with suppress(pl.exceptions.PolarsError):
            frame = read_plain_csv(data, schema=schema, quote_char="'", null_values="?")
            # Polars pads a short row with nulls.
            if not frame.to_series(-1).has_nulls() or (
                frame.width > 1 and data.count(b",") == frame.height * (frame.width - 1)
            ):
                physical = frame.select(pl.selectors.enum().to_physical()) if enums else ()
                table = np.empty(frame.shape, order="F")
                for column in (*(own for own in frame if own.dtype.is_float()), *physical):
                    table[:, int(column.name)] = column.to_numpy()
                return table
        return None

    def entries(self, chunk: Chunk) -> Entries:
        if b"%" in chunk.data:  # Comments need not be UTF-8.
            chunk = replace(chunk, data=COMMENT_LINE.sub(b"\n", b"\n" + chunk.data)[1:])
        return _Cutter(self, chunk).entries()


class _Cutter:
    """Reads one chunk, whatever it holds."""

    def __init__(self, parser: RowParser, chunk: Chunk) -> None:
        self.parser, self.chunk = parser, chunk
        self.has_quotes = b"'" in chunk.data or b'"' in chunk.data
        lines = chunk.lines()
        if b"%" in chunk.data:
            lines = lines.str.extract(f"^(?:{QUOTED}|[^%])*", 0)
        lines = lines.str.strip_chars()
        self.line_numbers = (lines != "").arg_true()
        self.lines = lines.gather(self.line_numbers)

    def where(self, row: int) -> str:
        return self.chunk.where(self.line_numbers[int(row)])

    def refuse(self, entry: int, fault: str) -> NoReturn:
        name = self.parser.names[self.columns[entry]]
        raise TallyError(f"{self.where(self.rows[entry])}, column {name!r}: {fault}.")

    def entries(self) -> Entries:
        weights = self._take_weights()
        self._cut()
        parser = self.parser
        values = np.zeros(len(self.rows))
        for chosen, read in ((parser.numeric, self._numbers), (parser.domain >= 0, self._positions)):
            if chosen.all():
                values = read(np.arange(len(values)), self.tokens)
            elif chosen.any():
                entries = np.flatnonzero(chosen[self.columns])
                values[entries] = read(entries, self.tokens.gather(entries))
        return Entries(len(self.lines), self.rows, self.columns, values, self._others(), weights)

    def _take_weights(self) -> NDArray[np.float64] | None:
        if not self.lines.str.contains(WEIGHT).any():
            return None
        written = self.lines.str.extract(WEIGHT, 0)
        weights = written.str.strip_chars(",{} \t").fill_null("1").cast(pl.Float64, strict=False).to_numpy()
        if (wrong := np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))).size:
            raise TallyError(f"{self.where(wrong[0])}: a row's weight must be a number, and not negative.")
        self.lines = self.lines.str.replace(r"\}\{([^{}]*)\}$", "} {$1}").str.replace(WEIGHT, "")
        return weights

    def _cut(self) -> None:
        """Set `rows`, `columns` and `tokens`."""
        width = len(self.parser.names)
        braced = self.lines.str.starts_with("{")
        sparse = braced.to_numpy()
        if (unclosed := (braced & ~self.lines.str.ends_with("}")).arg_true()).len():
            raise TallyError(f"{self.where(unclosed[0])} opens a sparse row with {{ but does not close it.")
        inner = self.lines.str.strip_prefix("{").str.strip_suffix("}").str.strip_chars().str.strip_suffix(",")
        body = pl.select(pl.when(braced).then(inner).otherwise(self.lines)).to_series()
        if sparse.all() and not self.has_quotes and self._cut_as_csv(body):
            return
        if self.parser.spaced:
            spaced = body.str.extract_all(rf"{QUOTED}|\S+").list.join(",")
            body = pl.select(pl.when(braced).then(body).otherwise(spaced)).to_series()
        if self.has_quotes:
            cells = (body + ",").str.extract_all(rf"\s*(?:[0-9]+\s+)?(?:(?:{QUOTED})\s*|[^,]*),")
        else:
            cells = body.str.split(",")
        counts = cells.list.len().to_numpy().astype(np.intp)
        if (trailing := ~sparse & (counts == width + 1) & body.str.ends_with(",").to_numpy()).any():
            counts -= trailing
            cells = cells.list.head(pl.lit(pl.Series(counts)))
        if (wrong := np.flatnonzero(~sparse & (counts != width))).size:
            raise TallyError(
                f"{self.where(wrong[0])} has {counts[wrong[0]]:,} values, but {width:,} attributes are declared."
            )
        if (empty := sparse & (body == "").to_numpy()).any():
            cells, counts[empty] = cells.filter(~empty), 0
        tokens = cells.explode().drop_nulls()
        tokens = (tokens.str.strip_suffix(",") if self.has_quotes else tokens).str.strip_chars()
        self.rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self.columns = np.arange(len(tokens)) - np.repeat(np.cumsum(counts) - counts, counts)
        self.tokens = self._without_indices(tokens, sparse[self.rows]) if sparse.any() else tokens

    def _cut_as_csv(self, body: pl.Series) -> bool:
        """The quick way for plain sparse rows: each entry is a CSV line of two cells. False if one is not."""
        filled = body != ""
        data = body.filter(filled).str.join(",").cast(pl.Binary).item()
        data = data.replace(b", ", b",").replace(b",", b"\n")
        try:
            pairs = read_plain_csv(data, separator=" ", quote_char=None, schema={"at": pl.UInt32, "value": pl.String})
        except pl.exceptions.PolarsError:
            return False
        counts = (body.str.count_matches(",", literal=True) + filled).to_numpy()
        if any(column.has_nulls() for column in pairs) or pairs.height != counts.sum() or b"\t" in data:
            return False
        self.rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self.columns, self.tokens = pairs["at"].to_numpy(), pairs["value"]
        if self.columns.max(initial=0) >= len(self.parser.names):
            return False
        check_distinct(self.rows, self.columns, self.where)
        return True

    def _without_indices(self, tokens: pl.Series, indexed: NDArray[np.bool_]) -> pl.Series:
        pairs = tokens.str.replace(r"^([0-9]+)\t", "$1 ") if b"\t" in self.chunk.data else tokens
        index, value = pairs.str.splitn(" ", 2).struct.unnest()
        indices = index.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
        width = len(self.parser.names)
        if (wrong := np.flatnonzero(indexed & ((indices < 0) | (indices >= width) | value.is_null().to_numpy()))).size:
            raise TallyError(
                f"{self.where(self.rows[wrong[0]])} holds {tokens[int(wrong[0])][:60]!r} where an index from 0 "
                f"to {width - 1} and a value must stand."
            )
        self.columns = np.where(indexed, indices, self.columns)
        check_distinct(self.rows, self.columns, self.where)
        value = value.str.strip_chars_start()
        return value if indexed.all() else value.zip_with(pl.Series(indexed), tokens)

    def _meant(self, entries: NDArray[Any], tokens: pl.Series) -> tuple[NDArray[Any], list[str | None]]:
        """The tokens as codes, and the text that each code stands for; None for a gap."""
        labels = labels_of(tokens)
        texts: list[str | None] = []
        for code, token in enumerate(labels.values.to_list()):
            try:
                text = unquoted(token)
            except ValueError as error:
                self.refuse(entries[(labels.codes == code).argmax()], str(error))
            texts.append(None if token in ("?", "") or text in self.parser.options.missing else text)
        return labels.codes, texts

    def _numbers(self, entries: NDArray[Any], tokens: pl.Series) -> NDArray[np.float64]:
        tokens = tokens.str.strip_chars("'\"") if self.has_quotes else tokens
        numbers = tokens.cast(pl.Float64, strict=False)
        unread = numbers.is_null().arg_true()
        words = tokens.gather(unread)
        gap = words.is_in(["?", "", *self.parser.options.missing]) | words.str.to_lowercase().is_in(GAP_WORDS)
        if (wrong := unread.filter(~gap)).len():
            self.refuse(
                entries[wrong[0]],
                f"{tokens[wrong[0]]!r} is not a number. If it marks a gap, name it with --missing",
            )
        return self.parser.options.with_gaps(numbers).to_numpy()

    def _positions(self, entries: NDArray[Any], tokens: pl.Series) -> NDArray[np.float64]:
        codes, texts = self._meant(entries, tokens)
        # Each pair of a list of values and a token is looked up once.
        pairs = codes.astype(np.intp)
        if len(self.parser.domains) > 1:
            pairs += (self.parser.domain * len(texts))[self.columns[entries]]
        if len(self.parser.domains) * len(texts) <= len(pairs):
            distinct, found = np.flatnonzero(np.bincount(pairs)), pairs
            slots = distinct
        else:
            distinct, found = np.unique(pairs, return_inverse=True)
            slots = np.arange(len(distinct))
        lookups = [{value: at for at, value in enumerate(values)} for values in self.parser.domains]
        positions = np.full(slots.max(initial=0) + 1, np.nan)
        for slot, pair in zip(slots.tolist(), distinct.tolist(), strict=True):
            lookup, text = lookups[pair // len(texts)], texts[pair % len(texts)]
            if text is not None and text not in lookup:
                fault = f"{text!r} is not among the declared values {listed(lookup)}"
                self.refuse(entries[(pairs == pair).argmax()], f"{fault}. Declare it, or name it with --missing")
            positions[slot] = np.nan if text is None else lookup[text]
        return positions[found]

    def _others(self) -> dict[int, Cells]:
        if not self.parser.other.any():
            return {}
        found = np.flatnonzero(self.parser.other[self.columns])
        found = found[np.argsort(self.columns[found], kind="stable")]
        columns = np.flatnonzero(self.parser.other).tolist()
        groups = np.split(found, np.searchsorted(self.columns[found], columns[1:]))
        return {column: self._other(column, entries) for column, entries in zip(columns, groups, strict=True)}

    def _other(self, column: int, entries: NDArray[Any]) -> Cells:
        codes, meant = self._meant(entries, self.tokens.gather(entries))
        texts = pl.Series(meant, dtype=pl.String)
        pattern = self.parser.attributes[column].date_format
        if not pattern:
            merged = labels_of(texts)
            # A string that a sparse row leaves out has no value.
            labels = Labels(np.full(len(self.lines), -1, merged.codes.dtype), merged.values)
            labels.codes[self.rows[entries]] = merged.codes[codes]
            return labels
        if "%#z" in pattern:
            texts = texts.str.replace("(?:UTC|GMT)([-+])", "$1").str.replace("UTC|GMT", "+0000")
        ticks = dates_by_format(texts, pattern)
        if (wrong := np.flatnonzero((ticks.is_null() & texts.is_not_null()).to_numpy()[codes])).size:
            self.refuse(entries[wrong[0]], f"{meant[codes[wrong[0]]]!r} is not a date as the attribute declares it")
        dates = Dates(np.zeros(len(self.lines), np.int64))
        dates.values[self.rows[entries]] = ticks.fill_null(GAP).to_numpy()[codes]
        return dates
