"""A row of totals below a sheet's data. It says so in words, and some column adds up to it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from tallyml.data.batch import Batch, Numbers
from tallyml.data.readers.evidence import Spot

WORDS = re.compile(r"(?i)\s*(?:(?:grand |overall )?totals?|totale|sum|summe|gesamt|合计|合計|итого)\s*:?\s*")
COLUMNS_JUDGED = 8
ROUNDING = 1e-4
"""Cells may show fewer decimals than went into their total."""


@dataclass
class Sums:
    """What some chunks show. It adds up in any order."""

    columns: dict[tuple[int, str], float] = field(default_factory=dict)
    """By sheet and column."""
    claims: dict[Spot, dict[str, float]] = field(default_factory=dict)
    """The numbers of each row that ends a chunk and calls itself a total."""

    def __add__(self, other: Sums) -> Sums:
        both = {key: self.columns[key] + other.columns[key] for key in self.columns.keys() & other.columns.keys()}
        return Sums(self.columns | other.columns | both, self.claims | other.claims)


def ends_in_total(frame: pl.DataFrame) -> bool:
    """Whether the last row has the word near its start."""
    texts = (column[-1] for column in frame.get_columns()[:COLUMNS_JUDGED] if len(column))
    return any(isinstance(text, str) and WORDS.fullmatch(text) for text in texts)


def sums_of(frame: pl.DataFrame, batch: Batch, chunk: Spot) -> Sums:
    """`batch` is what the cells in `frame` were read as."""
    numbers = (item for item in batch.columns.items() if type(item[1]) is Numbers)
    judged: dict[str, Numbers] = dict(islice(numbers, COLUMNS_JUDGED))  # type: ignore[arg-type]
    known = {
        name: np.where(gaps, 0, own.values) if (gaps := own.gaps()).any() else own.values
        for name, own in judged.items()
    }
    with np.errstate(all="ignore"):
        sums = Sums({(chunk.sheet, name): float(values.sum(dtype=np.float64)) for name, values in known.items()})
    if ends_in_total(frame):
        sums.claims[chunk._replace(row=batch.rows - 1)] = {name: float(values[-1]) for name, values in known.items()}
    return sums


def totals_rows(sums: Sums) -> list[Spot]:
    # A total is half of its column's sum, which it is a part of.
    return sorted(
        spot
        for spot, row in sums.claims.items()
        if any(
            value and math.isclose(2 * value, sums.columns[spot.sheet, name], rel_tol=ROUNDING)
            for name, value in row.items()
        )
    )
