"""A JSON array of objects, seen as JSON Lines, so that it too is read in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.base.jit import kernel
from tallyml.base.struct import U8, Struct
from tallyml.data.readers.chunks import TextFile

NEWLINE, SPACE, QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN, CLOSE = b'\n "\\,[]{}'


class _Place(Struct):
    data: U8
    size: int
    depth: int
    in_string: int
    escaped: int


@kernel
def _break_lines(place: _Place) -> None:
    """Leave line ends after the array's items, and only there. No byte moves."""
    data, depth, in_string, escaped = place.data, place.depth, place.in_string, place.escaped
    for at in range(place.size):
        byte = data[at]
        if escaped:
            escaped = 0
        elif byte == QUOTE:
            in_string = 1 - in_string
        elif in_string:
            escaped = 1 if byte == BACKSLASH else 0
        elif byte == NEWLINE or (byte == OPEN_LIST and depth == 0):
            data[at] = SPACE
            depth += 1 if byte == OPEN_LIST else 0
        elif byte in (COMMA, CLOSE_LIST) and depth == 1:
            data[at] = NEWLINE
            depth -= 1 if byte == CLOSE_LIST else 0
        elif byte in (OPEN, OPEN_LIST):
            depth += 1
        elif byte in (CLOSE, CLOSE_LIST):
            depth -= 1
    place.depth, place.in_string, place.escaped = depth, in_string, escaped


@dataclass(frozen=True)
class ArrayFile(TextFile):
    """It is never `plain`: what a byte means depends on all that come before it."""

    unit = "record"

    def blocks(self, start: int, size: int, stop: int | None = None) -> Iterator[bytes]:
        place, at = _Place(), 0
        for block in super().blocks(0, size, stop):
            place.data, place.size = np.frombuffer(block, np.uint8).copy(), len(block)
            _break_lines(place)
            if at + len(block) > start:
                yield place.data[max(start - at, 0) :].tobytes()
            at += len(block)
        if stop is None and place.depth:
            raise TallyError(f"{self.file} is cut short, or its brackets or quote marks do not pair up.")
