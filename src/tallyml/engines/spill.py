"""Blocks that do not fit in memory, kept on disk."""

import mmap
import pickle
import tempfile
import threading
from itertools import accumulate
from typing import Any, NamedTuple

from tallyml.base.errors import TallyError

ALIGNMENT = 64


class Spilled(NamedTuple):
    """Where an object lies in a spill file: its pickle, then the memory of each of its arrays."""

    offset: int
    sizes: list[int]


def _padded(size: int, unit: int = ALIGNMENT) -> int:
    return -(-size // unit) * unit


class SpillFile:
    """A private file with no name, so that the system removes it however the process ends."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._file: Any = None
        self._end = 0
        self._lock = threading.Lock()

    def write(self, value: object) -> Spilled:
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [memoryview(head), *(buffer.raw() for buffer in buffers)]
        with self._lock:
            offset = _padded(self._end, mmap.ALLOCATIONGRANULARITY)
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="tallyml-", dir=self._folder)  # noqa: SIM115
                self._file.seek(offset)
                for part in parts:
                    self._file.write(part)
                    self._file.write(bytes(-len(part) % ALIGNMENT))
                self._file.flush()
            except OSError as error:
                raise TallyError(
                    f"The data does not fit in memory, and cannot be kept in {self._folder or tempfile.gettempdir()}: "
                    f"{error.strerror}. Free some space, set TMPDIR to a larger disk or raise the memory limit."
                ) from error
            self._end = self._file.tell()
        return Spilled(offset, [len(part) for part in parts])

    def read(self, place: Spilled) -> Any:
        """The object, with its arrays mapped: a pass loads only the pages that it touches."""
        starts = [0, *accumulate(map(_padded, place.sizes))]
        view = memoryview(mmap.mmap(self._file.fileno(), starts[-1], offset=place.offset, access=mmap.ACCESS_COPY))
        head, *buffers = (view[start : start + size] for start, size in zip(starts, place.sizes, strict=False))
        return pickle.loads(head, buffers=buffers)

    def close(self) -> None:
        if self._file is not None:
            # Closing the raw file drops what a full disk left in the buffer, where a flush would fail again.
            getattr(self._file, "raw", self._file).close()
            self._file = None
