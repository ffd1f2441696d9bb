"""What the cells of text columns could be: gaps, numbers or dates, and by which convention."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.data.batch import GAP, Cells, Dates, Kind, Labels, Numbers
from tallyml.data.readers.options import Options
from tallyml.data.readers.spellings import GAP_WORDS, STORED_NUMBER, cleaned, read_dates, read_numbers
from tallyml.data.series import cells_of, labels_of

TYPED = (Kind.NUMERIC, Kind.DATE)
EXAMPLES = 6


class Fit(IntEnum):
    """Which of a kind's two conventions can read a cell."""

    NEITHER = 0
    FIRST = 1
    SECOND = 2
    SAME = 3
    """Both, to the same value."""
    EITHER = 4
    """Both, to different values."""
    GAP = 5


class Spot(NamedTuple):
    """A row, by the chunk that holds it. Its line is worked out only if a message needs it."""

    sheet: int
    start: int
    length: int
    row: int = 0


class Examples(NamedTuple):
    spot: Spot
    """Where the first of them stands."""
    texts: tuple[str, ...]


class Reading(NamedTuple):
    kind: Kind
    way: Fit | None = None
    """`FIRST` or `SECOND`; None where the convention is open or makes no difference."""


@dataclass
class Evidence:
    """What some of a column's cells showed. It adds up in any order."""

    known: int = 0
    """The cells that are neither gaps nor words for one."""
    counts: Counter[tuple[Kind, Fit]] = field(default_factory=Counter)
    examples: dict[tuple[Kind, Fit], Examples] = field(default_factory=dict)
    currencies: frozenset[str] = frozenset()
    percentages: int = 0
    padded: bool = False
    """Whether a whole number has a zero in front, as codes do."""
    short_years: bool = False
    stored: frozenset[Reading] = frozenset()
    """The readings under which those cells were kept."""

    def fitting(self, kind: Kind) -> int:
        return sum(count for (own, fit), count in self.counts.items() if own == kind and fit != Fit.NEITHER)

    def __add__(self, other: Evidence) -> Evidence:
        examples = self.examples | other.examples
        for key in self.examples.keys() & other.examples.keys():
            early, late = sorted((self.examples[key], other.examples[key]))
            examples[key] = Examples(early.spot, tuple(dict.fromkeys(early.texts + late.texts))[:EXAMPLES])
        return Evidence(
            self.known + other.known,
            self.counts + other.counts,
            examples,
            self.currencies | other.currencies,
            self.percentages + other.percentages,
            self.padded or other.padded,
            self.short_years or other.short_years,
            self.stored | other.stored,
        )


def typed_evidence(numbers: pl.Series, parsed: bool = False) -> Evidence:
    """The evidence of a column that came as numbers. Only if they were `parsed` from text do they show a point."""
    floats = numbers.dtype.is_float()
    known = numbers.count() - (int(numbers.is_nan().sum()) if floats else 0)
    return Evidence(known, Counter({(Kind.NUMERIC, Fit.FIRST if floats and parsed else Fit.SAME): known}))


class Survey:
    """Texts, each read in every way. All columns of a chunk share one, as a call to Polars has a fixed cost.

    A column is given as `cells`: positions among the texts, with -1 for an empty cell.
    """

    def __init__(self, texts: pl.Series, options: Options) -> None:
        texts = cleaned(texts.extend_constant(None, 1))
        stored = texts.str.starts_with(STORED_NUMBER)
        texts = texts.str.strip_prefix(STORED_NUMBER) if stored.any() else texts
        self.texts = pl.select(pl.when(~texts.is_in(["", "?", *options.missing])).then(texts)).to_series()
        numbers = read_numbers(self.texts, options.decimal)
        if stored.any():
            value = read_numbers(self.texts, ".")["first"]
            numbers = numbers.with_columns(
                pl.when(stored).then(value).otherwise(way).alias(way) for way in ("first", "second")
            )
        dates = read_dates(self.texts, options.date_format)
        self._read = {Kind.NUMERIC: numbers, Kind.DATE: dates}
        floats = numbers.select(pl.col("first", "second").cast(pl.Float64))
        gap = self.texts.str.to_lowercase().is_in(GAP_WORDS).fill_null(True)
        if options.missing:
            marked = floats.select(pl.coalesce("first", "second").is_in(options.missing_numbers.implode()))
            gap |= marked.to_series().fill_null(False)
        self.gaps = gap.to_numpy()
        self.fits = {Kind.NUMERIC: _fits(floats, self.gaps), Kind.DATE: _fits(dates, self.gaps)}
        self._priced = numbers["currency"].is_not_null().to_numpy()
        percent = self.texts.str.contains("[%\N{FULLWIDTH PERCENT SIGN}]").fill_null(False).to_numpy()
        self._percent = percent & (self.fits[Kind.NUMERIC] != Fit.NEITHER) & ~self.gaps
        self._short = dates["short_year"].to_numpy()

    def evidence(self, cells: NDArray[Any], chunk: Spot) -> Evidence:
        found = Evidence()
        for kind in TYPED:
            fits = self.fits[kind][cells]
            counts = np.bincount(fits, minlength=len(Fit))
            found.known = len(cells) - int(counts[Fit.GAP])
            for fit in map(Fit, np.flatnonzero(counts[: Fit.GAP]).tolist()):
                found.counts[kind, fit] = int(counts[fit])
                if fit != Fit.SAME:
                    rows = np.flatnonzero(fits == fit)[:200]
                    shown = list(dict.fromkeys(cells[rows].tolist()))[:EXAMPLES]
                    texts = tuple(self.texts[position][:100] for position in shown)
                    found.examples[kind, fit] = Examples(chunk._replace(row=int(rows[0])), texts)
        if found.fitting(Kind.NUMERIC) and (priced := cells[self._priced[cells]]).size:
            found.currencies = frozenset(self._read[Kind.NUMERIC]["currency"].gather(priced).unique())
        if self._percent.any():
            found.percentages = int(self._percent[cells].sum())
        found.short_years = bool(found.fitting(Kind.DATE) and self._short[cells].any())
        return found

    def padded(self, start: int, count: int) -> bool:
        zeros = self.texts.slice(start, count).str.contains("^[-+]?0[0-9]+$")
        return bool(zeros.filter(~self.gaps[start : start + count]).any())

    def convert(self, codes: NDArray[Any], start: int, count: int, reading: Reading, exact: bool = False) -> Cells:
        """The column whose `codes` point into the `count` texts from `start` on.

        With `exact`, numbers that no one type holds stay text, in plain spelling, for the encoder to read one by one.
        """
        if reading.kind == Kind.CATEGORICAL:
            # Cleaning may have made two texts one, or a gap.
            return _merged(self.texts.slice(start, count), codes)
        ways = ["second", "first"] if reading.way == Fit.SECOND else ["first", "second"]
        known = pl.Series(~self.gaps[start : start + count])
        values = self._read[reading.kind].slice(start, count).select(pl.when(known).then(pl.coalesce(ways)))
        column = values.to_series()
        if reading.kind == Kind.DATE:
            return Dates(_looked_up(column.fill_null(GAP).to_numpy(), codes, GAP))
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() > column.null_count() or whole.null_count() == count or whole.min() == GAP:
            if exact:
                return _merged(column, codes)
            return Numbers(_looked_up(column.cast(pl.Float64).to_numpy(), codes, np.nan))
        return cells_of(whole.extend_constant(None, 1).gather(codes), shrink=True)


def _merged(texts: pl.Series, codes: NDArray[Any]) -> Labels:
    merged = labels_of(texts)
    return Labels(_looked_up(merged.codes, codes, -1), merged.values)


def _looked_up(values: NDArray[Any], codes: NDArray[Any], gap: float) -> NDArray[Any]:
    found: NDArray[Any] = np.append(values, np.array(gap, values.dtype)).take(codes)
    return found


def _fits(read: pl.DataFrame, gaps: NDArray[np.bool_]) -> NDArray[np.uint8]:
    first, second = pl.col("first"), pl.col("second")
    fit = first.is_not_null().cast(pl.UInt8) + 2 * second.is_not_null() + (first != second).fill_null(False)
    return np.where(gaps, Fit.GAP, read.select(fit).to_series().to_numpy()).astype(np.uint8)
