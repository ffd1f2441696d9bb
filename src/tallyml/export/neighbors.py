"""A kNN model: how it measures distance, and where its rows are."""

import json
from typing import Any

from tallyml.base.text import printable
from tallyml.data.batch import Kind
from tallyml.data.vocabulary import spell
from tallyml.export.facts import facts
from tallyml.models.fitted import Fitted
from tallyml.neighbors.link import Link
from tallyml.neighbors.model import KNNModel


def _described(fitted: Fitted) -> dict[str, Any]:
    model = fitted.model
    assert isinstance(model, KNNModel)
    pairs = zip(model.schema.features, model.scales.tolist(), strict=True)
    return facts(fitted) | {
        "class_rows": model.class_counts.tolist(),
        "scales": {column.name: None if column.kind == Kind.CATEGORICAL else scale for column, scale in pairs},
        "data": str(model.training) if isinstance(model.training, Link) else None,
    }


def as_json(fitted: Fitted) -> str:
    return json.dumps(_described(fitted), allow_nan=False) + "\n"


def as_text(fitted: Fitted) -> str:
    found = _described(fitted)
    lines = [
        "The {n_neighbors} nearest rows vote, by {metric} distance and with {weights} weights.".format(
            **found["params"]
        ),
        f"Its {found['rows']:,} rows are " + (f"read from {found['data']}." if found["data"] else "in the model."),
        *(f"{spell(k)}: {count:,} rows" for k, count in zip(found["classes"], found["class_rows"], strict=True)),
        "",
    ]
    for name, scale in found["scales"].items():
        how = "same or different" if scale is None else f"difference / {scale:.6g}" if scale else "constant"
        lines.append(f"{name.strip()}: {how}")
    return "".join(printable(line) + "\n" for line in lines)
