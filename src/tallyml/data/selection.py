"""Taking columns and rows out of a batch, wherever it keeps them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import Batch, Cells, Dates, Labels, Numbers
from tallyml.data.names import ABSENT, Names
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary, as_labels


class Layout:
    """What tasks need to know of a table to find a column in its batches."""

    def __init__(self, table: Table) -> None:
        self.matrix_names, self.declared = Names.of(table.matrix_names), table.declared

    @cached_property
    def position(self) -> dict[str, int]:
        """Of each column of the matrix. This takes time for each, which `matrix_names` does not."""
        return {name: index for index, name in enumerate(self.matrix_names)}

    def cells(self, batch: Batch, name: str) -> Cells:
        if (at := self.matrix_names.position(name)) == ABSENT:
            return batch.columns[name]
        if isinstance(batch.matrix, np.ndarray):
            values = batch.matrix[:, at]
        else:
            values = batch.matrix[:, [at]].toarray().ravel()
        if name in self.declared:
            return Labels(np.nan_to_num(values, nan=-1).astype(np.int32), self.declared[name])
        return Numbers(values)


def rows_of(batch: Batch, rows: NDArray[Any]) -> Batch:
    columns: dict[str, Cells] = {
        name: replace(cells, codes=cells.codes[rows])
        if isinstance(cells, Labels)
        else replace(cells, values=cells.values[rows])
        for name, cells in batch.columns.items()
    }
    matrix, weights = (None if array is None else array[rows] for array in (batch.matrix, batch.weights))
    return Batch(len(rows), batch.place, columns, matrix, weights)


@dataclass
class Usable:
    """Finds the rows that count: those with a target and a weight above zero."""

    layout: Layout
    target: str
    weight_column: str | None
    weightless_classes: Vocabulary

    @property
    def columns(self) -> list[str]:
        return [self.target] + [self.weight_column] * (self.weight_column is not None)  # type: ignore[list-item]

    def __call__(self, batch: Batch) -> tuple[Batch, Labels, int]:
        """The rows that count, their labels, and how many rows had no label."""
        labels = as_labels(self.layout.cells(batch, self.target))
        unlabelled = labels.gaps()
        absent = unlabelled.copy()
        if self.weightless_classes.categories:
            absent |= self.weightless_classes.codes(labels, np.int32) >= 0
        batch = replace(batch, weights=self.weights(batch))
        if batch.weights is not None:
            wrong = ~((batch.weights >= 0) & np.isfinite(batch.weights) | absent)
            if wrong.any():
                where = f"the column {self.weight_column!r}" if self.weight_column else "sample_weight"
                raise TallyError(
                    f"Row weights must be finite and not negative, but {where} holds {batch.weights[wrong][0]}."
                )
            absent |= batch.weights == 0
        count = int(np.count_nonzero(unlabelled if batch.weights is None else unlabelled & (batch.weights != 0)))
        if absent.any():
            rows = np.flatnonzero(~absent)
            batch, labels = rows_of(batch, rows), replace(labels, codes=labels.codes[rows])
        return batch, labels, count

    def unlabelled(self, batch: Batch) -> NDArray[np.bool_]:
        weights = self.weights(batch)
        return self.layout.cells(batch, self.target).gaps() & (True if weights is None else weights != 0)

    def weights(self, batch: Batch) -> NDArray[np.float64] | None:
        if self.weight_column is None:
            return batch.weights
        cells = self.layout.cells(batch, self.weight_column)
        if isinstance(cells, Labels | Dates):
            raise TallyError(f"Column {self.weight_column!r} cannot give the row weights: it does not hold numbers.")
        weights = np.where(cells.gaps(), np.nan, cells.values.astype(np.float64))
        return weights if batch.weights is None else weights * batch.weights
