"""Counting the values of a column."""

import zlib
from collections.abc import Iterable
from copy import copy
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.hashing import scramble
from tallyml.data.batch import Cells
from tallyml.data.vocabulary import as_labels

SAMPLED_VALUES = 2**16
HASHES = 2**32
MOST_WAITING = 2**19


class Tally:
    """How many rows have each value of a column. Tallies add up to the same result in any order.

    Past `most` values it keeps only those whose hash lies under a ceiling. That is a fair sample, enough
    to tell an identifier in little memory, and it too is the same in any order.
    """

    def __init__(self, cells: Cells | None = None, most: int = SAMPLED_VALUES) -> None:
        self._counts: dict[Any, int] = {}
        self._most, self._ceiling, self._floats = most, HASHES, False
        self._waiting: list[tuple[Any, NDArray[np.int64]]] = []
        """Texts in Arrow, and their rows. Batches repeat them, so they are added up before any becomes an object."""
        if cells is None:
            return
        if (labels := as_labels(cells)).in_arrow:
            self._waiting.append((labels.values, np.array(labels.counts)))
            return
        values = list(compress(labels.listed(), labels.counts))
        self._floats = bool(values) and isinstance(values[0], float)
        self._keep(values, filter(None, labels.counts))

    @property
    def sampled(self) -> bool:
        self._settle()
        return self._ceiling < HASHES

    @property
    def counts(self) -> dict[Any, int]:
        """In no order. If any batch held the values as floats, all are floats."""
        self._settle()
        return {float(value): rows for value, rows in self._counts.items()} if self._floats else self._counts

    def add(self, other: Tally) -> Tally:
        other._thin(self._ceiling)
        self._thin(other._ceiling)
        for value, rows in other._counts.items():
            self._counts[value] = self._counts.get(value, 0) + rows
        self._floats |= other._floats
        self._thin(self._ceiling)
        self._waiting += other._waiting
        if sum(len(texts) for texts, _ in self._waiting) > MOST_WAITING:
            self._settle()
        return self

    def _settle(self) -> None:
        if not self._waiting:
            return
        import pyarrow as pa

        (texts, counts), self._waiting = zip(*self._waiting, strict=True), []
        merged = pa.concat_arrays(texts).dictionary_encode()
        rows = np.bincount(merged.indices.to_numpy(), np.concatenate(counts)).astype(np.int64)
        earlier = copy(self)
        self._keep(merged.dictionary.filter(rows > 0).to_numpy(False).tolist(), rows[rows > 0].tolist())
        self.add(earlier)

    def _thin(self, ceiling: int) -> None:
        if ceiling < self._ceiling or len(self._counts) > self._most:
            self._ceiling = min(self._ceiling, ceiling)
            self._keep(list(self._counts), self._counts.values())

    def _keep(self, values: list[Any], counts: Iterable[int]) -> None:
        pairs: Iterable[tuple[Any, int]] = zip(values, counts, strict=True)
        if self._ceiling < HASHES or len(values) > self._most:
            hashes = _hashes(values)
            while np.count_nonzero(hashes < self._ceiling) > self._most:
                self._ceiling //= 2
            pairs = compress(pairs, (hashes < self._ceiling).tolist())
        self._counts = dict(pairs)


def _hashes(values: list[Any]) -> NDArray[np.int64]:
    """32 bits for each value, the same in every process."""
    if values and isinstance(values[0], str):
        bits = np.fromiter(map(zlib.crc32, map(str.encode, values)), np.uint64, len(values))
    else:
        numbers = np.array(values)
        whole = np.nan_to_num(numbers).clip(-(2**62), 2**62).astype(np.int64)
        bits = whole.view(np.uint64) + (numbers - whole).astype(np.float64).view(np.uint64)
    return (scramble(bits) >> 32).astype(np.int64)  # type: ignore[no-any-return]
