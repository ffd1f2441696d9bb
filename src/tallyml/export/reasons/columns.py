"""The reasons of Naive Bayes and of bagged trees: the columns that weighed most, with the row's values in them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tallyml.base.jit import kernel
from tallyml.base.ranking import EMPTY, Ranking, empty_ranking
from tallyml.base.struct import I64
from tallyml.bayes.model import BayesModel
from tallyml.data.batch import GAP, Labels
from tallyml.data.block import Block
from tallyml.data.keys import FLOAT32, Values, cell_key, numbers_of, take, values_of
from tallyml.data.model import Model, Scores
from tallyml.ensembles.model import BaggedModel
from tallyml.export.conditions import feature_names, quoted
from tallyml.models.output import Columns
from tallyml.trees.sharing import credit, rank_credits

CELLS_AT_ONCE = 2**20


class _ColumnReasons:
    def __init__(self, model: Model, positive: int | None, most: int) -> None:
        self.positive, self.most, self.spell = positive, most, CellSpeller(model)

    def explained(self, scores: Scores) -> NDArray[np.int32]:
        """The class that each row's weights are for."""
        return scores.classes if self.positive is None else np.full(len(scores.classes), self.positive, np.int32)

    def listed(self, block: Block, ranking: Ranking) -> Columns:
        values, columns = values_of(block), {}
        for place in range(self.most):
            features, weights = (own[place :: self.most].copy() for own in (ranking.items, ranking.weights))
            columns[f"reason_{place + 1}"] = self.spell(values, features)
            columns[f"weight_{place + 1}"] = pa.array(weights, mask=features == EMPTY)
        return columns


class BayesReasons(_ColumnReasons):
    """The baseline and all the weights add up to the log of the odds against the likeliest other class."""

    def __init__(self, model: BayesModel, positive: int | None, most: int) -> None:
        super().__init__(model, positive, most)
        self.model = model

    def __call__(self, block: Block, scores: Scores) -> Columns:
        model, ours = self.model, self.explained(scores).astype(np.int64)
        others, ranking = model.rivals(block, ours), empty_ranking(block.rows, self.most)
        model.rank_columns(block, ours, others, ranking)
        with np.errstate(divide="ignore"):
            baseline = np.log(model.priors[ours] / model.priors[others])
        against = Labels(np.where(others == ours, -1, others), model.schema.classes)
        return {"against": against, "baseline": baseline} | self.listed(block, ranking)


class BaggedReasons(_ColumnReasons):
    """The baseline and all the weights add up to the mean of the trees' probabilities."""

    def __init__(self, model: BaggedModel, positive: int | None, most: int) -> None:
        super().__init__(model, positive, most)
        self.model = model

    def __call__(self, block: Block, scores: Scores) -> Columns:
        trees, labels, width = self.model.walkers, self.explained(scores), len(self.model.used)
        votes, ranking = np.zeros(block.rows, np.int64), empty_ranking(block.rows, self.most)
        step = max(1, CELLS_AT_ONCE // max(width, 1))
        for first in range(0, block.rows, step):
            some = slice(first, min(first + step, block.rows))
            piece = take(block, np.arange(some.start, some.stop, dtype=np.int32))
            credits = np.zeros((piece.rows, width))
            for tree in trees:
                stops = tree.stops(piece)
                votes[some] += tree.scores_at(piece, stops, False).classes == labels[some]
                credit(tree.trail(piece, stops), tree.tree.parent, tree.node_probabilities, labels[some], credits)
            rank_credits(credits / len(trees), first, ranking)
        baseline = np.mean([tree.node_probabilities[0] for tree in trees], axis=0)
        return {"votes": votes, "baseline": baseline[labels]} | self.listed(block, ranking)


class CellSpeller:
    """Writes one cell of each row as "name = value"."""

    def __init__(self, model: Model) -> None:
        names = feature_names(model.schema)
        # The last is for rows that have no cell to write.
        self.names = pa.array([*(names[index] for index in model.used.tolist()), None], pa.string())
        columns = [model.schema.features[index] for index in model.used.tolist()]
        self.categories = pa.array([quoted(value) for own in columns for value in own.categories], pa.string())
        self.sizes = np.array([len(own.categories) for own in columns], np.int64)
        self.wide = np.array([own.wide_integer for own in columns], bool)
        self.units = np.array([["", "us", "ns"].index(own.unit) for own in columns], np.int8)

    def __call__(self, values: Values, features: NDArray[np.int64]) -> Any:
        keys = np.full(len(features), GAP)
        _keys_at(values, features, keys)
        rows = np.flatnonzero(keys != GAP)
        places, parts = np.zeros(len(features), np.intp), [pa.array(["is missing"])]
        for chosen, texts in self._spelled(values, features[rows], keys[rows]):
            places[rows[chosen]] = sum(map(len, parts)) + np.arange(len(texts))
            parts.append(pc.binary_join_element_wise("=", texts.cast(pa.string()), " ").fill_null("is new"))
        names = self.names.take(features % len(self.names))
        return pc.binary_join_element_wise(names, pa.concat_arrays(parts).take(places), " ")

    def _spelled(self, values: Values, features: NDArray[np.int64], keys: NDArray[np.int64]) -> Any:
        """For each kind of value: which cells are of it, and an array that reads right as text."""
        numbers, wide, units = numbers_of(keys), self.wide[features], self.units[features]
        coded = self.sizes[features] > 0
        codes = (np.cumsum(self.sizes) - self.sizes)[features[coded]] + numbers[coded].astype(np.int64)
        yield coded, self.categories.take(pa.array(codes, mask=numbers[coded] < 0))
        for code, unit in enumerate(("us", "ns"), 1):
            if (dated := units == code).any():
                ticks = np.where(wide[dated], keys[dated], np.where(wide[dated], 0, numbers[dated]).astype(np.int64))
                moments = pa.array(np.datetime_as_string(ticks.view(f"datetime64[{unit}]"), "auto"))
                yield dated, pc.replace_substring(moments, "T", " ")
        yield (whole := wide & (units == 0)), pa.array(keys[whole])
        plain = ~(coded | wide) & (units == 0)
        short = plain & (values.storage[features * (not values.sparse)] == FLOAT32)
        yield short, pa.array(numbers[short].astype(np.float32))
        yield plain & ~short, pa.array(numbers[plain & ~short])


@kernel
def _keys_at(values: Values, features: I64, keys: I64) -> None:
    for row in range(len(features)):
        if features[row] != EMPTY:
            keys[row] = cell_key(values, row, features[row])
