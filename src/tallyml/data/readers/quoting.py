"""Which line ends and separators of delimited text stand within quotes.

Each kind of byte becomes a string of bits, 64 to a word, and a byte is within quotes if an odd number of quote marks
come before it (Langdale and Lemire, "Parsing gigabytes of JSON per second", 2019).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHED_BYTES = 2**17
"""Masks over so many bytes stay in the processor's cache, and need no fresh pages."""

Bits = NDArray[np.uint64]


class Quoting:
    """Of whole lines that start outside quotes. All but `regular` mean nothing unless that holds."""

    def __init__(self, data: bytes, separator: str) -> None:
        quotes, self._ends, returns, self._separators = _bits(data, f'"\n\r{separator}')
        # Bytes that may only stand within quotes. A doubled quote mark closes and opens again.
        inner = (_after(quotes) | _before(quotes)) & ~(quotes | self._ends | returns | self._separators)
        inner |= returns & ~_before(self._ends)
        self._outside = ~_odd_so_far(quotes)
        self.regular = not (inner & self._outside).any()
        """Whether quote marks only enclose whole cells, and no bare carriage return is outside them."""
        self.closed = bool(self._outside[-1] >> 63)

    def whole_length(self) -> int:
        """The length of the records that are not cut short inside a quoted cell."""
        ends = self._ends & self._outside
        words = np.flatnonzero(ends)
        return 64 * int(words[-1]) + int(ends[words[-1]]).bit_length() if len(words) else 0

    def separator_count(self) -> int:
        """Of those between cells."""
        return int(np.bitwise_count(self._separators & self._outside).sum())

    def breaks_lines(self) -> bool:
        return bool((self._ends & ~self._outside).any())

    def joins_rows(self, width: int) -> bool:
        """Whether some record has several lines that would each be a whole row if quote marks were text."""
        if not self.breaks_lines():
            return False
        words, bits = _places(self._ends)
        counts = np.bitwise_count(self._separators)
        before = (np.cumsum(counts, dtype=np.int64) - counts)[words]
        before += np.bitwise_count(self._separators[words] & (bits - 1))
        whole = np.diff(before, prepend=0) == width - 1
        last = np.flatnonzero(self._outside[words] & bits)
        lines = np.diff(last, prepend=-1)
        return bool(((lines > 1) & (np.diff(np.cumsum(whole)[last], prepend=0) == lines)).any())


def _bits(data: bytes, marks: str) -> list[Bits]:
    text = np.frombuffer(data, np.uint8)
    packed = [np.zeros((len(text) + 63) // 64 * 8, np.uint8) for _ in marks]
    for start in range(0, len(text), CACHED_BYTES):
        for mark, own in zip(marks, packed, strict=True):
            some = np.packbits(text[start : start + CACHED_BYTES] == ord(mark), bitorder="little")
            own[start // 8 : start // 8 + len(some)] = some
    return [own.view("<u8") for own in packed]


def _after(marks: Bits) -> Bits:
    moved = marks << np.uint64(1)
    moved[1:] |= marks[:-1] >> 63
    return moved


def _before(marks: Bits) -> Bits:
    moved = marks >> np.uint64(1)
    moved[:-1] |= marks[1:] << 63
    return moved


def _odd_so_far(words: Bits) -> Bits:
    """Each bit becomes the parity of the bits up to it."""
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return words


def _places(marks: Bits) -> tuple[NDArray[Any], Bits]:
    """The word of each mark, and its bit there."""
    words = np.flatnonzero(marks)
    places = np.flatnonzero(np.unpackbits(marks[words].view(np.uint8), bitorder="little").view(bool))
    return words[places >> 6], np.uint64(1) << (places & 63).astype(np.uint64)
