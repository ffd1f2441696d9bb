"""A tree's reason: the rule that fired."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tallyml.base.ranking import EMPTY, empty_ranking
from tallyml.data.block import Block
from tallyml.data.keys import take
from tallyml.data.model import Model, Scores
from tallyml.ensembles.model import BaggedModel
from tallyml.export.conditions import Condition, Paths, feature_names
from tallyml.export.text import LONG_LIST
from tallyml.models.output import Columns
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.model import TreeModel
from tallyml.trees.sharing import rank_ends


@dataclass
class RuleNumbers:
    """Of one tree as `rule`, and of bagged ones as `rule_1`, `rule_2` and so on."""

    model: Model

    def __call__(self, block: Block, scores: Scores) -> Columns:
        if isinstance(self.model, BaggedModel):
            trees = {f"rule_{number}": own for number, own in enumerate(self.model.walkers, 1)}
        else:
            assert isinstance(self.model, TreeModel)
            trees = {"rule": self.model}
        return {name: own.tree.rule_numbers.take(own.stops(block)) for name, own in trees.items()}


class RuleReasons:
    def __init__(self, model: TreeModel, most: int) -> None:
        self.model, self.most, self.paths, self.names = model, most, Paths(model), feature_names(model.schema)
        self._texts: dict[int, str] = {}
        self._tests: dict[tuple[int, int], tuple[Condition, str]] = {}

    def __reduce__(self) -> Any:
        return RuleReasons, (self.model, self.most)

    def __call__(self, block: Block, scores: Scores) -> Columns:
        tree, nodes = self.model.tree, self.model.stops(block)
        shares, endings = {}, nodes
        if self.model.sharing:
            shared, texts = self._shares(block, nodes)
            shares, endings = {"shares": texts}, nodes + len(tree) * shared
        return {"rule": tree.rule_numbers.take(nodes), "reason": self._reasons(endings)} | shares

    def _reasons(self, endings: NDArray[Any]) -> Any:
        """An ending is a node, or for a row that is shared there that plus the number of nodes."""
        codes, texts = np.zeros(2 * len(self.model.tree), np.int32), dict[str, int]()
        codes[endings] = 1
        met = np.flatnonzero(codes)
        codes[met] = [texts.setdefault(self._text(ending), len(texts)) for ending in met.tolist()]
        return pa.DictionaryArray.from_arrays(codes.take(endings), pa.array(texts, pa.large_string()), safe=False)

    def _text(self, ending: int) -> str:
        if ending not in self._texts:
            shared, node = divmod(ending, len(self.model.tree))
            path = (self.paths.shared_at if shared else self.paths.stopping_at)(node) or {}
            tests = [self._test(column, own) for column, own in path.items()]
            if len(tests) > 1:
                tests = [f"({test})" if test.endswith(" or missing") else test for test in tests]
            self._texts[ending] = " and ".join(tests) or "all rows"
        return self._texts[ending]

    def _test(self, column: int, condition: Condition) -> str:
        """Most of a path's conditions are its parent's. Holding each keeps its id from being used again."""
        if (key := (column, id(condition))) not in self._tests:
            self._tests[key] = condition, condition.spell(self.names[column], LONG_LIST)
        return self._tests[key][1]

    def _shares(self, block: Block, nodes: NDArray[np.int32]) -> tuple[NDArray[np.bool_], Any]:
        """Which rows are shared, and for those the rules that have the largest shares."""
        tree, shared = self.model.tree, np.zeros(block.rows, bool)
        rows = np.flatnonzero(tree.gap_branch.take(nodes) == ALL_BRANCHES).astype(np.int32)
        if not len(rows):
            return shared, pa.nulls(block.rows, pa.string())
        ranking, counts = empty_ranking(len(rows), self.most), np.empty(len(rows), np.int64)
        rank_ends(self.model.trail(take(block, rows), nodes[rows]), tree.rule_numbers, ranking, counts)
        shared[rows] = ranking.items[:: self.most] != tree.rule_numbers[nodes[rows]]
        filled = ranking.items != EMPTY
        listed = filled.reshape(-1, self.most).sum(axis=1)
        percents = pa.array([f" {tenths / 10:.1f}%" for tenths in range(1001)])
        percents = percents.take(np.rint(1000 * ranking.weights[filled]).astype(np.intp))
        pieces = pc.binary_join_element_wise("rule ", _as_text(ranking.items[filled]), ":", percents, "")
        texts = pc.binary_join(pa.ListArray.from_arrays(np.append(0, np.cumsum(listed)), pieces), ", ")
        longer = pc.binary_join_element_wise(texts, ", and ", _as_text(counts - listed), " more", "")
        places = np.zeros(block.rows, np.intp)
        places[rows] = np.arange(len(rows))
        return shared, pc.if_else(counts > listed, longer, texts).take(pa.array(places, mask=~shared))


def _as_text(numbers: NDArray[np.int64]) -> Any:
    return pa.array(numbers).cast(pa.string())
