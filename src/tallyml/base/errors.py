"""How tallyml tells a user about their input."""

import warnings
from collections.abc import Iterable
from itertools import islice


class TallyError(ValueError):
    """Input that the user can mend. The message names the cause and the remedy."""


class Notice(UserWarning):
    """Something that tallyml decided or saw and that the user should know, such as a column left out."""


def notify(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for use in a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in first[:most]]
    return ", ".join(shown + ["..."] * (len(first) > most))
