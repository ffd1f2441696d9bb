"""The kernel that cuts LIBSVM rows into entries. A row's head is its label."""

from tallyml.base.jit import as_int, inline, kernel
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.base.struct import U8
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

HASH, COLON = b"#:"
QID = tuple(b"qid")


@inline
def _word_end(data: U8, at: int) -> int:
    while not (is_blank(data[at]) or data[at] in (NEWLINE, HASH)):
        at += 1
    return at


@inline
def _number(scan: Scan, entry: int, start: int) -> tuple[float, int]:
    value, read = plain_number(scan, start)
    end = _word_end(scan.data, read)
    if end != read or value != value:
        put_off(scan, entry, start, end)
    return value, after_blanks(scan.data, end)


@kernel
def cut_rows(scan: Scan) -> int:
    """Gives 1 at a word that is no pair or whose index is past the limit."""
    data, at = scan.data, 0
    while at < scan.size:
        at, last = after_blanks(data, at), -1
        if data[at] not in (NEWLINE, HASH):
            open_row(scan, at)
            scan.heads[scan.rows - 1], at = _number(scan, ~(scan.rows - 1), at)
        while data[at] not in (NEWLINE, HASH):
            index, end = digits(data, at, as_int(0))
            if end > at and data[end] == COLON and index <= MAX_SPARSE_COLUMNS:
                if index <= last:
                    scan.unsorted = 1
                last = index
                value, at = _number(scan, scan.count, end + 1)
                add_entry(scan, index, value)
            elif data[at] == QID[0] and data[at + 1] == QID[1] and data[at + 2] == QID[2] and data[at + 3] == COLON:
                at = after_blanks(data, _word_end(data, at))
            else:
                scan.fault_at = at
                return 1
        at = next_line(data, at)
    return 0
