"""The first pass over a table, and what it finds out about each column."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tallyml.base import limits
from tallyml.base.errors import TallyError
from tallyml.data import inference
from tallyml.data.batch import FLOAT_EXACT, Kind
from tallyml.data.columns import Columns
from tallyml.data.inference import Finding
from tallyml.data.names import ABSENT, Names
from tallyml.data.profile import Profile, Profiler, named_as_identifier
from tallyml.data.selection import Layout, Usable
from tallyml.data.table import Table
from tallyml.engines.base import Engine


def _candidates(table: Table, columns: Sequence[str] | None, roles: Collection[str]) -> Names:
    """The columns that may be learned from. Those in `roles` have another job."""
    if columns is None:
        names = Names.of(table.names).without({*roles, *table.find(table.ignored)})
    else:
        names = Names.of(table.names)
        names = names.take(np.unique(names.positions(table.find(columns)))).without(set(roles))
    most = limits.MAX_SPARSE_COLUMNS if table.matrix_names else limits.MAX_COLUMNS
    if len(names) > most:
        raise TallyError(f"The data has {len(names):,} columns, and the limit is {most:,}. Choose some with columns.")
    return names


def _wanted(names: Names, positions: NDArray[np.int64], codes: set[str]) -> dict[str, Kind | None]:
    listed = positions == ABSENT
    if codes:
        at = names.positions(codes)
        listed[at[at != ABSENT]] = True
    if len(listed):
        listed[listed.argmin()] = True  # One column of the matrix brings all.
    return {name: Kind.CATEGORICAL if name in codes else None for name in names.take(listed.nonzero()[0])}


def wanted_columns(
    table: Table, columns: Sequence[str] | None, categorical: Sequence[str], roles: Collection[str]
) -> dict[str, Kind | None]:
    """What to scan a table for, to learn from it. The columns in `roles` have another job."""
    names, codes = _candidates(table, columns, roles), set(table.find([*categorical, *table.categorical]))
    return _wanted(names, Layout(table).matrix_names.positions(names), codes)


class Survey:
    def __init__(
        self,
        table: Table,
        engine: Engine,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] = (),
        usable: Usable | None = None,
        tallied: Collection[str] = (),
        counted: str | None = None,
    ) -> None:
        """Survey the `usable` rows, or all. Whole numbers in the `tallied` columns are counted by value.

        Without `usable` there is no target, and the values of the column `counted` stand in as classes.
        """
        self.table, self.layout = table, usable.layout if usable else Layout(table)
        roles = usable.columns if usable else []
        self.categorical = set(table.find([*categorical, *table.categorical]))
        chosen = set() if columns is None else set(table.find(columns))
        names = _candidates(table, columns, roles)
        positions = self.layout.matrix_names.positions(names)
        wanted = _wanted(names, positions, self.categorical)
        scanned = table.for_training(usable.target if usable else counted)
        self.batches = scanned.scan(engine, wanted | dict.fromkeys(roles if counted is None else [counted]))
        self.conventions = scanned.conventions
        recoded = self.categorical - set(table.declared)
        single = [name for name in wanted if name in recoded or name not in self.layout.matrix_names]
        profiler = Profiler(
            self.layout,
            usable,
            single,
            self.categorical,
            {*tallied, *filter(named_as_identifier, single)},
            counted,
        )
        self.profile = self.batches.reduce(profiler, Profile.add, "Reading") or Profile()
        self.rows = sum(self.profile.rows.values())

        found = {
            name: self._infer(name, name in chosen or name in self.categorical or name == counted)
            for name in [*single, *self._unusual(names, positions)]
        }
        if crowded := [name for name, finding in found.items() if finding.left_out == inference.TOO_MANY]:
            # Only now that they are known to be no identifiers are their values worth the memory.
            again = replace(profiler, names=crowded, most_values=limits.MAX_CATEGORIES)
            self.profile.columns |= (self.batches.reduce(again, Profile.add, "Listing categories") or Profile()).columns
            for name in crowded:
                found[name] = self._infer(name, chosen=True)
                if found[name].left_out:
                    raise TallyError(
                        f"Column {name!r} has more than {limits.MAX_CATEGORIES:,} different values, the limit for a "
                        "categorical column. Leave it out, or group its values."
                    )
        every = Names.of(table.names).without(set(roles))
        if len(names) < len(every):
            found |= {name: inference.left_out(name, inference.NOT_CHOSEN) for name in every.without(names)}
        self.found = dict(sorted(zip(every.positions(found).tolist(), found.values(), strict=True)))
        """By position among the `columns`. The others are plain columns of the matrix."""
        self.columns = Columns(every, {at: own.column for at, own in self.found.items() if not own.column.plain})
        """All but those with a role."""

    @property
    def findings(self) -> list[Finding]:
        """One for each of the `columns`."""
        return [self.found.get(at) or self._infer(name, False) for at, name in enumerate(self.columns.names)]

    def _unusual(self, names: Names, positions: NDArray[np.int64]) -> list[str]:
        """The columns of the matrix that were not profiled by themselves, and are no plain numbers either."""
        matrix, unusual = self.profile.matrix, positions != ABSENT
        if matrix and self.rows:
            by_column = (matrix.missing == self.rows) | (matrix.magnitude > FLOAT_EXACT)
            if self.table.declared:
                declared = self.layout.matrix_names.positions(self.table.declared)
                by_column[declared[declared != ABSENT]] = True
            unusual &= by_column[positions]
        return [name for name in names.take(unusual.nonzero()[0]) if name not in self.profile.columns]

    def _infer(self, name: str, chosen: bool) -> Finding:
        profile = self.profile
        if not self.rows:
            return inference.left_out(name, inference.ALL_GAPS, 0)
        if name not in profile.columns:
            assert profile.matrix
            return inference.infer_matrix_column(
                name, self.layout.matrix_names.position(name), profile.matrix, self.table, self.rows
            )
        finding = inference.infer_column(name, profile.columns[name], self.table, self.rows, chosen)
        if profile.matrix and profile.matrix.sparse and finding.column.unit == "us":
            finding.column.wide_integer = False  # So that the table stays sparse. Exact until the year 2255.
        return finding
