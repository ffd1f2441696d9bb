"""Where the rows that were learned from stand in the input, in which those that were left out count too."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyml.data.batch import Batch, Numbers
from tallyml.data.dataset import Dataset
from tallyml.data.selection import Usable

NUMBER = "\0number"


class Numbering(NamedTuple):
    starts: NDArray[np.int64] = np.zeros(1, np.int64)
    shifts: NDArray[np.int64] = np.zeros(1, np.int64)
    """From each of the starts on, so many rows were left out before."""

    @classmethod
    def of(cls, data: Dataset) -> Numbering:
        usable = data.encode.usable
        if not data.left_out_rows:
            return cls()
        starts, shifts, read, kept = [cls().starts], [cls().shifts], 0, 0
        for _, rows, used, own in sorted(data.batches.map(partial(_numbered, usable)).stream("Numbering")):
            starts.append(own.starts + kept)
            shifts.append(own.shifts + read - kept)
            read, kept = read + rows, kept + used
        return cls(np.concatenate(starts), np.concatenate(shifts))._shortened()

    def _shortened(self) -> Numbering:
        changes = np.diff(self.shifts, prepend=-1) != 0
        return Numbering(self.starts[changes], self.shifts[changes])

    def __call__(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        return positions + self.shifts[np.searchsorted(self.starts, positions, "right") - 1]


def _numbered(usable: Usable, batch: Batch) -> tuple[tuple[int, ...], int, int, Numbering]:
    numbers = usable(replace(batch, columns=batch.columns | {NUMBER: Numbers(np.arange(batch.rows))}))[0].columns[
        NUMBER
    ]
    positions = np.arange(len(numbers.values))
    return batch.place, batch.rows, len(positions), Numbering(positions, numbers.values - positions)._shortened()
