"""What the cells of text columns could be: gaps, numbers or dates, and by which convention."""

from collections.abc import Sequence
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.data.batch import GAP, Cells, Dates, Kind, Labels, Numbers, narrowest_integer
from tallyml.data.readers.evidence import EXAMPLES, TYPED, Evidence, Examples, Fit, Reading, Spot
from tallyml.data.readers.options import Options
from tallyml.data.readers.spellings import STORED_NUMBER, cleaned, gap_words, read_dates, read_numbers
from tallyml.data.series import labels_of

EXAMPLE_CELLS = 200
"""Examples are taken from so many of the first cells that fit alike."""
FEW_VALUES = 500
"""Up to here a list of values is quicker to make than a series."""
SHORT_BYTES = 30
"""A list's size in memory is only estimated, and the estimate is for short text."""


class Survey:
    """The distinct texts of some columns of one length, each read in every way.

    The columns share them, because a call to Polars has a fixed cost. A column is known by its place among them.
    """

    def __init__(self, columns: Sequence[pl.Series], options: Options) -> None:
        written = labels_of(pl.concat([pl.Series(dtype=pl.String), *columns]))
        self.cells = written.codes.reshape(len(columns), len(columns[0]) if columns else 0)
        """By column and row, positions among the texts. An empty cell has -1, and the last text is null."""
        self.written: pl.Series = written.values.extend_constant(None, 1).rechunk()
        texts = cleaned(self.written)
        stored = texts.str.starts_with(STORED_NUMBER)
        texts = texts.str.strip_prefix(STORED_NUMBER) if stored.any() else texts
        empty = reduce(or_, (texts == mark for mark in ("", "?", *options.missing)))
        self.texts = texts.set(empty.fill_null(False), None) if empty.any() else texts
        numbers = read_numbers(self.texts, options.decimal)
        if stored.any():
            value = read_numbers(self.texts, ".")["first"]
            numbers = numbers.with_columns(
                pl.when(stored).then(value).otherwise(way).alias(way) for way in ("first", "second")
            )
        dates = read_dates(self.texts, options.date_format)
        self._read = {Kind.NUMERIC: numbers, Kind.DATE: dates}
        floats = pl.DataFrame([numbers[way].cast(pl.Float64) for way in ("first", "second")])
        gap = gap_words(self.texts)
        if options.missing:
            marked = floats.select(pl.coalesce("first", "second").is_in(options.missing_numbers.implode()))
            gap |= marked.to_series().fill_null(False)
        self.gaps = gap.to_numpy()
        self.fits = {Kind.NUMERIC: _fits(floats, self.gaps), Kind.DATE: _fits(dates, self.gaps)}
        self._priced = numbers["currency"].is_not_null().to_numpy()
        self._percent = numbers["percent"].to_numpy() & (self.fits[Kind.NUMERIC] != Fit.NEITHER) & ~self.gaps
        self._short = dates["short_year"].to_numpy()
        self._example = cache(lambda at: texts[at][:100])
        self._values: dict[Reading, _Values] = {}

    def evidence(self, columns: Sequence[int], chunk: Spot) -> list[Evidence]:
        cells = self.cells[list(columns)]
        found = [Evidence() for _ in columns]
        if not cells.size:
            return found
        for kind in TYPED:
            fits = self.fits[kind].take(cells)
            for fit in (fit for fit in Fit if fit != Fit.GAP and fit.value in self.fits[kind]):
                key, chosen = (kind, fit), fits == np.uint8(fit)
                for own, own_cells, rows in zip(found, cells, chosen, strict=True):
                    if count := int(np.count_nonzero(rows)):
                        own.counts[key] = count
                        if fit != Fit.SAME:
                            own.examples[key] = self._examples(own_cells, rows, count, fit, chunk)
        for own, count in zip(found, _count_by_row(self.gaps, cells), strict=True):
            own.known = cells.shape[1] - count
        for own, count in zip(found, _count_by_row(self._percent, cells), strict=True):
            own.percentages = count
        for own, count in zip(found, _count_by_row(self._short, cells), strict=True):
            own.short_years = bool(count and own.fitting(Kind.DATE))
        currency = self._read[Kind.NUMERIC]["currency"]
        for own, own_cells, count in zip(found, cells, _count_by_row(self._priced, cells), strict=True):
            if count and own.fitting(Kind.NUMERIC):
                own.currencies = frozenset(currency[own_cells[self._priced[own_cells]]].unique())
        return found

    def _examples(self, cells: NDArray[Any], chosen: NDArray[np.bool_], count: int, fit: Fit, chunk: Spot) -> Examples:
        row = 0 if count == len(cells) else int(chosen.argmax())
        if fit in (Fit.FIRST, Fit.SECOND):  # One cell proves a convention.
            shown = [int(cells[row])]
        else:
            first = cells[:EXAMPLE_CELLS] if count == len(cells) else cells[chosen.nonzero()[0][:EXAMPLE_CELLS]]
            shown = first[:EXAMPLES].tolist()
            if len(set(shown)) < EXAMPLES:
                shown = list(dict.fromkeys(first.tolist()))[:EXAMPLES]
        return Examples(Spot(*chunk[:3], row) if row else chunk, tuple(map(self._example, shown)))

    def padded(self, column: int) -> bool:
        zeros = self.texts.str.contains("^[-+]?0[0-9]+$").fill_null(False).to_numpy()
        return bool((zeros & ~self.gaps).take(self.cells[column]).any())

    def convert(self, column: int, reading: Reading, exact: bool = False) -> Cells:
        """With `exact`, numbers that no one type holds stay text, in plain spelling, for the encoder to read."""
        cells = self.cells[column]
        if reading.kind == Kind.CATEGORICAL:
            return _own_labels(self._categories, cells)
        if reading not in self._values:
            self._values[reading] = self._values_by(reading)
        values = self._values[reading]
        whole = values.whole.take(cells)
        if reading.kind == Kind.DATE:
            return Dates(whole)
        if values.broken.take(cells).any() or whole.max(initial=GAP) == GAP:
            return _own_labels(labels_of(values.plain), cells) if exact else Numbers(values.floats.take(cells))
        return Numbers(whole.astype(narrowest_integer(int(whole.min()), int(whole.max())), copy=False))

    @cached_property
    def _categories(self) -> Labels:
        if self.texts.equals(self.written):
            return Labels(np.append(np.arange(len(self.texts) - 1, dtype=np.int32), np.int32(-1)), self.texts)
        return labels_of(self.texts)  # Cleaning may have made two texts one, or a gap.

    def _values_by(self, reading: Reading) -> _Values:
        ways = ["second", "first"] if reading.way == Fit.SECOND else ["first", "second"]
        plain = self._read[reading.kind].select(pl.when(pl.Series(~self.gaps)).then(pl.coalesce(ways))).to_series()
        whole = plain.cast(pl.Int64, strict=False).fill_null(GAP).to_numpy()
        return _Values(plain, plain.cast(pl.Float64).to_numpy(), whole, plain.is_not_null().to_numpy() & (whole == GAP))


class _Values(NamedTuple):
    """Each text's value under one reading."""

    plain: pl.Series
    floats: NDArray[np.float64]
    whole: NDArray[np.int64]
    broken: NDArray[np.bool_]
    """Where there is a number that `whole` cannot hold."""


def _count_by_row(marks: NDArray[np.bool_], cells: NDArray[Any]) -> list[int]:
    return [int(np.count_nonzero(row)) for row in marks.take(cells)] if marks.any() else [0] * len(cells)


def _own_labels(shared: Labels, cells: NDArray[Any]) -> Labels:
    """A column with only the values that it uses. `shared` has a code for each text."""
    codes = shared.codes.take(cells)
    # Sorting costs nothing for the many values that other columns have, and is fastest for 32 bits.
    ordered = np.sort(np.append(codes, np.int32(-1)))
    used = ordered[1:][ordered[1:] != ordered[:-1]]
    renumbered = np.empty(len(shared.values) + 1, narrowest_integer(-1, len(used)))
    renumbered[used], renumbered[-1] = np.arange(len(used)), -1
    few = len(used) <= FEW_VALUES and shared.values.estimated_size() <= SHORT_BYTES * len(shared.values)
    if few:
        return Labels(renumbered.take(codes), [shared.values[at] for at in used.tolist()])
    values = shared.values[used]
    # Adding to text copies it. A mere selection keeps the text of all columns alive.
    most = values.estimated_size() > 0.9 * shared.values.estimated_size()
    return Labels(renumbered.take(codes), values if most else values + "")


def _fits(read: pl.DataFrame, gaps: NDArray[np.bool_]) -> NDArray[np.uint8]:
    first, second = read["first"], read["second"]
    fits = np.zeros(len(gaps), np.uint8)
    if first.count() or second.count():
        fits += first.is_not_null().to_numpy()
        fits += second.is_not_null().to_numpy() * np.uint8(Fit.SECOND)
        fits += (fits == Fit.SAME) & first.ne_missing(second).to_numpy()
    fits[gaps] = Fit.GAP
    return fits
