"""From queries to their neighbours to a class. It holds no training row, and so travels cheaply to tasks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tallyml.base.errors import TallyError
from tallyml.data.block import Block
from tallyml.data.model import Scores
from tallyml.data.numbers import infinite
from tallyml.data.schema import Schema
from tallyml.neighbors.found import NOBODY, Neighbours
from tallyml.neighbors.index import Index
from tallyml.neighbors.learners import EUCLIDEAN
from tallyml.neighbors.rows import Rows, rows_of
from tallyml.neighbors.space import Space

TIE = 1e-12


@dataclass
class Voting:
    schema: Schema
    space: Space
    k: int
    by_distance: bool
    class_weights: NDArray[np.float64]
    class_counts: NDArray[np.int64]

    def index(self, rows: Rows) -> Index:
        if rows.marks is not None:
            return Index(self.space, rows, rows.marks.astype(np.int64))
        ones = np.ones(len(rows), np.int64), rows.labels, np.arange(len(rows) + 1, dtype=np.int32)
        return Index(self.space, rows, csr_array(ones, (len(rows), len(self.class_counts))))

    def queries(self, block: Block) -> Rows:
        rows = rows_of(block)
        if np.isinf(rows.matrix.data if rows.sparse else rows.matrix).any():
            raise infinite(self.schema.features[(abs(rows.matrix) == np.inf).nonzero()[1][0]].name)
        return rows

    def search(self, queries: Rows, index: Index) -> Neighbours:
        """A query with no known value would tie with every row, so it is not searched."""
        matrix = queries.matrix[:, : self.space.width]
        return index.search(queries, self.k, wanted=(matrix != matrix).sum(axis=1) < self.space.width)

    def distances(self, found: Neighbours) -> NDArray[np.float64]:
        if (np.isinf(found.distances) & (found.rows != NOBODY)).any():
            raise TallyError("A distance is too large for float64. Rescale the columns, or make huge values gaps.")
        return np.sqrt(found.distances) if self.space.metric == EUCLIDEAN else found.distances

    def weighed(self, found: Neighbours) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.float64]]:
        """The queries that found nobody, and each place's distance and weight."""
        blank = found.rows[:, 0] == NOBODY
        distances = np.where(blank[:, None], 1, self.distances(found))
        weights: Any = np.ones(distances.shape)
        if self.by_distance:  # As shares of the nearest row's, so that rows at distance 0 have all the weight.
            np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
        return blank, distances, weights

    def vote(self, probabilities: bool, found: Neighbours) -> Scores:
        blank, distances, weights = self.weighed(found)
        plain = found.shared(weights)
        votes = plain * (self.class_weights / np.maximum(self.class_counts, 1))
        votes[blank] = self.class_weights
        classes = votes.argmax(axis=1).astype(np.int32)
        level = votes >= votes.max(axis=1, keepdims=True) * (1 - TIE)
        if (level.sum(axis=1) > 1).any():
            mean = found.shared(weights * distances) / np.where(plain > 0, plain, 1)
            mean[~level] = np.inf
            classes = (mean <= mean.min(axis=1, keepdims=True) * (1 + TIE)).argmax(axis=1).astype(np.int32)
        return Scores(classes, votes / votes.sum(axis=1, keepdims=True) if probabilities else None)
