"""What each column means. A schema is learned with a model and travels with it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

from tallyml.data.batch import Kind

Label = str | int | float | bool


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

    def to_json(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) or f.name == "name"}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Column:
        column = cls(**{**saved, "kind": Kind(saved["kind"])})
        if not all(isinstance(text, str) for text in [column.name, *column.categories]):
            raise ValueError("names and categories must be text")
        if column.unit not in (("us", "ns") if column.kind == Kind.DATE else ("",)):
            raise ValueError("unknown unit")
        return column


WAYS = {Kind.NUMERIC: ("decimal point", "decimal comma"), Kind.DATE: ("day first", "month first")}


@dataclass
class Conventions:
    """How files were read, so that later input is read alike."""

    missing: list[str] = field(default_factory=list)
    date_format: str | None = None
    ways: dict[str, str] = field(default_factory=dict)
    """One of `WAYS` for each column whose way is known."""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Conventions:
        found = cls(**saved)
        if not all(isinstance(text, str) for text in [*found.missing, found.date_format or ""]):
            raise ValueError("gap markers and date formats must be text")
        if not set(found.ways.values()) <= {way for ways in WAYS.values() for way in ways}:
            raise ValueError("unknown way to read a column")
        return found


@dataclass
class Schema:
    columns: list[Column]
    """Every column of the input but the target, in order. Those left out have the kind IGNORED."""
    target: str
    classes: list[Label]
    """In their own type; in declared order if the file has one, else sorted."""
    named: bool = True
    target_position: int | None = None
    """Where the target stood among the columns, if it was one of them."""
    conventions: Conventions = field(default_factory=Conventions, compare=False)
    """No part of what was learned: a file and a frame of the same values give one model."""
    multilabel: bool = False
    """Whether `classes` are labels, of which a row may have any number. They are in the order of their columns."""

    @cached_property
    def features(self) -> list[Column]:
        """The columns that are learned from. Blocks and models number them in this order."""
        return [column for column in self.columns if column.kind != Kind.IGNORED]

    def to_json(self) -> dict[str, Any]:
        saved = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("conventions", "multilabel")}
        if self.conventions != Conventions():
            saved["conventions"] = asdict(self.conventions)
        if self.multilabel:
            saved["multilabel"] = True
        return {**saved, "columns": [column.to_json() for column in self.columns]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Schema:
        schema = cls(**{**saved, "columns": [Column.from_json(column) for column in saved["columns"]]})
        schema.conventions = Conventions.from_json(saved.get("conventions", {}))
        if len({type(label) for label in schema.classes}) != 1 or not isinstance(schema.classes[0], Label):
            raise ValueError("classes must be of one plain type")
        return schema
