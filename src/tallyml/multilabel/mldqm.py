"""MLdQM (Sánchez, Bello, Morell, Bello and Vanhoof, 2019): 1 less the mean of |fsim - dsim| over all pairs of rows.

The exact method cuts the rows into bands, and gives each pair of bands to a task. DIMSUM does the same with
thinned vectors. The sampled method draws independent groups of rows and takes all pairs within each: a row that
had to be fetched then serves many pairs, and the groups' means are an ordinary sample for a t interval.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit
from threadpoolctl import ThreadpoolController

from tallyml.base.reporting import Reported
from tallyml.data.batch import Batch
from tallyml.data.block import Block
from tallyml.engines.base import Blocks, Engine
from tallyml.multilabel.labelled import Labelled
from tallyml.multilabel.options import Measuring
from tallyml.multilabel.pairs import Comparison, Vectors, joined
from tallyml.multilabel.similarity import hashed

QUICK = 5e9
"""The exact method is the default up to about so many nanoseconds of one core."""
FEWEST_BAND_ROWS, MOST_BAND_ROWS = 1024, 2**14
GROUP = 128
FEWEST_GROUPS, MOST_GROUPS_A_PASS = 128, 2**13


@dataclass(frozen=True)
class MLdQM(Reported):
    _pages = "tallyml.pages.quality"

    value: float
    method: str
    """The one that ran: "exact", "sampled" or "dimsum"."""
    rows: int
    pairs: int
    """How many ordered pairs the value rests on."""
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    """Of a sampled value."""

    def __float__(self) -> float:
        return self.value


def measure(data: Labelled, options: Measuring, comparison: Comparison) -> MLdQM:
    method = options.method
    if method == "auto":
        method = "exact" if data.rows**2 / 2 * comparison.cost <= QUICK else "sampled"
    with _serial_blas(comparison):
        if method == "sampled":
            return _sampled(data, options, comparison)
        vectors = data.blocks.map(comparison.vectors).cache()
        vectors.reduce(len, max, "Preparing")  # Fills the cache, whose pieces can then go to tasks with no copy.
        value = 1 - _summed(vectors, data.rows, comparison) / data.rows**2
    vectors.release()
    return MLdQM(value, method, data.rows, data.rows**2)


def shuffling_changes(comparison: Comparison, sample: Block, rows: int, seed: int, engine: Engine) -> float:
    """What shuffling the labels adds to the measure of so many rows. In a difference, most sampling error cancels."""
    vectors = comparison.vectors(sample)
    shuffled = replace(vectors, labels=vectors.labels[np.argsort(hashed(seed + 1, vectors.positions))])
    with _serial_blas(comparison):
        before, after = (_summed(engine.hold([own]), sample.rows, comparison) for own in (vectors, shuffled))
    return (before - after) / max(1, sample.rows * (sample.rows - 1)) * (1 - 1 / rows)


@cache
def _libraries() -> Any:
    """Finding them takes longer than measuring a small table."""
    return ThreadpoolController()


def _serial_blas(comparison: Comparison) -> AbstractContextManager[Any]:
    """The engine's threads fill the cores already."""
    return _libraries().limit(limits=1, user_api="blas") if comparison.features.dense else nullcontext()


def _summed(vectors: Blocks[Vectors], rows: int, comparison: Comparison) -> float:
    """Over all ordered pairs. The rows' positions run from 0."""
    engine = vectors.engine
    shared_out = max(FEWEST_BAND_ROWS, -(-rows // math.ceil(math.sqrt(4 * engine.workers))))
    # A task holds two bands: as pieces, joined, and by column.
    size = max(16, min(shared_out, MOST_BAND_ROWS, int(engine.task_memory / (6 * comparison.row_bytes))))
    bands = -(-rows // size)

    def split(block: Vectors) -> Iterator[tuple[int, tuple[int, Vectors]]]:
        first = int(block.positions[0]) if len(block) else 0
        for band in range(first // size, -(-(first + len(block)) // size)):
            piece = block[max(0, band * size - first) : (band + 1) * size - first]
            for other in range(bands):  # The lighter tasks, of one band, come last.
                yield (bands - 1 - abs(band - other)) * bands + min(band, other), (band, piece)

    def finish(_: int, pieces: list[tuple[int, Vectors]]) -> float:
        sides = [joined([piece for own, piece in pieces if own == band]) for band in {band for band, _ in pieces}]
        return comparison.within(*sides) if len(sides) == 1 else 2 * comparison.between(*sides)

    return math.fsum(vectors.regroup(split, finish, "Comparing"))


def _sampled(data: Labelled, options: Measuring, comparison: Comparison) -> MLdQM:
    means, wanted = np.zeros(0), FEWEST_GROUPS
    while wanted > len(means):
        groups = range(len(means), min(wanted, len(means) + MOST_GROUPS_A_PASS))
        means = np.append(means, _group_means(data, comparison, options.random_state, groups))
        # As if one row more had differed from all the rest, so that a sample that shows no spread is not trusted.
        variance = means.var(ddof=1) + (2 / GROUP) ** 2 / len(means)
        margin = float(stdtrit(len(means) - 1, (1 + options.confidence) / 2) * math.sqrt(variance / len(means)))
        if margin > options.precision:  # With some to spare, as a further round costs a pass.
            wanted = 32 * math.ceil(1.25 * len(means) * (margin / options.precision) ** 2 / 32)
        else:
            wanted = len(means)
    value = 1 - math.fsum(means) / len(means)
    interval = (value - margin, min(1.0, value + margin))
    return MLdQM(value, "sampled", data.rows, len(means) * GROUP * (GROUP - 1), interval, options.confidence)


def _group_means(data: Labelled, comparison: Comparison, seed: int, groups: range) -> NDArray[np.float64]:
    """Rows are drawn with replacement, so each pair within a group is a fair draw from all N x N."""
    engine = data.features.blocks.engine
    drawn = (hashed(seed, np.arange(groups.start * GROUP, groups.stop * GROUP)) % np.uint64(data.rows)).astype(np.int64)
    draws = np.argsort(drawn)
    positions = drawn[draws]
    take, fitting = data.taker(positions), int(engine.task_memory / (4 * GROUP * comparison.row_bytes))
    size = GROUP * max(1, min(fitting, -(-len(groups) // engine.workers)))

    def split(batch: Batch) -> Iterator[tuple[int, tuple[NDArray[Any], Vectors]]]:
        some, rows = take(batch)
        vectors, tasks = comparison.vectors(rows, positions[some]), draws[some] // size
        for task in np.unique(tasks).tolist():
            yield task, (draws[some][tasks == task], vectors[np.flatnonzero(tasks == task)])

    found = dict(data.features.batches.regroup(split, partial(_means_of, comparison), "Sampling"))
    return np.concatenate([found[task] for task in sorted(found)])


def _means_of(comparison: Comparison, task: int, pieces: list[tuple[NDArray[Any], Vectors]]) -> tuple[int, list[float]]:
    rows = joined([vectors for _, vectors in pieces])[np.argsort(np.concatenate([draws for draws, _ in pieces]))]
    groups = (rows[start : start + GROUP] for start in range(0, len(rows), GROUP))
    return task, [comparison.tiled(group, group) / (GROUP * (GROUP - 1)) for group in groups]
