"""What a column's cells show about its kind, and about the convention by which they are written."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tallyml.data.batch import Kind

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


Shown = dict[tuple[Kind, Fit], Examples]


@dataclass(slots=True)
class Evidence:
    """What some of a column's cells showed. It adds up in any order."""

    known: int = 0
    """The cells that are neither gaps nor words for one."""
    counts: Counter[tuple[Kind, Fit]] = field(default_factory=Counter)
    examples: Shown = field(default_factory=dict)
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
        return Evidence(
            self.known + other.known,
            self.counts + other.counts,
            earliest(self.examples, other.examples),
            self.currencies | other.currencies,
            self.percentages + other.percentages,
            self.padded or other.padded,
            self.short_years or other.short_years,
            self.stored | other.stored,
        )


def earliest(a: Shown, b: Shown) -> Shown:
    if not (a and b):
        return a or b
    examples = a | b
    for key in a.keys() & b.keys():
        early, late = sorted((a[key], b[key]))
        more = [text for text in late.texts if text not in early.texts][: EXAMPLES - len(early.texts)]
        examples[key] = Examples(early.spot, (*early.texts, *more)) if more else early
    return examples


def added(a: dict[str, Evidence], b: dict[str, Evidence]) -> dict[str, Evidence]:
    return a | b | {name: a[name] + b[name] for name in a.keys() & b.keys()}


def number_evidence(known: int, point: bool = False) -> Evidence:
    """The evidence of a column that came as numbers. Only floats that were parsed from text show a `point`."""
    return Evidence(known, Counter({(Kind.NUMERIC, Fit.FIRST if point else Fit.SAME): known}))
