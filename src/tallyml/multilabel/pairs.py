"""Sums of |feature similarity - label similarity| over pairs of rows, a tile at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.base import progress
from tallyml.data.batch import Kind
from tallyml.data.block import Block, stacked
from tallyml.data.numbers import infinite
from tallyml.multilabel import kernels
from tallyml.multilabel.kernels import Sharing
from tallyml.multilabel.labelled import Labelled
from tallyml.multilabel.options import Measuring
from tallyml.multilabel.similarity import SIMILARITIES, Columns, Cosine, Dimsum, Similarity, is_dense, stored
from tallyml.neighbors.rows import rows_of
from tallyml.neighbors.space import sparse_of
from tallyml.neighbors.summary import Extent

TILE_ROWS, TILE_COLUMNS = 64, 1024
"""Two tiles stay in the processor's cache."""


@dataclass
class Vectors:
    features: Any
    labels: Any
    positions: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Vectors:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        return Vectors(_some(self.features, rows), _some(self.labels, rows), self.positions[rows])

    @cached_property
    def column_totals(self) -> list[NDArray[np.float64]]:
        """Of sparse features and labels: each column's number of entries, and their sum."""
        return [_column_totals(self.features), _column_totals(self.labels)]

    @cached_property
    def bits(self) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """Sparse 0/1 features as bits, with each row's value, if that is no longer than they are now."""
        words = 8 * -(-self.features.shape[1] // 512)  # Whole vector registers.
        if words * len(self) > self.features.nnz:
            return None
        bits, levels = np.zeros((len(self), words), np.int64), np.zeros(len(self))
        return (bits, levels) if kernels.to_bits(sparse_of(self.features), bits, levels) else None

    @property
    def nbytes(self) -> int:
        sizes = [own.nbytes if is_dense(own) else 16 * own.nnz for own in (self.features, self.labels)]
        return int(self.positions.nbytes + sum(sizes))


def _some(matrix: Any, rows: slice | NDArray[Any]) -> Any:
    """A run of sparse rows is a view, where SciPy would copy it."""
    if is_dense(matrix) or not isinstance(rows, slice):
        return matrix[rows]
    first, end, _ = rows.indices(matrix.shape[0])
    starts, view = matrix.indptr[first : end + 1], csr_array((end - first, matrix.shape[1]))
    entries = slice(starts[0], starts[-1])
    view.data, view.indices, view.indptr = matrix.data[entries], matrix.indices[entries], starts - starts[0]
    return view


def joined(parts: Sequence[Vectors]) -> Vectors:
    return Vectors(*(stacked([getattr(part, name) for part in parts]) for name in ("features", "labels", "positions")))


@dataclass
class Comparison:
    """How the rows of one data set are compared. It holds none of them, and so travels cheaply to tasks."""

    features: Similarity
    labels: Similarity
    names: Sequence[str]

    @classmethod
    def of(cls, data: Labelled, options: Measuring) -> Comparison:
        columns, count = data.schema.features, len(data.marker.names)
        names, numbers = columns.names, ~columns.of_kind(Kind.CATEGORICAL)
        low, span = np.zeros(len(names)), np.ones(len(names))
        if options.scale or options.feature_similarity == "gower":
            bounds = data.blocks.reduce(lambda block: _bounds(names, block), np.maximum, "Scaling")
            assert bounds is not None
            with np.errstate(over="ignore"):
                low, span = np.where(numbers, -bounds[0], 0), np.where(numbers, bounds.sum(axis=0), 1)
            for index in np.flatnonzero(~np.isfinite(span)):
                raise infinite(names[index])
        categories = {index: own.categories for index, own in columns.special.items() if own.categories}
        sides = [
            Columns(categories, low, span, data.features.cells_a_row + np.count_nonzero(low)),
            # How many labels a row has is not known yet. The guess affects speed only.
            Columns({}, np.zeros(count), np.ones(count), min(count, 4 + count / 64)),
        ]
        if options.method == "dimsum" and options.threshold:
            gamma, seed = 10 * math.log(data.rows) / options.threshold, 2 * options.random_state
            features: Similarity = Dimsum(sides[0], False, gamma, seed)
            return cls(features, Dimsum(sides[1], not features.dense, gamma, seed + 1), names)
        features = SIMILARITIES[options.feature_similarity](sides[0], False)
        return cls(features, SIMILARITIES[options.label_similarity](sides[1], not features.dense), names)

    @property
    def cost(self) -> float:
        return 1 + self.features.cost + self.labels.cost

    @property
    def row_bytes(self) -> float:
        return 8 + self.features.row_bytes + self.labels.row_bytes

    def vectors(self, rows: Block, positions: NDArray[np.int64] | None = None) -> Vectors:
        if positions is None:
            positions = rows.first_row + np.arange(rows.rows)
        matrix = _matrix(self.names, rows)
        return Vectors(self.features.vectors(matrix, positions), self.labels.vectors(rows.marks, positions), positions)

    def within(self, rows: Vectors) -> float:
        """Over the ordered pairs of distinct rows."""
        if self._few_share(rows, rows):
            return 2 * _by_shared_labels(rows, rows)
        runs = _runs(rows)
        return math.fsum(self.tiled(a, b) * (1 if a is b else 2) for i, b in enumerate(runs) for a in runs[: i + 1])

    def between(self, a: Vectors, b: Vectors) -> float:
        if self._few_share(a, b):
            return _by_shared_labels(a, b)
        return math.fsum(self.tiled(a, run) for run in _runs(b))

    def tiled(self, a: Vectors, b: Vectors) -> float:
        features, labels = self.features.tiles(a.features, b.features), self.labels.tiles(a.labels, b.labels)
        sums, step = np.zeros(len(b)), TILE_ROWS * (4 if self.features.dense else 1)
        for start in range(0, len(a), step):
            progress.stop_if_abandoned()
            rows = slice(start, min(start + step, len(a)))
            kernels.add_gaps(features(rows), labels(rows), a.positions[rows], b.positions, sums)
        return float(sums.sum())

    def _few_share(self, a: Vectors, b: Vectors) -> bool:
        """Whether it is right, and quicker than tiles, to look only at the pairs that share a label."""
        if not (isinstance(self.features, Cosine) and isinstance(self.labels, Cosine)) or self.features.dense:
            return False
        (products, _), (sharing, _) = _products(a, b)
        if sharing * (8 + b.features.nnz / len(b)) > 1.5 * (products + sharing + len(a) * len(b)):
            return False
        return bool(min(a.features.data.min(initial=0), b.features.data.min(initial=0)) >= 0)


def _matrix(names: Sequence[str], block: Block) -> Any:
    matrix = rows_of(block).matrix if block.sparse is None else block.sparse
    matrix = matrix[:, : len(names)] if matrix.shape[1] > len(names) else matrix
    if np.isinf(stored(matrix)).any():
        raise infinite(names[(abs(matrix) == np.inf).nonzero()[1][0]])
    return matrix


def _bounds(names: Sequence[str], block: Block) -> NDArray[np.float64]:
    """Minus the lowest values, and the highest, so that both merge by their maximum."""
    extent = Extent.of(_matrix(names, block))
    return np.array([-extent.low, extent.high])


def _runs(rows: Vectors) -> list[Vectors]:
    return [rows[start : start + TILE_COLUMNS] for start in range(0, len(rows), TILE_COLUMNS)]


def _column_totals(matrix: Any) -> NDArray[np.float64]:
    totals = np.zeros((2, matrix.shape[1]))
    kernels.add_columns(sparse_of(matrix), matrix.nnz, totals[0], totals[1])
    return totals


def _products(a: Vectors, b: Vectors) -> list[list[float]]:
    """For features and for labels: how often two entries meet, and the sum of all the rows' dot products."""
    return [(x * y).sum(axis=1).tolist() for x, y in zip(a.column_totals, b.column_totals, strict=True)]


def _by_shared_labels(a: Vectors, b: Vectors) -> float:
    """|f - d| is f + d - 2 min(f, d), and a sum of cosines is the product of the sums of the unit vectors."""
    total = sum(cosines for _, cosines in _products(a, b))
    if a is b:
        total = (total - sum(float(np.einsum("i,i", own.data, own.data)) for own in (a.features, a.labels))) / 2
    run = Sharing(rows=len(a), same=int(a is b), a_features=sparse_of(a.features), a_labels=sparse_of(a.labels))
    run.b_features, run.b_labels = sparse_of(b.features), sparse_of(b.labels.tocsc())
    run.spread, run.shared, run.met = np.zeros(a.features.shape[1]), np.zeros(len(b)), np.zeros(len(b) + 1, np.int32)
    if a.bits and b.bits:
        (run.a_bits, run.a_levels), (run.b_bits, run.b_levels), run.words = a.bits, b.bits, a.bits[0].shape[1]
    return total - 2 * kernels.overlap(run)
