"""A tree as JSON: a flat list of nodes, which any parser reads however deep the tree is."""

import json
import math
from typing import Any

from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import Branch, branches, spell_threshold, trees_of
from tallyml.export.facts import facts
from tallyml.models.fitted import Fitted
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.model import TreeModel


def as_json(fitted: Fitted) -> str:
    model = fitted.model
    trees = [{"nodes": [_node(own, node) for node in range(len(own.tree))]} for own in trees_of(model)]
    described = facts(fitted)
    if isinstance(model, BaggedModel):
        described |= {"voting": model.voting, "oob_score": model.oob_score, "trees": trees}
    else:
        described |= trees[0]
    return json.dumps(described, allow_nan=False) + "\n"


def _node(model: TreeModel, node: int) -> dict[str, Any]:
    counts, unit = model.tree.counts[node], model.tree.unit
    described = {
        "id": node,
        "prediction": model.schema.classes[model.node_classes[node]],
        "counts": (counts if unit == 1 else counts / unit).tolist(),
        "probabilities": model.node_probabilities[node].tolist(),
    }
    if found := branches(model, node):
        described |= {"column": found[0].column.name, "branches": [_branch(branch) for branch in found]}
        described |= {"missing_goes_to_all": True} if model.tree.gap_branch[node] == ALL_BRANCHES else {}
    return described


def _branch(branch: Branch) -> dict[str, Any]:
    described: dict[str, Any] = {
        "node": branch.child,
        "operator": branch.operator or "missing",
        "missing": branch.gaps,
    }
    if branch.operator == "in":
        described["values"] = branch.categories
    elif branch.operator in ("<=", ">"):
        threshold = branch.threshold
        is_number = isinstance(threshold, int | float) and math.isfinite(threshold)
        described["threshold"] = threshold if is_number else spell_threshold(threshold)
    return described
