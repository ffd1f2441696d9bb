"""Categories: spelling them, putting them in order and matching them later."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.once import once
from tallyml.data.batch import MISSING as MISSING
from tallyml.data.batch import UNSEEN as UNSEEN
from tallyml.data.batch import Cells, Dates, Labels
from tallyml.data.schema import Label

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

    @once
    def _exact(self) -> dict[str, int]:
        return dict(zip(spelled(self.categories), count()))

    @once
    def _in_arrow(self) -> Any:
        import pyarrow as pa

        return pa.array(list(spelled(self.categories)), pa.large_string())

    @once
    def _loose(self) -> dict[str, int]:
        return self._by(_all_loosely(self._exact))

    @once
    def _by_value(self) -> dict[Any, int]:
        return self._by(list(map(_as_number, self._exact)))

    def _by(self, keys: list[Any]) -> dict[Any, int]:
        """`keys` has one for each category. A key that several share finds none of them."""
        if keys == list(self._exact):
            return self._exact
        codes = dict(zip(keys, self._exact.values(), strict=True))
        if len(codes) < len(keys):
            codes |= {key: UNSEEN for key, times in Counter(keys).items() if times > 1}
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
        return labels.looked_up(self.table(labels, dtype))

    def table(self, labels: Labels, dtype: Any, blanks: Collection[str] = ()) -> NDArray[Any]:
        """The code of each value, and last that of a gap. One of the `blanks` is a gap, unless it is a category."""
        table = np.full(len(labels.values) + 1, MISSING, dtype)
        # Arrow hashes the categories anew for each batch.
        if labels.in_arrow and 8 * len(labels.values) > len(self.categories):
            import pyarrow.compute as pc

            table[:-1] = pc.index_in(labels.values, self._in_arrow).fill_null(UNSEEN)
            others = labels.values.filter(table[:-1] == UNSEEN).to_pylist()
        else:
            table[:-1] = [*map(self._exact.get, values := labels.listed(), repeat(UNSEEN))]
            others = [values[at] for at in (table == UNSEEN).nonzero()[0].tolist()]
        if others:  # All but text that is spelled just as it was.
            pairs = zip(map(self.code, others), others, strict=True)
            table[table == UNSEEN] = [
                MISSING if code == UNSEEN and str(own).strip() in blanks else code for code, own in pairs
            ]
        return table
