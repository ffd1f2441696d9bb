"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import logging
from typing import Any

import fastexcel
import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.readers.files import File
from tallyml.data.readers.layout import ROWS_JUDGED, find_layout
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import Held, as_text
from tallyml.data.readers.spellings import marked

# It logs a warning for each empty column, which Python would print for want of a handler.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())
# A time of day is stored as a moment of the day before the first.
DAY_ZERO = r"^1899-12-3[01] ([0-9]{2}:)"


def read_workbook(file: File, options: Options) -> Held:
    with file.unpacked() as stream:
        content = stream.read()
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


def _table(file: File, book: fastexcel.ExcelReader, options: Options) -> Held:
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
    return Held(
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
