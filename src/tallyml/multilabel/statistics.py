"""What the labels alone say: how many a row has, how uneven they are, and whether rare ones come with common ones.

IRLbl, MeanIR and SCUMBLE are from Charte, Rivera, del Jesus and Herrera.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.multilabel.labelled import Labelled
from tallyml.multilabel.similarity import hashed

MOST_SETS = 2**20
"""Past so many distinct label sets, their number is estimated from the smallest hashes, to about 0.1%."""


@dataclass(frozen=True)
class LabelStatistics:
    counts: NDArray[np.int64]
    irlbl: NDArray[np.float64]
    """NaN for a label that never occurs."""
    cardinality: float
    density: float
    distinct_sets: int
    distinct_sets_exact: bool
    mean_ir: float | None
    scumble: float


def label_statistics(data: Labelled) -> LabelStatistics:
    marks = data.marks.map(_Sets.of).cache()
    totals = marks.reduce(_totals, _merged, "Counting labels")
    assert totals
    counts, hashes = totals
    irlbl = np.divide(counts.max(), counts, out=np.full(len(counts), np.nan), where=counts > 0)
    scumble = marks.reduce(partial(_scumble, np.nan_to_num(irlbl, nan=1)), np.add, "Counting labels") or 0
    marks.release()
    exact, cardinality = len(hashes) <= MOST_SETS, int(counts.sum()) / data.rows
    distinct = len(hashes) if exact else min(data.rows, round(MOST_SETS * 2**64 / int(hashes[-1])))
    mean_ir = float(np.nanmean(irlbl)) if counts.any() else None
    return LabelStatistics(
        counts, irlbl, cardinality, cardinality / len(counts), distinct, exact, mean_ir, float(scumble) / data.rows
    )


@dataclass
class _Sets:
    """A block's distinct label sets, with a hash of each and the number of its rows."""

    marks: Any
    hashes: NDArray[np.uint64]
    rows: NDArray[np.int64]

    @classmethod
    def of(cls, marks: Any) -> _Sets:
        hashes = marks.astype(np.uint64) @ hashed(0, np.arange(marks.shape[1]))
        distinct, first, rows = np.unique(hashes, return_index=True, return_counts=True)
        return cls(marks[first], distinct, rows)

    @property
    def nbytes(self) -> int:
        return int(9 * self.marks.nnz + 24 * len(self.rows))


Totals = tuple[NDArray[np.int64], NDArray[np.uint64]]


def _totals(sets: _Sets) -> Totals:
    return sets.rows @ sets.marks, sets.hashes[: MOST_SETS + 1]


def _merged(a: Totals, b: Totals) -> Totals:
    return a[0] + b[0], np.union1d(a[1], b[1])[: MOST_SETS + 1]


def _scumble(irlbl: NDArray[np.float64], sets: _Sets) -> float:
    sizes = np.diff(sets.marks.indptr)
    several = sizes > 1
    arithmetic, logarithm = ((sets.marks @ values)[several] / sizes[several] for values in (irlbl, np.log(irlbl)))
    return float((sets.rows[several] * (1 - np.exp(logarithm) / arithmetic)).sum())
