"""The page that judges multi-label data."""

import math
from typing import Any

from tallyml.models.quality import Quality
from tallyml.multilabel.mldqm import MLdQM
from tallyml.pages import charts, render

MOST_DOTS = 2000


def as_html(found: Quality | MLdQM) -> str:
    return render.page("quality.html", **_described(found))


def for_notebook(found: Quality | MLdQM) -> str:
    return render.fragment("quality.html", **_described(found))


def _described(found: Quality | MLdQM) -> dict[str, Any]:
    if isinstance(found, MLdQM):
        return {"found": None, "measure": found}
    labels = found.by_label()
    judged = [label for label in labels if label["skill"] is not None][:MOST_DOTS]
    dots = [
        charts.Series(
            name,
            colour,
            [own["rows"] for own in some],
            [own["skill"] for own in some],
            dots=True,
            line=False,
        )
        for name, colour, some in (
            ("Learnable", 0, [own for own in judged if own["learnable"]]),
            ("Not shown to be", 1, [own for own in judged if not own["learnable"]]),
        )
        if some
    ]
    return {
        "found": found,
        "measure": found.mldqm,
        "labels": sorted(
            (label for label in labels if label["rows"]),
            key=lambda label: math.inf if label["skill"] is None else -label["skill"],
        ),
        "never": [label["name"] for label in labels if not label["rows"]],
        "skills": charts.plot(
            charts.logarithmic("Rows with the label", [own["rows"] for own in judged]),
            charts.linear("Skill", [0, 0.1, *(own["skill"] for own in judged)]),
            dots,
            wide=True,
        ),
        "misfits": charts.histogram("Misfit", "Rows", found.misfits),
    }
