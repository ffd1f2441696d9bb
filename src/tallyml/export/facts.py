"""What the JSON of every model starts with."""

from typing import Any

from tallyml.models.fitted import Fitted
from tallyml.models.registry import learner_of, params_to_json


def facts(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.model.schema
    return {
        "model": learner_of(fitted.params).name,
        "params": params_to_json(fitted.params),
        "fingerprint": fitted.fingerprint,
        "rows": fitted.rows,
        "target": schema.target,
        "classes": schema.classes,
        "columns": [{"name": column.name, "kind": column.kind} for column in schema.columns],
    }
