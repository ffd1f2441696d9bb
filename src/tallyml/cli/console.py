"""Results go to stdout. Notices and progress bars go to stderr."""

import json
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyml.base import progress
from tallyml.base.errors import Notice
from tallyml.base.files import replacing
from tallyml.base.text import print_bytes, printable

QUIET_SECONDS = 1.0
"""Work that ends sooner shows no bar."""


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def write(content: str | bytes, path: Path | None = None) -> None:
    """To a file, as UTF-8, or to stdout."""
    bar.close()
    data = content.encode() if isinstance(content, str) else content
    if path is None:
        print_bytes(data)
    else:
        with replacing(path) as file:
            file.write(data)


def write_lines(lines: Iterable[str]) -> None:
    write("".join(printable(line) + "\n" for line in lines))


def write_json(value: Any) -> None:
    write(json.dumps(value, allow_nan=False) + "\n")


class Bar:
    """One progress bar, which appears once work has taken a while, and leaves no trace."""

    def __init__(self) -> None:
        self._shown: Any = None
        self._activity: str | None = None
        self._since = time.monotonic()

    def update(self, activity: str, done: int, total: int | None) -> None:
        if self._shown is None:
            if time.monotonic() - self._since < QUIET_SECONDS:
                return
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            self._shown = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._shown.start()
        if activity != self._activity or not done:
            for task in self._shown.task_ids:
                self._shown.remove_task(task)
            self._activity, self._task = activity, self._shown.add_task(activity, total=total)
        self._shown.update(self._task, completed=done)

    def close(self) -> None:
        if self._shown is not None:
            self._shown.stop()
        self._shown, self._activity, self._since = None, None, time.monotonic()


bar = Bar()


@contextmanager
def reporting() -> Iterator[None]:
    first_compile = threading.Lock()

    def compiling() -> None:
        if first_compile.acquire(blocking=False):
            say("note: Compiling for this machine. It takes some seconds, and happens once.")

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        say(f"{'note' if issubclass(category, Notice) else 'warning'}: {message}")

    token = progress.listener.set(bar.update if sys.stderr.isatty() else None)
    progress.compile_listeners.append(compiling)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", Notice)
            warnings.showwarning = show
            yield
    finally:
        progress.compile_listeners.remove(compiling)
        progress.listener.reset(token)
        bar.close()
