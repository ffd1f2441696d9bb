"""The fitted model of every tree learner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallyml.data.block import Block
from tallyml.data.model import Model, Scores, State
from tallyml.data.schema import Schema
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.tree import Tree
from tallyml.trees.walk import Map, map_of, walk


@dataclass(eq=False)
class TreeModel(Model):
    schema: Schema
    tree: Tree
    smoothing: float

    def __reduce__(self) -> Any:
        return TreeModel, (self.schema, Tree(**self.tree.arrays(), unit=self.tree.unit), self.smoothing)

    @cached_property
    def used(self) -> NDArray[np.int64]:
        return np.flatnonzero(np.bincount(self.tree.column[self.tree.column != LEAF]))

    @cached_property
    def _map(self) -> Map:
        return map_of(self.tree, np.searchsorted(self.used, np.arange(len(self.schema.features))))

    @cached_property
    def node_probabilities(self) -> NDArray[np.float64]:
        weights = self.tree.counts / self.tree.unit + self.smoothing
        return weights / weights.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    @cached_property
    def node_classes(self) -> NDArray[np.int32]:
        return self.node_probabilities.argmax(axis=1).astype(np.int32)  # type: ignore[no-any-return]

    def score(self, block: Block, probabilities: bool) -> Scores:
        nodes = walk(self._map, block)
        return Scores(
            self.node_classes.take(nodes),
            self.node_probabilities.take(nodes, axis=0) if probabilities else None,
        )

    def sizes(self) -> dict[str, int]:
        leaves = int(np.count_nonzero(self.tree.column == LEAF))
        return {"leaves": leaves, "nodes": len(self.tree), "depth": len(self.tree.levels) - 1}

    def importances(self) -> NDArray[np.float64]:
        """Each feature's share of the entropy that the splits remove."""
        tree = self.tree
        weights = tree.counts / tree.unit
        totals = weights.sum(axis=1, keepdims=True)
        costs = -(weights * np.log(weights / totals, out=np.zeros_like(weights), where=weights > 0)).sum(axis=1)
        gains = np.maximum(costs - np.bincount(tree.parent, costs[1:], len(tree)), 0)
        inner = tree.column != LEAF
        shares = np.bincount(tree.column[inner], gains[inner], len(self.schema.features)).astype(np.float64)
        return shares / (shares.sum() or 1)

    def state(self) -> State:
        return State({"smoothing": self.smoothing, "unit": self.tree.unit}, self.tree.arrays())

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        tree, smoothing = Tree(**state.arrays, unit=state.values["unit"]), float(state.values["smoothing"])
        tree.check(np.array([len(column.categories) for column in schema.features], np.int64), len(schema.classes))
        if not 0 <= smoothing < np.inf:
            raise ValueError("its smoothing is out of range")
        return cls(schema, tree, smoothing)
