"""A table of sheets, whose column kinds are inferred from their cells.

Each chunk is parsed once, under the reading that it and the table's first rows suggest, and keeps its
evidence. Only if all the evidence together calls for another reading of a column is the table read again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Batch, Kind, Labels
from tallyml.data.readers.files import File
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import HEAD_ROWS, Hint, Sheet, as_text
from tallyml.data.readers.survey import Evidence, Fit, Reading, Spot, Survey, typed_evidence
from tallyml.data.readers.verdicts import check, choose_readings, remark
from tallyml.data.series import cells_of, labels_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine


class Piece(NamedTuple):
    sheet: Sheet
    spot: Spot
    content: Any


class Parsed(NamedTuple):
    batch: Batch
    evidence: dict[str, Evidence]

    @property
    def nbytes(self) -> int:
        return self.batch.nbytes + (int(self.batch.kept.estimated_size()) if self.batch.kept is not None else 0)


@dataclass(kw_only=True, eq=False)
class SheetTable(Table):
    sheets: list[Sheet]
    options: Options

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        given = self.sheets[0].kinds | dict.fromkeys(self.categorical, Kind.CATEGORICAL)
        kinds = {name: kind or given.get(name) for name, kind in wanted.items()}
        parser = self._parser(kinds, keep)
        parts = [
            (number, sheet, part)
            for number, sheet in enumerate(self.sheets)
            for part in sheet.parts(engine.block_bytes)
        ]
        pieces = engine.read(parts, _pieces)
        if None not in kinds.values():
            batches = pieces.map(parser.parse).map(attrgetter("batch"))
            return batches.cache() if None in wanted.values() else batches
        parsed = pieces.map(parser.parse).cache()
        totals = parsed.reduce(attrgetter("evidence"), _added, "Reading") or {}
        # The first rows are among the totals, but only as text do they leave examples.
        totals = _added(totals, {name: Evidence(examples=parser.head[name].examples) for name in totals})
        readings = choose_readings(totals, kinds, self.sheets[0].separator)
        for name, found in totals.items():
            check(name, found, readings[name], kinds[name] is not None, self._where)
        for name, found in totals.items():
            if kinds[name] is None:
                remark(name, found, readings[name], self._where)
        if all(_serves(stored, readings[name]) for name, found in totals.items() for stored in found.stored):
            return parsed.map(attrgetter("batch"))
        parsed.release()
        settled = self._parser(kinds | {name: reading.kind for name, reading in readings.items()}, keep)
        return pieces.map(replace(settled, settled=readings).parse).map(attrgetter("batch")).cache()

    def _where(self, spot: Spot) -> str:
        return self.sheets[spot.sheet].where(spot)

    def _parser(self, kinds: dict[str, Kind | None], keep: Sequence[str]) -> Parser:
        first = self.sheets[0]
        head, hints = _first_look(first, self.options)
        written = {*keep, *(name for name, kind in kinds.items() if kind in (Kind.CATEGORICAL, Kind.DATE))}
        hints = {name: hint for name, hint in hints.items() if name not in written}
        return Parser(kinds, list(keep), hints, head, first, self.declared, self.options)


def _first_look(sheet: Sheet, options: Options) -> tuple[dict[str, Evidence], dict[str, Hint]]:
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
        found = head[column.name] = survey.evidence(cells[index], Spot(0, start, length))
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
    settled: dict[str, Reading] | None = None

    def parse(self, piece: Piece) -> Parsed:
        frame = _with_partition(piece.sheet.cells(piece.content, self.hints), piece.sheet.file)
        columns = {column.name: column for column in frame}
        batch = Batch(frame.height, piece.spot[:2])
        if self.keep:
            batch.kept = pl.DataFrame([as_text(columns[name]) for name in self.keep])
        evidence: dict[str, Evidence] = {}
        texts: dict[str, Labels] = {}
        for name, kind in self.kinds.items():
            if columns[name].dtype == pl.String or kind in (Kind.CATEGORICAL, Kind.DATE):
                texts[name] = labels_of(as_text(columns[name]))
                continue
            numbers = self.options.with_gaps(columns[name])
            batch.columns[name] = cells_of(numbers, shrink=True)
            evidence[name] = replace(typed_evidence(numbers), stored=frozenset([Reading(Kind.NUMERIC)]))
        if texts:
            self._read_texts(texts, piece, batch, evidence)
        batch.columns = {name: batch.columns[name] for name in self.kinds}
        return Parsed(batch, {name: evidence[name] for name in self.kinds})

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
        seen = _added(self.head, evidence)
        readings = self.settled or choose_readings(seen, self.kinds, piece.sheet.separator)
        where = partial(self._where, piece)
        for name, labels in texts.items():
            reading, found = readings[name], evidence[name]
            if None not in self.kinds.values():
                check(name, seen[name], reading, True, where)
            cells = survey.convert(labels.codes, starts[name], len(labels.values), reading)
            if name in self.declared and isinstance(cells, Labels):
                self._check_declared(name, cells, piece)
            batch.columns[name] = cells
            if len(labels.values):
                # An open convention is read the first way until more is known.
                way = (reading.way or Fit.FIRST) if found.counts[reading.kind, Fit.EITHER] else None
                found.stored = frozenset([Reading(reading.kind, way)])

    def _where(self, piece: Piece, spot: Spot) -> str:
        return (piece.sheet if spot.sheet else self.first).where(spot)

    def _check_declared(self, name: str, labels: Labels, piece: Piece) -> None:
        strangers = (~labels.values.is_in(self.declared[name])).arg_true().to_numpy()
        if strangers.size:
            row = int(np.isin(labels.codes, strangers).argmax())
            raise TallyError(
                f"{piece.sheet.where(piece.spot._replace(row=row))}, column {name!r}: "
                f"{labels.values[int(labels.codes[row])]!r} is not among the declared values "
                f"{listed(self.declared[name])}. Declare it, or name it with --missing."
            )
