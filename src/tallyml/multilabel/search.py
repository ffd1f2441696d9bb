"""Multi-label models that search their training rows, once for all labels: ML-kNN, and binary relevance over kNN."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.data.dataset import Dataset, Roles
from tallyml.data.model import Scores, State
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.engines.base import Engine
from tallyml.multilabel.labelled import Labelled, prepare_labelled
from tallyml.multilabel.markers import GivenMarker
from tallyml.neighbors import model as knn
from tallyml.neighbors.found import Neighbours
from tallyml.neighbors.learners import KNN
from tallyml.neighbors.rows import Rows
from tallyml.neighbors.voting import TIE, Voting


def counts_in(found: Neighbours) -> NDArray[np.intp]:
    """How many of each query's nearest rows have each label. Tied rows share places, so it is rounded."""
    return np.rint(found.shared(np.ones(found.rows.shape))).astype(np.intp)


def histograms(found: Neighbours, marks: Any) -> NDArray[np.int64]:
    """The rows without and with each label, by their count of it."""
    counts, places = counts_in(found), found.rows.shape[1] + 1
    width = counts.shape[1]
    cells = (marks.toarray().astype(np.intp) * width + np.arange(width)) * places + counts
    return np.bincount(cells.ravel(), minlength=2 * width * places).reshape(2, width, places)


def posteriors(tallies: NDArray[np.int64], smoothing: float) -> NDArray[np.float64]:
    """By label: its probability at each count, and last its prior."""
    rows = tallies.sum(axis=2, keepdims=True)
    priors = (smoothing + rows) / (2 * smoothing + rows.sum(axis=0))
    joint = priors * (smoothing + tallies) / np.maximum(smoothing * tallies.shape[2] + rows, 1e-300)
    total, table = joint.sum(axis=0), np.repeat(priors[1], tallies.shape[2] + 1, axis=1)
    np.divide(joint[1], total, out=table[:, :-1], where=total > 0)
    return table


@dataclass
class LabelVoting(Voting):
    table: NDArray[np.float64]
    """ML-kNN's `posteriors`. With the priors alone, each label is put to a plain vote."""

    def vote(self, probabilities: bool, found: Neighbours) -> Scores:
        blank, distances, weights = self.weighed(found)
        if self.table.shape[1] > 1:
            shares = self.table[np.arange(len(self.table)), counts_in(found)]
            called = shares > 0.5
        else:
            votes, total = found.shared(weights), weights.sum(axis=1, keepdims=True)
            shares, far = votes / total, found.shared(weights * distances)
            nearer = far * (1 + TIE) < (weights * distances).sum(axis=1, keepdims=True) - far
            called = np.where(abs(2 * shares - 1) <= TIE, nearer, shares > 0.5)
        shares[blank], called[blank] = self.table[:, -1], self.table[:, -1] > 0.5
        return Scores(called.astype(np.int8), np.minimum(shares, 1) if probabilities else None)


@dataclass(eq=False)
class LabelSearch(knn.KNNModel):
    """To kNN all its rows are of one class. Their labels are what a search adds up."""

    source: list[str]
    """The columns that the labels are read from, if the rows are not held."""
    table: NDArray[np.float64]

    @classmethod
    def of(cls, learner: KNN, data: Labelled) -> Self:
        """With a table that is yet to be filled."""
        base = knn.fit(learner, data.features)
        source = [] if isinstance(data.source, GivenMarker) or isinstance(base.training, Rows) else list(data.source)
        return cls._extending(base, data.schema, source, np.zeros((len(data.schema.classes), 1)))

    @classmethod
    def _extending(cls, base: knn.KNNModel, schema: Schema, source: list[str], table: NDArray[np.float64]) -> Self:
        return cls(**_values_of(replace(base, schema=schema)), source=source, table=table)

    @cached_property
    def voting(self) -> LabelVoting:
        return LabelVoting(**_values_of(super().voting), table=self.table)

    def prepared(self, table: Table, roles: Roles, engine: Engine) -> Dataset:
        data = prepare_labelled(table, self.source, engine, roles.columns, roles.categorical)
        return replace(data.features, schema=data.schema)

    def learned(self) -> State:
        values, arrays = super().learned()
        return State(values, arrays | {"table": self.table})

    def state(self) -> State:
        values, arrays = super().state()
        if isinstance(self.training, Rows):
            marks = self.training.marks
            arrays |= {"mark_starts": marks.indptr.astype(np.int64), "marks": marks.indices.astype(np.int32)}
        return State(values | {"source": self.source}, arrays)

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        base = knn.KNNModel.restore(replace(schema, classes=[0]), state)
        table, source, width = state.arrays["table"].astype(np.float64), state.values["source"], len(schema.classes)
        if table.shape not in ((width, 1), (width, base.voting.k + 2)) or not ((table >= 0) & (table <= 1)).all():
            raise ValueError("its probabilities do not fit its labels")
        if not schema.multilabel or not all(isinstance(name, str) for name in source):
            raise ValueError("it does not name its labels")
        if isinstance(base.training, Rows):
            columns, starts = state.arrays["marks"], state.arrays["mark_starts"]
            marks = csr_array((np.ones(len(columns), np.int8), columns, starts), (base.rows, width))
            marks.check_format(full_check=True)
            if (np.diff(starts) < 0).any() or not marks.has_canonical_format:
                raise ValueError("its rows do not fit its labels")
            base.training.marks = marks
        return cls._extending(base, schema, list(source), table)


def _values_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
