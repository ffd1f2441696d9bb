"""Writing a table a frame at a time, as CSV, Parquet or a workbook."""

import datetime
import io
import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePath
from typing import Any, BinaryIO

import polars as pl

from tallyml.base.errors import TallyError
from tallyml.base.files import replacing, scratch_folder
from tallyml.base.text import print_bytes

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1
SHEET_WHOLE_NUMBER = 10**15
"""From here on a spreadsheet drops digits."""
FORMULA_MARKS = r"-+=@\x{FF0D}\x{FF0B}\x{FF1D}\x{FF20}"
FORMULA = rf"^\s*[{FORMULA_MARKS}]"
HARMLESS = r"^\s*(?:[-+]+|[=@]|[-+](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%?)\s*$"
# A spreadsheet that expects another separator would start a cell here.
INNER_FORMULA = r'([;\t])("*(?:[=@]\S|[-+][^\s;]*[(|!]))'
UNWRITTEN = (
    ".xls",
    ".xlsm",
    ".ods",
    ".json",
    ".jsonl",
    ".arff",
    ".arrow",
    ".feather",
    ".gz",
    ".bz2",
    ".xz",
    ".zst",
    ".zip",
)


def write_table(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None) -> int:
    """Write frames that share their columns, in the format of `path`'s suffix, and return the rows written.

    Without a path, CSV goes to standard output.
    """
    if path is None:
        return _write_csv(frames, print_bytes)
    suffix = PurePath(path).suffix.lower()
    if suffix in UNWRITTEN:
        raise TallyError(f"Cannot write {suffix} files. Name a .csv, .tsv, .parquet or .xlsx file.")
    with replacing(path) as file:
        if suffix in (".parquet", ".pq"):
            return _write_parquet(frames, file)
        if suffix == ".xlsx":
            return _write_workbook(frames, file)
        return _write_csv(frames, file.write, "\t" if suffix == ".tsv" else ",")


def _inert(text: pl.Expr) -> pl.Expr:
    """Text with an apostrophe before whatever a spreadsheet would run."""
    runs = text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)
    return pl.when(runs).then("'" + text).otherwise(text).str.replace_all(INNER_FORMULA, "$1'$2")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With only the types that a spreadsheet has."""
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise TallyError(f"Column {name!r} holds values of type {dtype}. Write it to a .parquet file.")
    return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String), pl.col(pl.Duration).dt.to_string("iso"))


def _write_csv(frames: Iterable[pl.DataFrame], write: Callable[[bytes], object], separator: str = ",") -> int:
    def put(frame: pl.DataFrame) -> None:
        # In a table of one column, a gap must not become a blank line.
        gap = '""' if frame.width == 1 else ""
        buffer = io.BytesIO()
        frame = frame.with_columns(_inert(pl.col(pl.String)).name.keep())
        frame.write_csv(buffer, include_header=False, separator=separator, null_value=gap)
        write(buffer.getvalue())

    rows = 0
    for number, frame in enumerate(frames):
        frame = _flat(frame)
        if number == 0:
            put(pl.DataFrame([frame.columns], orient="row"))
        put(frame)
        rows += frame.height
    return rows


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    import pyarrow.parquet as pq

    rows, writer = 0, None
    try:
        for frame in frames:
            table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            writer = writer or pq.ParquetWriter(file, table.schema, compression="zstd")
            writer.write_table(table.cast(writer.schema))
            rows += frame.height
    finally:
        if writer is not None:
            writer.close()
    if writer is None:
        pl.DataFrame().write_parquet(file)
    return rows


def _write_workbook(frames: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    import xlsxwriter

    rows = 0
    # Rows go to a scratch file as they come, which must go away after an error too.
    with scratch_folder() as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True})
        sheet = book.add_worksheet()
        formats: dict[type, Any] = {
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        }
        put = partial(_write_cell, sheet, formats)
        for number, frame in enumerate(frames):
            if rows + frame.height >= SHEET_ROWS or frame.width > SHEET_COLUMNS:
                raise TallyError(
                    f"A workbook holds at most {SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns, and this "
                    "table has more. Write a .csv or .parquet file."
                )
            for column, name in enumerate(frame.columns if number == 0 else ()):
                put(0, column, name)
            for values in _flat(frame).iter_rows():
                rows += 1
                for column, value in enumerate(values):
                    put(rows, column, value)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    return rows


def _write_cell(sheet: Any, formats: dict[type, Any], row: int, column: int, value: Any) -> None:
    if value is None or value != value:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif (isinstance(value, int) and abs(value) < SHEET_WHOLE_NUMBER) or (
        isinstance(value, float) and math.isfinite(value)
    ):
        sheet.write_number(row, column, value)
    elif type(value) in formats and value.year > 1900 and getattr(value, "tzinfo", None) is None:
        sheet.write_datetime(row, column, value, formats[type(value)])
    elif len(text := str(value)) > CELL_CHARACTERS:
        raise TallyError(
            f"Row {row + 1:,}, column {column + 1} has {len(text):,} characters, and a workbook's cell holds "
            f"{CELL_CHARACTERS:,}. Write a .csv or .parquet file."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy such text into the file as markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
