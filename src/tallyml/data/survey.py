"""The first pass over a table, and what it finds out about each column."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tallyml.base import limits
from tallyml.base.errors import TallyError
from tallyml.data import inference
from tallyml.data.batch import Kind
from tallyml.data.inference import Finding
from tallyml.data.profile import Profile, Profiler, named_as_identifier
from tallyml.data.selection import Layout, Usable
from tallyml.data.table import Table
from tallyml.engines.base import Engine


def wanted_columns(
    table: Table, columns: Sequence[str] | None, categorical: Sequence[str], roles: Collection[str]
) -> dict[str, Kind | None]:
    """The columns that may be learned from, and how to read each. Those in `roles` have another job."""
    codes = set(table.find([*categorical, *table.categorical]))
    chosen = set() if columns is None else set(table.find(columns))
    unwanted = {*roles, *set(table.find(table.ignored)) - chosen}
    names = [name for name in table.names if name not in unwanted and (columns is None or name in chosen)]
    most = limits.MAX_SPARSE_COLUMNS if table.matrix_names else limits.MAX_COLUMNS
    if len(names) > most:
        raise TallyError(f"The data has {len(names):,} columns, and the limit is {most:,}. Choose some with columns.")
    return {name: Kind.CATEGORICAL if name in codes else None for name in names}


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
        self.table, self.layout = table, Layout(table)
        roles = usable.columns if usable else []
        self.categorical = set(table.find([*categorical, *table.categorical]))
        chosen = set() if columns is None else set(table.find(columns))
        wanted = wanted_columns(table, columns, categorical, roles)
        names = list(wanted)
        scanned = table.for_training(usable.target if usable else counted)
        self.batches = scanned.scan(engine, wanted | dict.fromkeys(roles if counted is None else [counted]))
        self.conventions = scanned.conventions
        recoded = self.categorical - set(table.declared)
        single = [name for name in names if name not in self.layout.position or name in recoded]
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
            name: self._infer(name, name in chosen or name in self.categorical or name == counted) for name in names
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
        self.findings = [
            found.get(name) or inference.left_out(name, inference.NOT_CHOSEN)
            for name in table.names
            if name not in roles
        ]

    def _infer(self, name: str, chosen: bool) -> Finding:
        profile = self.profile
        if not self.rows:
            return inference.left_out(name, inference.ALL_GAPS, 0)
        if name not in profile.columns:
            assert profile.matrix
            return inference.infer_matrix_column(
                name, self.layout.position[name], profile.matrix, self.table, self.rows
            )
        finding = inference.infer_column(name, profile.columns[name], self.table, self.rows, chosen)
        if profile.matrix and profile.matrix.sparse and finding.column.unit == "us":
            finding.column.wide_integer = False  # So that the table stays sparse. Exact until the year 2255.
        return finding
