"""Turning a chunk of a sheet into a batch, and into evidence about its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Batch, Cells, Kind, Labels, Numbers
from tallyml.data.readers.evidence import Evidence, Fit, Reading, Spot, added, number_evidence
from tallyml.data.readers.files import File
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import HEAD_ROWS, Hint, Sheet, as_shown, as_text
from tallyml.data.readers.survey import Survey
from tallyml.data.readers.totals import LastRows, last_row, total_at
from tallyml.data.readers.verdicts import check, choose_readings
from tallyml.data.series import cells_of

AS_WRITTEN = (Kind.CATEGORICAL, Kind.DATE)
AS_NUMBERS = frozenset([Reading(Kind.NUMERIC)])

Group = str | None
"""Files with one separator are taken for parts of one export, and so share their conventions."""
Findings = dict[Group, dict[str, Evidence]]


class Piece(NamedTuple):
    sheet: Sheet
    spot: Spot
    content: Any


class Parsed(NamedTuple):
    batch: Batch
    findings: Findings
    last: LastRows

    @property
    def nbytes(self) -> int:
        return self.batch.nbytes + (int(self.batch.kept.estimated_size()) if self.batch.kept is not None else 0)


def first_look(
    sheet: Sheet, number: int, options: Options, totals: bool
) -> tuple[dict[str, Evidence], dict[str, Hint]]:
    """The evidence of a sheet's first rows, and the columns that are plain numbers there.

    `totals` says that a row of totals may yet be skipped, and so must have no say.
    """
    start, length, frame = sheet.head()
    frame = frame.head(HEAD_ROWS)
    frame = _with_partition(frame[: total_at(frame)] if totals else frame, sheet.file)
    texts = [column for column in frame if column.dtype == pl.String]
    survey = Survey(texts, options)
    head = {column.name: _typed(column, False)[1] for column in frame if column.dtype != pl.String}
    bare = survey.written.str.strip_chars_start()
    whole, plain = (
        (bare.cast(dtype, strict=False).is_not_null().to_numpy() | survey.gaps)[survey.cells].all(1)
        for dtype in (pl.Int64, pl.Float64)
    )
    worded = survey.gaps & (bare != "").fill_null(False).to_numpy()
    with_words = worded[survey.cells].any(1).tolist()
    hints = {}
    for index, found in enumerate(survey.evidence(range(len(texts)), Spot(number, start, length))):
        column, cells = texts[index], survey.cells[index]
        head[column.name] = found
        if not found.known or not plain[index] or found.fitting(Kind.DATE):
            continue
        # Polars takes one spelling of a gap for each column.
        gap = survey.written[int(cells[worded[cells]][0])] if with_words[index] else None
        if whole[index]:
            hints[column.name] = Hint(pl.Int64, gap)
        elif found.counts[Kind.NUMERIC, Fit.FIRST] or options.decimal == ".":
            hints[column.name] = Hint(pl.Float64, gap)  # Only once the decimal point is beyond doubt.
    return head, hints


def _typed(numbers: pl.Series, parsed: bool) -> tuple[Cells, Evidence]:
    """A column that came as numbers, whether stored so or `parsed` from text."""
    cells = cells_of(numbers, shrink=True)
    return cells, number_evidence(
        len(numbers) - int(np.count_nonzero(cells.gaps())), parsed and numbers.dtype.is_float()
    )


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
    if len(header) < 2 or any(column.dtype != pl.String for column in frame):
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
    """It runs in tasks."""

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
    totals: Sequence[Spot] = ()
    """Rows to skip, each with the rest of its chunk."""

    def settled_as(self, readings: dict[str, Reading]) -> Parser:
        kinds: dict[str, Kind | None] = {name: reading.kind for name, reading in readings.items()}
        hints = {name: hint for name, hint in self.hints.items() if kinds.get(name) not in AS_WRITTEN}
        return replace(self, kinds=kinds, hints=hints, settled=readings)

    def parse(self, piece: Piece) -> Parsed:
        frame = piece.sheet.cells(piece.content, self.hints)
        _refuse_second_header(frame, piece)
        for spot in self.totals:
            if spot == piece.spot._replace(row=spot.row):
                frame = frame.head(spot.row)
        total = None if self.settled else total_at(frame)
        frame = _with_partition(frame, piece.sheet.file)
        columns = {column.name: column for column in frame}
        batch = Batch(frame.height, piece.spot[:2])
        if self.keep:
            batch.kept = pl.DataFrame([as_shown(columns[name]) for name in self.keep])
        # With a date format, digits may be dates.
        if self.class_column in self.kinds and not (self.kinds[self.class_column] or self.options.date_format):
            columns[self.class_column] = _plain_integers(columns[self.class_column])
        evidence: dict[str, Evidence] = {}
        texts: dict[str, pl.Series] = {}
        for name, kind in self.kinds.items():
            if columns[name].dtype == pl.String or kind in AS_WRITTEN:
                texts[name] = as_text(columns[name])
            else:
                numbers = self.options.with_gaps(columns[name])
                batch.columns[name], evidence[name] = _typed(numbers, piece.sheet.separator is not None)
                evidence[name].stored = AS_NUMBERS
        if texts:
            self._read_texts(texts, piece, batch, evidence)
        batch.columns = {name: self._alike(name, batch.columns[name]) for name in self.kinds}
        findings = {piece.sheet.separator: {name: evidence[name] for name in self.kinds}}
        return Parsed(batch, findings, {} if self.settled else last_row(total, batch, piece.spot))

    def _alike(self, name: str, cells: Cells) -> Cells:
        """Where a model has floats, a long integer is the nearest one, whether or not its chunk has decimals."""
        floats = self.exact is not None and name not in self.exact and self.kinds[name] == Kind.NUMERIC
        if floats and isinstance(cells, Numbers) and cells.values.dtype == np.int64:
            return Numbers(np.where(cells.gaps(), np.nan, cells.values))
        return cells

    def _read_texts(
        self, texts: dict[str, pl.Series], piece: Piece, batch: Batch, evidence: dict[str, Evidence]
    ) -> None:
        survey = Survey(list(texts.values()), self.options)
        evidence |= {name: Evidence() for name in texts if self.kinds[name] == Kind.CATEGORICAL}
        judged = {name: index for index, name in enumerate(texts) if name not in evidence}
        evidence |= zip(judged, survey.evidence(list(judged.values()), piece.spot), strict=True)
        if self.class_column in judged:  # As numbers, the classes 01 and 1 would be one.
            evidence[self.class_column].padded = survey.padded(judged[self.class_column])
        seen = added(self.head, evidence)
        readings = self.settled or choose_readings(seen, self.kinds, piece.sheet.separator)
        where = partial(self._where, piece)
        for index, (name, column) in enumerate(texts.items()):
            reading, found = readings[name], evidence[name]
            if self.settled:
                check(name, seen[name], reading, True, where)
            cells = batch.columns[name] = survey.convert(index, reading, name in (self.exact or ()))
            if name in self.declared and isinstance(cells, Labels):
                self._check_declared(name, cells, piece)
            if column.count():
                # An open convention is read the first way until more is known.
                way = (reading.way or Fit.FIRST) if found.counts[reading.kind, Fit.EITHER] else None
                found.stored = frozenset([Reading(reading.kind, way)])

    def _where(self, piece: Piece, spot: Spot) -> str:
        return (piece.sheet if spot.sheet == piece.spot.sheet else self.first).where(spot)

    def _check_declared(self, name: str, labels: Labels, piece: Piece) -> None:
        values, declared = labels.listed(), set(self.declared[name])
        if strangers := [code for code, value in enumerate(values) if value not in declared]:
            row = int(np.isin(labels.codes, strangers).argmax())
            raise TallyError(
                f"{piece.sheet.where(piece.spot._replace(row=row))}, column {name!r}: "
                f"{values[labels.codes[row]]!r} is not among the declared values "
                f"{listed(self.declared[name])}. Declare it, or name it with --missing."
            )
