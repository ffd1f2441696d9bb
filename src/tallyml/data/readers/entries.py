"""What the kernels for ARFF and LIBSVM share: cutting a chunk's bytes into rows of (column, value) entries.

A kernel settles the plain cells. Any other it *puts off*: the text goes to a list, which Python reads in bulk. So
every rule about rare spellings, and every message, is written in Python.

A chunk ends in a line end, and no loop here goes past one. That is all that keeps the kernels within their data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.jit import as_int, inline
from tallyml.base.struct import F64, I32, U8, Struct
from tallyml.data.batch import FLOAT_EXACT
from tallyml.data.readers.chunks import Chunk, count_of, not_utf8

NEWLINE, TAB, RETURN, SPACE, PLUS, MINUS, POINT, ZERO, NINE, SMALL_E, LARGE_E = b"\n\t\r +-.09eE"
EXACT_TENS = np.array([float(10**power) for power in range(23)])
LAST_TEN = len(EXACT_TENS) - 1
HUGE = 10**17
"""A run of digits stops growing here, well short of overflow."""


class Scan(Struct):
    data: U8
    size: int
    tens: F64

    rows: int
    offsets: I32
    """Where each row starts in `data`."""
    starts: I32
    """Each row's first entry."""
    heads: F64
    """A number that belongs to the whole row: its weight or its label."""

    count: int
    columns: I32
    values: F64
    unsorted: int
    """Whether the columns of some row do not rise."""

    late_count: int
    late: I32
    """The entry of each cell that was put off, or ~row for a head."""
    late_size: int
    late_text: U8
    """Their text, a line each."""

    fault_at: int
    """What the message of a fault needs: an offset, a column or a count."""


@inline
def is_blank(byte: int) -> bool:
    return byte <= SPACE and (byte == SPACE or (TAB <= byte <= RETURN and byte != NEWLINE))


@inline
def after_blanks(data: U8, at: int) -> int:
    while is_blank(data[at]):
        at += 1
    return at


@inline
def next_line(data: U8, at: int) -> int:
    while data[at] != NEWLINE:
        at += 1
    return at + 1


@inline
def digits(data: U8, at: int, number: int) -> tuple[int, int]:
    """`number` with the digits from `at` on appended, and their end."""
    while ZERO <= data[at] <= NINE:
        if number < HUGE:
            number = 10 * number + as_int(data[at]) - ZERO
        at += 1
    return number, at


@inline
def _after_sign(data: U8, at: int) -> int:
    return at + 1 if data[at] == MINUS or data[at] == PLUS else at


@inline
def plain_number(scan: Scan, start: int) -> tuple[float, int]:
    """The number at `start` and its end. It is NaN unless it is sure to be the nearest float.

    If the digits and the power of ten are both exact as floats, one product or quotient rounds correctly (Clinger,
    "How to read floating point numbers accurately", 1990).
    """
    data = scan.data
    first = _after_sign(data, start)
    whole, at = digits(data, first, as_int(0))
    length, power = at - first, 0
    if data[at] == POINT:
        whole, end = digits(data, at + 1, whole)
        power = at + 1 - end
        length, at = length - power, end
    if length and (data[at] == SMALL_E or data[at] == LARGE_E):
        first = _after_sign(data, at + 1)
        exponent, end = digits(data, first, as_int(0))
        if end > first:
            power += -exponent if data[at + 1] == MINUS else exponent
            at = end
    if not length or whole > FLOAT_EXACT or abs(power) > LAST_TEN:
        return np.nan, at
    value = whole / scan.tens[-power] if power < 0 else whole * scan.tens[power]
    return value * (1.0 - 2.0 * (data[start] == MINUS)), at


@inline
def open_row(scan: Scan, at: int) -> None:
    scan.offsets[scan.rows] = at
    scan.starts[scan.rows] = scan.count
    scan.rows += 1


@inline
def add_entry(scan: Scan, column: int, value: float) -> None:
    count = scan.count
    scan.columns[count] = column
    scan.values[count] = value
    scan.count = count + 1


@inline
def put_off(scan: Scan, entry: int, start: int, end: int) -> None:
    text, data, size = scan.late_text, scan.data, scan.late_size
    for offset in range(end - start):
        text[size + offset] = data[start + offset]
    text[size + end - start] = NEWLINE
    scan.late_size = size + end - start + 1
    scan.late[scan.late_count] = entry
    scan.late_count += 1


class Entries:
    """A chunk's cells in row order, as a kernel left them. Those that it put off are for the caller to fill in."""

    def __init__(self, chunk: Chunk, cut: Callable[[Scan], int], marks: str) -> None:
        """`cut` gives 0 or a fault, which is in the last row. A row has at most one entry more than it has `marks`."""
        assert chunk.data.endswith(b"\n")
        data = np.frombuffer(chunk.data, np.uint8)
        lines = count_of(chunk.data, "\n")
        most = lines + sum(count_of(chunk.data, mark) for mark in marks)
        scan = Scan(
            data=data,
            size=len(data),
            tens=EXACT_TENS,
            offsets=np.empty(lines, np.int32),
            starts=np.empty(lines + 1, np.int32),
            heads=np.ones(lines),
            columns=np.empty(most, np.int32),
            values=np.empty(most),
            late=np.empty(most + lines, np.int32),
            late_text=np.empty(len(data) + 1, np.uint8),
        )
        self.chunk, self.fault, self.fault_at = chunk, cut(scan), scan.fault_at
        self.rows, self.unsorted = scan.rows, bool(scan.unsorted)
        scan.starts[scan.rows] = scan.count
        self.offsets, self.starts, self.heads = scan.offsets, scan.starts[: scan.rows + 1], scan.heads[: scan.rows]
        self.columns, self.values = scan.columns[: scan.count], scan.values[: scan.count]
        self.late, self._late_text = scan.late[: scan.late_count], scan.late_text[: scan.late_size]

    def row_of(self, entry: Any) -> Any:
        return np.where(entry < 0, ~entry, np.searchsorted(self.starts, entry, "right") - 1)

    def where(self, row: int) -> str:
        return self.chunk.source.where(self.chunk.start + int(self.offsets[row]))

    def text_at(self, offset: int, ends: str) -> str:
        """The start of what stands at an offset, for a message."""
        text = self.chunk.data[offset : offset + 60].decode(errors="replace")
        return text[: min((text + end).index(end, 1) for end in ends + "\r\n")]

    def late_cells(self) -> pl.Series:
        """The text of the cells that were put off."""
        data = self._late_text[:-1].tobytes()
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            row = self.row_of(self.late[data.count(b"\n", 0, error.start)])
            raise not_utf8(self.where(row)) from None
        return pl.Series([text]).str.split("\n").explode()

    def check_distinct(self) -> None:
        """Refuse a row that gives a column twice."""
        if not self.unsorted:
            return
        rows = self._entry_rows()
        order = np.lexsort((self.columns, rows))
        twice = order[1:][(np.diff(self.columns[order]) == 0) & (np.diff(rows[order]) == 0)]
        if twice.size:
            raise TallyError(f"{self.where(rows[twice[0]])} gives index {self.columns[twice[0]]} twice.")

    def sparse(self, width: int) -> Any:
        """A CSR array. It takes the entries over."""
        from scipy.sparse import csr_array

        matrix = csr_array((self.values, self.columns, self.starts), shape=(self.rows, width))
        if not self.values.all():
            matrix.eliminate_zeros()
        if self.unsorted:
            matrix.sort_indices()
        return matrix

    def dense(self, width: int) -> NDArray[np.float64]:
        if len(self.values) == self.rows * width and not self.unsorted:
            return self.values.reshape(self.rows, width)
        table = np.zeros((self.rows, width))
        table[self._entry_rows(), self.columns] = self.values
        return table

    def _entry_rows(self) -> NDArray[Any]:
        return np.repeat(np.arange(self.rows), np.diff(self.starts))
