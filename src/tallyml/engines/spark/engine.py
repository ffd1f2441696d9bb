"""Blocks on a cluster.

A `Source` is a Spark frame and a function that makes blocks of its rows. Maps only add to that function, so a
pass is one Python stage however many there are, and blocks cross the JVM only into a cache or a shuffle.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pyspark import StorageLevel
from pyspark.errors import PySparkException

from tallyml.base import progress
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.resources import default_memory
from tallyml.engines.spark import resources
from tallyml.engines.spark.cells import SCHEMA, assembled, from_cells, partition, pickled, to_cells, values_in
from tallyml.engines.spark.tasks import mapped, own_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")

Decode = Callable[[Iterator[Any]], Iterator[Any]]
"""Takes Arrow batches of a source's rows, and yields its blocks."""
Keyed = Iterator[tuple[int, Any]]

PARTS_A_TASK = 8
MOST_DRIVER_TOTALS = 16
"""From more partitions than this, totals merge on the executors first."""
SHUFFLE_PARTITIONS = 200
"""Spark's default, which it lowers to suit the data and never raises."""
BLOCK = -1
"""In a cache, the key of a block. The first pass's totals lie beside them, keyed by their partition."""


class SparkEngine(Engine):
    def __init__(self, spark: SparkSession, memory: int | None = None) -> None:
        """`memory` is for each process: the driver's Python, and every task."""
        super().__init__()
        self.spark = spark
        found, settings = resources.probe(spark), partial(resources.setting, spark)
        self.workers = found.workers
        self.memory = memory or default_memory()
        self.task_memory = memory or resources.task_memory(settings, found)
        self.lone_threads = resources.lone_threads(settings, found)

    def read(self, parts: Sequence[T], unpack: Callable[[T], Iterable[U]]) -> Blocks[U]:
        count = max(1, min(len(parts), self.workers), math.ceil(len(parts) / PARTS_A_TASK))
        # Pickled one by one, so that a task unpacks only its own.
        shares = [pickled(parts[len(parts) * i // count : len(parts) * (i + 1) // count]) for i in range(count)]

        def decode(batches: Iterator[Any]) -> Iterator[U]:
            for number in [number for batch in batches for number in batch["id"].to_pylist()]:
                for part in pickle.loads(shares[number]):
                    yield from unpack(part)

        return SparkBlocks(self, Source(self.spark.range(0, count, 1, count), decode, count))

    def read_frame(self, frame: DataFrame, decode: Callable[[Iterator[Any]], Iterator[T]]) -> Blocks[T]:
        """The blocks that `decode` makes of each partition's Arrow batches."""
        return SparkBlocks(self, Source(frame, decode, None))

    def persist(self, frame: DataFrame, until: ExitStack) -> bool:
        """Keep a frame if the cluster allows that: a serverless one may not."""
        try:
            with own_errors():  # Some compute a cache at once.
                frame.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        except PySparkException:
            return False
        until.callback(_unpersist, frame)
        return True


def _unpersist(frame: DataFrame) -> None:
    # If the session has died, so has its cache, and the error that matters is on its way already.
    with suppress(Exception):
        frame.unpersist()


@dataclass
class Source:
    frame: DataFrame
    decode: Decode
    partitions: int | None
    """How many hold blocks. Of a user's frame, only the first pass tells."""


@dataclass
class Fold(Generic[T, R]):
    start: Callable[[], R]
    add: Callable[[R, T], R]

    def __call__(self, blocks: Iterator[T], keep: Callable[[T], Iterable[tuple[int, T]]] = lambda _: ()) -> Keyed:
        """What `keep` gives for each block, then the partition's total if it has any block."""
        totals: list[R] = []
        for block in blocks:
            yield from keep(block)
            totals = [self.add(totals[0] if totals else self.start(), block)]
        yield from ((partition(), (1, total)) for total in totals)


class Cache:
    """Blocks that Spark keeps. Their frame is planned only at the first pass, which can then ride along."""

    def __init__(self, blocks: SparkBlocks[Any]) -> None:
        self._blocks = blocks
        self.source: Source | None = None
        self.kept = blocks.engine.cleanup.enter_context(ExitStack())

    def fill(self, fold: Fold[Any, Any] | None = None) -> DataFrame | None:
        """Plan the cache. Returns the totals of `fold`, if there is one and the cluster does cache."""
        origin = self._blocks.source()
        frame = _stage(origin, partial(fold, keep=_as_block) if fold else lambda blocks: ((BLOCK, b) for b in blocks))
        if not self._blocks.engine.persist(frame, self.kept):
            self.source = origin
            return None
        self.source = Source(frame.where(f"key = {BLOCK}"), values_in, origin.partitions)
        return frame.where(f"key > {BLOCK}") if fold else None


def _as_block(block: T) -> list[tuple[int, T]]:
    return [(BLOCK, block)]


def _stage(source: Source, work: Callable[[Iterator[Any]], Iterable[tuple[int, Any]]]) -> DataFrame:
    decode = source.decode
    return mapped(source.frame, lambda batches: to_cells(work(decode(batches))), SCHEMA)


def _shuffled(
    cells: DataFrame, partitions: int | None, work: Callable[[Keyed], Iterable[tuple[int, Any]]]
) -> DataFrame:
    moved = cells.repartition(partitions, "key") if partitions else cells.repartition("key")
    return _stage(Source(moved.sortWithinPartitions("key", "position"), from_cells, partitions), work)


def _collected(cells: DataFrame) -> Keyed:
    with own_errors():
        return from_cells(cells.toArrow().to_batches())


def _changed(changes: Sequence[Callable[[Any], Any]], block: Any) -> Any:
    for change in changes:
        block = change(block)
    return block


def _merged(merge: Callable[[R, R], R], totals: Keyed) -> list[tuple[int, tuple[int, R]]]:
    """One total, with the number of partitions that it covers; none if there are none."""
    merged: list[tuple[int, tuple[int, R]]] = []
    for key, (count, total) in totals:
        for _, (before, earlier) in merged:
            count, total = before + count, merge(earlier, total)
        merged = [(key, (count, total))]
    return merged


class SparkBlocks(Blocks[T]):
    engine: SparkEngine

    def __init__(self, engine: SparkEngine, base: Source | Cache, changes: Sequence[Callable[[Any], Any]] = ()) -> None:
        self.engine, self._base, self._changes = engine, base, changes

    def _base_source(self) -> Source:
        if isinstance(self._base, Source):
            return self._base
        if self._base.source is None:
            self._base.fill()
        assert self._base.source
        return self._base.source

    def source(self) -> Source:
        base, change = self._base_source(), partial(_changed, self._changes)
        decode = base.decode
        return Source(base.frame, lambda batches: map(change, decode(batches)), base.partitions)

    def _begin(self, activity: str) -> None:
        self.engine.passes += 1
        progress.report(activity, 0, None)

    def map(self, change: Callable[[T], U]) -> Blocks[U]:
        return SparkBlocks(self.engine, self._base, [*self._changes, change])

    def cache(self) -> Blocks[T]:
        return SparkBlocks(self.engine, Cache(self))

    def release(self) -> None:
        if isinstance(self._base, Cache):
            self._base.kept.close()

    def fold(self, start: Callable[[], R], add: Callable[[R, T], R], merge: Callable[[R, R], R], activity: str) -> R:
        self._begin(activity)
        totals, change = None, partial(_changed, self._changes)
        if isinstance(self._base, Cache) and self._base.source is None:
            totals = self._base.fill(Fold(start, lambda total, block: add(total, change(block))))
        if totals is None:
            totals = _stage(self.source(), Fold(start, add))
        base = self._base_source()
        if base.partitions is None or base.partitions > MOST_DRIVER_TOTALS:
            totals = _shuffled(totals, math.isqrt(base.partitions or self.engine.workers), partial(_merged, merge))
        for _, (base.partitions, total) in _merged(merge, _collected(totals)):
            return total
        return start()

    def stream(self, activity: str) -> Iterator[T]:
        self._begin(activity)
        cells = _stage(self.source(), lambda blocks: ((BLOCK, block) for block in blocks))
        with ExitStack() as kept, own_errors():
            # An iterator alone would compute one partition at a time.
            if self.engine.persist(cells, kept):
                cells.count()
            yield from (block for _, block in assembled(cells.select("key", "last", "data").toLocalIterator()))

    def gather(self, finish: Callable[[list[T]], R], activity: str) -> R:
        self._begin(activity)
        source = self.source()
        source.frame = source.frame.coalesce(1)  # The task reads every partition itself, with no shuffle.
        [(_, result)] = _collected(_stage(source, lambda blocks: [(0, finish(list(blocks)))]))
        return result  # type: ignore[no-any-return]

    def regroup(
        self,
        split: Callable[[T], Iterable[tuple[int, U]]],
        finish: Callable[[int, list[U]], R],
        activity: str,
    ) -> Iterator[R]:
        def finished(pieces: Keyed) -> Keyed:
            for key, group in groupby(pieces, itemgetter(0)):
                yield key, finish(key, [piece for _, piece in group])

        self._begin(activity)
        source = self.source()
        pieces = _stage(source, lambda blocks: (piece for block in blocks for piece in split(block)))
        many = (source.partitions or 0) > SHUFFLE_PARTITIONS
        return (result for _, result in _collected(_shuffled(pieces, source.partitions if many else None, finished)))
