"""The rows of an ARFF file: the cells that the kernel puts off, and the messages for its faults."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import GAP, Cells, Dates, Kind, Labels
from tallyml.data.readers import arff_kernel
from tallyml.data.readers.arff_header import ESCAPES, Attribute, unquoted
from tallyml.data.readers.arff_kernel import NUMERIC, OTHER
from tallyml.data.readers.chunks import Chunk
from tallyml.data.readers.entries import Entries
from tallyml.data.readers.options import Options
from tallyml.data.readers.spellings import TEXT, dates_by_format, gap_words
from tallyml.data.series import labels_of

# What `unquoted` does, in bulk, for all but the rare cells. The kernel has seen that the quotes pair up.
_SIMPLE = "nrt'\"\\%"
_UNESCAPED = TEXT.str.replace_many({f"\\{code}": ESCAPES.get(code, code) for code in _SIMPLE})
_QUOTED = TEXT.str.starts_with("'") | TEXT.str.starts_with('"')
_UNQUOTED = pl.when(_QUOTED).then(_UNESCAPED.str.slice(1).str.head(-1)).when((TEXT != "?") & (TEXT != "")).then(TEXT)
_RARE = (_QUOTED & TEXT.str.contains(r"""\\[^nrt'"\\%]""")).alias("rare")


class RowParser:
    def __init__(self, names: list[str], attributes: list[Attribute], spaced: bool, options: Options) -> None:
        """`spaced` says that spaces or tabs separate the cells of dense rows."""
        self.names, self.attributes, self.spaced, self.options = names, attributes, spaced, options
        numbers: dict[tuple[str, ...], int] = {}
        types = [
            numbers.setdefault(own.values, len(numbers))
            if own.values is not None
            else (NUMERIC if own.kind == Kind.NUMERIC else OTHER)
            for own in attributes
        ]
        self.types = np.array(types)
        self.lists = [list(values) for values in numbers]
        gaps = dict.fromkeys(options.missing, np.nan)
        self.positions = [{value: float(at) for at, value in enumerate(values)} | gaps for values in self.lists]
        zero = bool(options.missing) and 0.0 in options.missing_numbers
        unfit = [not values or values[0] in gaps for values in self.lists]
        self._needed = [at for at, own in enumerate(types) if (unfit[own] if own >= 0 else zero and own == NUMERIC)]
        """The columns in which a cell that is left out would not be read as one that is written."""
        self._columns = arff_kernel.columns_of(types, self.positions, spaced)
        self._marks = ", \t\r\v\f" if spaced else ","

    def parse(self, chunk: Chunk) -> tuple[Entries, dict[int, Cells]]:
        """The entries, and the string and date columns, whose entries are zero.

        An entry is a number, the position of a nominal value, or NaN for a gap.
        """
        entries = Entries(chunk, partial(arff_kernel.cut_rows, self._columns), self._marks)
        late = _LateCells(self, entries)
        if entries.fault:
            late.refuse_row()
        entries.check_distinct()
        self._check_left_out(entries)
        others = late.read()
        if len(wrong := np.flatnonzero(~((entries.heads >= 0) & np.isfinite(entries.heads)))):
            raise TallyError(f"{entries.where(wrong[0])}: a row's weight must be a number, and not negative.")
        if self.options.missing:
            marked = np.isin(entries.values, self.options.missing_numbers.to_numpy())
            entries.values[marked & (self.types[entries.columns] == NUMERIC)] = np.nan
        return entries, others

    def _check_left_out(self, entries: Entries) -> None:
        if not self._needed:
            return
        counts = np.bincount(entries.columns, minlength=len(self.names))
        for column in (column for column in self._needed if counts[column] < entries.rows):
            row = np.setdiff1d(np.arange(entries.rows), entries.row_of(np.flatnonzero(entries.columns == column)))[0]
            values = self.attributes[column].values
            meaning = f"{values[0] if values else 0!r}, which --missing names as a gap"
            raise TallyError(
                f"{entries.where(row)} leaves out column {self.names[column]!r}. In a sparse row that stands for "
                f"{'the first value, but none is declared' if values == () else meaning}. Write ? for a gap."
            )


class _LateCells:
    """Each reading method takes some entries, and their text as `cells`."""

    def __init__(self, parser: RowParser, entries: Entries) -> None:
        self.parser, self.entries = parser, entries

    def refuse_row(self) -> NoReturn:
        entries, names = self.entries, self.parser.names
        where, at = entries.where(entries.rows - 1), entries.fault_at
        match entries.fault:
            case arff_kernel.WRONG_COUNT:
                fault = f" has {at:,} values, but {len(names):,} attributes are declared"
            case arff_kernel.WRONG_QUOTES:
                fault = (f", column {names[at]!r}" if at < len(names) else "") + ": the quotes do not pair up"
            case arff_kernel.BARE_PERCENT:
                fault = f", column {names[at]!r}: % starts a comment. Put the value in quotes, or a space before the %"
            case arff_kernel.WRONG_INDEX:
                held = entries.text_at(at, ",}")
                fault = f" holds {held!r} where an index from 0 to {len(names) - 1} and a value must stand"
            case arff_kernel.UNCLOSED:
                fault = " opens a sparse row with { but does not close it"
            case _:
                fault = f" goes on with {entries.text_at(at, '')!r} after its sparse row"
        raise TallyError(f"{where}{fault}.")

    def _refuse(self, entry: Any, fault: str) -> NoReturn:
        name = self.parser.names[self.entries.columns[entry]]
        raise TallyError(f"{self.entries.where(self.entries.row_of(entry))}, column {name!r}: {fault}.")

    def read(self) -> dict[int, Cells]:
        entries, types = self.entries, self.parser.types
        others = np.flatnonzero(types == OTHER).tolist()
        if not (len(entries.late) or others):
            return {}
        late, cells = entries.late, entries.late_cells()
        if len(weights := np.flatnonzero(late < 0)):
            entries.heads[~late[weights]] = (
                cells.gather(weights).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
            )
            late, cells = late[late >= 0], cells.filter(late >= 0)
        columns = entries.columns[late]
        if len(numbers := np.flatnonzero(types[columns] == NUMERIC)):
            entries.values[late[numbers]] = self._numbers(late[numbers], cells.gather(numbers))
        nominal = np.flatnonzero(types[columns] >= 0)
        for column, own in _groups(nominal, columns, np.unique(columns[nominal]).tolist()):
            entries.values[late[own]] = self._positions(column, late[own], cells.gather(own))
        groups = _groups(np.flatnonzero(types[columns] == OTHER), columns, others)
        return {column: self._other(column, late[own], cells.gather(own)) for column, own in groups}

    def _numbers(self, late: NDArray[Any], cells: pl.Series) -> NDArray[np.float64]:
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            cells = cells.str.replace(r"""^'(.*)'$|^"(.*)"$""", "$1$2").str.strip_chars()
            numbers = cells.cast(pl.Float64, strict=False)
            unread = numbers.is_null().arg_true()
            words = cells.gather(unread)
            gap = words.is_in(["?", "", *self.parser.options.missing]) | gap_words(words)
            if len(wrong := unread.filter(~gap)):
                fault = f"{cells[wrong[0]][:60]!r} is not a number. If it marks a gap, name it with --missing"
                self._refuse(late[wrong[0]], fault)
        return numbers.to_numpy()

    def _meant(self, cells: pl.Series) -> Labels:
        """The text that the cells stand for."""
        texts, rare = cells.to_frame("text").select(_UNQUOTED, _RARE)
        if rare.any():
            texts = texts.scatter(rare.arg_true(), list(map(unquoted, cells.filter(rare))))
        if missing := self.parser.options.missing:
            texts = texts.set(texts.is_in(missing).fill_null(False), None)
        return labels_of(texts)

    def _positions(self, column: int, late: NDArray[Any], cells: pl.Series) -> NDArray[np.float64]:
        meant, number = self._meant(cells), self.parser.types[column]
        texts, known = meant.listed(), self.parser.positions[number]
        if strangers := [code for code, text in enumerate(texts) if text not in known]:
            first = np.isin(meant.codes, strangers).argmax()
            text, declared = texts[meant.codes[first]][:60], listed(self.parser.lists[number])
            fault = f"{text!r} is not among the declared values {declared}. Declare it, or name it with --missing"
            self._refuse(late[first], fault)
        return np.array([*map(known.get, texts), np.nan]).take(meant.codes)

    def _other(self, column: int, late: NDArray[Any], cells: pl.Series) -> Cells:
        meant, rows = self._meant(cells), self.entries.row_of(late)
        self.entries.values[late] = 0
        pattern = self.parser.attributes[column].date_format
        if not pattern:
            # A string that a sparse row leaves out has no value.
            labels = Labels(np.full(self.entries.rows, -1, meant.codes.dtype), meant.values)
            labels.codes[rows] = meant.codes
            return labels
        codes, texts = meant.codes, meant.values.extend_constant(None, 1)
        if "%#z" in pattern:
            texts = texts.str.replace("(?:UTC|GMT)([-+])", "$1").str.replace("UTC|GMT", "+0000")
        ticks = dates_by_format(texts, pattern)
        if (wrong := np.flatnonzero((ticks.is_null() & texts.is_not_null()).to_numpy()[codes])).size:
            self._refuse(
                late[wrong[0]], f"{meant.values[int(codes[wrong[0]])]!r} is not a date as the attribute declares it"
            )
        dates = Dates(np.zeros(self.entries.rows, np.int64))
        dates.values[rows] = ticks.fill_null(GAP).to_numpy()[codes]
        return dates


def _groups(cells: NDArray[Any], columns: NDArray[Any], wanted: list[int]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each of the `wanted` columns, which rise, with those of the `cells` that are in it."""
    cells = cells[np.argsort(columns[cells], kind="stable")]
    return zip(wanted, np.split(cells, np.searchsorted(columns[cells], wanted[1:])), strict=False)
