"""Users' text stays text in a terminal."""

import re
import sys
from collections.abc import Iterator, Sequence

# Control characters, line separators, and the marks that reorder text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line in which nothing moves the cursor or restyles the screen: such characters are spelled out."""
    return text if text.isprintable() else UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> Iterator[str]:
    """Rows as lines, in columns. Those at the positions `right` are flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(
            (str.rjust if i in right else str.ljust)(cell, widths[i]) for i, cell in enumerate(row)
        ).rstrip()


def print_bytes(data: bytes) -> None:
    """To stdout as they are, so that it is UTF-8 whatever the locale, like the files."""
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        sys.stdout.write(data.decode())
