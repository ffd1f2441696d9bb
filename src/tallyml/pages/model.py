"""The page of a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.text import counted
from tallyml.bayes.model import BayesModel
from tallyml.data.batch import Kind
from tallyml.data.model import Model
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import trees_of
from tallyml.export.pictures import Picture
from tallyml.models.fitted import Fitted
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.registry import learner_of, params_to_json
from tallyml.multilabel.search import LabelSearch
from tallyml.neighbors.model import KNNModel
from tallyml.pages import bayes, render
from tallyml.pages.tree import NOTEBOOK_NODES, PAGE_NODES, folding
from tallyml.trees.model import TreeModel

TITLES = {
    "tree": "Decision tree",
    "mrid4": "MRID4 tree",
    "c45": "C4.5 tree",
    "bagging": "Bagged trees",
    "bayes": "Naive Bayes",
    "knn": "Nearest neighbours",
    "mlknn": "ML-kNN",
    "relevance": "Binary relevance",
}
MOST_TREES, MOST_PROFILES, MOST_LABELS = 100, 40, 1000


def as_html(
    fitted: Fitted,
    max_depth: int | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    full: bool = False,
) -> str:
    """The options are for trees, and as for `as_svg`."""
    values = _described(fitted, notebook=False)
    if isinstance(fitted.model, TreeModel | BaggedModel):
        values |= trees(Picture(fitted, positive, threshold, full), PAGE_NODES, MOST_TREES, max_depth)
    elif (max_depth, positive, threshold) != (None, None, None):
        raise TallyError("Only the page of a tree takes max_depth, positive or threshold. Drop it.")
    return render.page("model.html", **values)


def for_notebook(fitted: Fitted) -> str:
    values = _described(fitted, notebook=True)
    if isinstance(fitted.model, TreeModel | BaggedModel):
        values |= trees(Picture(fitted), NOTEBOOK_NODES, 1)
    return render.fragment("model.html", **values)


def trees(picture: Picture, nodes: int, most: int, max_depth: int | None = None) -> dict[str, Any]:
    shown = picture.trees[:most]
    return {"foldings": [folding(picture, tree, nodes // len(shown), max_depth) for tree in shown]}


def importances(model: Model) -> list[tuple[str, float]]:
    """The columns that count, the weightiest first."""
    shares = _weights(model)
    ranked = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return [(model.schema.features[index].name.strip(), float(shares[index])) for index in ranked.tolist()]


def _weights(model: Model) -> NDArray[np.float64]:
    if isinstance(model, TreeModel | BaggedModel):
        return model.importances()
    if isinstance(model, RelevanceModel):
        return sum(map(_weights, model.models), np.zeros(len(model.schema.features))) / len(model.models)
    return bayes.information(model) if isinstance(model, BayesModel) else np.zeros(0)


def _class_shares(model: Model) -> NDArray[np.float64]:
    if isinstance(model, RelevanceModel):
        return np.array([_class_shares(own)[1] for own in model.models])
    if isinstance(model, LabelSearch):
        return model.table[:, -1]
    if isinstance(model, BayesModel):
        return model.priors
    if isinstance(model, KNNModel):
        weights = model.class_counts.astype(np.float64)
    else:
        weights = np.sum([own.tree.counts[0] / own.tree.unit for own in trees_of(model)], axis=0)
    return weights / weights.sum()


def settings(params: dict[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    """Of `params_to_json`, those that are set."""
    found = []
    for name, value in params.items():
        if name == "estimator" and value:
            found += [(prefix + name, value["learner"]), *settings(value["params"], f"{prefix}{name}.")]
        elif value is not None:
            found.append((prefix + name, spell(value)))
    return found


def _described(fitted: Fitted, notebook: bool) -> dict[str, Any]:
    model, schema = fitted.model, fitted.model.schema
    values = {
        "fitted": fitted,
        "model": model,
        "schema": schema,
        "kind": type(model).__name__,
        "title": TITLES[learner_of(fitted.params).name],
        "target": counted(len(schema.classes), "label") if schema.multilabel else schema.target.strip() or "the class",
        "shares": list(zip(map(spell, schema.classes), _class_shares(model).tolist(), strict=True)),
        "importances": importances(model),
        "settings": settings(params_to_json(fitted.params) | {"class_weight": fitted.options.get("class_weight")}),
        "left_out": [column.name for column in schema.columns if column.kind == Kind.IGNORED],
        "foldings": [],
    }
    if isinstance(model, BayesModel):
        told = np.delete(np.arange(len(schema.features)), model.plan.multinomial)
        best = told[np.argsort(-bayes.information(model)[told], kind="stable")][: 4 if notebook else MOST_PROFILES]
        values["profiles"] = [bayes.profile(model, index) for index in best.tolist() if not model.skipped[index]]
        values["profiled"] = bayes.largest_classes(model)
        values["words"] = bayes.marking_words(model, 8 if notebook else MOST_LABELS)
    if isinstance(model, RelevanceModel):
        values["members"] = members(fitted, notebook)
        values["member_title"] = TITLES[model.learner]
    return values


def members(fitted: Fitted, notebook: bool = False) -> list[dict[str, Any]]:
    """The model of each label."""
    assert isinstance(fitted.model, RelevanceModel)
    shown, found = fitted.model.models[: 10 if notebook else MOST_LABELS], []
    for own in shown:
        drawn = isinstance(own, TreeModel) and not notebook
        picture = Picture(replace(fitted, model=own)) if drawn else None
        found.append(
            {"name": own.schema.target, "sizes": own.sizes(), "columns": [name for name, _ in importances(own)[:3]]}
            | (trees(picture, PAGE_NODES // len(shown), 1) if picture else {"foldings": []})
        )
    return found
