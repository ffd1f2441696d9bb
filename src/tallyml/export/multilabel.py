"""Multi-label models: a model for each label, or each label's probability by the count among the nearest rows."""

import json
from collections.abc import Iterator
from dataclasses import replace

from tallyml.base.text import printable
from tallyml.data.vocabulary import spell
from tallyml.export import export
from tallyml.export.facts import facts
from tallyml.models.fitted import Fitted
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.registry import LEARNERS
from tallyml.multilabel.search import LabelSearch
from tallyml.neighbors.link import Link


def _members(fitted: Fitted) -> Iterator[Fitted]:
    model = fitted.model
    assert isinstance(model, RelevanceModel)
    params = getattr(fitted.params, "estimator", None) or LEARNERS[model.learner].params()
    return (replace(fitted, params=params, model=own) for own in model.models)


def members_as_text(fitted: Fitted) -> str:
    return "\n".join(f"Label {printable(own.model.schema.target)}:\n{export(own, 'text')}" for own in _members(fitted))


def members_as_json(fitted: Fitted) -> str:
    members = [json.loads(export(own, "json")) for own in _members(fitted)]
    shared = ("params", "rows", "columns")
    members = [{key: value for key, value in own.items() if key not in shared} for own in members]
    return json.dumps(facts(fitted) | {"models": members}, allow_nan=False) + "\n"


def search_as_text(fitted: Fitted) -> str:
    model = fitted.model
    assert isinstance(model, LabelSearch)
    k, where = model.voting.k, f"read from {model.training}" if isinstance(model.training, Link) else "in the model"
    lines = [f"The {k} nearest rows decide, by {model.learner.metric} distance. Its {model.rows:,} rows are {where}."]
    counted = model.table.shape[1] > 1
    lines += [f"Each label's probability when 0 to {k} of them have it:" if counted else "They vote on each label.", ""]
    for label, (*shares, prior) in zip(model.schema.classes, model.table.tolist(), strict=True):
        lines.append(" ".join([f"{spell(label)} (prior {prior:.3g})", *(f"{share:.2f}" for share in shares)]))
    return "".join(printable(line) + "\n" for line in lines)


def search_as_json(fitted: Fitted) -> str:
    model = fitted.model
    assert isinstance(model, LabelSearch)
    described = facts(fitted) | {"priors": model.table[:, -1].tolist()}
    described |= {"probabilities": model.table[:, :-1].tolist()} if model.table.shape[1] > 1 else {}
    described["data"] = str(model.training) if isinstance(model.training, Link) else None
    return json.dumps(described, allow_nan=False) + "\n"
