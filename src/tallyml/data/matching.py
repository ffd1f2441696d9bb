"""Finding a model's features among the columns of the table that it is asked about."""

from collections.abc import Iterator, Mapping

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.data.columns import Column
from tallyml.data.names import ABSENT, Names
from tallyml.data.schema import Schema
from tallyml.data.table import Table


class Features(Mapping[str, Column]):
    """A schema's features, by the table's names: matched by name where both sides have names, else by position."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self.columns = schema.features
        self.names = _by_name(schema, table) if schema.named and table.named else _by_position(schema, table)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> Column:
        if (at := self.names.position(name)) == ABSENT:
            raise KeyError(name)
        return self.columns[at]  # type: ignore[no-any-return]


def _by_name(schema: Schema, table: Table) -> Names:
    names = schema.features.names
    return Names(table.find(names)) if ABSENT in Names.of(table.names).positions(names) else names


def _by_position(schema: Schema, table: Table) -> Names:
    names, expected = Names.of(table.names), len(schema.columns)
    if len(names) == expected + 1 and schema.target_position is not None:
        names = names.take(np.flatnonzero(np.arange(len(names)) != schema.target_position))
    elif table.target is not None:
        names = names.without([table.target])
    if len(names) != expected:
        raise TallyError(
            f"X has {len(names)} features, but tallyml is expecting {expected} features as input. The data or the "
            "model has no column names, so columns are matched by position: give the same ones as in training."
        )
    return names if len(schema.features) == expected else names.take(schema.feature_positions)
