"""A table of sheets, whose column kinds are inferred from their cells.

Each chunk is parsed once, under the reading that it and the table's first rows suggest, and keeps its
evidence. Only if all the evidence together calls for another reading of a column is the table read again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import Batch, Cells, Kind, Labels, Numbers
from tallyml.data.readers.files import File
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import HEAD_ROWS, Hint, Sheet, as_shown, as_text
from tallyml.data.readers.survey import TYPED, Evidence, Fit, Reading, Spot, Survey, typed_evidence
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
from tallyml.data.series import cells_of, labels_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

AS_WRITTEN = (Kind.CATEGORICAL, Kind.DATE)


class Piece(NamedTuple):
    sheet: Sheet
    spot: Spot
    content: Any


class Parsed(NamedTuple):
    batch: Batch
    findings: Findings

    @property
    def nbytes(self) -> int:
        return self.batch.nbytes + (int(self.batch.kept.estimated_size()) if self.batch.kept is not None else 0)


Group = str | None
"""Files with one separator are taken for parts of one export, and so share their conventions."""
Findings = dict[Group, dict[str, Evidence]]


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
        findings = _findings(parsed)
        for group, found in findings.items():
            # The first rows are among the findings, but only as text do they leave examples.
            findings[group] = _added(
                found, {name: Evidence(examples=parsers[group].head[name].examples) for name in found}
            )
        totals: dict[str, Evidence] = reduce(_added, findings.values(), {})
        kinds = {name: given[name] or kind_of(found) for name, found in totals.items()}
        readings = {group: self._readings(found, kinds, group) for group, found in findings.items()}
        for name, kind in kinds.items():
            for group, found in findings.items():
                check(name, found[name], readings[group][name], given[name] is not None, self._where)
            check_units(name, totals[name], kind)
        for name, kind in kinds.items():
            if given[name] is None:
                remark(name, totals[name], Reading(kind), self._where)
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
            findings = _added_by_group(findings, _findings(_parsed(pieces, lookers)))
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
        head, hints = _first_look(first, number, self.options)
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
    return bool(Survey(pl.Series(typed, dtype=pl.String), options).gaps.all())


def _parsed(pieces: Blocks[Piece], parsers: dict[Group, Parser]) -> Blocks[Parsed]:
    return pieces.map(partial(_parse, parsers))


def _parse(parsers: dict[Group, Parser], piece: Piece) -> Parsed:
    return parsers[piece.sheet.separator].parse(piece)


def _findings(parsed: Blocks[Parsed]) -> Findings:
    return parsed.reduce(attrgetter("findings"), _added_by_group, "Reading") or {}


def _added_by_group(a: Findings, b: Findings) -> Findings:
    return {group: _added(a.get(group, {}), b.get(group, {})) for group in a | b}


def _first_look(sheet: Sheet, number: int, options: Options) -> tuple[dict[str, Evidence], dict[str, Hint]]:
    """The evidence of a sheet's first rows, and the columns that are plain numbers there."""
    start, length, frame = sheet.head()
    frame = _with_partition(frame.head(HEAD_ROWS), sheet.file)
    columns = {column.name: column for column in frame}
    texts = [column for column in columns.values() if column.dtype == pl.String]
    raw = pl.concat([pl.Series(dtype=pl.String), *texts]).rechunk()
    survey = Survey(raw, options)
    head = {name: typed_evidence(column) for name, column in columns.items() if column.dtype != pl.String}
    shape = (len(texts), frame.height)
    cells = np.arange(len(raw)).reshape(shape)
    gaps = survey.gaps[:-1].reshape(shape)
    whole, plain = (
        raw.str.strip_chars_start().cast(dtype, strict=False).is_not_null().to_numpy().reshape(shape)
        for dtype in (pl.Int64, pl.Float64)
    )
    hints = {}
    for index, column in enumerate(texts):
        found = head[column.name] = survey.evidence(cells[index], Spot(number, start, length))
        if not found.known or found.fitting(Kind.DATE) or not (plain[index] | gaps[index]).all():
            continue
        # Polars takes one spelling of a gap for each column.
        words = column.filter(gaps[index]).drop_nulls() if gaps[index].any() else ()
        gap = next((word for word in words if word.strip()), None)
        if (whole[index] | gaps[index]).all():
            hints[column.name] = Hint(pl.Int64, gap)
        elif found.counts[Kind.NUMERIC, Fit.FIRST] or options.decimal == ".":
            hints[column.name] = Hint(pl.Float64, gap)  # Only once the decimal point is beyond doubt.
    return head, hints


def _pieces(part: tuple[int, Sheet, Any]) -> Iterator[Piece]:
    number, sheet, own = part
    return (Piece(sheet, Spot(number, start, length), chunk) for start, length, chunk in sheet.chunks(own))


def _added(a: dict[str, Evidence], b: dict[str, Evidence]) -> dict[str, Evidence]:
    return a | b | {name: a[name] + b[name] for name in a.keys() & b.keys()}


def _serves(stored: Reading, final: Reading) -> bool:
    return stored.kind == final.kind and stored.way in (None, final.way)


def _with_partition(frame: pl.DataFrame, file: File) -> pl.DataFrame:
    extra = [pl.lit(value, pl.String).alias(key) for key, value in file.partition if key not in frame]
    return frame.with_columns(extra) if extra else frame


def _plain_integers(column: pl.Series) -> pl.Series:
    """Text as integers, which are quicker to read, if none has a zero in front that would be lost."""
    if column.dtype != pl.String or column.head(1).cast(pl.Int64, strict=False).has_nulls():
        return column
    whole = column.cast(pl.Int64, strict=False)
    if whole.null_count() > column.null_count():
        return column
    return whole if column.str.len_bytes().max() == 1 or whole.cast(pl.String).equals(column) else column


def _refuse_second_header(frame: pl.DataFrame, piece: Piece) -> None:
    header = piece.sheet.header
    if len(header) < 2 or set(frame.dtypes) != {pl.String}:
        return
    if not frame.to_series(-1).str.contains(header[-1], literal=True).any():
        return
    same = [
        as_text(column).fill_null("").str.strip_chars(" \t\N{BYTE ORDER MARK}") == cell
        for column, cell in zip(frame, header, strict=True)
    ]
    if len(rows := pl.select(pl.all_horizontal(same)).to_series().arg_true()):
        raise TallyError(
            f"{piece.sheet.where(piece.spot._replace(row=rows[0]))} repeats the header, as where files were joined. "
            "Remove it, or name the files themselves."
        )


@dataclass
class Parser:
    """Turns a chunk into a batch. It runs in tasks."""

    kinds: dict[str, Kind | None]
    keep: list[str]
    hints: dict[str, Hint]
    head: dict[str, Evidence]
    first: Sheet
    declared: dict[str, list[Any]]
    options: Options
    class_column: str | None
    exact: frozenset[str] | None
    settled: dict[str, Reading] | None = None

    def settled_as(self, readings: dict[str, Reading]) -> Parser:
        kinds: dict[str, Kind | None] = {name: reading.kind for name, reading in readings.items()}
        hints = {name: hint for name, hint in self.hints.items() if kinds.get(name) not in AS_WRITTEN}
        return replace(self, kinds=kinds, hints=hints, settled=readings)

    def parse(self, piece: Piece) -> Parsed:
        frame = piece.sheet.cells(piece.content, self.hints)
        _refuse_second_header(frame, piece)
        frame = _with_partition(frame, piece.sheet.file)
        columns = {column.name: column for column in frame}
        batch = Batch(frame.height, piece.spot[:2])
        if self.keep:
            batch.kept = pl.DataFrame([as_shown(columns[name]) for name in self.keep])
        # With a date format, digits may be dates.
        if self.class_column in self.kinds and not (self.kinds[self.class_column] or self.options.date_format):
            columns[self.class_column] = _plain_integers(columns[self.class_column])
        evidence: dict[str, Evidence] = {}
        texts: dict[str, Labels] = {}
        for name, kind in self.kinds.items():
            if columns[name].dtype == pl.String or kind in AS_WRITTEN:
                texts[name] = labels_of(as_text(columns[name]))
                continue
            numbers = self.options.with_gaps(columns[name])
            batch.columns[name] = cells_of(numbers, shrink=True)
            found = typed_evidence(numbers, parsed=piece.sheet.separator is not None)
            evidence[name] = replace(found, stored=frozenset([Reading(Kind.NUMERIC)]))
        if texts:
            self._read_texts(texts, piece, batch, evidence)
        batch.columns = {name: self._alike(name, batch.columns[name]) for name in self.kinds}
        return Parsed(batch, {piece.sheet.separator: {name: evidence[name] for name in self.kinds}})

    def _alike(self, name: str, cells: Cells) -> Cells:
        """Where a model has floats, a long integer is the nearest one, whether or not its chunk has decimals."""
        floats = self.exact is not None and name not in self.exact and self.kinds[name] == Kind.NUMERIC
        if floats and isinstance(cells, Numbers) and cells.values.dtype == np.int64:
            return Numbers(np.where(cells.gaps(), np.nan, cells.values))
        return cells

    def _read_texts(self, texts: dict[str, Labels], piece: Piece, batch: Batch, evidence: dict[str, Evidence]) -> None:
        survey = Survey(pl.concat([labels.values for labels in texts.values()]).rechunk(), self.options)
        sizes = [len(labels.values) for labels in texts.values()]
        starts = dict(zip(texts, np.cumsum([0, *sizes]).tolist(), strict=False))
        for name, labels in texts.items():
            if self.kinds[name] == Kind.CATEGORICAL:
                evidence[name] = Evidence()
            else:
                positions = np.where(labels.codes < 0, -1, labels.codes + np.intp(starts[name]))
                evidence[name] = survey.evidence(positions, piece.spot)
                # As numbers, the classes 01 and 1 would be one.
                evidence[name].padded = name == self.class_column and survey.padded(starts[name], len(labels.values))
        seen = _added(self.head, evidence)
        readings = self.settled or choose_readings(seen, self.kinds, piece.sheet.separator)
        where = partial(self._where, piece)
        for name, labels in texts.items():
            reading, found = readings[name], evidence[name]
            if self.settled:
                check(name, seen[name], reading, True, where)
            cells = survey.convert(labels.codes, starts[name], len(labels.values), reading, name in (self.exact or ()))
            if name in self.declared and isinstance(cells, Labels):
                self._check_declared(name, cells, piece)
            batch.columns[name] = cells
            if len(labels.values):
                # An open convention is read the first way until more is known.
                way = (reading.way or Fit.FIRST) if found.counts[reading.kind, Fit.EITHER] else None
                found.stored = frozenset([Reading(reading.kind, way)])

    def _where(self, piece: Piece, spot: Spot) -> str:
        return (piece.sheet if spot.sheet == piece.spot.sheet else self.first).where(spot)

    def _check_declared(self, name: str, labels: Labels, piece: Piece) -> None:
        strangers = (~labels.values.is_in(self.declared[name])).arg_true().to_numpy()
        if strangers.size:
            row = int(np.isin(labels.codes, strangers).argmax())
            raise TallyError(
                f"{piece.sheet.where(piece.spot._replace(row=row))}, column {name!r}: "
                f"{labels.values[int(labels.codes[row])]!r} is not among the declared values "
                f"{listed(self.declared[name])}. Declare it, or name it with --missing."
            )
