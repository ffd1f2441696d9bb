"""From evidence to a column's kind and convention, or to a message that says what is in the way."""

from collections.abc import Callable, Mapping

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import Kind
from tallyml.data.readers.evidence import EXAMPLES, TYPED, Evidence, Fit, Reading, Spot
from tallyml.data.schema import WAYS

MOST_TOLD_APART = 2
"""More columns than this share one notice."""
NOUNS = {Kind.NUMERIC: "number", Kind.DATE: "date"}
PHRASES = {
    Kind.NUMERIC: ("a decimal point", "a decimal comma", "--decimal . or --decimal ,"),
    Kind.DATE: ("the day first", "the month first", "--date-format, as in '%d/%m/%Y' or '%m/%d/%Y'"),
}


def choose_readings(
    evidence: Mapping[str, Evidence], wanted: Mapping[str, Kind | None], separator: str | None
) -> dict[str, Reading]:
    """The reading that suits each column best. `check` tells whether it is good enough."""
    kinds = {name: wanted.get(name) or kind_of(found) for name, found in evidence.items()}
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


def in_doubt(found: Evidence, reading: Reading, trained: Fit | None) -> bool:
    """Whether the first rows leave a column's way so unsure that only all rows can settle it."""
    if reading.kind not in TYPED or _proven(found, reading.kind):
        return False
    return bool(found.counts[reading.kind, Fit.EITHER] or (trained and reading.way and trained != reading.way))


def as_trained(name: str, found: Evidence, reading: Reading, trained: Fit | None, separator: str | None) -> Reading:
    """Training's way, unless the column's own cells prove the other. Then rows depend on others, so it is said."""
    kind = reading.kind
    if trained and not _proven(found, kind):
        return Reading(kind, trained)
    alone = trained or (Fit.FIRST if kind == Kind.NUMERIC and _point_is_usual(found, separator) else None)
    if alone and reading.way and reading.way != alone and (trained or _shows_way(found, kind)):
        notify(
            f"Column {name!r} is read with {PHRASES[kind][reading.way - 1]}, as cells of this data show, and not "
            f"{'as in training' if trained else 'as usual'} with {PHRASES[kind][alone - 1]}."
        )
    return reading


def way_named(name: str | None, kind: Kind) -> Fit | None:
    return Fit(WAYS[kind].index(name) + 1) if name in WAYS.get(kind, ()) else None


def shown_ways(evidence: Mapping[str, Evidence], readings: Mapping[str, Reading]) -> dict[str, str]:
    """The ways that are worth keeping: not those of a kind whose cells all read alike."""
    shown = {reading.kind for name, reading in readings.items() if _shows_way(evidence[name], reading.kind)}
    return {name: WAYS[kind][way - 1] for name, (kind, way) in readings.items() if way and kind in shown}


def _shows_way(found: Evidence, kind: Kind) -> bool:
    return bool(_proven(found, kind) or found.counts[kind, Fit.EITHER])


def kind_of(found: Evidence) -> Kind:
    # Dates go first: digits such as 20240131 are dates as well only if --date-format says so.
    if found.known and found.fitting(Kind.DATE) == found.known:
        return Kind.DATE
    if found.padded and found.fitting(Kind.NUMERIC) == found.known:
        return Kind.CATEGORICAL
    return next((kind for kind in TYPED if 100 * found.fitting(kind) >= 99 * found.known), Kind.CATEGORICAL)


def _proven(found: Evidence, kind: Kind) -> set[Fit]:
    return {way for way in (Fit.FIRST, Fit.SECOND) if found.counts.get((kind, way))}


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
    first, second, flag = PHRASES[kind]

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
    if reading.way and (other := _proven(found, kind) - {reading.way}):
        raise TallyError(
            f"Column {name!r} has a {noun} with {PHRASES[kind][min(other) - 1]}{example(min(other))}, but the "
            f"rows above were read with {PHRASES[kind][reading.way - 1]}. Give {flag}."
        )
    if reading.way is None and (shown := found.examples.get((kind, Fit.EITHER))):
        raise TallyError(
            f"{where(shown.spot)}, column {name!r}: {shown.texts[0]!r} can be read with {first} or with "
            f"{second}, and no other cell tells which. Give {flag}."
        )
    check_units(name, found, kind)


def check_units(name: str, found: Evidence, kind: Kind) -> None:
    if kind == Kind.NUMERIC and 0 < found.percentages < found.fitting(kind):
        raise TallyError(
            f"Column {name!r} mixes percentages with plain numbers, and 20% is 0.2. Write them all one way, "
            "or name the column with --categorical or --ignore."
        )
    if kind == Kind.NUMERIC and len(found.currencies) > 1:
        raise TallyError(
            f"Column {name!r} mixes the currencies {listed(sorted(found.currencies))}. Convert them to one, "
            "or name the column with --categorical or --ignore."
        )


def remark(columns: Mapping[str, tuple[Evidence, Kind]], where: Callable[[Spot], str]) -> None:
    """Tell the user of inferred readings that they may not expect."""
    if short := [name for name, (found, kind) in columns.items() if kind == Kind.DATE and found.short_years]:
        notify(
            f"{f'Columns {listed(short)} have' if short[1:] else f'Column {short[0]!r} has'} two-digit years. They are "
            "taken to come last and to lie in 1969 to 2068; --date-format gives another order."
        )
    for kind in TYPED:
        mixed = {
            name: strays
            for name, (found, own) in columns.items()
            if own == Kind.CATEGORICAL
            and 2 * found.fitting(kind) > found.known
            and (strays := found.examples.get((kind, Fit.NEITHER)))
        }
        for names in [list(mixed)] if len(mixed) > MOST_TOLD_APART else [[name] for name in mixed]:
            texts = list(dict.fromkeys(text for name in names for text in mixed[name].texts))
            # A file has one or two words for a gap. Many words are codes.
            advice = " If that marks a gap, name it with --missing." * (len(texts) < EXAMPLES)
            said = (
                f"Columns {listed(names, 20)} are mostly {NOUNS[kind]}s, but are read as categorical because they "
                "also hold"
                if names[1:]
                else f"Column {names[0]!r} is mostly {NOUNS[kind]}s, but is read as categorical because it also holds"
            )
            notify(f"{said} {listed(texts)} ({where(mixed[names[0]].spot)}).{advice}")
