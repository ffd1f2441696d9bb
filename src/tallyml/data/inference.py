"""From a profile to a schema: each column's kind and categories, and which columns are left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallyml.base import limits
from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import FLOAT_EXACT, Kind, narrowest_integer
from tallyml.data.profile import ColumnProfile, MatrixProfile, Profile, named_as_identifier
from tallyml.data.schema import Column, Label
from tallyml.data.table import Table
from tallyml.data.tally import Tally
from tallyml.data.vocabulary import NUMBER, UNSEEN, WHOLE, categories_of, lookalikes, spell, spelled

FEWEST_ROWS_TO_JUDGE = 50
"""In a smaller table, any column may look like an identifier."""
ALL_GAPS, IDENTIFIER, NOT_CHOSEN, TOO_MANY = "all gaps", "identifier", "not chosen", "too many values"


@dataclass(slots=True)
class Finding:
    """What the first pass found out about a column."""

    column: Column
    missing: int | None = None
    """None if the column was not read."""
    storage: np.dtype[Any] | None = None
    """The narrowest type that holds it in every block."""
    left_out: str = ""
    """Why it is not learned from, if it is not."""


def left_out(name: str, reason: str, missing: int | None = None) -> Finding:
    return Finding(Column(name, Kind.IGNORED, empty=reason == ALL_GAPS), missing, left_out=reason)


def categorical(name: str, categories: list[str], missing: int) -> Finding:
    return Finding(Column(name, Kind.CATEGORICAL, categories), missing, narrowest_integer(UNSEEN, len(categories)))


def infer_column(name: str, found: ColumnProfile, table: Table, rows: int, chosen: bool) -> Finding:
    """`chosen` says that the user named the column, which keeps it whatever it looks like."""
    if found.kind is None:
        return left_out(name, ALL_GAPS, found.missing)
    if name in table.declared:
        return categorical(name, [spell(value) for value in table.declared[name]], found.missing)
    judge = table.inferred and not chosen and rows >= FEWEST_ROWS_TO_JUDGE
    if found.kind == Kind.CATEGORICAL:
        assert found.tally
        counts = found.tally.counts
        if judge and _scattered(counts) and isinstance(next(iter(counts)), str):
            if _measurements(counts):
                return Finding(Column(name, Kind.NUMERIC), found.missing, np.dtype(np.float64))
            return left_out(name, IDENTIFIER, found.missing)
        if found.tally.sampled:
            return left_out(name, TOO_MANY)
        return categorical(name, _categories(name, found.tally, table.fold_case), found.missing)
    if found.kind == Kind.DATE:
        column = Column(name, Kind.DATE, wide_integer=True, unit=min(found.units))
        return Finding(column, found.missing, np.dtype(np.int64))
    suspect = judge and found.whole and not found.missing and named_as_identifier(name)
    if suspect and found.tally and max(found.tally.counts.values()) == 1:
        return left_out(name, IDENTIFIER, 0)
    if judge and found.consecutive(rows):
        notify(
            f"Column {name!r} counts {found.low} to {found.high} with no repeat. If it is a row number, leave it out."
        )
    return _numeric(name, found)


def _scattered(counts: dict[Any, int]) -> bool:
    return sum(counts.values()) < 2 * len(counts)


def _measurements(values: Iterable[str]) -> bool:
    """Whether text holds decimal numbers and blanks, as pandas leaves a column with a blank cell."""
    cells = [cell for cell in map(str.strip, values) if cell]
    return all(map(NUMBER.fullmatch, cells)) and not all(map(WHOLE.fullmatch, cells)) and any("." in c for c in cells)


def _numeric(name: str, found: ColumnProfile) -> Finding:
    wide = found.whole and max(-found.low, found.high) > FLOAT_EXACT
    dtypes = [dtype for dtype in found.dtypes if dtype.kind == "f"]
    if found.low <= found.high:
        dtypes.append(narrowest_integer(found.low, found.high))
    if found.missing:
        dtypes.append(np.dtype(np.float32))
    # Where one type serves already, blocks are views of the input and cost no memory.
    as_it_is = len(found.dtypes) == 1 and not found.missing
    storage = np.dtype(np.int64) if wide else next(iter(found.dtypes)) if as_it_is else np.result_type(*dtypes)
    return Finding(Column(name, Kind.NUMERIC, wide_integer=wide), found.missing, storage)


def infer_matrix_column(name: str, position: int, found: MatrixProfile, table: Table, rows: int) -> Finding:
    missing = found.missing.item(position)
    if missing == rows:
        return left_out(name, ALL_GAPS, missing)
    if name in table.declared:
        return categorical(name, [spell(value) for value in table.declared[name]], missing)
    wide = found.magnitude.item(position) > FLOAT_EXACT
    return Finding(Column(name, Kind.NUMERIC, wide_integer=wide), missing, found.dtype)


def _categories(name: str, tally: Tally, fold_case: bool) -> list[str]:
    counts = tally.counts
    text = counts if (keys := spelled(counts)) is counts else dict(zip(keys, counts.values(), strict=True))
    categories = categories_of(text, fold_case)
    _report_lookalikes(name, categories)
    return categories


def _report_lookalikes(name: str, values: list[str]) -> None:
    if groups := lookalikes(values):
        notify(
            f"Column {name!r} has values that differ only in letter case or spaces, such as {listed(groups[0])}. "
            "They stay apart; --fold-case (fold_case=True in read_table) merges them."
        )


def infer_classes(target: str, profile: Profile, table: Table, declared_categorical: bool) -> list[Label]:
    if target in table.declared:
        return list(table.declared[target])
    counts = profile.classes.counts
    values = sorted(counts)
    if type(values[0]) in (int, float) and not declared_categorical:
        fractions = [value for value in values if value % 1 != 0]
        if fractions or (table.inferred and sum(counts.values()) >= FEWEST_ROWS_TO_JUDGE and _scattered(counts)):
            examples = listed(fractions or values, 3)
            raise TallyError(
                f"The target {target!r} holds continuous numbers ({examples}), "
                "and a classifier needs classes. Choose another target or group the numbers into ranges; if each "
                "number is a class, declare the target categorical."
            )
    if len(values) > limits.MAX_CLASSES:
        raise TallyError(
            f"The target {target!r} has more than {limits.MAX_CLASSES:,} classes, which is the limit. "
            "Choose another target, or group its values."
        )
    if isinstance(values[0], str):
        values = sorted(categories_of(counts, True)) if table.fold_case else values
        _report_lookalikes(target, values)
        if sum(counts.values()) >= FEWEST_ROWS_TO_JUDGE and _scattered(counts):
            notify(f"The target {target!r} has {len(values):,} classes, nearly one a row. Is it the right column?")
        if gaps := {"NA", "N/A", "NaN", "null", "NULL"}.intersection(values):
            notify(f"The target {target!r} has a class {min(gaps)!r}. If that marks a gap, name it with --missing.")
    return values
