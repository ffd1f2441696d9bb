"""The fitted model of every tree learner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel
from tallyml.base.once import once
from tallyml.data.block import Block
from tallyml.data.keys import take, values_of
from tallyml.data.model import Model, Scores, State
from tallyml.data.schema import Schema
from tallyml.trees.blending import adding_order, blend
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.sharing import Trail, trail_of
from tallyml.trees.tree import Tree
from tallyml.trees.walk import Map, map_of, walk


@dataclass(kw_only=True)
class Walked(Block):
    """A block that one tree will both predict and explain."""

    stops: NDArray[np.int32]


@kernel
def _answer(table: NDArray[np.float64], smoothing: float, classes: NDArray[np.int32]) -> None:
    """Turn each node's weights into probabilities, and find the first of the likeliest classes."""
    for node in range(len(table)):
        own, total, best, top = offset(table[node], 0), 0.0, 0, 0.0
        for label in range(table.shape[1]):
            total += own[label] + smoothing
        for label in range(table.shape[1]):
            own[label] = (own[label] + smoothing) / total
            best, top = best + (label - best) * (own[label] > top), max(top, own[label])
        classes[node] = best


@dataclass(eq=False)
class TreeModel(Model):
    schema: Schema
    tree: Tree
    smoothing: float
    empty_leaves: bool = False
    """Whether a category with no rows at a node counts as a leaf of it, as in C4.5."""
    reads: NDArray[np.int64] | None = None
    """The features in the blocks that it scores, if these are shared with other trees."""

    def __reduce__(self) -> Any:
        return TreeModel, (
            self.schema,
            Tree(**self.tree.arrays(), unit=self.tree.unit),
            self.smoothing,
            self.empty_leaves,
        )

    @cached_property
    def used(self) -> NDArray[np.int64]:
        own = np.flatnonzero(np.bincount(self.tree.column[self.tree.column != LEAF]))
        return own if self.reads is None else self.reads

    @once
    def _map(self) -> Map:
        return map_of(self.tree, self.used)

    @once
    def _answers(self) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        classes, table = np.empty(len(self.tree), np.int32), np.ascontiguousarray(self.tree.counts / self.tree.unit)
        _answer(table, float(self.smoothing), classes)
        return classes, table

    @property
    def node_classes(self) -> NDArray[np.int32]:
        return self._answers[0]

    @property
    def node_probabilities(self) -> NDArray[np.float64]:
        return self._answers[1]

    @once
    def shares(self) -> NDArray[np.float64]:
        """Each node's share of the weight that it and its siblings have."""
        weights = self.tree.counts.sum(axis=1, dtype=np.float64)
        return np.concatenate([[1], weights[1:] / np.bincount(self.tree.parent, weights[1:])[self.tree.parent]])

    @cached_property
    def sharing(self) -> bool:
        """Whether a row with a gap goes down all branches, as in C4.5."""
        return bool((self.tree.gap_branch == ALL_BRANCHES).any())

    @once
    def _order(self) -> NDArray[np.int64]:
        return adding_order(self.tree)

    def stops(self, block: Block, rows: NDArray[np.int32] | None = None) -> NDArray[np.int32]:
        return block.stops if isinstance(block, Walked) and rows is None else walk(self._map, block, rows)

    def walked(self, block: Block) -> Walked:
        return Walked(**vars(block), stops=self.stops(block))

    def trail(self, block: Block, stops: NDArray[np.int32]) -> Trail:
        return trail_of(self._map, values_of(block), self.shares, stops)

    def score(self, block: Block, probabilities: bool, rows: NDArray[np.int32] | None = None) -> Scores:
        return self.scores_at(block, self.stops(block, rows), probabilities, rows)

    def scores_at(
        self, block: Block, stops: NDArray[np.int32], probabilities: bool, rows: NDArray[np.int32] | None = None
    ) -> Scores:
        if self.sharing and (self.tree.gap_branch.take(stops) == ALL_BRANCHES).any():
            trail = self.trail(block if rows is None else take(block, rows), stops)
            blended = blend(trail, self._order, self.node_probabilities)
            return Scores(blended.argmax(axis=1).astype(np.int32), blended if probabilities else None)
        table = self.node_probabilities.take(stops, axis=0) if probabilities else None
        return Scores(self.node_classes.take(stops), table)

    def sizes(self) -> dict[str, int]:
        tree, empty = self.tree, 0
        if self.empty_leaves:
            categories = self.schema.features.n_categories
            empty = int((categories[tree.column] - tree.n_routes)[tree.n_routes > 0].sum())
        leaves = int(np.count_nonzero(tree.column == LEAF))
        return {"leaves": leaves + empty, "nodes": len(tree) + empty, "depth": len(tree.levels) - 1}

    def importances(self) -> NDArray[np.float64]:
        """Each feature's share of the entropy that the splits remove."""
        tree, inner = self.tree, self.tree.column != LEAF
        shares = np.bincount(tree.column[inner], tree.gains[inner], len(self.schema.features)).astype(np.float64)
        return shares / (shares.sum() or 1)

    def state(self) -> State:
        values = {"smoothing": self.smoothing, "unit": self.tree.unit}
        return State(values | ({"empty_leaves": True} if self.empty_leaves else {}), self.tree.arrays())

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        tree, smoothing = Tree(**state.arrays, unit=state.values["unit"]), float(state.values["smoothing"])
        tree.check(schema.features.n_categories, len(schema.classes))
        if not 0 <= smoothing <= 1e12:
            raise ValueError("its smoothing is out of range")
        return cls(schema, tree, smoothing, bool(state.values.get("empty_leaves")))
