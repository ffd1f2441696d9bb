"""A table: rows that can be scanned as batches, whatever holds them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Batch, Kind
from tallyml.data.names import Names
from tallyml.data.names import numbered_names as numbered_names
from tallyml.data.schema import Column, Conventions
from tallyml.engines.base import Blocks, Engine

PANDAS_INDEX = "__index_level_"


@dataclass(kw_only=True, eq=False)
class Table(ABC):
    names: Sequence[str]
    """Every column, in order. Names are distinct."""
    named: bool = True
    """False where the names are made up, as for an array or a file without a header."""
    matrix_names: Sequence[str] = field(default_factory=list)
    """The columns that batches hold in their `matrix`."""
    declared: dict[str, list[Any]] = field(default_factory=dict)
    """The categories, in order, of the columns for which the file declares them."""
    categorical: list[str] = field(default_factory=list)
    """Columns that the user or the file calls categorical."""
    ignored: list[str] = field(default_factory=list)
    """Columns that the user or the file says not to learn from."""
    target: str | None = None
    """The column that the format names as the class, if it names one."""
    labels: list[str] = field(default_factory=list)
    """The label columns of multi-label data, if the format names them."""
    inferred: bool = True
    """Whether column kinds are inferred from a file or frame, so that identifiers may be left out."""
    fold_case: bool = False
    """Whether values that differ only in letter case are one category."""
    reading: dict[str, Any] | None = None
    """For files, the arguments with which `read_table` finds them again from any folder. No credentials."""
    conventions: Conventions = field(default_factory=Conventions)
    """How its files are read. Scanning the table that `for_training` gives fills in the ways."""
    paths: list[str] = field(default_factory=list)
    """The files on this machine's disk that it is read from."""
    partitions: list[str] = field(default_factory=list)
    """The columns that come from the names of folders."""
    spark: Any = None
    """The Spark session on which to read, if any."""

    @abstractmethod
    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        """Batches that hold the `wanted` columns and `keep` as `Batch.kept`. One column brings the whole matrix.

        Text files read a column as its wanted kind, and categories as they are written. For None they
        infer the kind from all rows, so that it is the same in every batch. Typed input comes as it is.
        The caller makes two passes if any kind is None, so then the blocks come cached if reading is costly.
        """

    def in_any_order(self) -> Table:
        """The table for a job that does not go by the rows' positions."""
        return self

    def for_training(self, target: str | None) -> Table:
        """The table as it must be scanned to learn the column `target`."""
        return self

    def for_prediction(self, features: Mapping[str, Column], trained: Conventions) -> Table:
        """The table as it must be scanned for a model, whose `features` are given by this table's names."""
        return self

    def last_column(self) -> str:
        """The last that could be a target: not ignored, not a partition, and not an index that pandas stored."""
        unfit = {*self.ignored, *self.partitions}
        fit = (name for name in reversed(self.names) if name not in unfit and not name.startswith(PANDAS_INDEX))
        return next(fit, self.names[-1])

    def find(self, names: Iterable[str], role: str = "column") -> list[str]:
        """This table's spelling of each name: exact, or else but for letter case and surrounding spaces."""
        return find_names(self.names, names, role)


def find_names(known: Sequence[str], names: Iterable[str], role: str = "column") -> list[str]:
    exact = Names.of(known)
    loose: dict[str, list[str]] = {}
    found = []
    for name in names:
        if name not in exact and not loose:
            for own in known:
                loose.setdefault(own.strip().casefold(), []).append(own)
        matches = [name] if name in exact else loose.get(name.strip().casefold(), [])
        if len(matches) > 1:
            raise TallyError(f"The {role} {name!r} could be any of {listed(matches)}. Spell it exactly.")
        if not matches:
            close = get_close_matches(name, known[:10_000], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(known, 10)}."
            raise TallyError(f"The data has no {role} {name!r}. {hint}")
        found.append(matches[0])
    return found


def names_in(table: Table, columns: Any, argument: str) -> list[str]:
    """Column names from names, positions or a mask."""
    given: list[Any] = [columns] if isinstance(columns, str) or not np.iterable(columns) else list(columns)
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        given = np.flatnonzero(given).tolist()
    for item in given:
        if not isinstance(item, str) and not (isinstance(item, Integral) and 0 <= int(item) < len(table.names)):
            raise TallyError(f"{argument} holds {item!r}, which is neither a column's name nor its position.")
    return [str(item) if isinstance(item, str) else table.names[item] for item in given]
