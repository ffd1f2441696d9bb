"""A multi-label table made ready to learn from.

Its features get their schema as any table's do: the label columns are hidden behind a stand-in target, which is
a gap where a label is unknown.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import Batch, Kind, Labels
from tallyml.data.block import Block
from tallyml.data.dataset import Dataset, Roles, TrainingEncoder, prepare
from tallyml.data.frames import MemoryTable
from tallyml.data.names import Names
from tallyml.data.numbering import Numbering
from tallyml.data.schema import Schema
from tallyml.data.selection import Layout, rows_of
from tallyml.data.table import Table
from tallyml.data.vocabulary import loosely
from tallyml.engines.base import Blocks, Engine
from tallyml.multilabel.markers import (
    TRUTH,
    ColumnMarker,
    GivenMarker,
    Marker,
    TagMarker,
    check_count,
    holds_lists,
    joined_tags,
    marker_of_tags,
)

LabelSource = Sequence[str] | GivenMarker
"""The label columns, or one column of tags, or the labels themselves."""


@dataclass
class Labelled:
    features: Dataset
    """Its schema has the stand-in target, and its blocks have marks."""
    marker: Marker
    source: LabelSource

    @property
    def rows(self) -> int:
        return self.features.rows

    @property
    def schema(self) -> Schema:
        return replace(self.features.schema, classes=list(self.marker.names), target_position=None, multilabel=True)

    @property
    def blocks(self) -> Blocks[Block]:
        return self.features.blocks

    @property
    def marks(self) -> Blocks[Any]:
        """Cheaper than `blocks`, as no feature is encoded."""
        usable, marker = self.features.encode.usable, self.marker
        return self.features.batches.map(lambda batch: marker(usable(batch)[0]))

    def taker(self, positions: NDArray[np.int64]) -> Callable[[Batch], tuple[slice, Block]]:
        """Encodes only a batch's rows at the sorted `positions`, and says which part of those they are."""
        return partial(_taken, self.features.encode, self.marker, positions)

    def numbering(self) -> Numbering:
        """From rows' positions to where they stand in the input, in which those that were left out count too."""
        return Numbering.of(self.features)


def _marked(encode: TrainingEncoder, marker: Marker, read: Batch) -> Block:
    batch = encode.usable(read)[0]
    return replace(encode(batch), marks=marker(batch))


def _taken(encode: TrainingEncoder, marker: Marker, positions: NDArray[Any], read: Batch) -> tuple[slice, Block]:
    batch, first = encode.usable(read)[0], encode.first_rows.get(read.place, 0)
    some = slice(*np.searchsorted(positions, [first, first + batch.rows]))
    rows = positions[some] - first
    batch = rows_of(batch, rows)
    return some, replace(encode(batch), marks=marker(batch, rows))


@dataclass(kw_only=True, eq=False)
class _Masked(Table):
    inner: Table
    marker: Marker
    read: dict[str, Kind | None]

    def for_training(self, target: str | None) -> Table:
        inner = self.inner.for_training(target)
        return replace(self, inner=inner, conventions=inner.conventions)

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        assert self.target is not None
        features = {name: kind for name, kind in wanted.items() if name != self.target}
        return self.inner.scan(engine, features | self.read, keep).map(partial(_with_target, self.target, self.marker))


def _with_target(target: str, marker: Marker, batch: Batch) -> Batch:
    if batch.weights is not None and (batch.weights != 1).any():
        raise TallyError("Multi-label data takes no row weights. Remove them from the file.")
    stand_in = Labels(-marker.gaps(batch).view(np.int8), [0])
    return replace(batch, columns={**batch.columns, target: stand_in}, weights=None)


def marker_for(table: Table, source: LabelSource, known: Sequence[str] = ()) -> tuple[Marker, dict[str, Kind | None]]:
    """And the columns that it reads. One column holds tags, unless it is itself among the `known` labels."""
    if isinstance(source, GivenMarker):
        return source, {}
    names = table.find(source, "label column")
    if len(names) == 1 and names[0] not in known:
        if isinstance(table, MemoryTable) and holds_lists(values := table.columns.get(names[0], ())):
            return marker_of_tags(values, known), {}
        return TagMarker(names[0], Layout(table), list(known)), {names[0]: Kind.CATEGORICAL}
    return ColumnMarker(names, Layout(table)), dict.fromkeys(names)


def prepare_labelled(
    table: Table,
    source: LabelSource,
    engine: Engine,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    known: Sequence[str] = (),
) -> Labelled:
    marker, read = marker_for(table, source, known)
    target, hidden = "labels", set() if isinstance(source, GivenMarker) else set(table.find(source))
    while target in table.names:
        target += "_"

    def features(names: Sequence[str]) -> list[str]:
        return [name for name in table.find(names) if name not in hidden]

    masked = _Masked(**{f.name: getattr(table, f.name) for f in fields(Table)}, inner=table, marker=marker, read=read)
    masked.names, masked.target = Names.of(table.names).without(hidden).plus(target), target
    masked.categorical, masked.ignored = features(table.categorical), features(table.ignored)
    roles = Roles(target, columns and features(columns), features(categorical), unlabelled="a gap among the labels")
    try:
        data = prepare(masked, roles, engine)
    except TallyError as error:
        # On Spark, only its text comes back.
        if name := next((own for own in read if str(error).startswith(f"Column {own!r} holds values of type")), None):
            raise TallyError(
                f"The label column {name!r} holds lists or other nested values. Join each row's tags into one text "
                "with ';' between, or read the data into a frame, where a single column of lists is taken as tags."
            ) from error
        raise
    if isinstance(marker, TagMarker):
        tags = data.batches.reduce(marker.tags, joined_tags, "Listing labels") or set()
        if tags and set(map(loosely, tags)) <= set(TRUTH):
            with suppress(TallyError):  # It is one label's column after all, unless a cell holds both 0 and 1.
                return prepare_labelled(table, source, engine, columns, categorical, [marker.column])
        marker = replace(marker, names=sorted(tags))
    check_count(len(marker.names))
    blocks = data.batches.map(partial(_marked, data.encode, marker))
    return Labelled(replace(data, blocks=blocks, table=table), marker, source)
