"""Users' text stays text in a terminal."""

import re

# Control characters, line separators, and the marks that reorder text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line in which nothing moves the cursor or restyles the screen: such characters are spelled out."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
