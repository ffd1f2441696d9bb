"""Whatever a user gives as the labels of multi-label data."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.data.block import stacked
from tallyml.data.frames import MemoryTable, table_of
from tallyml.data.readers.labels import find_labels
from tallyml.data.selection import Layout
from tallyml.data.table import Table
from tallyml.engines.local import LocalEngine
from tallyml.multilabel.labelled import LabelSource
from tallyml.multilabel.markers import ColumnMarker, GivenMarker, check_count, marker_of_tags


def names_columns(table: Table, given: Any) -> bool:
    """Whether `given` names the labels, and does not hold them."""
    if given is None or isinstance(given, str | os.PathLike):
        return True
    if not isinstance(given, list | tuple) or not all(isinstance(item, str | os.PathLike) for item in given):
        return False
    return not isinstance(table, MemoryTable) or len(given) != table.rows or set(given) <= set(table.names)


def label_source(table: Table, given: Any, known: Sequence[str] = ()) -> LabelSource:
    """`known` are the labels of the model that is to be scored."""
    if names_columns(table, given):
        if names := table.labels if given is None else find_labels(table, _several(given)):
            return names
        raise TallyError(
            "No labels are given. Name the label columns, one column of tags, or a MULAN XML file, with --labels. "
            "(In Python: this requires y to be passed, but the target y is None.)"
        )
    if not isinstance(table, MemoryTable):
        raise TallyError("With files or a Spark frame, the labels must be named: as columns, or by a MULAN XML file.")
    marker = marker_of_tags(given, known) if is_tags(given) else _of_columns(table_of(given))
    if marker.marks.shape[0] != table.rows:
        raise TallyError(f"X has {table.rows:,} rows and y has {marker.marks.shape[0]:,}. Give labels for each row.")
    return marker


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def is_tags(given: Any) -> bool:
    """One value a row, unless those are all rows of 0s and 1s of one length."""
    if not isinstance(given, list | tuple):
        return len(getattr(given, "shape", (0, 0))) == 1
    rows = all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(given[0]) for row in given)
    return not rows or any(isinstance(value, str) for row in given for value in row)


def _of_columns(labels: MemoryTable) -> GivenMarker:
    check_count(len(labels.names))
    marker, parts = ColumnMarker(list(labels.names), Layout(labels)), []
    with LocalEngine(1, 2**40) as engine:
        for batch in labels.scan(engine, dict.fromkeys(labels.names)).stream("Reading labels"):
            if marker.gaps(batch).any():
                raise TallyError("Some labels are gaps. Drop those rows, or set each label to 0 or 1.")
            parts.append(marker(batch))
    if not parts:
        raise TallyError("The data has no rows. Give a table with at least one.")
    return GivenMarker(stacked(parts), list(labels.names if labels.named else range(len(labels.names))))
