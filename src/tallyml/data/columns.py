"""What each column means. Most columns of a wide table are *plain* numbers, and take no object of their own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.data.batch import Kind
from tallyml.data.names import Names


@dataclass(slots=True)
class Column:
    name: str
    kind: Kind
    categories: list[str] = field(default_factory=list)
    """Spelled as text whatever their type, so that 1 in a frame and "1" in a file are one category."""
    wide_integer: bool = False
    """Whether values are compared as int64, because float64 could not tell them all apart."""
    unit: str = ""
    """What a date counts since 1970: "us" or "ns"."""
    empty: bool = False
    """Whether it was left out for being all gaps, so that later rows may bring it in."""

    @property
    def plain(self) -> bool:
        return self.kind == Kind.NUMERIC and not self.wide_integer

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name} | {name: value for name in self.__slots__ if (value := getattr(self, name))}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Column:
        column = cls(**{**saved, "kind": Kind(saved["kind"])})
        if set(map(type, [column.name, *column.categories])) != {str}:
            raise ValueError("names and categories must be text")
        if column.unit not in (("us", "ns") if column.kind == Kind.DATE else ("",)):
            raise ValueError("unknown unit")
        return column


class Columns(Sequence[Column]):
    """Read-only. Work that runs for every fit or prediction uses the arrays here, and does not loop over it."""

    def __init__(self, names: Names, special: dict[int, Column]) -> None:
        """`special` has, by rising position, each column that is not plain."""
        self.names, self.special = names, special

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Columns:
        if type(columns) is cls:
            return columns
        listed = list(columns)
        return cls(Names(own.name for own in listed), {i: own for i, own in enumerate(listed) if not own.plain})

    def __reduce__(self) -> Any:
        return Columns, (self.names, self.special)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[own] for own in at]
        return self.special.get(at) or Column(self.names[at], Kind.NUMERIC)

    def __iter__(self) -> Iterator[Column]:
        return (self.special.get(at) or Column(name, Kind.NUMERIC) for at, name in enumerate(self.names))

    def __eq__(self, other: object) -> bool:
        own = Columns.of(other) if isinstance(other, Columns | list) else None
        return own is not None and (self.names, self.special) == (own.names, own.special)

    def __repr__(self) -> str:
        return f"Columns({self.names!r}, {self.special!r})"

    def take(self, indices: NDArray[Any]) -> Columns:
        """Those at some rising positions."""
        if len(indices) == len(self):
            return self
        pairs = enumerate(indices.tolist() if self.special else ())
        return Columns(self.names.take(indices), {to: self.special[at] for to, at in pairs if at in self.special})

    def of_kind(self, kind: Kind) -> NDArray[np.bool_]:
        return self._array(kind == Kind.NUMERIC, [own.kind == kind for own in self.special.values()])

    @cached_property
    def n_categories(self) -> NDArray[np.int64]:
        """0 for a column that is not categorical."""
        return self._array(np.int64(0), [len(own.categories) for own in self.special.values()])

    @cached_property
    def wide_integer(self) -> NDArray[np.bool_]:
        return self._array(False, [own.wide_integer for own in self.special.values()])

    def _array(self, plain: Any, special: list[Any]) -> NDArray[Any]:
        array = np.full(len(self), plain)
        if special:
            array[list(self.special)] = special
        return array

    def to_json(self) -> list[Any]:
        """A plain column is its name, and a run of plain ones with made-up names is their number."""
        saved: list[Any] = []
        start, numbered = 0, self.names.numbered
        for stop in [*self.special, len(self)]:
            if start < min(stop, numbered):
                saved.append(min(stop, numbered) - start)
            saved += self.names.given[max(start - numbered, 0) : max(stop - numbered, 0)]
            if stop < len(self):
                saved.append(self.special[stop].to_json())
            start = stop + 1
        return saved

    @classmethod
    def from_json(cls, saved: list[Any]) -> Columns:
        numbered, special = 0, {}
        given: list[str] = []
        for entry in saved:
            if type(entry) is str:
                given.append(entry)
            elif type(entry) is int:
                if given or not 0 < entry <= MAX_SPARSE_COLUMNS - numbered:
                    raise ValueError("a run of columns is out of place or range")
                numbered += entry
            else:
                column = Column.from_json(entry)
                if not column.plain:
                    special[numbered + len(given)] = column
                if not given and column.name == f"x{numbered}":
                    numbered += 1
                else:
                    given.append(column.name)
        return cls(Names(given, numbered), special)
