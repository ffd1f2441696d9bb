"""What each column means. A schema is learned with a model and travels with it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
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

    @cached_property
    def features(self) -> list[Column]:
        """The columns that are learned from. Blocks and models number them in this order."""
        return [column for column in self.columns if column.kind != Kind.IGNORED]

    def to_json(self) -> dict[str, Any]:
        saved = {f.name: getattr(self, f.name) for f in fields(self)}
        return {**saved, "columns": [column.to_json() for column in self.columns]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Schema:
        schema = cls(**{**saved, "columns": [Column.from_json(column) for column in saved["columns"]]})
        if len({type(label) for label in schema.classes}) != 1 or not isinstance(schema.classes[0], Label):
            raise ValueError("classes must be of one plain type")
        return schema
