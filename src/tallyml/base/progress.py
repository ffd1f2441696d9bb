"""Long work says how far it has come; whoever wants to draw that installs a listener."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]
"""Takes what is being done, the steps finished, and the steps in all where that is known."""

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, done: int, total: int | None) -> None:
    if listen := listener.get():
        listen(activity, done, total)
