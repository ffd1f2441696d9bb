"""A tree's tests in the data's own terms. Every format describes a tree through these."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tallyml.data.batch import Kind
from tallyml.data.keys import HIGHEST
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Column
from tallyml.data.vocabulary import spell_date
from tallyml.ensembles.model import BaggedModel
from tallyml.models.call import Call
from tallyml.trees.model import TreeModel

Threshold = int | float | np.datetime64


@dataclass(slots=True)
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
    if not (count := tree.n_children.item(node)):
        return []
    column, first = model.schema.features[tree.column.item(node)], tree.first_child.item(node)
    found = [Branch(child, column) for child in range(first, first + count)]
    if column.kind == Kind.CATEGORICAL:
        routes = tree.routes(node)
        for code, branch in zip(tree.route_code[routes].tolist(), tree.route_branch[routes].tolist(), strict=True):
            found[branch].operator = "in"
            found[branch].categories.append(column.categories[code])
    elif tree.threshold.item(node) == HIGHEST:
        found[0].operator = "present"
    else:
        value = (tree.threshold if column.wide_integer else tree.threshold_numbers).item(node)
        threshold = np.datetime64(int(value // 1), column.unit) if column.kind == Kind.DATE else value
        found[0].operator, found[1].operator = "<=", ">"
        found[0].threshold = found[1].threshold = threshold
    if (gap_branch := tree.gap_branch.item(node)) >= 0:
        found[gap_branch].gaps = True
    return found


def spell_threshold(threshold: Threshold) -> str:
    """With every digit that it has, so that what is shown is what runs."""
    if isinstance(threshold, np.datetime64):
        return spell_date(threshold)
    return repr(threshold).removesuffix(".0")
