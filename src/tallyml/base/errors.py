"""How tallyml tells a user about their input."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice


class TallyError(ValueError):
    """Input that the user can mend. The message names the cause and the remedy."""


class Notice(UserWarning):
    """Something that tallyml decided or saw and that the user should know, such as a column left out."""


_heard: ContextVar[tuple[list[str], bool] | None] = ContextVar("heard", default=None)


def notify(message: str) -> None:
    said, passed_on = _heard.get() or ([], True)
    if passed_on and message not in said:
        warnings.warn(message, Notice, stacklevel=2)
    said.append(message)


@contextmanager
def notices(passed_on: bool = True) -> Iterator[list[str]]:
    """Collects this thread's notices. Each is also given as usual, once, if they are `passed_on`."""
    said: list[str] = []
    token = _heard.set((said, passed_on))
    try:
        yield said
    finally:
        _heard.reset(token)


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for use in a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in first[:most]]
    return ", ".join(shown + ["..."] * (len(first) > most))
