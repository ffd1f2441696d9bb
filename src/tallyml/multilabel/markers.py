"""Where a row's labels come from. A marker turns a batch into *marks*: a CSR array of ones, rows by labels."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from tallyml.base.errors import TallyError, listed
from tallyml.base.limits import MAX_CLASSES
from tallyml.data.batch import Batch, Cells, Labels
from tallyml.data.selection import Layout
from tallyml.data.vocabulary import as_labels, loosely, plain, spell

TRUTH = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
UNKNOWN, WRONG = -1, 2
LOOKED_AT = 1000
TAG_SEPARATOR = re.compile("[,;|]")


class Marker(ABC):
    names: list[Any]

    def gaps(self, batch: Batch) -> NDArray[np.bool_]:
        """The rows whose labels are not all known."""
        return np.zeros(batch.rows, bool)

    @abstractmethod
    def __call__(self, batch: Batch, rows: NDArray[Any] | None = None) -> Any:
        """`rows` says which rows of its table's batch this one was cut down to."""


def marks_of(lists: Sequence[Sequence[int]], width: int) -> Any:
    starts = np.cumsum([0, *map(len, lists)])
    columns = np.fromiter(chain.from_iterable(lists), np.int32, starts[-1])
    return csr_array((np.ones(len(columns), np.int8), columns, starts), shape=(len(lists), width))


def check_count(labels: int) -> None:
    if not 0 < labels <= MAX_CLASSES:
        remedy = "Keep the common ones." if labels else "Check which columns are the labels."
        raise TallyError(f"The data has {labels:,} labels, and must have 1 to {MAX_CLASSES:,}. {remedy}")


def not_binary(name: str, value: Any) -> TallyError:
    return TallyError(
        f"The label {name!r} holds {listed([value])}, and a label must be 0 or 1, true or false, or yes or no. "
        "Check which columns are the labels, or give each value a column of its own."
    )


def truth_of(name: str, cells: Cells) -> NDArray[np.int8]:
    """1, 0 or `UNKNOWN` for each row."""
    if not isinstance(cells, Labels) and cells.values.dtype.kind in "iu" and len(cells.values):
        values = cells.values
        if values.min() >= 0 and values.max() <= 1:
            return values.astype(np.int8, copy=False)
    labels = as_labels(cells)
    known = labels.listed()
    table = np.array([*(TRUTH.get(loosely(spell(value)), WRONG) for value in known), UNKNOWN], np.int8)
    truth: NDArray[np.int8] = table[labels.codes]
    if truth.max(initial=0) == WRONG:
        raise not_binary(name, known[labels.codes[truth.argmax()]])
    return truth


class ColumnMarker(Marker):
    """A column for each label."""

    def __init__(self, names: list[str], layout: Layout) -> None:
        self.names, self.layout = names, layout
        # Columns of a sparse matrix whose stored values are the truth already can be cut out all at once.
        self.cut = [
            name
            for name in names
            if name in layout.position and list(map(spell, layout.declared.get(name, (0, 1)))) == ["0", "1"]
        ]

    def _parts(self, batch: Batch) -> tuple[Any, dict[str, NDArray[np.int8]]]:
        cut, matrix = set(), None
        if self.cut and not isinstance(batch.matrix, np.ndarray):
            cut, matrix = set(self.cut), batch.matrix[:, [self.layout.position[name] for name in self.cut]]
            for entry in np.flatnonzero((matrix.data != 0) & (matrix.data != 1) & ~np.isnan(matrix.data))[:1]:
                raise not_binary(self.cut[matrix.indices[entry]], matrix.data[entry].item())
        return matrix, {name: truth_of(name, self.layout.cells(batch, name)) for name in self.names if name not in cut}

    def gaps(self, batch: Batch) -> NDArray[np.bool_]:
        matrix, columns = self._parts(batch)
        gaps = np.zeros(batch.rows, bool) if matrix is None else np.isnan(matrix.sum(axis=1))
        for truth in columns.values():
            gaps |= truth == UNKNOWN
        return gaps

    def __call__(self, batch: Batch, rows: NDArray[Any] | None = None) -> Any:
        matrix, columns = self._parts(batch)
        if columns:
            entries = np.flatnonzero(np.array(list(columns.values())).T.ravel() > 0)
            starts = np.append(0, np.cumsum(np.bincount(entries // len(columns), minlength=batch.rows)))
            own = csr_array(
                (np.ones(len(entries), np.int8), entries % len(columns), starts), (batch.rows, len(columns))
            )
            if matrix is None:
                return own
            place = {name: index for index, name in enumerate([*self.cut, *columns])}
            matrix = hstack([matrix, own], format="csr")[:, [place[name] for name in self.names]]
        return csr_array(matrix > 0, dtype=np.int8).sorted_indices()


def tags_in(value: Any) -> set[str]:
    """Of text with separators, or of a collection."""
    value = value.as_py() if hasattr(value, "as_py") else value
    if isinstance(value, Iterable) and not isinstance(value, str):
        return {spell(plain(tag)) for tag in value if tag is not None}
    known = isinstance(value, str) or (isinstance(value, Real | np.bool_) and value == value)
    text = spell(plain(value)).strip() if known else ""
    listing = text[:1] + text[-1:] == "[]"  # As pandas writes a list to a CSV file.
    tags = TAG_SEPARATOR.split(text[1:-1] if listing else text)
    return {tag.strip().strip("'\"") if listing else tag.strip() for tag in tags} - {""}


def tags_as_marks(values: Iterable[Any], names: Sequence[str]) -> Any:
    """Tags that are not among the names are dropped."""
    code = {name: index for index, name in enumerate(names)}
    return marks_of([sorted(code[tag] for tag in tags_in(value) if tag in code) for value in values], len(names))


@dataclass
class TagMarker(Marker):
    """One column that lists each row's labels. An empty cell has none."""

    column: str
    layout: Layout
    names: list[str]

    def tags(self, batch: Batch) -> set[str]:
        labels = as_labels(self.layout.cells(batch, self.column))
        values = labels.listed()
        return joined_tags(set(), *(tags_in(values[code]) for code in np.unique(labels.codes) if code >= 0))

    def __call__(self, batch: Batch, rows: NDArray[Any] | None = None) -> Any:
        labels = as_labels(self.layout.cells(batch, self.column))
        values, (used, codes) = [*labels.listed(), None], np.unique(labels.codes, return_inverse=True)
        return tags_as_marks((values[code] for code in used.tolist()), self.names)[codes]


def joined_tags(first: set[str], *others: set[str]) -> set[str]:
    first.update(*others)
    if len(first) > MAX_CLASSES:
        check_count(len(first))
    return first


@dataclass
class GivenMarker(Marker):
    """Labels that came apart from a table in memory."""

    marks: Any
    names: list[Any]

    def __call__(self, batch: Batch, rows: NDArray[Any] | None = None) -> Any:
        [start] = batch.place
        return self.marks[start : start + batch.rows] if rows is None else self.marks[start + rows]


def holds_lists(column: Iterable[Any]) -> bool:
    values = (value.as_py() if hasattr(value, "as_py") else value for value in islice(column, LOOKED_AT))
    return any(isinstance(value, Iterable) and not isinstance(value, str | bytes) for value in values)


def marker_of_tags(given: Iterable[Any], known: Sequence[str] = ()) -> GivenMarker:
    """With the `known` labels of a model, any other tag is dropped, as it is from a column of text."""
    tags = [tags_in(value) for value in given]
    names = list(known) or sorted(set().union(*tags))
    return GivenMarker(tags_as_marks(tags, names), list(names))
