"""Categories: counting them, spelling them, putting them in order and matching them later."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base import limits
from tallyml.data.batch import Cells, Dates, Labels, labels_of
from tallyml.data.schema import Label

MISSING = -1
UNSEEN = -2
SAMPLED_VALUES = 2**16
WHOLE = re.compile(r"(-?\d+)(\.0*)?")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def spell(value: Label) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def plain(value: Any) -> Label:
    """A NumPy scalar as Python's."""
    return value.item() if isinstance(value, np.generic) else value  # type: ignore[no-any-return]


def loosely(text: str) -> str:
    """What is left of a value without its letter case, outer spaces and, for a whole number, its ".0"."""
    text = unicodedata.normalize("NFC", text).strip().casefold()
    return whole[1] if (whole := WHOLE.fullmatch(text)) else text


def as_labels(cells: Cells) -> Labels:
    """Any column with each distinct value as a category."""
    if isinstance(cells, Labels):
        return cells
    values = cells.values
    if values.dtype.kind != "f" and len(values) and not isinstance(cells, Dates):
        low, high = int(values.min()), int(values.max())
        if high - low < 128 and low > -(2**62):
            return Labels((values - values.dtype.type(low)).astype(np.int8), pl.Series(range(low, high + 1)))
    series = pl.Series(values).set(pl.Series(cells.gaps()), None)
    if isinstance(cells, Dates):
        moments = series.cast(pl.Datetime(cells.unit)).dt.to_string("%F %T%.f")
        return labels_of(moments.str.strip_suffix(" 00:00:00"))
    return labels_of(series.cast(pl.Float64 if values.dtype.kind == "f" else pl.Int64))


class Tally:
    """How many rows have each value of a column. Tallies add up to the same result in any order.

    Past the limit on categories it keeps only the values with the lowest hashes. That is a fair sample,
    enough to tell an identifier, and it too is the same in any order.
    """

    def __init__(self, cells: Cells | None = None) -> None:
        self._parts: list[tuple[pl.Series, NDArray[np.int64]]] = []
        self._pending = 0
        self.sampled = False
        if cells is not None:
            labels = as_labels(cells)
            counts = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.values) + 1)[1:]
            self._parts += [(labels.values, counts)] * bool(counts.any())

    def add(self, other: Tally) -> Tally:
        self._parts += other._parts
        self._pending += sum(len(counts) + 16 for _, counts in other._parts)
        self.sampled |= other.sampled
        if self._parts and self._pending > max(4096, len(self._parts[0][1])):
            self._compact()
        return self

    def _compact(self) -> None:
        if len(self._parts) > 1:
            frames = [pl.DataFrame({"value": values, "rows": counts}) for values, counts in self._parts]
            summed = pl.concat(frames, how="vertical_relaxed").group_by("value").sum()
            self._parts = [(summed["value"], summed["rows"].to_numpy())]
        values, counts = self._parts[0]
        used = np.flatnonzero(counts)
        self.sampled |= len(used) > limits.MAX_CATEGORIES
        if self.sampled:
            used = used[np.argsort(values.hash(0).to_numpy()[used])[:SAMPLED_VALUES]]
        self._parts, self._pending = [(values if len(used) == len(values) else values[used], counts[used])], 0

    def result(self) -> tuple[pl.Series, NDArray[np.int64]]:
        """The values that occur, in no order, and their counts."""
        if not self._parts:
            return pl.Series(dtype=pl.String), np.zeros(0, np.int64)
        self._compact()
        return self._parts[0]


def lookalikes(values: Iterable[str]) -> list[list[str]]:
    """Groups of values that differ only in letter case or outer spaces."""
    groups = defaultdict(list)
    for value in values:
        groups[loosely(value)].append(value)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def categories_of(counts: Mapping[str, int], fold_case: bool) -> list[str]:
    """One spelling for each category, sorted; as numbers if all are."""
    values = set(counts)
    if all(WHOLE.fullmatch(value) for value in values) or values <= BOOLEANS:
        values = {loosely(value) for value in values}
    elif fold_case:
        for group in lookalikes(values):
            values -= set(group) - {max(group, key=counts.__getitem__)}
    ordered = sorted(values)
    return sorted(ordered, key=float) if all(NUMBER.fullmatch(value) for value in values) else ordered


BOOLEANS = {"true", "True", "TRUE", "false", "False", "FALSE"}


class Vocabulary:
    """Finds values among known categories: exactly, or else loosely where that leaves one candidate."""

    def __init__(self, categories: Sequence[Label]) -> None:
        self.categories = categories

    def __reduce__(self) -> Any:
        return Vocabulary, (self.categories,)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {spell(value): code for code, value in enumerate(self.categories)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        codes: dict[str, int] = {}
        for text, code in self._exact.items():
            key = loosely(text)
            codes[key] = UNSEEN if key in codes else code
        return codes

    def code(self, value: Label) -> int:
        text = value if type(value) is str else spell(value)
        found = self._exact.get(text)
        return self._loose.get(loosely(text), UNSEEN) if found is None else found

    def codes(self, cells: Cells, dtype: Any) -> NDArray[Any]:
        labels = as_labels(cells)
        table = np.array([*map(self.code, labels.values.to_list()), MISSING], dtype)
        return table.take(labels.codes)
