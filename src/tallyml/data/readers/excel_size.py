"""Refusing a workbook that would not fit in memory, before it is parsed.

The parser holds a sheet as a full rectangle, from the first cell to the furthest that has a value. If it cannot get
the memory for that, it aborts the process.
"""

import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import IO

from tallyml.base.errors import TallyError
from tallyml.data.readers.files import File

MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 25_000_000
ADVICE = "A workbook can only be read whole, so save the table as CSV or Parquet."

DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,9})"')
# A cell that has only a format closes its own tag.
FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,9})"[^<>]*+(?<!/)><(?!/)')


def checked_content(file: File) -> bytes:
    _check_bytes(file, file.size)
    with file.unpacked() as stream:
        content = stream.read(MAX_WORKBOOK_BYTES + 1 if file.packing else file.size)
    _check_bytes(file, len(content))
    # The old .xls is no zip archive, and its sheets are small. Damage is for the parser to name.
    with (
        suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        zipfile.ZipFile(io.BytesIO(content)) as book,
    ):
        _check_bytes(file, sum(part.file_size for part in book.infolist()))
        for name in book.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with book.open(name) as sheet:
                    _check_cells(file, sheet)
    return content


def _check_bytes(file: File, size: int) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise TallyError(f"Unpacked, {file} is past the limit of {MAX_WORKBOOK_BYTES >> 20:,} MB. {ADVICE}")


def _check_cells(file: File, sheet: IO[bytes]) -> None:
    text = sheet.read(2**12)
    # The size that a sheet states also covers cells that have only a format, so it can acquit but not convict.
    # Programs that write row by row may state A1:A1, as they do not know it yet.
    if (stated := DIMENSION.search(text)) and 1 < _column_number(stated[1]) * int(stated[2]) <= MAX_SHEET_CELLS:
        return
    last_column, last_row = b"A", 1
    while text:
        if cells := FILLED_CELL.findall(text):
            last_column = max(last_column, *{column for column, _ in cells}, key=_column_number)
            last_row = max(last_row, int(cells[-1][1]))
        if _column_number(last_column) * last_row > MAX_SHEET_CELLS:
            raise TallyError(
                f"A sheet of {file} reaches column {last_column.decode()} and row {last_row:,}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Clear any stray cell far from the table. {ADVICE}"
            )
        more = sheet.read(2**20)
        text = more and text[-256:] + more


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
