"""Where a table starts among a sheet's first rows, and whether it starts with a header."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import Kind
from tallyml.data.readers.evidence import Fit
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width, distinct_names
from tallyml.data.readers.options import Options
from tallyml.data.readers.survey import Survey
from tallyml.data.table import numbered_names

ROWS_JUDGED = 100
MOST_TITLE_ROWS = 50
MOST_NOTE_ROWS = 3
COLUMNS_JUDGED = 200
LONGEST_NAME = 40
COMMENT_MARKS = ("#", "%", "|", "//")


class Notes(NamedTuple):
    """Rows between the header and the data that seem to describe the columns, as units do."""

    rows: list[list[str]]
    notice: str
    """To be given once it is sure that they are skipped: a model may know their words as values."""


class Layout(NamedTuple):
    names: list[str]
    named: bool
    skip: int
    """The rows above the data."""
    header: list[str]
    """As written; empty if there is none."""
    notes: Notes | None


class Grid:
    """The first rows, none of them blank, with what each cell looks like."""

    def __init__(self, rows: list[list[str]], options: Options) -> None:
        self.rows = [list(map(str.strip, row)) for row in rows]
        self.filled = [len(row) - row.count("") for row in self.rows]
        self.width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        self.judged = min(self.width, COLUMNS_JUDGED)
        self.cells = [(row[: self.judged] + [""] * self.judged)[: self.judged] for row in self.rows]
        survey = Survey([pl.Series([cell for row in self.cells for cell in row], dtype=pl.String)], options)
        cells = survey.cells.reshape(len(rows), -1)
        gaps = survey.gaps[cells]
        self.words = ((survey.fits[Kind.NUMERIC] == Fit.NEITHER) & (survey.fits[Kind.DATE] == Fit.NEITHER))[cells]
        self.values = ~self.words & ~gaps

    def votes(self, row: int) -> tuple[int, int]:
        """Of the columns that hold numbers or dates below a row, those where it has a word; a value."""
        typed = self.values[row + 1 :].sum(0) > self.words[row + 1 :].sum(0)
        return int((typed & self.words[row]).sum()), int((typed & self.values[row]).sum())

    def top(self) -> int:
        """The first row that is neither a title nor a row of group names."""
        span = max(self.filled[len(self.rows) // 2 :])
        candidates = range(min(len(self.rows), MOST_TITLE_ROWS))
        full = [row for row in candidates if 2 * self.filled[row] > span and not self.comment(row)]
        top = full[0] if full else 0
        for row in full[1:]:
            words, values = self.votes(row)
            if words and not values:
                top = max(top, row, key=self.filled.__getitem__)
            elif max(self.filled[top], self.filled[row]) >= span:
                break  # The data has begun. Before it, shorter rows such as `Exported,2024-01-31` hold values too.
        return top

    def notes_below(self, header: int) -> int:
        """How many rows below the header go on describing the columns, as a row of units does."""
        for count in range(MOST_NOTE_ROWS, 0, -1):
            notes, data = slice(header + 1, header + 1 + count), slice(header + 1 + count, None)
            typed = self.values[data].any(0) & ~self.words[data].any(0)
            worded = (self.words[notes] & typed).sum(1)
            # One word may be a stray in a row of data, unless the row has nothing else.
            alone = (worded == 1) & (self.words[notes].sum(1) == 1) & (self.width > 1)
            if typed.any() and ((worded > 1) | alone).all() and not self.values[notes].any():
                return count
        return 0

    def comment(self, row: int) -> bool:
        return len(self.rows[row]) != self.width and self.rows[row][0].startswith(COMMENT_MARKS)

    def is_header(self, row: int) -> bool | None:
        """None where the cells do not tell."""
        words, values = self.votes(row)
        if words:
            return True
        if values:
            return self._counts_up(row)
        top = self.cells[row]
        if self.values[row].all():
            return False
        # Among text, a value shows itself by coming again further down, and a name by standing alone.
        below = [other for other in self.cells[row + 1 :] if other != top]
        columns = [{other[column] for other in below} for column in range(self.judged)]
        again = sum(bool(cell) and cell in seen for cell, seen in zip(top, columns, strict=True))
        alone = sum(cell not in seen and 2 * len(seen) <= len(below) for cell, seen in zip(top, columns, strict=True))
        if again <= alone:
            return True
        return False if again > 1 or max(map(len, top)) > LONGEST_NAME else None

    def _counts_up(self, row: int) -> bool:
        """Whether a row's numbers are names: the positions that pandas writes, or years."""
        texts = [self.cells[row][column] for column in np.flatnonzero(self.values[row])]
        if len(texts) < 2 or not all(text.isdecimal() and len(text) < 5 for text in texts):
            return False
        numbers = [int(text) for text in texts]
        usual_start = (numbers[0] == 0 and len(numbers) > 2) or 1900 <= numbers[0] <= 2100
        return usual_start and all(b == a + 1 for a, b in pairwise(numbers))


def extra_cell_advice(cells: list[str], width: int, first: bool) -> str:
    """The usual causes of a row with one cell too many, to end a message. `first` says it is the first of the data."""
    if len(cells) != width + 1:
        return ""
    if width == 1 and re.fullmatch(r"[-+]?[0-9.]+,[0-9]+", ",".join(cells).strip()):
        return " If this is one column of numbers with a decimal comma, give --decimal ','."
    return first * (
        " If R's write.table wrote it, the header lacks a name for the row names: put one in front, or write the "
        "file with row.names=FALSE."
    )


def find_layout(
    file: File, rows: list[list[str]], options: Options, where: Callable[[int], str], used: int = 0
) -> Layout:
    """`rows` are the first that are not blank, and `where` gives the place of one.

    `used` is the count of columns that are known to hold a value further down.
    """
    if not rows:
        raise TallyError(f"{file} is empty.")
    check_width(file, max(map(len, rows)))
    grid = Grid(rows, options)
    top = grid.top()
    named = grid.is_header(top)
    if top and not (named and options.header is not False):
        # Above data, a row as wide as the data is no title: it is a row with gaps, or a header with them.
        wide = next((row for row in range(top) if len(rows[row]) >= grid.width), top)
        if wide < top:
            top, named = wide, grid.is_header(wide)
    shown = listed(grid.rows[top], 3)
    if options.header is not None:
        named = options.header
    elif named is None:
        raise TallyError(f"{where(top)} ({shown}) may hold names or values. Give --header or --no-header.")
    elif not named:
        if not all(map(grid.comment, range(top))):
            raise TallyError(
                f"{where(top)} has {len(rows[top])} cells, but the line above it has {len(rows[top - 1])} and "
                "no header follows. Mend that line, give --separator, or give --no-header to skip it."
                + extra_cell_advice(rows[top], len(rows[top - 1]), True)
            )
        notify(f"{file} seems to have no header, so its columns are x0, x1 and so on. If it has, give --header.")
    elif grid.votes(top)[1]:
        notify(f"{where(top)} ({shown}) is taken as the header. If it holds values, give --no-header.")
    if top:
        notify(f"The table starts at {where(top)}. What stands above it ({listed(rows[0], 1)}) is skipped.")
    notes = grid.notes_below(top) if named else 0
    noted = None
    if notes:
        noted = Notes(
            grid.rows[top + 1 : top + 1 + notes],
            f"{where(top + 1)} ({listed(grid.rows[top + 1], 3)}) is taken as more of the header, and the data "
            f"starts at {where(top + notes + 1)}. If those words mark gaps, name them with --missing.",
        )
    # A separator at the end of each line makes a last column with no name and no values.
    ends = (next((end for end in range(len(row), 0, -1) if row[end - 1]), 0) for row in grid.rows[top:])
    width = min(len(rows[top]), max(used, *ends))
    names = distinct_names(file, rows[top][:width]) if named else numbered_names(width)
    return Layout(names, bool(named), top + bool(named) + notes, grid.rows[top][:width] if named else [], noted)
