"""Call lists and explanations, in the kind of table that the rows came in."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.arrays import is_instance
from tallyml.data.frames import MemoryTable, is_spark_frame
from tallyml.data.model import Model
from tallyml.models.output import as_arrow, as_polars, probability_name
from tallyml.models.prediction import Request, output_frames, predict, predict_spark
from tallyml.models.sources import as_table


def results(
    model: Model,
    X: Any,
    request: Request,
    top: int | None,
    keep: Sequence[str],
    threads: int | None,
    memory: str | int | None,
) -> Any:
    positive = request.call.positive
    if top is not None and not (isinstance(top, Integral) and top > 0):
        raise TallyError(f"top must be a whole number above 0, not {top!r}.")
    if top is not None and positive is None:
        raise TallyError("top needs positive, the class to look for.")
    score = "" if positive is None else probability_name(model.schema.classes[positive])
    if is_spark_frame(X):
        frame = predict_spark(model, X, False, request)
        return frame if top is None else frame.orderBy(frame["`" + score.replace("`", "``") + "`"].desc()).limit(top)
    table = as_table(X)
    if not isinstance(table, MemoryTable):
        frame = pl.concat(output_frames(model, table, False, request, top, keep, threads, memory))
        return frame if top is None else frame.with_columns(pl.first() - 1)
    if keep:
        raise TallyError("keep is for files. For data in memory, the result's rows line up with yours, or name theirs.")
    batches = predict(model, table, False, (), threads, memory, request)
    found, rows = pa.concat_tables(as_arrow(request.columns(model.schema, own, False)) for own in batches), None
    if top is not None:
        rows = _highest(found[score].to_numpy(), top)
        found = found.take(rows).add_column(0, "row", pa.array(rows))
    return _like(X, found.unify_dictionaries(), rows)


def _highest(scores: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The rows with the highest scores, and of equals the earliest."""
    least = np.partition(scores, -count)[-count] if count < len(scores) else 0
    rows = np.flatnonzero(scores >= least)
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def _like(X: Any, found: Any, rows: NDArray[np.intp] | None) -> Any:
    if is_instance(X, "pandas", "DataFrame"):
        return found.to_pandas().set_axis(X.index if rows is None else X.index[rows])
    if isinstance(X, pl.DataFrame | pl.LazyFrame):
        return as_polars({name: _in_one_piece(found[name]) for name in found.column_names})
    if hasattr(X, "__arrow_c_stream__"):
        return found
    arrays = {name: _as_numpy(found[name]) for name in found.column_names}
    records = np.zeros(len(found), [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        records[name] = array
    return records


def _in_one_piece(column: Any) -> Any:
    return column.combine_chunks() if pa.types.is_dictionary(column.type) else column


def _as_numpy(column: Any) -> NDArray[Any]:
    if pa.types.is_dictionary(column.type):  # Rows share their text.
        whole = column.combine_chunks()
        return whole.dictionary.to_numpy(zero_copy_only=False).take(whole.indices.to_numpy())  # type: ignore[no-any-return]
    return column.to_numpy()  # type: ignore[no-any-return]
