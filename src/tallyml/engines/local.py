"""The engine for one machine: a pool of threads over blocks in memory or spilled to disk."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any

from tallyml.base import progress
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.resources import default_memory, thread_count
from tallyml.engines.spill import Spilled, SpillFile

type Task[T] = Callable[[], T]

# Of the memory limit, caches take this share and running tasks as much again. The rest is for merged
# counts and the model.
SHARE = 0.35


class LocalEngine(Engine):
    spill_folder: str | None = None
    """Default: the system's temporary folder."""

    def __init__(self, threads: int | None = None, memory: int | None = None, spill: bool = True) -> None:
        """Without `spill`, caches stay in memory: for a task whose input was sized to fit."""
        super().__init__()
        self.workers = thread_count(threads)
        self.memory = memory or default_memory()
        self.task_memory = int(self.memory * SHARE / self.workers)
        self._room = int(self.memory * SHARE) if spill else 2**62
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    def read[T, U](self, parts: Sequence[T], unpack: Callable[[T], Iterable[U]]) -> Blocks[U]:
        return LocalBlocks(self, lambda: (partial(_same, block) for part in parts for block in unpack(part)))

    def hold[T](self, blocks: Sequence[T]) -> Blocks[T]:
        return HeldBlocks(self, lambda: [partial(_same, block) for block in blocks])

    def holds(self, size: float) -> bool:
        return size <= self._room

    def reserve(self, size: int) -> bool:
        """Take room for a cached block if there is any; a negative size gives room back."""
        with self._lock:
            fits = size <= self._room
            self._room -= size * fits
            return fits

    def run[T](self, tasks: Iterable[Task[T]], activity: str) -> Iterator[T]:
        """The tasks' results in order, with only a few tasks under way at a time."""
        total = len(tasks) if isinstance(tasks, list) else None
        waiting = iter(tasks)
        first = list(islice(waiting, 2))
        alone = len(first) < 2 or self.workers == 1
        waiting = chain(_drain(first), waiting)
        results = (task() for task in waiting) if alone else self._overlap(waiting)
        progress.report(activity, 0, total)
        for done, result in enumerate(results, 1):
            progress.stop_if_abandoned()
            progress.report(activity, done, total)
            yield result

    def _overlap[T](self, tasks: Iterator[Task[T]]) -> Iterator[T]:
        if self._pool is None:
            # One pool a job, so that no thread outlives it and a fork finds none.
            self._pool = ThreadPoolExecutor(self.workers, "tallyml")
            self.cleanup.callback(self._pool.shutdown, cancel_futures=True)
        running: deque[Future[T]] = deque()
        abandoned = threading.Event()
        try:
            for task in tasks:
                running.append(self._pool.submit(_until, abandoned, task))
                if len(running) > 2 * self.workers:
                    yield _first_result(running)
            while running:
                yield _first_result(running)
        finally:
            abandoned.set()
            for future in [future for future in running if not future.cancel()]:
                future.exception()  # Wait: it may be using a spill file that is about to close.


def _until[T](abandoned: threading.Event, task: Task[T]) -> T:
    progress.abandoned.set(abandoned)
    return task()


def _first_result[T](running: deque[Future[T]]) -> T:
    progress.result_of(running[0])  # The task stays listed meanwhile.
    return running.popleft().result()


def _same[T](block: T) -> T:
    return block


def _drain[T](items: list[T]) -> Iterator[T]:
    while items:
        yield items.pop(0)


def _then[T, U](task: Task[T], change: Callable[[T], U]) -> U:
    return change(task())


class LocalBlocks[T](Blocks[T]):
    engine: LocalEngine

    def __init__(
        self, engine: LocalEngine, tasks: Callable[[], Iterable[Task[T]]], source: Blocks[Any] | None = None
    ) -> None:
        self.engine = engine
        self._tasks = tasks
        self._source = source

    def _tasks_then[U](self, change: Callable[[T], U]) -> Iterable[Task[U]]:
        tasks = self._tasks()
        changed = (partial(_then, task, change) for task in tasks)
        return list(changed) if isinstance(tasks, list) else changed

    def _pass[U](self, work: Callable[[T], U], activity: str) -> Iterator[U]:
        self.engine.passes += 1
        return self.engine.run(self._tasks_then(work), activity)

    def map[U](self, change: Callable[[T], U]) -> Blocks[U]:
        return LocalBlocks(self.engine, partial(self._tasks_then, change), self)

    def split[U](self, cut: Callable[[T], Iterable[U]]) -> Blocks[U]:
        return LocalBlocks(
            self.engine, lambda: (partial(_same, p) for task in self._tasks() for p in cut(task())), self
        )

    def cache(self) -> Blocks[T]:
        return CachedBlocks(self)

    def release(self) -> None:
        if self._source is not None:
            self._source.release()

    def fold[R](self, start: Callable[[], R], add: Callable[[R, T], R], merge: Callable[[R, R], R], activity: str) -> R:
        totals: dict[int, R] = {}

        def work(block: T) -> None:
            thread = threading.get_ident()
            totals[thread] = add(totals[thread] if thread in totals else start(), block)

        deque(self._pass(work, activity), maxlen=0)
        total = totals.popitem()[1] if totals else start()
        while totals:
            total = merge(total, totals.popitem()[1])
        return total

    def stream(self, activity: str) -> Iterator[T]:
        return self._pass(_same, activity)

    def regroup[U, R](
        self,
        split: Callable[[T], Iterable[tuple[int, U]]],
        finish: Callable[[int, list[U]], R],
        activity: str,
    ) -> Iterator[R]:
        spill = SpillFile(self.engine.spill_folder)
        self.engine.cleanup.callback(spill.close)
        # Pieces of resident blocks are views of them, and take no room of their own.
        keep: Callable[[U], Any] = _same if self.resident else spill.write
        fetch: Callable[[Any], U] = _same if self.resident else spill.read
        groups = defaultdict(list)
        for pieces in self._pass(lambda block: [(key, keep(piece)) for key, piece in split(block)], activity):
            for key, piece in pieces:
                groups[key].append(piece)

        def work(key: int) -> R:
            return finish(key, [fetch(piece) for piece in groups.pop(key)])

        yield from self.engine.run([partial(work, key) for key in sorted(groups)], activity)
        spill.close()


class HeldBlocks[T](LocalBlocks[T]):
    @property
    def resident(self) -> bool:
        return True


class CachedBlocks[T](LocalBlocks[T]):
    """Keeps blocks in memory while the engine has room, and the others on disk."""

    def __init__(self, source: LocalBlocks[T]) -> None:
        super().__init__(source.engine, self._recall)
        self._make: Callable[[], Iterable[Task[T]]] | None = source._tasks
        self._kept: dict[int, T | Spilled] = {}
        self._count: int | None = None
        self._reserved: list[int] = []
        self._spill = SpillFile(self.engine.spill_folder)
        self.engine.cleanup.callback(self.release)

    @property
    def _full(self) -> bool:
        return self._count == len(self._kept)

    @property
    def resident(self) -> bool:
        return self._full and len(self._reserved) == self._count

    def _recall(self) -> Iterable[Task[T]]:
        if self._full:
            self._make = None
            return [partial(self._get, index) for index in range(len(self._kept))]
        assert self._make is not None, "these blocks were released"
        tasks = self._make()
        return list(self._filling(tasks)) if isinstance(tasks, list) else self._filling(tasks)

    def _filling(self, tasks: Iterable[Task[T]]) -> Iterator[Task[T]]:
        count = 0
        for task in tasks:
            yield partial(self._get, count) if count in self._kept else partial(self._put, count, task)
            count += 1
        self._count = count

    def _put(self, index: int, task: Task[T]) -> T:
        block = task()
        size: int = block.nbytes  # type: ignore[attr-defined]
        if self.engine.reserve(size):
            self._reserved.append(size)
            self._kept[index] = block
        else:
            self._kept[index] = self._spill.write(block)
        return block

    def _get(self, index: int) -> T:
        kept = self._kept[index]
        block: T = self._spill.read(kept) if isinstance(kept, Spilled) else kept
        return block

    def release(self) -> None:
        self.engine.reserve(-sum(self._reserved))
        self._make, self._count = None, None
        self._kept, self._reserved = {}, []
        self._spill.close()
