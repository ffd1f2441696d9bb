"""The columns and classes of a table. A schema is learned with a model and travels with it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.data.batch import Kind
from tallyml.data.columns import Column as Column
from tallyml.data.columns import Columns

Label = str | int | float | bool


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
    columns: Sequence[Column]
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

    def __post_init__(self) -> None:
        self.columns = Columns.of(self.columns)

    @cached_property
    def features(self) -> Columns:
        """The columns that are learned from. Blocks and models number them in this order."""
        return Columns.of(self.columns).take(self.feature_positions)

    @property
    def feature_positions(self) -> NDArray[np.int64]:
        """Among the columns."""
        return np.flatnonzero(~Columns.of(self.columns).of_kind(Kind.IGNORED))

    @property
    def names(self) -> Sequence[str]:
        return Columns.of(self.columns).names

    def to_json(self) -> dict[str, Any]:
        saved = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("conventions", "multilabel")}
        if self.conventions != Conventions():
            saved["conventions"] = asdict(self.conventions)
        if self.multilabel:
            saved["multilabel"] = True
        return {**saved, "columns": Columns.of(self.columns).to_json()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Schema:
        schema = cls(**{**saved, "columns": Columns.from_json(saved["columns"])})
        schema.conventions = Conventions.from_json(saved.get("conventions", {}))
        if len({type(label) for label in schema.classes}) != 1 or not isinstance(schema.classes[0], Label):
            raise ValueError("classes must be of one plain type")
        return schema
