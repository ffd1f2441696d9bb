"""Categories: counting them, spelling them, putting them in order and matching them later."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.hashing import scramble
from tallyml.data.batch import MISSING as MISSING
from tallyml.data.batch import UNSEEN as UNSEEN
from tallyml.data.batch import Cells, Dates, Labels
from tallyml.data.schema import Label

SAMPLED_VALUES = 2**16
HASHES = 2**32
WHOLE = re.compile(r"(-?\d+)(\.0*)?")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def spell(value: Label) -> str:
    if type(value) is str:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def spelled(values: Collection[Label]) -> Iterable[str]:
    """The values themselves, if all are text."""
    return values if set(map(type, values)) == {str} else map(spell, values)  # type: ignore[return-value]


def plain(value: Any) -> Label:
    """A NumPy scalar as Python's."""
    return value.item() if isinstance(value, np.generic) else value  # type: ignore[no-any-return]


def loosely(text: str) -> str:
    """What is left of a value without its letter case, outer spaces and, for a whole number, its ".0"."""
    text = (text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")).strip().casefold()
    return whole[1] if "." in text and (whole := WHOLE.fullmatch(text)) else text


def _all_loosely(values: Collection[str]) -> list[str]:
    text = "".join(values)
    if text.isascii() and "." not in text:  # With no Python call for each.
        return list(map(str.lower, map(str.strip, values)))
    return list(map(loosely, values))


def as_labels(cells: Cells) -> Labels:
    """Any column with each distinct value as a category."""
    if isinstance(cells, Labels):
        return cells
    values = cells.values
    if values.dtype.kind != "f" and len(values) and not isinstance(cells, Dates):
        low, high = int(values.min()), int(values.max())
        if high - low < 128 and low > -(2**62):
            return Labels((values - values.dtype.type(low)).astype(np.int8, copy=False), list(range(low, high + 1)))
    known = ~cells.gaps()
    codes = np.full(len(values), MISSING, np.int32)
    distinct, codes[known] = np.unique(values[known], return_inverse=True)
    if isinstance(cells, Dates):
        return Labels(codes, [spell_date(moment) for moment in distinct.view(f"datetime64[{cells.unit}]")])
    return Labels(codes, (distinct + 0).tolist())  # Adding zero turns -0.0 into 0.0.


def spell_date(moment: np.datetime64) -> str:
    return str(np.datetime_as_string(moment, "auto")).replace("T", " ")


class Tally:
    """How many rows have each value of a column. Tallies add up to the same result in any order.

    Past `most` values it keeps only those whose hash lies under a ceiling. That is a fair sample, enough
    to tell an identifier in little memory, and it too is the same in any order.
    """

    def __init__(self, cells: Cells | None = None, most: int = SAMPLED_VALUES) -> None:
        self._counts: dict[Any, int] = {}
        self._most, self._ceiling, self._floats = most, HASHES, False
        if cells is not None:
            labels = as_labels(cells)
            values = list(compress(labels.listed(), labels.counts))
            self._floats = bool(values) and isinstance(values[0], float)
            self._keep(values, filter(None, labels.counts))

    @property
    def sampled(self) -> bool:
        return self._ceiling < HASHES

    @property
    def counts(self) -> dict[Any, int]:
        """In no order. If any batch held the values as floats, all are floats."""
        return {float(value): rows for value, rows in self._counts.items()} if self._floats else self._counts

    def add(self, other: Tally) -> Tally:
        other._thin(self._ceiling)
        self._thin(other._ceiling)
        for value, rows in other._counts.items():
            self._counts[value] = self._counts.get(value, 0) + rows
        self._floats |= other._floats
        self._thin(self._ceiling)
        return self

    def _thin(self, ceiling: int) -> None:
        if ceiling < self._ceiling or len(self._counts) > self._most:
            self._ceiling = min(self._ceiling, ceiling)
            self._keep(list(self._counts), self._counts.values())

    def _keep(self, values: list[Any], counts: Iterable[int]) -> None:
        pairs: Iterable[tuple[Any, int]] = zip(values, counts, strict=True)
        if self.sampled or len(values) > self._most:
            hashes = _hashes(values)
            while np.count_nonzero(hashes < self._ceiling) > self._most:
                self._ceiling //= 2
            pairs = compress(pairs, (hashes < self._ceiling).tolist())
        self._counts = dict(pairs)


def _hashes(values: list[Any]) -> NDArray[np.int64]:
    """32 bits for each value, the same in every process."""
    if values and isinstance(values[0], str):
        bits = np.fromiter(map(zlib.crc32, map(str.encode, values)), np.uint64, len(values))
    else:
        numbers = np.array(values)
        whole = np.nan_to_num(numbers).clip(-(2**62), 2**62).astype(np.int64)
        bits = whole.view(np.uint64) + (numbers - whole).astype(np.float64).view(np.uint64)
    return (scramble(bits) >> 32).astype(np.int64)  # type: ignore[no-any-return]


def lookalikes(values: Collection[str]) -> list[list[str]]:
    """Groups of values that differ only in letter case or outer spaces."""
    groups, keys = defaultdict(list), _all_loosely(values)
    if len(set(keys)) < len(keys):
        for key, value in zip(keys, values, strict=True):
            groups[key].append(value)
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
TRUTHS = {True: ("yes", "t"), False: ("no", "f")}
"""The words that other tools, such as DuckDB, turn into booleans as they read a file."""


def _as_number(text: str) -> float | None:
    """The same for 0.5 and "0.50", for 1234 and "01234", for 1 and true, and for 0.1 in float32 and float64."""
    text = loosely(text)
    text = {"true": "1", "false": "0"}.get(text, text)
    if len(text) > 100 or not NUMBER.fullmatch(text):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    number = float(text)
    return float(str(np.float32(number))) if abs(number) < 1e38 and float(np.float32(number)) == number else number


class Vocabulary:
    """Finds values among known categories: exactly, or else loosely where that leaves one candidate."""

    def __init__(self, categories: Sequence[Label]) -> None:
        self.categories = categories

    def __reduce__(self) -> Any:
        return Vocabulary, (self.categories,)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return dict(zip(spelled(self.categories), count()))

    @cached_property
    def _loose(self) -> dict[str, int]:
        return self._by(loosely)

    @cached_property
    def _by_value(self) -> dict[Any, int]:
        return self._by(_as_number)

    def _by(self, key_of: Callable[[str], Any]) -> dict[Any, int]:
        codes: dict[Any, int] = {}
        for text, code in self._exact.items():
            key = key_of(text)
            codes[key] = UNSEEN if key in codes else code
        return codes

    def code(self, value: Label) -> int:
        text = spell(value)
        found = self._exact.get(text)
        found = self._loose.get(loosely(text)) if found is None else found
        if found is None and (number := _as_number(text)) is not None:
            found = self._by_value.get(number)
        if found is None and isinstance(value, bool):
            found = next((self._loose[word] for word in TRUTHS[value] if word in self._loose), None)
        return UNSEEN if found is None else found

    def codes(self, cells: Cells, dtype: Any) -> NDArray[Any]:
        labels = as_labels(cells)
        return labels.looked_up(self.table(labels.listed(), dtype))

    def table(self, values: Sequence[Any], dtype: Any) -> NDArray[Any]:
        """The code of each value, and last that of a gap."""
        table = np.array([*map(self._exact.get, values, repeat(UNSEEN)), MISSING], dtype)
        for at in (table == UNSEEN).nonzero()[0].tolist():  # All but text that is spelled just as it was.
            table[at] = self.code(values[at])
        return table
