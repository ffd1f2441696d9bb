"""Cutting a text file into chunks of whole records.

A plain file is first divided into *spans*, byte ranges that tasks read on their own. Both neighbours of a
boundary move it to the same nearby record start. The task before the boundary has read every quote up
to there, so if the boundary did fall inside a quoted cell, its parser finds that cell unclosed and stops.
"""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import ClassVar

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.base.limits import MAX_LINE_BYTES
from tallyml.data.readers.files import File
from tallyml.data.readers.quoting import CACHED_BYTES, Quoting
from tallyml.engines.base import Blocks, Engine

HEAD_BYTES = 2**18
WINDOW_BYTES = 2**18
LINE_ENDS_JUDGED = 2**14
"""The bytes on each side of the first carriage return that tell whether it ends lines."""
BLOCKS_A_SPAN = 4
QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


@dataclass(frozen=True)
class TextFile:
    """A file as UTF-8 bytes with `\\n` line ends. Offsets count those bytes."""

    file: File
    encoding: str | None
    plain: bool
    """Whether offsets are those of the stored file, so that reading can start anywhere."""
    mac: bool = False
    """Whether lines end in a bare carriage return."""
    unit: ClassVar[str] = "line"
    """What messages count."""

    @classmethod
    def of(cls, file: File, encoding: str | None) -> TextFile:
        plain = encoding is None and file.packing is None
        start = next(cls(file, encoding, plain).blocks(0, HEAD_BYTES), b"")
        first = start.find(b"\r")
        start = start[max(first - LINE_ENDS_JUDGED, 0) : first + LINE_ENDS_JUDGED] if first >= 0 else b""
        mac = start.count(b"\r") > 2 * start.count(b"\r\n") + start.count(b"\n")
        return cls(file, encoding, plain, mac)

    def blocks(self, start: int, size: int, stop: int | None = None) -> Iterator[bytes]:
        with self.file.unpacked() as stream:
            at = stream.seek(start) if self.plain else 0
            reader = io.TextIOWrapper(stream, self.encoding, newline="") if self.encoding else None
            while stop is None or at < stop:
                count = size if stop is None else min(size, stop - at)
                try:
                    block = reader.read(count).encode() if reader else stream.read(count)
                except UnicodeError as error:
                    raise TallyError(
                        f"{self.file} is not {self.encoding} text ({error}). Give another --encoding."
                    ) from error
                if not block:
                    return
                kept = block[max(start - at, 0) : None if stop is None else stop - at]
                at += len(block)
                if kept:
                    yield kept.replace(b"\r", b"\n") if self.mac else kept

    def chunks(self, start: int, size: int, stop: int | None = None, quoting: bytes = b"") -> Iterator[Chunk]:
        """Chunks of about `size` bytes. With `quoting`, the separator, a quoted cell may span lines."""
        rest = b""
        blocks = self.blocks(start, size, stop)
        for block in blocks:
            if len(block) < size:  # A last line without its line end should not become a chunk of its own.
                block += next(blocks, b"") or b"\n" * (not block.endswith(b"\n"))
            if start == 0 and not rest and block.startswith(codecs.BOM_UTF8):
                start, block = len(codecs.BOM_UTF8), block[len(codecs.BOM_UTF8) :]
            if len(rest) + (block.find(b"\n") + 1 or len(block)) > MAX_LINE_BYTES:
                cause = "a quote that is never closed" if b"\n" in rest else f"a {self.unit}"
                raise TallyError(
                    f"{self.where(start)}: {cause} runs past the limit of {MAX_LINE_BYTES >> 20} MB a {self.unit}."
                )
            end = block.rfind(b"\n") + 1
            if not end:
                rest += block
                continue
            data, rest = b"".join((rest, memoryview(block)[:end])), block[end:]
            del block
            if quoting and b'"' in data:
                end = _whole_records(data, quoting)
                data, rest = data[:end], data[end:] + rest
            if data:
                yield Chunk(self, start, data)
                start += len(data)
        if rest:
            yield Chunk(self, start, rest + b"\n")

    def head(self, start: int = 0, lines: int = 20) -> Chunk:
        """The first lines from `start` on: a block of them, or more where lines are long."""
        taken: list[Chunk] = []
        size = 0
        for chunk in self.chunks(start, HEAD_BYTES):
            taken.append(chunk)
            size += len(chunk.data)
            lines -= count_of(chunk.data, "\n")
            if (lines <= 0 and size > HEAD_BYTES // 2) or size > MAX_LINE_BYTES:
                break
        return Chunk(self, taken[0].start if taken else start, b"".join(chunk.data for chunk in taken))

    def spans(self, start: int, size: int, quoting: bytes = b"") -> list[Span]:
        step = size * BLOCKS_A_SPAN
        inner = range(start + step, self.file.size - size, step) if self.plain else ()
        edges: list[int | None] = [start, *inner, None]
        return [Span(self, low or 0, high, low == start, size, quoting) for low, high in pairwise(edges)]

    def record_start(self, near: int, quoting: bytes) -> int:
        """The start of a record soon after an offset about which nothing is known."""
        pieces = self.chunks(near, WINDOW_BYTES)
        first = next(pieces)
        line = first.data.index(b"\n") + 1
        if not quoting:
            return first.start + line
        window = first.data[line:] + b"".join(piece.data for piece in islice(pieces, 1))
        # The window starts either outside quotes or inside. The wrong guess soon meets a misplaced quote.
        cell = rb'(?: *+%s *+|[^"\n%s]*+)' % (QUOTED, re.escape(quoting))
        record = rb"%s(?:%s%s)*+\r?\n" % (cell, re.escape(quoting), cell)
        inside = b'"' + window
        if _reach(b"(?:%s)*+" % record, inside) - 1 > _reach(b"(?:%s)*+" % record, window):
            line += _reach(record, inside) - 1
        return first.start + line

    def where(self, offset: int, lines_on: int = 0) -> str:
        """A place for a message. It costs a read of the file up to there."""
        before = sum(count_of(block, "\n") for block in self.blocks(0, 2**22, offset))
        return f"{self.file}, {self.unit} {before + lines_on + 1:,}"


def count_of(data: bytes, mark: str) -> int:
    """Ten times as fast as `bytes.count`."""
    text, starts = np.frombuffer(data, np.uint8), range(0, len(data), CACHED_BYTES)
    return sum(int(np.count_nonzero(text[start : start + CACHED_BYTES] == ord(mark))) for start in starts)


def _reach(pattern: bytes, data: bytes) -> int:
    found = re.match(pattern, data)
    return found.end() if found else 0


def _whole_records(data: bytes, separator: bytes) -> int:
    """The length of the records in `data` that are not cut short inside a quoted cell."""
    if (quoting := Quoting(data, separator.decode())).regular:
        return quoting.whole_length()
    # A quote opens a cell only at the cell's start. Elsewhere, as in `5" disk`, it is text.
    mark = re.escape(separator)
    cell = rb' *+(?:%s|(?!"))[^\n%s]*+' % (QUOTED, mark)
    return _reach(rb"(?:%s(?:%s%s)*+\n)*+" % (cell, mark, cell), data)


@dataclass(frozen=True)
class Chunk:
    source: TextFile
    start: int
    data: bytes

    def where(self, line: int) -> str:
        """The place of one of this chunk's lines, counted from 0."""
        return self.source.where(self.start, line)

    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise not_utf8(self.where(self.data.count(b"\n", 0, error.start))) from None


def not_utf8(where: str) -> TallyError:
    return TallyError(
        f"{where} is not UTF-8 text. Name the file's encoding with --encoding: Windows programs write cp1252, and "
        "Excel's 'Unicode text' is utf-16."
    )


@dataclass(frozen=True)
class Span:
    source: TextFile
    start: int
    stop: int | None
    first: bool
    """Whether `start` is known to be the start of a record."""
    size: int
    quoting: bytes

    def chunks(self) -> Iterator[Chunk]:
        start = self.start if self.first else self.source.record_start(self.start, self.quoting)
        stop = None if self.stop is None else self.source.record_start(self.stop, self.quoting)
        if stop is not None and stop < start:
            raise TallyError(f"{self.source.where(stop)}: stray quote marks leave it unclear where rows start.")
        return self.source.chunks(start, self.size, stop, self.quoting)


def read_chunks(engine: Engine, sources: Sequence[tuple[TextFile, int]], size: int) -> Blocks[tuple[int, Chunk]]:
    """Chunks of files that have a record to a line from some offset on, each with its file's number."""
    spans = [(number, span) for number, (source, start) in enumerate(sources) for span in source.spans(start, size)]
    return engine.read(spans, _numbered)


def _numbered(part: tuple[int, Span]) -> Iterator[tuple[int, Chunk]]:
    return ((part[0], chunk) for chunk in part[1].chunks())
