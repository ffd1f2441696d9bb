"""The report of an evaluation."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallyml.base.text import counted
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.evaluation.results import CLASS_MEASURES, MEASURES, Evaluation, ModelResult
from tallyml.export.pictures import Picture
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.registry import params_to_json
from tallyml.pages import charts, render
from tallyml.pages.charts import Chart, Series
from tallyml.pages.confusion import confusion_of
from tallyml.pages.model import TITLES, importances, members, settings, trees
from tallyml.pages.tree import PAGE_NODES
from tallyml.pages.verdict import CONFIDENCE, verdict_on
from tallyml.trees.model import TreeModel

ALL_CURVES, SOME_CURVES = 26, 12
"""Up to the first number every class has curves. Of more classes, only so many of the largest do."""
FEWEST_CALIBRATED = 10
"""A share of fewer rows than this is noise."""
RANKING_MEASURES = ("one_error", "coverage", "ranking_loss", "ranking_precision", "auc", "average_precision", "lift")


def as_html(evaluation: Evaluation) -> str:
    evaluation = _titled(evaluation)
    return render.page(
        "evaluation.html",
        **_described(evaluation, evaluation.models),
        curves=[(label, _curves(evaluation, label)) for label in _charted(evaluation)],
        fewest_calibrated=FEWEST_CALIBRATED,
        sizes=_sizes(evaluation),
        insides=_insides(evaluation),
        settings={own.name: settings(params_to_json(own.fitted.params)) for own in evaluation if own.fitted},
    )


def for_notebook(evaluation: Evaluation) -> str:
    """The models keep the names by which the result is indexed."""
    return render.fragment(
        "evaluation.html",
        **_described(evaluation, [verdict_on(evaluation).leader]),
        curves=[(label, _curves(evaluation, label)) for label in [evaluation.positive] if label is not None],
    )


def _titled(found: Evaluation) -> Evaluation:
    """A reader knows "Naive Bayes" and not "bayes". Names that the user chose stay."""
    titles = [
        TITLES.get(own.name, own.name) if own.learner in (own.name, "relevance") else own.name
        for own in found.models[:-1]
    ] + ["Baseline"]
    if len(set(titles)) < len(titles):
        return found
    return replace(found, models=[replace(own, name=title) for own, title in zip(found, titles, strict=True)])


def _described(found: Evaluation, detailed: list[ModelResult]) -> dict[str, Any]:
    names = list(found.models[0].measures)
    ranking = [name for name in names if found.multilabel and name in RANKING_MEASURES]
    rows = found.models[-1].per_class["rows"]
    return {
        "found": found,
        "verdict": verdict_on(found),
        "confidence": CONFIDENCE,
        "target": counted(len(rows), "label") if found.multilabel else found.target.strip() or "the class",
        "classes": [spell(label) for label in found.classes],
        "order": list(range(len(rows))) if len(rows) <= 30 else np.argsort(-rows, kind="stable").tolist(),
        "measures": MEASURES,
        "class_measures": CLASS_MEASURES,
        "compared": [name for name in names if name != "accuracy" and name not in ranking],
        "ranking": ranking,
        "tops": {name: _top(found, name) for name in names},
        "details": [
            (own, None if own.sparse_confusion is None else confusion_of(own.sparse_confusion)) for own in detailed
        ],
    }


def _top(found: Evaluation, name: str) -> str | None:
    """As it is spelled, so that figures which look the same are marked alike."""
    measure, values = MEASURES[name], [own.measures[name] for own in found if render.known(own.measures[name])]
    if len(set(map(measure.spell, values))) < 2:
        return None
    return measure.spell(max(values) if measure.higher_is_better else min(values))


def _charted(found: Evaluation) -> list[int]:
    rows = found.models[-1].per_class["rows"]
    drawn = [label for label in range(len(rows)) if any(own.curves[label] for own in found.models[:-1])]
    if len(drawn) > ALL_CURVES:
        drawn = sorted(drawn, key=lambda label: (label != found.positive, -rows[label]))[:SOME_CURVES]
    return sorted(drawn, key=lambda label: label != found.positive)


def _curves(found: Evaluation, label: int) -> list[Chart]:
    roc, lift, calibration, highest = [], [], [], 1.5
    for colour, own in enumerate(found.models[:-1]):
        if curves := own.curves[label]:
            roc.append(Series(own.name, colour, curves.false_rate, curves.true_rate))
            lift.append(Series(own.name, colour, curves.share, curves.lift))
            highest = max(highest, float(curves.lift.max()))
            bins = own.calibration[label]
            enough = bins.rows >= min(FEWEST_CALIBRATED, bins.rows.max(initial=0))
            calibration.append(Series(own.name, colour, bins.predicted[enough], bins.observed[enough], dots=True))
    diagonal, level = Series("", None, [0, 1], [0, 1]), Series("", None, [0, 1], [1, 1])
    whole = charts.whole_range
    return [
        charts.plot(whole("False alarms, of the other rows"), whole("Found, of its rows"), [*roc, diagonal]),
        charts.plot(whole("Rows picked, likeliest first"), charts.linear("Lift", [0, highest]), [*lift, level]),
        charts.plot(whole("Probability given"), whole("Share that had it"), [*calibration, diagonal]),
    ]


def _sizes(found: Evaluation) -> list[Chart]:
    grown = [
        (own.name, colour, np.array(own.size_curve).T) for colour, own in enumerate(found) if len(own.size_curve) > 1
    ]
    if not grown:
        return []
    leaves, accuracies, losses = np.hstack([table for _, _, table in grown]).tolist()
    axes = charts.linear("Accuracy", accuracies, shares=True, least_step=0.001), charts.linear("Log loss", losses)
    return [
        charts.plot(
            charts.logarithmic("Leaves", leaves),
            axis,
            [Series(name, colour, table[0], table[row], dots=True) for name, colour, table in grown],
            wide=True,
        )
        for row, axis in enumerate(axes, 1)
    ]


def _insides(found: Evaluation) -> list[dict[str, Any]]:
    """The models that can be looked into, trees first."""
    insides = []
    for own in found.models[:-1]:
        if own.fitted is None:
            continue
        inside = {"result": own, "importances": importances(own.fitted.model), "foldings": [], "members": []}
        if isinstance(own.fitted.model, TreeModel | BaggedModel):
            inside |= trees(Picture(own.fitted), PAGE_NODES, 1)
        if isinstance(own.fitted.model, RelevanceModel):
            inside["members"] = members(own.fitted)
        if inside["importances"] or inside["foldings"]:
            insides.append(inside)
    return sorted(insides, key=lambda inside: not inside["foldings"])
