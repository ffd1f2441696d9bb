"""A tree's tests in the data's own terms. Every format describes a tree through these."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tallyml.data.batch import Kind
from tallyml.data.keys import HIGHEST, numbers_of
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Column
from tallyml.data.vocabulary import spell_date
from tallyml.ensembles.model import BaggedModel
from tallyml.models.call import Call
from tallyml.trees.model import TreeModel

Threshold = int | float | np.datetime64


@dataclass
class Branch:
    """The rows of a node that go to one child."""

    child: int
    column: Column
    operator: str = ""
    """"<=" or ">" with `threshold`, "in" with `categories`, "present", or none if only gaps come here."""
    threshold: Threshold = 0
    categories: list[str] = field(default_factory=list)
    gaps: bool = False


def trees_of(model: Model) -> list[TreeModel]:
    assert isinstance(model, TreeModel | BaggedModel)
    return model.trees if isinstance(model, BaggedModel) else [model]


def node_calls(model: TreeModel, call: Call) -> NDArray[np.int32]:
    """The class of a row that stops at each node."""
    return call(Scores(model.node_classes, model.node_probabilities)).classes


def branches(model: TreeModel, node: int) -> list[Branch]:
    tree = model.tree
    if not tree.n_children[node]:
        return []
    column = model.schema.features[tree.column[node]]
    found = [Branch(child, column) for child in tree.children(node)]
    if column.kind == Kind.CATEGORICAL:
        routes = tree.routes(node)
        for code, branch in zip(tree.route_code[routes].tolist(), tree.route_branch[routes].tolist(), strict=True):
            found[branch].operator = "in"
            found[branch].categories.append(column.categories[code])
    elif tree.threshold[node] == HIGHEST:
        found[0].operator = "present"
    else:
        threshold = _threshold(int(tree.threshold[node]), column)
        for side, operator in zip(found, ("<=", ">"), strict=False):
            side.operator, side.threshold = operator, threshold
    if tree.gap_branch[node] >= 0:
        found[tree.gap_branch[node]].gaps = True
    return found


def _threshold(key: int, column: Column) -> Threshold:
    value = key if column.wide_integer else float(numbers_of(np.array([key]))[0])
    return np.datetime64(int(value // 1), column.unit) if column.kind == Kind.DATE else value  # type: ignore[call-overload]


def spell_threshold(threshold: Threshold) -> str:
    """With every digit that it has, so that what is shown is what runs."""
    if isinstance(threshold, np.datetime64):
        return spell_date(threshold)
    return repr(threshold).removesuffix(".0")
