"""Excel and OpenDocument workbooks."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import fastexcel
import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.readers.evidence import Spot
from tallyml.data.readers.excel_size import checked_content
from tallyml.data.readers.files import File
from tallyml.data.readers.layout import ROWS_JUDGED, find_layout
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import BATCH_ROWS, HEAD_ROWS, Hint, Sheet, as_text
from tallyml.data.readers.spellings import marked

# It logs a warning for each empty column, which Python would print for want of a handler.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())
# A time of day is stored as a moment of the day before the first.
DAY_ZERO = r"^1899-12-3[01] ([0-9]{2}:)"


@dataclass(kw_only=True)
class Worksheet(Sheet):
    """It can only be read whole, so it is held in memory."""

    frame: pl.DataFrame
    place: str
    rows: pl.Series
    """Each row's number, which follows `place` in a message."""
    above: Sequence[int] = (0,)
    """The numbers of the header's row, or 0, and of the notes' rows."""

    def every_row(self, with_notes: bool) -> Worksheet:
        frame, rows, first = self.frame, self.rows.cast(pl.Int64), self.above[-1] + 1
        if self.notes and with_notes:
            notes = pl.DataFrame([row[: frame.width] for row in self.notes.rows], frame.columns, orient="row")
            texts = [marked(as_text(own), own.is_not_null()) if own.dtype.is_numeric() else own for own in frame]
            frame = pl.concat([notes, pl.DataFrame(texts)])
            rows, first = pl.concat([pl.Series(self.above[1:]), rows]), self.above[0] + 1
        numbers = pl.int_range(first, rows[-1] + 1 if len(rows) else first, eager=True)
        if len(numbers) > len(rows):
            positions = pl.repeat(None, len(numbers), dtype=pl.UInt32, eager=True)
            frame = frame.select(pl.all().gather(positions.scatter(rows - first, range(len(rows)))))
        return replace(self, frame=frame, rows=numbers, notes=None if with_notes else self.notes)

    def parts(self, size: int) -> list[int]:
        return [max(1, min(BATCH_ROWS, size // (4 * self.frame.width)))]

    def chunks(self, part: int) -> Iterator[tuple[int, int, pl.DataFrame]]:
        return ((start, part, self.frame.slice(start, part)) for start in range(0, self.frame.height, part))

    def cells(self, chunk: pl.DataFrame, hints: Mapping[str, Hint]) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, chunk, strict=True)))

    def head(self) -> tuple[int, int, pl.DataFrame]:
        return 0, HEAD_ROWS, self.frame.head(HEAD_ROWS)

    def where(self, spot: Spot) -> str:
        return f"{self.place} {self.rows[spot.start + spot.row]:,}"


def read_workbook(file: File, options: Options) -> Worksheet:
    content = checked_content(file)
    try:
        return _table(file, fastexcel.read_excel(content), options)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise TallyError(
            f"Cannot read {file} as a workbook ({reason}). Remove any password; if it is text, give --format csv."
        ) from error


def _load(book: fastexcel.ExcelReader, name: str, skip: int = 0, **how: Any) -> fastexcel.ExcelSheet:
    sheet: fastexcel.ExcelSheet = book.load_sheet(name, header_row=None, skip_rows=skip, **how)
    return sheet


def _chosen(file: File, book: fastexcel.ExcelReader, asked: str | int | None) -> fastexcel.ExcelSheet:
    names = book.sheet_names
    if asked is not None:
        known = {str(place): name for place, name in enumerate(names, 1)}
        known |= {name.casefold(): name for name in names}
        if str(asked).casefold() not in known:
            raise TallyError(f"{file} has no sheet {asked!r}. Its sheets are {listed(names, 20)}.")
        return _load(book, known[str(asked).casefold()], dtypes="string")
    filled = []
    for name in names:
        sheet = _load(book, name, dtypes="string")
        if sheet.height and sheet.visible == "visible":
            filled.append(sheet)
            if sheet.height > 1 and sheet.width > 1:
                break
    else:
        filled = filled[:1]  # No sheet is wider than a cover page.
    if not filled:
        raise TallyError(f"{file} is empty.")
    sheet = filled[-1]
    if len(names) > 1:
        notify(f"Reading the sheet {sheet.name!r} of {file}, which has {listed(names)}. --sheet picks another.")
    return sheet


def _table(file: File, book: fastexcel.ExcelReader, options: Options) -> Worksheet:
    sheet = _chosen(file, book, options.sheet)
    place = f"{file}, sheet {sheet.name!r}, row"
    text = sheet.to_polars()
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    filled = text.select(~blank).to_series().arg_true() if text.width else pl.Series(dtype=pl.UInt32)
    first = [[cell or "" for cell in row] for row in text[filled[:ROWS_JUDGED]].rows()]
    # A column without a name may get its first value anywhere.
    used = max((index + 1 for index, column in enumerate(text) if column.count()), default=0)
    layout = find_layout(file, first, options, lambda row: f"{place} {filled[row] + 1}", used)
    skip = filled[layout.skip - 1] + 1 if layout.skip else 0
    columns = _exact(book, sheet.name, skip, text.slice(skip)) if skip < text.height else text.clear().get_columns()
    rows = filled[layout.skip :]
    frame = pl.DataFrame(dict(zip(layout.names, columns, strict=False)))[rows - skip]
    notes = len(layout.notes.rows) if layout.notes else 0
    return Worksheet(
        file=file,
        names=layout.names,
        named=layout.named,
        header=layout.header,
        notes=layout.notes,
        frame=frame,
        place=place,
        rows=rows + 1,
        above=(filled[layout.skip - 1 - notes : layout.skip] + 1).to_list() if layout.skip else [0],
    )


def _exact(book: fastexcel.ExcelReader, name: str, skip: int, text: pl.DataFrame) -> list[pl.Series]:
    """The columns with their numbers in full. As text, fastexcel rounds them to nine decimals."""
    typed = _load(book, name, skip, schema_sample_rows=None, dtypes=None).to_polars()
    floats = stored = None
    columns = []
    for index, (written, guessed) in enumerate(zip(text, typed, strict=True)):
        written = written.str.replace(DAY_ZERO, "$1")
        shown = written.cast(pl.Float64, strict=False)
        if guessed.dtype.is_numeric() and guessed.count() == shown.count() == written.count():
            whole = guessed.cast(pl.Int64, strict=False)
            exact = whole.count() == guessed.count() and (whole == guessed).all() and (guessed.abs() < 1e15).all()
            columns.append(whole if exact else guessed)
        elif shown.count():
            if floats is None or stored is None:
                # Text such as "1.234" also loads as a float, but only a stored number loads as a boolean.
                floats, stored = (_load(book, name, skip, dtypes=dtype).to_polars() for dtype in ("float", "boolean"))
            full = floats.to_series(index)
            whole = pl.select(pl.when(shown != full).then(as_text(full)).otherwise(written)).to_series()
            columns.append(marked(whole, shown.is_not_null() & stored.to_series(index).is_not_null()))
        else:
            columns.append(written)
    return columns
