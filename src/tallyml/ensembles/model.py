"""The fitted model of bagging."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallyml.base.once import once
from tallyml.data.block import Block
from tallyml.data.keys import take
from tallyml.data.model import Model, Scores, State
from tallyml.data.schema import Schema
from tallyml.trees.model import TreeModel

CELLS_AT_ONCE = 2**19
MOST_EFFORT = 4
"""Each tree also has a cost for each block, so blocks must not get too small."""


@dataclass(eq=False)
class BaggedModel(Model):
    schema: Schema
    trees: list[TreeModel]
    voting: bool
    oob_score: float | None = None

    def __reduce__(self) -> Any:
        return BaggedModel, (self.schema, self.trees, self.voting, self.oob_score)

    @cached_property
    def used(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([tree.used for tree in self.trees]))

    @once
    def walkers(self) -> list[TreeModel]:
        return [replace(tree, reads=self.used) for tree in self.trees]

    @property
    def effort(self) -> int:
        return min(len(self.trees), MOST_EFFORT)

    def answer(self, tree: int, block: Block, rows: NDArray[np.int32] | None = None) -> NDArray[Any]:
        """One tree's probabilities, or its vote."""
        classes, probabilities = self.walkers[tree].score(block, not self.voting, rows)
        return classes[:, None] == np.arange(len(self.schema.classes)) if probabilities is None else probabilities

    def score(self, block: Block, probabilities: bool) -> Scores:
        # With many classes, each tree's answers for a whole block would take far more memory than the block.
        size = max(1, CELLS_AT_ONCE // len(self.schema.classes))
        if block.rows <= size:
            return self._score(block, probabilities)
        tiles = np.split(np.arange(block.rows, dtype=np.int32), range(size, block.rows, size))
        classes, tables = zip(*(self._score(take(block, rows), probabilities) for rows in tiles), strict=True)
        return Scores(np.concatenate(classes), np.concatenate(tables) if probabilities else None)

    def _score(self, block: Block, probabilities: bool) -> Scores:
        mean = np.zeros((block.rows, len(self.schema.classes)))
        for tree in range(len(self.trees)):
            mean += self.answer(tree, block)
        mean /= len(self.trees)
        return Scores(mean.argmax(axis=1).astype(np.int32), mean if probabilities else None)

    def sizes(self) -> dict[str, int]:
        sizes = [tree.sizes() for tree in self.trees]
        return {"trees": len(sizes)} | {name: sum(own[name] for own in sizes) for name in ("leaves", "nodes")}

    def importances(self) -> NDArray[np.float64]:
        shares: NDArray[np.float64] = np.sum([tree.importances() for tree in self.trees], axis=0)
        return shares / (shares.sum() or 1)

    def state(self) -> State:
        states = [tree.state() for tree in self.trees]
        values = {"voting": self.voting, "oob_score": self.oob_score, "trees": [state.values for state in states]}
        return State(
            values, {f"{i}.{name}": array for i, own in enumerate(states) for name, array in own.arrays.items()}
        )

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        arrays: list[dict[str, NDArray[Any]]] = [{} for _ in state.values["trees"]]
        for key, array in state.arrays.items():
            index, name = key.split(".")
            arrays[int(index)][name] = array
        trees = [TreeModel.restore(schema, State(*own)) for own in zip(state.values["trees"], arrays, strict=True)]
        if not trees:
            raise ValueError("it has no tree")
        score = state.values["oob_score"]
        return cls(schema, trees, bool(state.values["voting"]), None if score is None else float(score))
