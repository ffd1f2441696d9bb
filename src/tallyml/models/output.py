"""Predictions as the columns of a table."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import Labels
from tallyml.data.model import Scores
from tallyml.data.schema import Label, Schema
from tallyml.data.vocabulary import spell

Columns = dict[str, Any]
"""NumPy arrays, `Labels` or Arrow arrays. A plain prediction has none of the last, and so does not load Arrow."""
FRAME_BYTES = 2**23


def probability_name(label: Label) -> str:
    return f"p_{spell(label)}"


def columns_of(schema: Schema, scores: Scores, only: int | None = None) -> Columns:
    """`prediction`, and if there are probabilities a column for each class, or for `only` one."""
    classes, probabilities = scores
    columns: Columns = {"prediction": labels_of(schema, classes)}
    if schema.multilabel:
        columns |= {f"is_{spell(label)}": classes[:, k] for k, label in enumerate(schema.classes)}
    if probabilities is not None:
        shown = range(len(schema.classes)) if only is None else [only]
        columns |= {probability_name(schema.classes[k]): probabilities[:, k] for k in shown}
    return columns


def labels_of(schema: Schema, classes: NDArray[Any]) -> Labels:
    """Each row's class, or its labels as tags."""
    if not schema.multilabel:
        return Labels(classes, schema.classes)
    names = np.array([spell(label) for label in schema.classes], object)
    packed = np.packbits(classes, axis=1)
    _, first, own = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return Labels(own, [";".join(names[row > 0]) for row in classes[first]] or [""])


def as_arrow(columns: Columns) -> Any:
    import pyarrow as pa

    def array(column: Any) -> Any:
        if isinstance(column, Labels):
            return pa.array(column.values).take(pa.array(column.codes, mask=column.gaps()))
        return pa.array(column) if isinstance(column, np.ndarray) else column

    return pa.table({name: array(column) for name, column in columns.items()})


def as_polars(columns: Columns, kept: pl.DataFrame | None = None) -> pl.DataFrame:
    before = [] if kept is None else kept.get_columns()
    if clash := {column.name for column in before} & set(columns):
        raise TallyError(f"Cannot keep the column {min(clash)!r}: the output has one of that name. Rename it.")
    return pl.DataFrame([*before, *(_series(name, column) for name, column in columns.items())])


def _series(name: str, column: Any) -> pl.Series:
    if isinstance(column, Labels):
        return pl.Series(name, [*column.values, None]).gather(column.codes)
    # Polars would keep the texts of a categorical column for good. Gathered rows share theirs too.
    if hasattr(column, "dictionary"):
        return pl.Series(name, column.dictionary).gather(pl.Series(column.indices))
    return pl.Series(name, column)


def in_small_frames(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Rows that share a long text take little room until they are written."""
    for frame in frames:
        size = sum(column.str.len_bytes().cast(pl.Int64).sum() for column in frame if column.dtype == pl.String)
        yield from frame.iter_slices(1 + len(frame) * FRAME_BYTES // int(size)) if size > FRAME_BYTES else [frame]
