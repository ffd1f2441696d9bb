"""From evidence to a column's kind and convention, or to a message that says what is in the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import Kind
from tallyml.data.readers.survey import TYPED, Evidence, Fit, Reading, Spot

NOUNS = {Kind.NUMERIC: "number", Kind.DATE: "date"}
WAYS = {
    Kind.NUMERIC: ("a decimal point", "a decimal comma", "--decimal . or --decimal ,"),
    Kind.DATE: ("the day first", "the month first", "--date-format, as in '%d/%m/%Y' or '%m/%d/%Y'"),
}


def choose_readings(
    evidence: Mapping[str, Evidence], wanted: Mapping[str, Kind | None], separator: str | None
) -> dict[str, Reading]:
    """The reading that suits each column best. `check` tells whether it is good enough."""
    kinds = {name: wanted.get(name) or _kind(found) for name, found in evidence.items()}
    proven = {name: _proven(evidence[name], kind) for name, kind in kinds.items()}
    # One file has one convention, so a column that leaves it open follows the others.
    usual = {kind: {way for name in kinds if kinds[name] == kind for way in proven[name]} for kind in TYPED}
    readings = {}
    for name, kind in kinds.items():
        ways = proven[name] or usual.get(kind, set())
        if not ways and kind == Kind.NUMERIC and _point_is_usual(evidence[name], separator):
            ways = {Fit.FIRST}
        readings[name] = Reading(kind, min(ways) if len(ways) == 1 else None)
    return readings


def _kind(found: Evidence) -> Kind:
    # Dates go first: digits such as 20240131 are dates as well only if --date-format says so.
    if found.known and found.fitting(Kind.DATE) == found.known:
        return Kind.DATE
    return next((kind for kind in TYPED if 100 * found.fitting(kind) >= 99 * found.known), Kind.CATEGORICAL)


def _proven(found: Evidence, kind: Kind) -> set[Fit]:
    return {way for way in (Fit.FIRST, Fit.SECOND) if found.counts[kind, way]}


def _point_is_usual(found: Evidence, separator: str | None) -> bool:
    """Where a comma is the decimal mark, programs separate cells by semicolons and never by commas."""
    open_cells = found.examples.get((Kind.NUMERIC, Fit.EITHER))
    commas = open_cells is not None and any("," in text for text in open_cells.texts)
    return separator == "," or (separator != ";" and not commas)


def check(name: str, found: Evidence, reading: Reading, given: bool, where: Callable[[Spot], str]) -> None:
    """Refuse a column that its reading would misread. `given` says that the kind was not inferred."""
    kind = reading.kind
    if kind not in TYPED:
        return
    noun = NOUNS[kind]
    first, second, flag = WAYS[kind]

    def example(fit: Fit) -> str:
        shown = found.examples.get((kind, fit))
        return f" ({shown.texts[0]!r} at {where(shown.spot)})" if shown else ""

    if strays := found.examples.get((kind, Fit.NEITHER)):
        place = f"{where(strays.spot)}, column {name!r}"
        if given:
            spelling = "--decimal" if kind == Kind.NUMERIC else "--date-format"
            raise TallyError(
                f"{place}: {strays.texts[0]!r} is not a {noun}. Mend it, name it with --missing if it marks "
                f"a gap, or give {spelling} if {noun}s are written so."
            )
        raise TallyError(
            f"{place}: among {found.fitting(kind):,} {noun}s stands other text: {listed(strays.texts)}. "
            "Name it with --missing if it marks a gap, or name the column with --categorical."
        )
    if len(_proven(found, kind)) == 2:
        raise TallyError(
            f"Column {name!r} has {noun}s with {first}{example(Fit.FIRST)} and with {second}"
            f"{example(Fit.SECOND)}. Write them all one way, or name the column with --categorical."
        )
    if reading.way is None and (shown := found.examples.get((kind, Fit.EITHER))):
        raise TallyError(
            f"{where(shown.spot)}, column {name!r}: {shown.texts[0]!r} can be read with {first} or with "
            f"{second}, and no other cell tells which. Give {flag}."
        )
    if kind == Kind.NUMERIC and len(found.currencies) > 1:
        raise TallyError(
            f"Column {name!r} mixes the currencies {listed(sorted(found.currencies))}. Convert them to one, "
            "or name the column with --categorical or --ignore."
        )


def remark(name: str, found: Evidence, reading: Reading, where: Callable[[Spot], str]) -> None:
    """Tell the user of an inferred reading that they may not expect."""
    if reading.kind == Kind.DATE and found.short_years:
        notify(
            f"Column {name!r} has two-digit years. They are taken to come last and to lie in 1969 to 2068; "
            "--date-format gives another order."
        )
    if reading.kind != Kind.CATEGORICAL:
        return
    for kind in TYPED:
        if 2 * found.fitting(kind) > found.known and (strays := found.examples.get((kind, Fit.NEITHER))):
            notify(
                f"Column {name!r} is mostly {NOUNS[kind]}s, but is read as categorical because it also holds "
                f"{listed(strays.texts)} ({where(strays.spot)}). If that marks a gap, name it with --missing."
            )
            return
