"""An evaluation as lines of text, and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tallyml.base.text import aligned, counted, printable
from tallyml.data.vocabulary import spell
from tallyml.evaluation.results import CLASS_MEASURES, MEASURES, Evaluation, ModelResult

MOST_CLASSES_SHOWN, MOST_CONFUSED_CLASSES = 30, 10
MOST_JSON_CONFUSION = 1000


def lines(found: Evaluation) -> Iterator[str]:
    kinds = counted(len(found.classes), *(["label"] if found.multilabel else ["class", "classes"]))
    tested = found.models[-1].rows
    scored = "" if tested == found.rows else f"; {counted(tested, 'prediction')} scored"
    yield printable(f"{found.target!r}: {counted(found.rows, 'row')}, {kinds}; {found.method}{scored}")
    yield ""
    yield from _comparison(found)
    yield ""
    spread = "standard deviation among the splits" if found.splits > 1 else "standard error"
    which = "means of all " + ("labels" if found.multilabel else "classes")
    which = which if found.positive is None else f"for {found.classes[found.positive]!r}"
    yield printable(f"+/- is the {spread}. ROC AUC, average precision and lift (of the top 10%) are {which}.")
    if sampled := [model.name for model in found if model.sampled]:
        yield printable(f"Scored on a sample of the test rows: {', '.join(sampled)}.")
    shown = found.best if found.best.learner else found.models[0]
    yield ""
    yield from _classes(found, shown)
    if len(found.classes) <= MOST_CONFUSED_CLASSES and shown.confusion is not None:
        names = [spell(label) for label in found.classes]
        rows = [[name, *(f"{own:,.0f}" for own in row)] for name, row in zip(names, shown.confusion, strict=True)]
        yield ""
        yield from aligned([["true \\ predicted", *names], *rows], right=range(1, len(names) + 1))


def _comparison(found: Evaluation) -> Iterator[str]:
    names = list(found.models[0].measures)[1:]
    rows = [["model", "accuracy", "+/-", *(MEASURES[name].title for name in names), "leaves", "fit s", "test s"]]
    for model in found:
        leaves = f"{model.size['leaves']:,.0f}" if "leaves" in model.size else "-"
        rows.append(
            [model.name, f"{model.accuracy:.1%}", f"{100 * model.accuracy_std:.1f}"]
            + [MEASURES[name].spell(model.measures[name]) for name in names]
            + [leaves, f"{model.fit_seconds:.3f}", f"{model.predict_seconds:.3f}"]
        )
    return aligned(rows, right=range(1, len(rows[0])))


def _classes(found: Evaluation, model: ModelResult) -> Iterator[str]:
    shown = np.sort(np.argsort(-model.per_class["rows"], kind="stable")[:MOST_CLASSES_SHOWN])
    rows = [
        [
            f"{model.name}, by {'label' if found.multilabel else 'class'}",
            *(own.title for own in CLASS_MEASURES.values()),
        ]
    ]
    for index in shown:
        figures = [own.spell(model.per_class[name][index]) for name, own in CLASS_MEASURES.items()]
        rows.append([spell(found.classes[index]), *figures])
    yield from aligned(rows, right=range(1, len(rows[0])))
    if hidden := len(found.classes) - len(shown):
        yield f"and {hidden:,} rarer ones"


def as_json(found: Evaluation) -> dict[str, Any]:
    models = []
    for model, row in zip(found, found.table(), strict=True):
        by_class = [
            {"class": label} | {name: _number(model.per_class[name][index]) for name in CLASS_MEASURES}
            for index, label in enumerate(found.classes)
        ]
        confusion = model.confusion if len(found.classes) <= MOST_JSON_CONFUSION else None
        models.append(
            {name: _number(own) if isinstance(own, float) else own for name, own in row.items()}
            | {"sampled": model.sampled, "split_accuracies": model.split_accuracies, "size": model.size}
            | {"classes": by_class, "confusion": None if confusion is None else confusion.tolist()}
            | {"size_curve": [point._asdict() for point in model.size_curve]}
        )
    return {name: getattr(found, name) for name in ("target", "rows", "classes", "method", "splits", "seed")} | {
        "positive": None if found.positive is None else found.classes[found.positive],
        "models": models,
        "unseen_classes": [{"class": label, "rows": rows} for label, rows in found.unseen.items()],
        "notices": found.notices,
    }


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
