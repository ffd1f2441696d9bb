"""A row of totals below a sheet's data. It says so in words, and some column adds up to it."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from tallyml.base.errors import notify
from tallyml.data.batch import Batch, Cells, Labels, Numbers
from tallyml.data.readers.evidence import Spot
from tallyml.engines.base import Blocks

WORDS = re.compile(r"(?i)\s*(?:(?:grand |overall )?totals?|totale|sum|summe|gesamt|合计|合計|итого)\s*:?\s*")
COLUMNS_JUDGED = 8
MOST_FOOTER_ROWS = 10
ROUNDING = 1e-4
"""Cells may show fewer decimals than went into their total."""
CHANCE = 10
"""Smaller numbers, such as flags and the first row numbers, often add up by chance."""


class LastRow(NamedTuple):
    spot: Spot
    numbers: dict[str, float]
    """Those that are not zero, if it calls itself a total."""
    bare: bool
    """Whether that word is its only text."""


LastRows = dict[int, LastRow]
"""By sheet."""
Sums = dict[tuple[int, str], float]
"""By sheet and column."""


def total_at(frame: pl.DataFrame) -> int | None:
    """The last row but for a footer, if it has the word near its start. A footer's rows have one text and no more."""
    for row in reversed(range(len(frame))[-MOST_FOOTER_ROWS - 1 :]):
        cells = frame.row(row)
        if any(isinstance(text, str) and WORDS.fullmatch(text) for text in cells[:COLUMNS_JUDGED]):
            return row
        filled = (cell for cell in cells if cell is not None and str(cell).strip())
        if list(map(type, islice(filled, 2))) not in ([], [str]):
            break
    return None


def last_row(row: int | None, batch: Batch, chunk: Spot) -> LastRows:
    """`row` is the `total_at` of the cells that were read as `batch`."""
    if row is None:
        return {chunk.sheet: LastRow(chunk._replace(row=batch.rows - 1), {}, False)} if batch.rows else {}
    columns = batch.columns
    numbers = ((name, _sum(Numbers(own.values[[row]]))) for name, own in columns.items() if type(own) is Numbers)
    claimed = {name: value for name, value in islice(numbers, COLUMNS_JUDGED) if value}
    texts = (own.values[int(own.codes[row])] for own in columns.values() if type(own) is Labels and own.codes[row] >= 0)
    return {chunk.sheet: LastRow(chunk._replace(row=row), claimed, all(map(WORDS.fullmatch, texts)))}


def later(a: LastRows, b: LastRows) -> LastRows:
    return a | b | {sheet: max(a[sheet], b[sheet]) for sheet in a.keys() & b.keys()}


def totals_rows(last: LastRows, batches: Blocks[Batch], where: Callable[[Spot], str]) -> list[Spot]:
    """The rows to skip. The user is told of them, and of those that only look alike."""
    claims = {sheet: row for sheet, row in last.items() if row.numbers}
    if not claims:
        return []
    sums = batches.reduce(partial(_sums, claims), _added, "Adding up") or {}
    spots = []
    for spot, numbers, bare in sorted(claims.values()):
        # A total is half of its column's sum, which it is a part of.
        totals = [
            abs(value)
            for name, value in numbers.items()
            if math.isclose(2 * value, sums[spot.sheet, name], rel_tol=ROUNDING)
        ]
        if totals and sum([len(totals) == len(numbers), max(totals) >= CHANCE, bare]) >= 2:
            notify(f"{where(spot)} holds the totals of the rows above it, and is skipped with any footer below it.")
            spots.append(spot)
        else:
            notify(f"{where(spot)} is called a total, but its numbers do not bear that out, so it is read as data.")
    return spots


def _sum(cells: Cells) -> float:
    if not isinstance(cells, Numbers):
        return math.nan
    with np.errstate(all="ignore"):
        return float(cells.values.sum(dtype=np.float64, where=~cells.gaps()))


def _sums(claims: LastRows, batch: Batch) -> Sums:
    sheet = batch.place[0]
    return {(sheet, name): _sum(batch.columns[name]) for name in claims[sheet].numbers} if sheet in claims else {}


def _added(a: Sums, b: Sums) -> Sums:
    return {key: a.get(key, 0) + b.get(key, 0) for key in a | b}
