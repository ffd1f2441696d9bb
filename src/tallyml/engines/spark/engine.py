"""Blocks on a cluster.

A `Source` is a Spark frame and a function that makes blocks of its rows. Maps only add to that function, so a
pass is one Python stage however many there are, and blocks cross the JVM only into a cache or a shuffle.
"""

import math
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any

from pyspark import StorageLevel
from pyspark.errors import PySparkException

from tallyml.base import progress
from tallyml.base.errors import TallyError
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.local import LocalEngine
from tallyml.engines.resources import default_memory
from tallyml.engines.spark import resources
from tallyml.engines.spark.cells import SCHEMA, assembled, from_cells, partition, pickled, to_cells, values_in
from tallyml.engines.spark.tasks import collected, mapped, own_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


Decode = Callable[[Iterator[Any]], Iterator[Any]]
"""Takes Arrow batches of a source's rows, and yields its blocks."""
Keyed = Iterator[tuple[int, Any]]

PARTS_A_TASK = 8
DISK_TO_MEMORY = 8
TASK_BYTES = 2**30
"""The most that a task reads of a cache. It holds a block at a time."""
MOST_DRIVER_TOTALS = 8
"""From more partitions than this, totals merge on the executors first."""
FAN_IN = 32
SHUFFLE_PARTITIONS = 200
"""Spark's default, which it lowers to suit the data and never raises."""
MOST_SIDE_BYTES = 2**26
"""Half of what a request to Spark Connect may hold."""
BLOCK = -1
"""In a cache, the key of a block. The first pass's totals lie beside them, keyed by their partition."""


class SparkEngine(Engine):
    def __init__(self, spark: SparkSession, memory: int | None = None) -> None:
        """`memory` is for each process: the driver's Python, and every task."""
        super().__init__()
        if not hasattr(spark, "createDataFrame"):  # Classic and Connect sessions share no class.
            raise TallyError(f"spark must be a SparkSession, not {spark!r}. Make one with SparkSession.builder.")
        self.spark = spark
        found, settings = resources.probe(spark), partial(resources.setting, spark)
        self.workers = found.workers
        self.memory = memory or default_memory()
        self.task_memory = memory or resources.task_memory(settings, found)
        self.task_disk = DISK_TO_MEMORY * self.task_memory
        self.lone_threads = resources.lone_threads(settings, found)

    @property
    def side_bytes(self) -> int:
        return min(self.task_memory // 4, MOST_SIDE_BYTES)

    def read[T, U](self, parts: Sequence[T], unpack: Callable[[T], Iterable[U]]) -> Blocks[U]:
        count = max(1, min(len(parts), self.workers), math.ceil(len(parts) / PARTS_A_TASK))
        # Pickled one by one, so that a task unpacks only its own.
        shares = [pickled(parts[len(parts) * i // count : len(parts) * (i + 1) // count]) for i in range(count)]

        def decode(batches: Iterator[Any]) -> Iterator[U]:
            for number in [number for batch in batches for number in batch["id"].to_pylist()]:
                for part in pickle.loads(shares[number]):
                    yield from unpack(part)

        return SparkBlocks(self, Source(self.spark.range(0, count, 1, count), decode, count))

    def read_frame[T](self, frame: DataFrame, decode: Callable[[Iterator[Any]], Iterator[T]]) -> Blocks[T]:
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
    nbytes: int = 0
    """The size of the blocks, if they are cached and a pass has told."""

    def in_tasks(self, count: int) -> Source:
        """With fewer partitions, and no shuffle. The blocks lose their order."""
        return replace(self, frame=self.frame.coalesce(count), partitions=min(count, self.partitions or count))


@dataclass
class Total[R]:
    value: R
    partitions: int = 1
    nbytes: int = 0


@dataclass
class Fold[T, R]:
    start: Callable[[], R]
    add: Callable[[R, T], R]
    caching: bool = False

    def __call__(self, blocks: Iterator[T]) -> Keyed:
        """The partition's total, if it has any block. When `caching`, the blocks come before it."""
        total = None
        for block in blocks:
            total = total or Total(self.start())
            if self.caching:
                total.nbytes += block.nbytes  # type: ignore[attr-defined]
                yield BLOCK, block
            total.value = self.add(total.value, block)
        if total:
            yield partition(), total


def _merged[R](merge: Callable[[R, R], R], totals: Keyed) -> list[tuple[int, Total[R]]]:
    """All totals as one, if there are any."""

    def join(a: Total[R], b: Total[R]) -> Total[R]:
        return Total(merge(a.value, b.value), a.partitions + b.partitions, a.nbytes + b.nbytes)

    return [(key, reduce(join, (other for _, other in totals), first)) for key, first in totals]


class Cache:
    """Blocks that Spark keeps. Their frame is planned only at the first pass, which can then ride along."""

    def __init__(self, blocks: SparkBlocks[Any]) -> None:
        self._blocks = blocks
        self.source: Source | None = None
        self.kept = blocks.engine.cleanup.enter_context(ExitStack())

    def fill(self, fold: Fold[Any, Any] | None = None) -> DataFrame | None:
        """Plan the cache. Returns the totals of `fold`, if there is one and the cluster does cache."""
        origin = self._blocks.source()
        frame = _stage(origin, fold or _as_blocks)
        if not self._blocks.engine.persist(frame, self.kept):
            self.source = origin
            return None
        self.source = Source(frame.where(f"key = {BLOCK}"), values_in, origin.partitions)
        return frame.where(f"key > {BLOCK}") if fold else None


def _as_blocks(blocks: Iterator[Any]) -> Keyed:
    return ((BLOCK, block) for block in blocks)


def _stage(source: Source, work: Callable[[Iterator[Any]], Iterable[tuple[int, Any]]]) -> DataFrame:
    decode = source.decode
    return mapped(source.frame, lambda batches: to_cells(work(decode(batches))), SCHEMA)


def _shuffled(
    cells: DataFrame, partitions: int | None, work: Callable[[Keyed], Iterable[tuple[int, Any]]]
) -> DataFrame:
    moved = cells.repartition(partitions, "key") if partitions else cells.repartition("key")
    return _stage(Source(moved.sortWithinPartitions("key", "position"), from_cells, partitions), work)


def _on_disk[U, R](finish: Callable[[int, Blocks[U]], R], memory: int, key: int, pieces: Iterator[U]) -> R:
    with LocalEngine(1, memory) as engine:
        # Spark tells its workers where it keeps its own shuffles, which are as large.
        folders = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")
        engine.spill_folder = folders[key % len(folders)] or None
        blocks = engine.read([pieces], iter).cache()
        blocks.reduce(attrgetter("nbytes"), max, "Spilling")  # The pieces come only once.
        return finish(key, blocks)


def _changed(changes: Sequence[Callable[[Any], Any]], block: Any) -> Any:
    for change in changes:
        block = change(block)
    return block


class SparkBlocks[T](Blocks[T]):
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
        return replace(base, decode=lambda batches: map(change, decode(batches)))

    def _unordered(self) -> Source:
        """In whole waves of large tasks: each costs a tenth of a second, and a total that has to be merged."""
        source, workers = self.source(), self.engine.workers
        return source.in_tasks(workers * math.ceil(source.nbytes / workers / TASK_BYTES)) if source.nbytes else source

    def _begin(self, activity: str) -> None:
        self.engine.passes += 1
        progress.report(activity, 0, None)

    def map[U](self, change: Callable[[T], U]) -> Blocks[U]:
        return SparkBlocks(self.engine, self._base, [*self._changes, change])

    def split[U](self, cut: Callable[[T], Iterable[U]]) -> Blocks[U]:
        source = self.source()
        decode = source.decode
        pieces = replace(source, decode=lambda batches: (p for block in decode(batches) for p in cut(block)))
        return SparkBlocks(self.engine, pieces)

    def pair_lazily[U, R](
        self, others: SparkBlocks[U], groups: int, measure: Callable[[Any, U], R], merge: Callable[[R, R], R]
    ) -> Source:
        """As `pair`, but with no order, and nothing runs or reaches the driver. Its blocks are (cargo, total).

        These blocks are (question, cargo). The others are dealt into `groups`, each of which a task holds
        while every question streams past it. The cargo travels with just one copy of its question.
        """

        def dealt(blocks: Iterator[U]) -> Keyed:
            return ((number % groups, (None, block, [])) for number, block in enumerate(blocks, partition()))

        def copied(blocks: Iterator[Any]) -> Keyed:
            for name, (question, cargo) in enumerate(blocks, partition() << 32):
                yield from ((group, (name, question, [] if group else [cargo])) for group in range(groups))

        def measured(pieces: Keyed) -> Keyed:
            for _, group in groupby(pieces, itemgetter(0)):
                held = []
                for _, (name, block, cargo) in group:
                    if name is None:
                        held.append(block)
                    else:
                        yield name, (cargo, [reduce(merge, map(partial(measure, block), held))] if held else [])

        def finished(parts: Keyed) -> Keyed:
            for name, group in groupby(parts, itemgetter(0)):
                cargo: list[Any] = []
                total: list[R] = []
                for _, (carried, part) in group:
                    cargo, total = cargo + carried, [merge(*total, *part)] if total and part else total + part
                yield name, (cargo[0], total[0])

        questions = _stage(self.source(), copied)
        # The later positions bring the questions to a task after its group.
        cells = _stage(others.source(), dealt).union(questions.withColumn("position", questions["position"] + 2**62))
        return Source(_shuffled(_shuffled(cells, 2 * groups, measured), None, finished), values_in, None)

    def cache(self) -> Blocks[T]:
        return SparkBlocks(self.engine, Cache(self))

    def release(self) -> None:
        if isinstance(self._base, Cache):
            self._base.kept.close()

    def fold[R](self, start: Callable[[], R], add: Callable[[R, T], R], merge: Callable[[R, R], R], activity: str) -> R:
        self._begin(activity)
        totals, change = None, partial(_changed, self._changes)
        if isinstance(self._base, Cache) and self._base.source is None:
            totals = self._base.fill(Fold(start, lambda total, block: add(total, change(block)), caching=True))
        source = self._unordered()
        if totals is None:
            totals = _stage(source, Fold(start, add))
        # A user's frame is taken to have many partitions, until its first pass tells.
        count = source.partitions or max(8 * self.engine.workers, FAN_IN)
        while count > MOST_DRIVER_TOTALS:
            count = math.ceil(count / FAN_IN)
            totals = _shuffled(totals, count, partial(_merged, merge))
        for _, total in _merged(merge, collected(totals)):
            if not (base := self._base_source()).nbytes:
                base.partitions, base.nbytes = total.partitions, total.nbytes
            return total.value
        return start()

    def stream(self, activity: str) -> Iterator[T]:
        self._begin(activity)
        cells = _stage(self.source(), _as_blocks)
        with ExitStack() as kept, own_errors():
            # An iterator alone would compute one partition at a time.
            if self.engine.persist(cells, kept):
                cells.count()
            yield from (block for _, block in assembled(cells.select("key", "last", "data").toLocalIterator()))

    def gather[R](self, finish: Callable[[list[T]], R], activity: str) -> R:
        self._begin(activity)
        [(_, result)] = collected(_stage(self.source().in_tasks(1), lambda blocks: [(0, finish(list(blocks)))]))
        return result  # type: ignore[no-any-return]

    def regroup[U, R](
        self,
        split: Callable[[T], Iterable[tuple[int, U]]],
        finish: Callable[[int, list[U]], R],
        activity: str,
    ) -> Iterator[R]:
        return self._regroup(split, lambda key, pieces: finish(key, list(pieces)), activity)

    def regroup_on_disk[U, R](
        self, split: Callable[[T], Iterable[tuple[int, U]]], finish: Callable[[int, Blocks[U]], R], activity: str
    ) -> Iterator[R]:
        return self._regroup(split, partial(_on_disk, finish, self.engine.task_memory), activity)

    def _regroup[U, R](
        self, split: Callable[[T], Iterable[tuple[int, U]]], finish: Callable[[int, Iterator[U]], R], activity: str
    ) -> Iterator[R]:
        def finished(pieces: Keyed) -> Keyed:
            for key, group in groupby(pieces, itemgetter(0)):
                yield key, finish(key, (piece for _, piece in group))

        self._begin(activity)
        source = self._unordered()
        pieces = _stage(source, lambda blocks: (piece for block in blocks for piece in split(block)))
        many = (source.partitions or 0) > SHUFFLE_PARTITIONS
        return (result for _, result in collected(_shuffled(pieces, source.partitions if many else None, finished)))
