"""The kernel that cuts ARFF rows into entries. It reads plain numbers and looks nominal values up."""

from collections.abc import Sequence

import numpy as np

from tallyml.base.jit import as_bool, as_int, inline, kernel, step
from tallyml.base.struct import F64, I32, U8, Struct
from tallyml.data.readers.entries import (
    NEWLINE,
    Scan,
    add_entry,
    after_blanks,
    digits,
    is_blank,
    next_line,
    open_row,
    plain_number,
    put_off,
)

COMMA, PERCENT, OPEN, CLOSE, SINGLE, DOUBLE, BACKSLASH, QUESTION, SMALL_A = b",%{}'\"\\?a"
# A column's type is one of these, or else the number of its list of nominal values.
NUMERIC, OTHER = -1, -2
# Faults.
WRONG_COUNT, WRONG_QUOTES, WRONG_INDEX, UNCLOSED, GOES_ON, BARE_PERCENT = range(1, 7)


class Columns(Struct):
    width: int
    spaced: int
    """Whether spaces or tabs separate the cells of dense rows."""
    types: I32

    # The nominal values of all lists, and a hash table of them.
    text: U8
    starts: I32
    lists: I32
    positions: F64
    slots: I32
    mask: int


def columns_of(types: Sequence[int], lists: Sequence[dict[str, float]], spaced: bool) -> Columns:
    """Each of `lists` gives the entry for each of its values."""
    values = [value.encode() for own in lists for value in own]
    size = 1 << (4 * len(values)).bit_length()
    columns = Columns(
        width=len(types),
        spaced=spaced,
        types=types,
        text=np.frombuffer(b"".join(values), np.uint8),
        starts=np.cumsum([0, *map(len, values)]),
        lists=[number for number, own in enumerate(lists) for _ in own],
        positions=[position for own in lists for position in own.values()],
        slots=np.full(size, -1, np.int32),
        mask=size - 1,
    )
    _fill_slots(columns, len(values))
    return columns


@inline
def _first_slot(columns: Columns, number: int, text: U8, start: int, end: int) -> int:
    code = (number + 1) * 2654435761 & 0xFFFFFFFF
    for at in range(start, end):
        code = (code ^ as_int(text[at])) * 16777619 & 0xFFFFFFFF  # FNV-1a
    return (code ^ code >> 15) & columns.mask


@kernel
def _fill_slots(columns: Columns, count: int) -> None:
    for value in range(count):
        start, end = as_int(columns.starts[value]), as_int(columns.starts[value + 1])
        slot = _first_slot(columns, as_int(columns.lists[value]), columns.text, start, end)
        while columns.slots[slot] >= 0:
            slot = (slot + 1) & columns.mask
        columns.slots[slot] = value


@inline
def _find(columns: Columns, number: int, text: U8, start: int, end: int) -> int:
    """Which of all nominal values this is, or -1 if it is not in the list."""
    slot = _first_slot(columns, number, text, start, end)
    while columns.slots[slot] >= 0:
        value = as_int(columns.slots[slot])
        own = as_int(columns.starts[value])
        if columns.lists[value] == number and columns.starts[value + 1] - own == end - start:
            same = 0
            while start + same < end and columns.text[own + same] == text[start + same]:
                same += 1
            if start + same == end:
                return value
        slot = (slot + 1) & columns.mask
    return -1


@step
def _find_escaped(scan: Scan, columns: Columns, number: int, start: int, end: int) -> int:
    """As `_find`, for text within quotes. Escapes such as `\\n` are left to Python."""
    spare, size = scan.late_text, scan.late_size
    while start < end:
        if scan.data[start] == BACKSLASH:
            start += 1
            if scan.data[start] >= SMALL_A:
                return -1
        spare[size] = scan.data[start]
        size += 1
        start += 1
    return _find(columns, number, spare, scan.late_size, size)


@inline
def _ends_row(byte: int) -> bool:
    return byte in (NEWLINE, PERCENT)


@step
def _is_weight(data: U8, at: int) -> bool:
    """Whether the brace at `at` opens one word in braces that ends the row."""
    first = at = after_blanks(data, at + 1)
    while not (is_blank(data[at]) or data[at] in (NEWLINE, OPEN, CLOSE, COMMA, SINGLE, DOUBLE)):
        at += 1
    last = after_blanks(data, at)
    return at > first and data[last] == CLOSE and _ends_row(data[after_blanks(data, last + 1)])


@inline
def _bare_end(data: U8, start: int, at: int, sparse: bool, spaced: bool) -> int:
    """The end of a cell without quotes that reaches from `start` to `at` at least."""
    while True:
        byte = data[at]
        if byte <= COMMA:
            if byte == COMMA or _ends_row(byte) or (spaced and is_blank(byte)):
                break
        elif byte >= OPEN and (
            byte == CLOSE if sparse else byte == OPEN and at > start and is_blank(data[at - 1]) and _is_weight(data, at)
        ):
            break
        at += 1
    while at > start and is_blank(data[at - 1]):
        at -= 1
    return at


@inline
def _cell(scan: Scan, columns: Columns, column: int, start: int, sparse: bool) -> int:
    """Add the cell at `start`, unless it is one too many. Gives its end, or -1 for a quote that is not closed."""
    data = scan.data
    kind = as_int(columns.types[column]) if column < columns.width else OTHER
    value, found, settled = 0.0, -1, False
    if data[start] == SINGLE or data[start] == DOUBLE:
        end, escaped = start + 1, False
        while data[end] != data[start]:
            if data[end] == BACKSLASH:
                end, escaped = end + 1, True
            if data[end] == NEWLINE:
                return -1
            end += 1
        if kind >= 0 and escaped:
            found = _find_escaped(scan, columns, kind, start + 1, end)
        elif kind >= 0:
            found = _find(columns, kind, data, start + 1, end)
        end += 1
    else:
        read = start
        if kind == NUMERIC:
            value, read = plain_number(scan, start)
        end = read if data[read] == COMMA else _bare_end(data, start, read, sparse, columns.spaced > 0 and not sparse)
        if kind == NUMERIC and end == read and value == value:
            settled = True
        elif kind != OTHER and (end == start or (end == start + 1 and data[start] == QUESTION)):
            value, settled = np.nan, True
        elif kind >= 0:
            found = _find(columns, kind, data, start, end)
    if column < columns.width:
        if found >= 0:
            value = columns.positions[found]
        elif not settled:
            put_off(scan, scan.count, start, end)
        add_entry(scan, column, value)
    return end


@step
def _take_weight(scan: Scan, at: int) -> int:
    """The end of the row, past its weight if it has one."""
    data = scan.data
    if data[at] != OPEN or not _is_weight(data, at):
        return at
    start = end = after_blanks(data, at + 1)
    while data[end] != CLOSE:
        end += 1
    weight, read = plain_number(scan, start)
    scan.heads[scan.rows - 1] = weight
    if read != end or weight != weight:
        put_off(scan, ~(scan.rows - 1), start, end)
    return after_blanks(data, end + 1)


@inline
def _fault(scan: Scan, fault: int, at: int) -> int:
    scan.fault_at = at
    return -fault


@step
def _dense_row(scan: Scan, columns: Columns, at: int) -> int:
    """Gives the row's end, or minus a fault."""
    data, column = scan.data, 0
    while True:
        at = _cell(scan, columns, column, at, as_bool(False))
        if at < 0:
            return _fault(scan, WRONG_QUOTES, column)
        # A string has no list of values to show that it was cut short.
        if data[at] == PERCENT and column < columns.width and columns.types[column] == OTHER:  # noqa: SIM102
            if data[at - 1] != SINGLE and data[at - 1] != DOUBLE:
                return _fault(scan, BARE_PERCENT, column)
        column += 1
        at = after_blanks(data, at)
        comma = data[at] == COMMA
        if comma:
            at = after_blanks(data, at + 1)
        if _ends_row(data[at]):
            if not comma or column >= columns.width:  # A row may end in a comma.
                break
        elif data[at] == OPEN and _is_weight(data, at):
            break
        elif not (comma or (columns.spaced and is_blank(data[at - 1]))):
            return _fault(scan, WRONG_QUOTES, column - 1)
    return _take_weight(scan, at) if column == columns.width else _fault(scan, WRONG_COUNT, column)


@step
def _sparse_row(scan: Scan, columns: Columns, at: int) -> int:
    """Gives the row's end, or minus a fault."""
    data, last = scan.data, -1
    at = after_blanks(data, at + 1)
    while data[at] != CLOSE:
        if _ends_row(data[at]):
            return _fault(scan, UNCLOSED, at)
        column, end = digits(data, at, as_int(0))
        start = after_blanks(data, end)
        if start == end or column >= columns.width or data[start] in (COMMA, CLOSE, NEWLINE, PERCENT):
            return _fault(scan, WRONG_INDEX, at)
        if column <= last:
            scan.unsorted = 1
        last = column
        at = _cell(scan, columns, column, start, as_bool(True))
        if at < 0:
            return _fault(scan, WRONG_QUOTES, column)
        at = after_blanks(data, at)
        if data[at] == COMMA:
            at = after_blanks(data, at + 1)
        elif data[at] != CLOSE and not _ends_row(data[at]):
            return _fault(scan, WRONG_QUOTES, column)
    at = after_blanks(data, at + 1)
    at = _take_weight(scan, after_blanks(data, at + 1) if data[at] == COMMA else at)
    return at if _ends_row(data[at]) else _fault(scan, GOES_ON, at)


@kernel
def cut_rows(columns: Columns, scan: Scan) -> int:
    """Gives 0, or the first fault."""
    at = 0
    while at < scan.size:
        at = after_blanks(scan.data, at)
        if not _ends_row(scan.data[at]):
            open_row(scan, at)
            at = _sparse_row(scan, columns, at) if scan.data[at] == OPEN else _dense_row(scan, columns, at)
            if at < 0:
                return -at
        at = next_line(scan.data, at)
    return 0
