"""The fitted kNN model. It holds its training rows, or, where they are too many, says where they are."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial, reduce
from itertools import chain
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.base.errors import TallyError
from tallyml.base.once import once
from tallyml.base.sums import Sums
from tallyml.data.block import Block
from tallyml.data.dataset import Dataset, Roles, prepare
from tallyml.data.frames import MemoryTable
from tallyml.data.model import Model, Scores, State
from tallyml.data.numbering import Numbering
from tallyml.data.numbers import infinite
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine
from tallyml.neighbors.index import Index
from tallyml.neighbors.learners import KNN
from tallyml.neighbors.link import Link
from tallyml.neighbors.rows import Rows, gathered, rows_of
from tallyml.neighbors.space import space_of, wide_features
from tallyml.neighbors.summary import Summary
from tallyml.neighbors.voting import Voting

PIECE_CELLS = 2**20


def fit(learner: KNN, data: Dataset) -> KNNModel:
    if data.row_weights:
        raise TallyError("kNN takes no row weights. Drop them, or weigh whole classes with class_weight.")
    schema, wide, blocks = data.schema, wide_features(data.schema), data.blocks.map(rows_of)
    size = data.rows * (12 + data.cells_a_row * 16 if data.sparse else 4 * len(schema.features) + 4)
    size = max(size, data.rows * data.bytes_a_row)
    training: Rows | Link
    if isinstance(data.table, MemoryTable) or size <= blocks.engine.side_bytes:
        (training, summary), numbering = _held(data, blocks), Numbering.of(data)
    else:
        training, summary, numbering = Link.to(data), summary_of(schema, blocks), Numbering()
    # Unscaled, the squares of such differences would all be 0.
    vanishing = (learner.scale, learner.metric) == (None, "euclidean") and 0 < summary.ranges.max() < 1e-150
    for index in np.flatnonzero(~np.isfinite(summary.ranges) | (vanishing & (summary.ranges > 0))):
        raise infinite(schema.features[index].name)
    scales = summary.ranges if learner.scale else np.ones(len(schema.features))
    if learner.scale == "standard":
        measure = partial(summary.powers, wide)
        if isinstance(training, Rows):
            powers = reduce(Sums.merge, map(measure, training.pieces(1 + int(PIECE_CELLS / data.cells_a_row))))
        else:
            powers = blocks.reduce(measure, Sums.merge, "Scaling") or Sums(0)
        scales = summary.deviations(powers)
    counts = summary.class_counts
    return KNNModel(schema, learner, scales, data.class_weights, counts, summary.digest, training, numbering)


def summary_of(schema: Schema, blocks: Blocks[Rows]) -> Summary:
    measure = partial(Summary.of, wide_features(schema), len(schema.classes))
    summary = blocks.reduce(measure, Summary.merge, "Measuring")
    assert summary, "a data set has rows"
    return summary


def _held(data: Dataset, blocks: Blocks[Rows]) -> tuple[Rows, Summary]:
    measure = partial(Summary.of, wide_features(data.schema), len(data.schema.classes))
    summaries: list[Summary] = []
    measured = blocks.map(lambda rows: [(rows, measure(rows))])

    def pieces() -> Iterator[Rows]:
        parts: Iterable[tuple[Rows, Summary]]
        if isinstance(data.table, MemoryTable):  # It may be of any size, so its pieces must not all exist at once.
            parts = chain.from_iterable(measured.stream("Collecting"))
        else:  # On a cluster, one job costs half of what a stream does.
            parts = sorted(measured.reduce(list, add, "Collecting") or [], key=lambda part: part[0].first)
        for rows, summary in parts:
            summaries.append(summary if not summaries else summaries.pop().merge(summary))
            yield rows

    return gathered(pieces(), data.rows), summaries[0]


@dataclass(eq=False)
class KNNModel(Model):
    measures = True

    schema: Schema
    learner: KNN
    scales: NDArray[np.float64]
    class_weights: NDArray[np.float64]
    class_counts: NDArray[np.int64]
    digest: int
    """Of the training rows and their classes, in any order."""
    training: Rows | Link
    numbering: Numbering
    """Of the rows that it holds."""
    searches = True

    def __reduce__(self) -> Any:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    @cached_property
    def used(self) -> NDArray[np.int64]:
        return np.arange(len(self.schema.features))

    @property
    def rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def linked(self) -> bool:
        return isinstance(self.training, Link)

    @cached_property
    def voting(self) -> Voting:
        space, k = space_of(self.schema, self.learner.metric, self.scales), min(self.learner.n_neighbors, self.rows)
        return Voting(self.schema, space, k, self.learner.weights == "distance", self.class_weights, self.class_counts)

    @once
    def index(self) -> Index:
        assert isinstance(self.training, Rows), "rows that are not held are searched by `models.joins`"
        return self.voting.index(self.training)

    def prepared(self, table: Table, roles: Roles, engine: Engine) -> Dataset:
        """Its linked rows, read as they were in training."""
        return prepare(table, roles, engine)

    def score(self, block: Block, probabilities: bool) -> Scores:
        return self.voting.vote(probabilities, self.voting.search(self.voting.queries(block), self.index))

    def learned(self) -> State:
        arrays: dict[str, Any] = {name: getattr(self, name) for name in ("scales", "class_weights", "class_counts")}
        return State({"learner": asdict(self.learner), "digest": self.digest}, arrays)

    def state(self) -> State:
        values, arrays = self.learned()
        if isinstance(self.training, Link):
            return State(values | {"link": self.training.to_json()}, arrays)
        matrix = self.training.matrix
        if self.numbering.shifts.any():
            arrays["numbering"] = np.array(self.numbering)
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")} if self.training.sparse else {}
        return State(values, arrays | {"labels": np.asarray(self.training.labels)} | (parts or {"matrix": matrix}))

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        values, arrays = state
        scales, weights = (arrays[name].astype(np.float64) for name in ("scales", "class_weights"))
        counts, width, n_classes = arrays["class_counts"].astype(np.int64), len(schema.features), len(schema.classes)
        if not width or (scales.shape, weights.shape, counts.shape) != ((width,), (n_classes,), (n_classes,)):
            raise ValueError("its tables do not fit its columns")
        if not all((np.isfinite(array) & (array >= 0)).all() for array in (scales, weights, counts)):
            raise ValueError("its tables are out of range")
        if counts.sum() <= 0 or weights.max() > 1e290 or ((weights / np.maximum(counts, 1) > 0) != (counts > 0)).any():
            raise ValueError("its classes have no weight")
        training = Link.from_json(values["link"]) if "link" in values else _restored_rows(schema, arrays, counts)
        numbering = Numbering(*arrays.get("numbering", np.zeros((2, 1))).astype(np.int64))
        if numbering.starts.ndim != 1 or numbering.starts[:1].tolist() != [0] or np.min(numbering) < 0:
            raise ValueError("its rows are not numbered")
        return cls(
            schema, KNN(**values["learner"]), scales, weights, counts, int(values["digest"]), training, numbering
        )


def _restored_rows(schema: Schema, arrays: dict[str, NDArray[Any]], class_counts: NDArray[np.int64]) -> Rows:
    labels, wide = arrays["labels"].astype(np.int32, copy=False), len(wide_features(schema))
    shape = (len(labels), len(schema.features) + wide)
    if labels.max() >= len(class_counts) or not np.array_equal(
        np.bincount(labels, None, len(class_counts)), class_counts
    ):
        raise ValueError("its rows do not fit its classes")
    if "matrix" in arrays:
        matrix: Any = arrays["matrix"]
        sound = matrix.shape == shape and matrix.dtype.kind == "f" and not np.isinf(matrix).any()
    else:
        data, starts = arrays["data"].astype(np.float64, copy=False), arrays["indptr"]
        matrix = csr_array((data, arrays["indices"], starts), shape)
        matrix.check_format(full_check=True)
        sound = (np.diff(starts) >= 0).all() and matrix.has_canonical_format and not (wide or np.isinf(data).any())
    if not sound:
        raise ValueError("its rows do not fit its columns")
    return Rows(matrix, labels)
