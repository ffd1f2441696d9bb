"""Users' text in pictures and pages: it stays text, and its width is known before it is drawn."""

import re
import unicodedata
from functools import cache

from tallyml.base.text import printable

NOT_IN_XML = re.compile("[\ufffe\uffff]")
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff]")
LEFT_TO_RIGHT_MARK = "\u200e"
FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
"""These share their widths."""
EMS = {" .,:;!'|ijlIft/\\[]": 0.3, 'r()-{}"*`': 0.39, "mwMW@%&": 0.95}


def legible(text: str) -> str:
    """One line that XML allows, and that cannot reorder what follows it."""
    text = NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], printable(text))
    return text + LEFT_TO_RIGHT_MARK if RIGHT_TO_LEFT.search(text) and text[-1] != LEFT_TO_RIGHT_MARK else text


@cache
def _ems(character: str) -> float:
    if not character.isascii():
        return 1.25 if unicodedata.east_asian_width(character) in "WF" else 0.8
    return next((ems for members, ems in EMS.items() if character in members), 0.75 if character.isupper() else 0.58)


def width(text: str) -> float:
    """In ems, and rather too much than too little."""
    return sum(map(_ems, text))


def wrapped(text: str, ems: float) -> list[str]:
    """Lines of at most that width, broken after a space where there is one. Joined, they are the text."""
    lines, start, space, used = [], 0, 0, 0.0
    for index, character in enumerate(text):
        used += _ems(character)
        if character == " ":
            space = index + 1
        while character != " " and used > ems and index > start:
            stop = space if space > start else index
            lines.append(text[start:stop])
            start, used = stop, width(text[stop : index + 1])
    return [*lines, text[start:]]


def percent(share: float, digits: int = 0) -> str:
    """Only none is 0% and only all is 100%."""
    step = 10.0**-digits
    if 0 < share <= step / 200:
        return f"<{step:.{digits}f}%"
    return f">{100 - step:.{digits}f}%" if 1 - step / 200 <= share < 1 else f"{share:.{digits}%}"
