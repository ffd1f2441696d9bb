"""Batches become blocks: each column is read as the schema says, whatever it looks like in the batch."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import (
    FLOAT_EXACT,
    GAP,
    Batch,
    Cells,
    Dates,
    Kind,
    Labels,
    Numbers,
    narrowest_integer,
)
from tallyml.data.block import Block, Domain
from tallyml.data.columns import Columns
from tallyml.data.names import ABSENT, Names
from tallyml.data.numbers import infinite
from tallyml.data.schema import Column
from tallyml.data.selection import Layout
from tallyml.data.views import MatrixColumns
from tallyml.data.vocabulary import MISSING, NUMBER, UNSEEN, Vocabulary, as_labels, spell

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?")
BLANKS = ("", "?")
LARGEST_INT64_FLOAT = float(2**63 - 1024)


class Encoder:
    def __init__(
        self,
        columns: Sequence[Column],
        names: Sequence[str],
        layout: Layout,
        storage: Mapping[int | None, np.dtype[Any]] | None = None,
        missing: Sequence[str] = (),
        measuring: bool = False,
        used: NDArray[np.int64] | None = None,
    ) -> None:
        """`names` are the table's for the `columns`. With `storage`, all blocks use the same types: it has them
        by column, and under None that of the matrix. With `used`, blocks hold only the columns at those positions.

        The values in `missing` become gaps. A value that its column's type cannot hold is rounded up, which suits a
        model that compares; for one that is `measuring` it is rounded to the nearest, or refused if out of range.
        """
        self.missing, self.measuring = missing, measuring
        self.columns, self.names, self.layout = Columns.of(columns), Names.of(names), layout
        self.storage, self._positions = storage or {}, layout.matrix_names.positions(self.names)
        if used is not None and len(used) < len(self.columns):
            alike, self.columns = self.names == self.columns.names, self.columns.take(used)
            self.names, self._positions = self.columns.names if alike else self.names.take(used), self._positions[used]
        special = self.columns.special
        self.vocabularies = {i: Vocabulary(c.categories) for i, c in special.items() if c.kind == Kind.CATEGORICAL}
        self.domains = self.columns.wide_integer.astype(np.uint8)
        if self.vocabularies:
            self.domains[list(self.vocabularies)] = Domain.CODE
        # The others are plain columns of the matrix, and are handled all at once.
        apart = {
            *special,
            *(self._positions == ABSENT).nonzero()[0].tolist(),
            *map(self.names.position, layout.declared),
        }
        self._apart = sorted(apart - {ABSENT})

    @property
    def wanted(self) -> dict[str, Kind]:
        """What a table must be scanned for."""
        first_plain = next((i for i, index in enumerate(self._apart) if i != index), len(self._apart))
        indices = sorted({*self._apart, first_plain} - {len(self.columns)})
        return {self.names[index]: self.columns[index].kind for index in indices}

    def __call__(self, batch: Batch) -> Block:
        matrix = batch.matrix
        if isinstance(matrix, np.ndarray) and self._serves(matrix):
            others = {index: self._dense(batch, index) for index in self._apart}
            return Block(batch.rows, self.domains, MatrixColumns(matrix, self._positions, others))
        if matrix is None or isinstance(matrix, np.ndarray) or self.columns.wide_integer.any():
            return Block(batch.rows, self.domains, [self._dense(batch, index) for index in range(len(self.columns))])
        return Block(batch.rows, self.domains, [], self._sparse(batch))

    def _serves(self, matrix: NDArray[Any]) -> bool:
        """Whether a dense matrix holds its plain columns just as the block must."""
        if self.missing or len(self._apart) == len(self.columns):
            return False
        if self.storage:
            return bool(matrix.dtype == self.storage[None])
        if matrix.dtype != np.int64:
            return True
        worth_a_look = 4 * len(self.columns) > matrix.shape[1]
        return worth_a_look and max(-int(matrix.min(initial=0)), int(matrix.max(initial=0))) <= FLOAT_EXACT

    def unseen(self, block: Block) -> dict[str, int]:
        """How many values of each categorical column are not among its categories."""
        if not self.vocabularies:
            return {}
        if block.sparse is None:
            return {self.columns[i].name: int(np.count_nonzero(block.columns[i] == UNSEEN)) for i in self.vocabularies}
        counts = np.bincount(block.sparse.indices[block.sparse.data == UNSEEN], minlength=len(self.columns))
        return {self.columns[i].name: int(counts[i]) for i in self.vocabularies}

    def _dense(self, batch: Batch, index: int) -> NDArray[Any]:
        column, cells = self.columns[index], self.layout.cells(batch, self.names[index])
        if self.missing:
            cells = _with_gaps(cells, self.missing)
        if column.kind == Kind.CATEGORICAL:
            return _codes(cells, self.vocabularies[index])
        if self.measuring:
            cells = _nearest(cells, column)
        values = _dates(cells, column) if column.kind == Kind.DATE else _numbers(cells, column).values
        storage = self.storage.get(index, self.storage.get(None))
        if column.wide_integer or column.kind == Kind.DATE:
            return _as_integers(values) if column.wide_integer else _as_floats(values)
        if values.dtype == np.int64 and (storage is None or storage.kind == "f"):
            # Training has values past 2^53 here only if the column has decimals too, and so is one of floats.
            values = _as_floats(values) if storage is None else np.where(values == GAP, np.nan, values)
        return values if storage is None else values.astype(storage, copy=False)

    def _in_place(self, index: int) -> bool:
        """Whether a sparse matrix holds a column just as the block must."""
        name, column = self.names[index], self.columns[index]
        declared = [spell(value) for value in self.layout.declared.get(name, ())]
        if set(declared) & set(self.missing):
            return False
        return name in self.layout.matrix_names and column.kind != Kind.DATE and declared == column.categories

    @cached_property
    def _moved(self) -> NDArray[np.int64]:
        return np.array([index for index in self._apart if not self._in_place(index)], np.int64)

    def _sparse(self, batch: Batch) -> Any:
        from scipy.sparse import csr_array, hstack

        from tallyml.data.sparse_columns import columns_at

        matrix, moved = batch.matrix, self._moved
        positions = np.delete(self._positions, moved) if len(moved) else self._positions
        if len(positions) != matrix.shape[1] or (positions[1:] <= positions[:-1]).any():
            matrix = columns_at(matrix, positions)
        if len(moved):
            staying = np.delete(np.arange(len(self.columns)), moved)
            parts = [matrix]
            for index in moved.tolist():
                values = self._dense(batch, index).astype(np.float64)
                values[(values == MISSING) & (index in self.vocabularies)] = np.nan
                parts.append(csr_array(values[:, None]))
            matrix = hstack(parts, format="csr")[:, np.argsort(np.concatenate([staying, moved]))]
        if self.missing:
            marked = _marked(matrix.data, self.missing) & (self.domains[matrix.indices] != Domain.CODE)
            matrix = csr_array((np.where(marked, np.nan, matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        return matrix if matrix.has_sorted_indices else matrix.sorted_indices()


def _codes(cells: Cells, vocabulary: Vocabulary) -> NDArray[Any]:
    """Text that a file reads as a gap is one in a frame too, unless it is a category."""
    labels = as_labels(cells)
    return labels.looked_up(vocabulary.table(labels, narrowest_integer(UNSEEN, len(vocabulary.categories)), BLANKS))


def _marked(values: NDArray[Any], missing: Sequence[str]) -> NDArray[np.bool_]:
    marks = [float(text) for text in missing if NUMBER.fullmatch(text)]
    return np.isin(values, np.array(marks, values.dtype if values.dtype.kind == "f" else np.float64))


def _with_gaps(cells: Cells, missing: Sequence[str]) -> Cells:
    if isinstance(cells, Labels):
        marked = np.array([spell(value).strip() in missing for value in cells.listed()] + [False])
        return Labels(np.where(marked[cells.codes], np.int8(MISSING), cells.codes), cells.values)
    if isinstance(cells, Dates):
        return cells
    gap = np.nan if cells.values.dtype.kind == "f" else np.int64(GAP)
    values = cells.values if cells.values.dtype.kind == "f" else cells.values.astype(np.int64)
    return Numbers(np.where(_marked(values, missing), gap, values))


def _nearest(cells: Cells, column: Column) -> Cells:
    if isinstance(cells, Labels):
        return cells
    values = cells.values
    if isinstance(cells, Dates):
        if (cells.unit, column.unit) == ("us", "ns") and (np.abs(values) > 2**63 // 1000).any():
            raise infinite(column.name)
    elif column.wide_integer and values.dtype.kind == "f":
        if (np.abs(values) > LARGEST_INT64_FLOAT).any():
            raise infinite(column.name)
        return Numbers(np.rint(values))
    elif not column.wide_integer and values.dtype == np.int64:
        return Numbers(np.where(values == GAP, np.nan, values))
    return cells


def _numbers(cells: Cells, column: Column) -> Numbers:
    if isinstance(cells, Dates) and not cells.gaps().all():
        raise TallyError(f"Column {column.name!r} holds dates, but held numbers when the model was trained.")
    if isinstance(cells, Labels):
        return _parsed(cells, column)
    return cells


def _dates(cells: Cells, column: Column) -> NDArray[np.int64]:
    if isinstance(cells, Labels):
        cells = _parsed(cells, column)
    gaps = cells.gaps()
    if gaps.all():
        return np.full(len(gaps), GAP)
    if not isinstance(cells, Dates):
        raise TallyError(f"Column {column.name!r} holds numbers, but held dates when the model was trained.")
    if cells.unit == column.unit:
        return cells.values
    # Rounding up keeps "value <= threshold" as true or false as it was.
    most = 2**63 // 1000
    ticks = -(-cells.values // 1000) if cells.unit == "ns" else np.clip(cells.values, -most, most) * 1000
    return np.where(gaps, GAP, ticks)


def _parsed(labels: Labels, column: Column) -> Numbers:
    """Text in a frame, where the model has numbers or dates."""
    values = labels.listed()
    parsed: list[Any] = [None] * (len(values) + 1)
    for code in np.flatnonzero(np.bincount(labels.codes[labels.codes >= 0])).tolist():
        text = values[code].strip() if isinstance(values[code], str) else str(values[code] + 0)
        try:
            if text not in BLANKS:
                parsed[code] = _date(text, column.unit) if column.unit else _number(text, column.wide_integer)
        except ValueError:
            raise TallyError(
                f"Column {column.name!r} must hold {'dates' if column.unit else 'numbers'}, as it did when the model "
                f"was trained, but holds {listed([text])}. Convert such values, or make them gaps."
            ) from None
    if not (column.unit or column.wide_integer):
        return Numbers(np.array(parsed, np.float64)[labels.codes])
    whole = np.array([GAP if value is None else value for value in parsed])[labels.codes]
    return Dates(whole, column.unit) if column.unit else Numbers(whole)  # type: ignore[arg-type]


def _date(text: str, unit: str) -> int:
    if not ISO_DATE.fullmatch(text):
        raise ValueError
    return int(np.datetime64(text.removesuffix("Z"), unit).astype(np.int64))  # type: ignore[call-overload]


def _number(text: str, wide: bool) -> float:
    number = float(text)
    if wide and text.lstrip("-+").isdigit() and abs(int(text)) < 2**63:
        return int(text)
    return _as_integers(np.array([number])).item() if wide else number


def _as_floats(values: NDArray[np.int64]) -> NDArray[Any]:
    """int64 as float64. Past 2^53 it rounds up, which keeps "value <= threshold" as it was."""
    floats = values.astype(np.float64)
    if len(values) and (values.min() < -FLOAT_EXACT or values.max() > FLOAT_EXACT):
        below = (floats <= LARGEST_INT64_FLOAT) & (np.minimum(floats, LARGEST_INT64_FLOAT).astype(np.int64) < values)
        floats[below] = np.nextafter(floats[below], np.inf)
        floats[values == GAP] = np.nan
    return floats


def _as_integers(values: NDArray[Any]) -> NDArray[np.int64]:
    """Any numbers as int64, rounded up for the same reason."""
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False)
    floats = np.ceil(values.astype(np.float64))
    whole = np.clip(np.nan_to_num(floats), -LARGEST_INT64_FLOAT, LARGEST_INT64_FLOAT).astype(np.int64)
    extremes = [np.isnan(floats), floats > LARGEST_INT64_FLOAT, floats < -LARGEST_INT64_FLOAT]
    return np.select(extremes, [GAP, -(GAP + 1), GAP + 1], whole)
