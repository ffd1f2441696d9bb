"""A table of sheets, whose column kinds are inferred from their cells.

Each chunk is parsed once, under the reading that it and the table's first rows suggest, and keeps its
evidence. Only if all the evidence together calls for another reading of a column is the table read again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any

import polars as pl

from tallyml.base.errors import notify
from tallyml.data.batch import Batch, Kind
from tallyml.data.readers.evidence import TYPED, Evidence, Fit, Reading, Spot, added, earliest
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheet_parser import AS_WRITTEN, Findings, Group, Parsed, Parser, Piece, first_look
from tallyml.data.readers.sheets import Hint, Sheet
from tallyml.data.readers.survey import Survey
from tallyml.data.readers.totals import LastRows, later, totals_rows
from tallyml.data.readers.verdicts import (
    as_trained,
    check,
    check_units,
    choose_readings,
    in_doubt,
    kind_of,
    remark,
    shown_ways,
    way_named,
)
from tallyml.data.schema import WAYS, Column, Conventions
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine


@dataclass(kw_only=True, eq=False)
class SheetTable(Table):
    sheets: list[Sheet]
    options: Options
    class_column: str | None = None
    trained: dict[str, Fit | None] = field(default_factory=dict)
    """At prediction, the way in which training read each column."""
    exact: frozenset[str] | None = None
    """At prediction, the columns of numbers that the model compares as integers."""

    def for_training(self, target: str | None) -> SheetTable:
        return replace(self, class_column=target, conventions=replace(self.conventions, ways={}))

    def for_prediction(self, features: Mapping[str, Column], trained: Conventions) -> SheetTable:
        options = self.options.after(trained)
        return replace(
            self,
            sheets=[sheet.every_row(_notes_are_data(sheet, features, options)) for sheet in self.sheets],
            options=options,
            trained={name: way_named(trained.ways.get(own.name), own.kind) for name, own in features.items()},
            exact=frozenset(name for name, own in features.items() if own.wide_integer and own.kind == Kind.NUMERIC),
        )

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        for sheet in self.sheets:
            if sheet.notes:
                notify(sheet.notes.notice)
        given = self.sheets[0].kinds | dict.fromkeys(self.categorical, Kind.CATEGORICAL)
        kinds = {name: kind or given.get(name) for name, kind in wanted.items()}
        parts = [
            (number, sheet, part)
            for number, sheet in enumerate(self.sheets)
            for part in sheet.parts(engine.block_bytes)
        ]
        pieces = engine.read(parts, _pieces)
        firsts = {sheet.separator: number for number, sheet in reversed(list(enumerate(self.sheets)))}
        parsers = {group: self._parser(number, kinds, keep) for group, number in firsts.items()}
        if None in kinds.values():
            return self._inferred(pieces, parsers, kinds)
        batches = _parsed(pieces, self._settled(pieces, parsers, kinds)).map(attrgetter("batch"))
        return batches.cache() if None in wanted.values() else batches

    def _inferred(
        self, pieces: Blocks[Piece], parsers: dict[Group, Parser], given: dict[str, Kind | None]
    ) -> Blocks[Batch]:
        parsed = _parsed(pieces, parsers).cache()
        findings, last = _findings(parsed)
        if spots := totals_rows(last, parsed.map(attrgetter("batch")), self._where):
            parsed.release()
            parsers = {group: replace(parser, totals=spots) for group, parser in parsers.items()}
            parsed = _parsed(pieces, parsers).cache()
            findings, _ = _findings(parsed)
        for group, found in findings.items():
            # The first rows are among the findings, but only as text do they leave examples.
            for name, own in found.items():
                own.examples = earliest(own.examples, parsers[group].head[name].examples)
        totals: dict[str, Evidence] = reduce(added, findings.values(), {})
        kinds = {name: given[name] or kind_of(found) for name, found in totals.items()}
        readings = {group: self._readings(found, kinds, group) for group, found in findings.items()}
        for name, kind in kinds.items():
            for group, found in findings.items():
                check(name, found[name], readings[group][name], given[name] is not None, self._where)
            check_units(name, totals[name], kind)
        remark({name: (totals[name], kind) for name, kind in kinds.items() if given[name] is None}, self._where)
        self._remember(findings, readings, kinds)
        if all(
            _serves(stored, readings[group][name])
            for group, found in findings.items()
            for name in found
            for stored in found[name].stored
        ):
            return parsed.map(attrgetter("batch"))
        parsed.release()
        settled = {group: parsers[group].settled_as(own) for group, own in readings.items()}
        return _parsed(pieces, parsers | settled).map(attrgetter("batch")).cache()

    def _settled(
        self, pieces: Blocks[Piece], parsers: dict[Group, Parser], kinds: dict[str, Kind | None]
    ) -> dict[Group, Parser]:
        """Parsers with one way for each column, fixed before the first chunk so that no chunk has a say."""
        findings = {group: parser.head for group, parser in parsers.items()}
        doubtful = {
            name: kinds[name]
            for group, found in findings.items()
            for name, reading in choose_readings(found, kinds, group).items()
            if name in kinds and in_doubt(found[name], reading, self._trained(name, reading.kind))
        }
        if doubtful:
            lookers = {group: replace(parser, kinds=doubtful, keep=[]) for group, parser in parsers.items()}
            findings = _added_by_group(findings, _findings(_parsed(pieces, lookers))[0])
        readings = {group: self._readings(found, kinds, group) for group, found in findings.items()}
        if self.class_column is not None:
            self._remember(findings, readings, kinds)
        return {group: parser.settled_as(readings[group]) for group, parser in parsers.items()}

    def _readings(
        self, found: dict[str, Evidence], kinds: Mapping[str, Kind | None], group: Group
    ) -> dict[str, Reading]:
        own = choose_readings(found, kinds, group)
        for name in filter(self.trained.__contains__, kinds):
            own[name] = as_trained(name, found[name], own[name], self._trained(name, own[name].kind), group)
        return {name: own[name] for name in kinds}

    def _trained(self, name: str, kind: Kind) -> Fit | None:
        """Training's way, unless a flag overrules it."""
        flag = self.options.decimal if kind == Kind.NUMERIC else self.options.date_format
        return None if flag else self.trained.get(name)

    def _remember(
        self, findings: Findings, readings: dict[Group, dict[str, Reading]], kinds: Mapping[str, Kind | None]
    ) -> None:
        shown = [shown_ways(found, readings[group]) for group, found in findings.items()]
        for name, kind in kinds.items():
            ways = {own[name] for own in shown if name in own}
            if kind == Kind.NUMERIC and self.options.decimal:
                ways = {WAYS[kind][self.options.decimal == ","]}
            if len(ways) == 1:
                self.conventions.ways[name] = ways.pop()

    def _where(self, spot: Spot) -> str:
        return self.sheets[spot.sheet].where(spot)

    def _parser(self, number: int, kinds: dict[str, Kind | None], keep: Sequence[str]) -> Parser:
        first = self.sheets[number]
        head, hints = first_look(first, number, self.options, None in kinds.values())
        written = {*keep, self.class_column, *(name for name, kind in kinds.items() if kind in AS_WRITTEN)}
        hints = {name: hint for name, hint in hints.items() if name not in written}
        for name in self.exact or ():
            if name not in hints or hints[name].dtype != pl.Int64:
                hints[name] = Hint(pl.String, None)
        return Parser(kinds, list(keep), hints, head, first, self.declared, self.options, self.class_column, self.exact)


def _notes_are_data(sheet: Sheet, features: Mapping[str, Column], options: Options) -> bool:
    """Whether the model can read the rows that were taken for units: their words are its categories or gaps."""
    if sheet.notes is None:
        return False
    typed = [
        cell
        for row in sheet.notes.rows
        for name, cell in zip(sheet.names, row, strict=False)
        if name in features and features[name].kind in TYPED
    ]
    return bool(Survey([pl.Series(typed, dtype=pl.String)], options).gaps.all())


def _parsed(pieces: Blocks[Piece], parsers: dict[Group, Parser]) -> Blocks[Parsed]:
    return pieces.map(partial(_parse, parsers))


def _parse(parsers: dict[Group, Parser], piece: Piece) -> Parsed:
    return parsers[piece.sheet.separator].parse(piece)


def _findings(parsed: Blocks[Parsed]) -> tuple[Findings, LastRows]:
    return parsed.reduce(attrgetter("findings", "last"), _merged, "Reading") or ({}, {})


def _merged(a: tuple[Findings, LastRows], b: tuple[Findings, LastRows]) -> tuple[Findings, LastRows]:
    return _added_by_group(a[0], b[0]), later(a[1], b[1])


def _added_by_group(a: Findings, b: Findings) -> Findings:
    return {group: added(a.get(group, {}), b.get(group, {})) for group in a | b}


def _pieces(part: tuple[int, Sheet, Any]) -> Iterator[Piece]:
    number, sheet, own = part
    return (Piece(sheet, Spot(number, start, length), chunk) for start, length, chunk in sheet.chunks(own))


def _serves(stored: Reading, final: Reading) -> bool:
    return stored.kind == final.kind and stored.way in (None, final.way)
