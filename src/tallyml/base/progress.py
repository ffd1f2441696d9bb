"""Long work says how far it has come, and stops when its job has been given up."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from threading import Event
from typing import Any

Listener = Callable[[str, int, int | None], None]
"""Takes what is being done, the steps finished, and the steps in all where that is known."""

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)
"""Set for a worker thread, which Ctrl-C does not reach."""
compile_listeners: list[Callable[[], None]] = []
"""Called, on any thread, whenever a kernel has to be compiled."""


def report(activity: str, done: int, total: int | None) -> None:
    if listen := listener.get():
        listen(activity, done, total)


def stop_if_abandoned() -> None:
    if (event := abandoned.get()) and event.is_set():
        raise CancelledError


def result_of[T](future: Future[T]) -> T:
    # In short waits, as Polars has the system resume a wait that Ctrl-C interrupts.
    while not wait([future], timeout=0.1).done:
        stop_if_abandoned()
    return future.result()


def aside[T](work: Callable[..., T], *arguments: Any, **named: Any) -> T:
    """One long call that cannot be stopped. After Ctrl-C it runs to its end on a thread that nobody waits for."""
    pool = ThreadPoolExecutor(1, "tallyml")
    future = pool.submit(work, *arguments, **named)
    try:
        return result_of(future)
    finally:
        pool.shutdown(wait=future.done())
