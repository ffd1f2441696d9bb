"""scikit-learn's arguments (X, y and sample_weight) as one table with a target column."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from tallyml.base.errors import TallyError
from tallyml.data.arrays import as_array, as_series, is_instance
from tallyml.data.frames import MemoryTable, is_sparse
from tallyml.data.table import Table


def labelled(table: Table, y: Any, sample_weight: Any) -> tuple[Table, str, str | None]:
    """The table, with any arrays joined to it, and the names of its target and weight columns."""
    if y is None and table.target is None:
        raise TallyError(
            "fit requires y to be passed, but the target y is None. Give the classes, or their column's name."
        )
    require_features(table)
    target = table.target if y is None else str(y) if isinstance(y, Integral) else y
    if not isinstance(target, str):
        table, target = _with_target(_in_memory(table, "y"), y)
    if sample_weight is None or isinstance(sample_weight, str):
        return table, target, sample_weight
    rows = _in_memory(table, "sample_weight")
    try:
        weights = np.asarray(sample_weight, np.float64)
    except ValueError:
        raise TallyError("sample_weight must hold numbers, or name a column of them.") from None
    if weights.shape not in ((), (rows.rows,)):
        raise TallyError(
            f"sample_weight has the shape {weights.shape}. Give one weight for each of the {rows.rows:,} rows."
        )
    return replace(rows, weights=np.broadcast_to(weights, rows.rows)), target, None


def require_features(table: Table) -> None:
    if isinstance(table, MemoryTable) and not table.names:
        raise TallyError(f"Found array with 0 feature(s) (shape=({table.rows}, 0)) while a minimum of 1 is required.")


def _in_memory(table: Table, argument: str) -> MemoryTable:
    if not isinstance(table, MemoryTable):
        raise TallyError(f"With files or a Spark frame, {argument} must be the name of one of their columns.")
    return table


def _with_target(table: MemoryTable, y: Any) -> tuple[MemoryTable, str]:
    if is_instance(y, "pandas", "DataFrame") and y.shape[1] == 1:
        column_or_1d(np.zeros((1, 1)), warn=True)  # For scikit-learn's warning. The column keeps its own type.
        y = y.iloc[:, 0].rename(None)
    y = as_series(y)
    if not hasattr(y, "__arrow_c_stream__") or len(getattr(y, "shape", [0])) != 1:
        y = y if is_sparse(y) else as_array(y)
        y = y if y.ndim == 1 and not is_sparse(y) else column_or_1d(y, warn=True)
    if len(y) != table.rows:
        raise TallyError(f"X has {table.rows:,} rows and y has {len(y):,}. Give one class for each row.")
    return table.with_column(y.name if isinstance(getattr(y, "name", None), str) and y.name else "y", y)
