"""The operations that every engine offers. A learner is written once, against these.

Functions given to an engine may run in another process, and more than once: they must be picklable
and pure. They may leave results on a block as a cache, never as the truth.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self


class Engine(ABC):
    """Runs one job. Leaving it as a context manager releases whatever the job cached."""

    workers: int
    """How many tasks run at once."""
    memory: int
    """The bytes that the steering process may use."""
    task_memory: int
    """The bytes that one task may use."""
    task_disk: int = 0
    """The bytes that a task may keep on a disk of its own, where that is cheaper to pass over than the blocks are."""
    lone_threads: int = 1
    """The threads that a task may use when it is the only one, as in `gather`."""
    spark: Any = None
    """The session that it runs on, if any."""

    def __init__(self) -> None:
        self.passes = 0
        self.cleanup = ExitStack()

    @property
    def block_bytes(self) -> int:
        """How much input to put in a block. Parsing and encoding need several times its size."""
        return max(2**16, min(self.task_memory // 16, 2**24))

    @property
    def side_bytes(self) -> int:
        """How much data a function may carry to every task, with room left to work on it."""
        return self.memory // 8

    @abstractmethod
    def read[T, U](self, parts: Sequence[T], unpack: Callable[[T], Iterable[U]]) -> Blocks[U]:
        """The blocks that `unpack` yields for each part, in order. Nothing runs until a pass.

        A local engine unpacks on one thread, so leave heavy work to a `map` that follows.
        """

    def holds(self, size: float) -> bool:
        """Whether a cache of so many bytes would be `resident`."""
        return False

    def hold[T](self, blocks: Sequence[T]) -> Blocks[T]:
        """Blocks that exist already."""
        return self.read(blocks, lambda block: [block])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()


class Blocks[T](ABC):
    """An ordered, lazy collection of blocks. `fold`, `reduce`, `stream` and `regroup` each make a pass."""

    engine: Engine

    @property
    def resident(self) -> bool:
        """Whether every pass sees the same objects in memory, and so costs nothing but its work."""
        return False

    @abstractmethod
    def map[U](self, change: Callable[[T], U]) -> Blocks[U]: ...

    @abstractmethod
    def split[U](self, cut: Callable[[T], Iterable[U]]) -> Blocks[U]:
        """The pieces of every block, in order. A local engine makes them on one thread: let costly work follow."""

    @abstractmethod
    def cache(self) -> Blocks[T]:
        """The same blocks, kept from the first pass on. A block tells its size as `nbytes`."""

    @abstractmethod
    def release(self) -> None:
        """Drop the caches that these blocks come from. No further pass over them may follow."""

    @abstractmethod
    def fold[R](self, start: Callable[[], R], add: Callable[[R, T], R], merge: Callable[[R, R], R], activity: str) -> R:
        """Add every block to a total. Each worker has its own, and the totals merge in any order."""

    @abstractmethod
    def stream(self, activity: str) -> Iterator[T]:
        """Bring the blocks to the caller, in order and a few at a time."""

    @abstractmethod
    def regroup[U, R](
        self,
        split: Callable[[T], Iterable[tuple[int, U]]],
        finish: Callable[[int, list[U]], R],
        activity: str,
    ) -> Iterator[R]:
        """Cut blocks into keyed pieces, and yield `finish` of each key with its pieces, in any order."""

    def regroup_on_disk[U, R](
        self, split: Callable[[T], Iterable[tuple[int, U]]], finish: Callable[[int, Blocks[U]], R], activity: str
    ) -> Iterator[R]:
        """The same for groups of up to `task_disk` bytes. Each comes cached, on an engine within its task."""
        raise NotImplementedError("this engine's tasks have no disk of their own")

    def gather[R](self, finish: Callable[[list[T]], R], activity: str) -> R:
        """`finish` of all blocks, in any order, within one task. There must be a block."""
        [result] = self.regroup(lambda block: [(0, block)], lambda _, blocks: finish(blocks), activity)
        return result

    def pair[U, R](
        self, others: Blocks[U], measure: Callable[[T], Callable[[U], R]], merge: Callable[[R, R], R], activity: str
    ) -> Iterator[tuple[T, R]]:
        """Each block in order, with its `measure` of all the others, which may be on another engine.

        That is a pass over the others for each block, so cache them. There must be one.
        """
        for block in self.stream(activity):
            total = others.reduce(measure(block), merge, activity)
            assert total is not None
            yield block, total

    def reduce[R](self, measure: Callable[[T], R], merge: Callable[..., Any], activity: str) -> R | None:
        """`measure` of every block, merged in any order; None if there is no block."""

        def join(a: R | None, b: R | None) -> R | None:
            return b if a is None else a if b is None else merge(a, b)

        return self.fold(lambda: None, lambda total, block: join(total, measure(block)), join, activity)
