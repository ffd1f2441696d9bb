"""The job of training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tallyml.base.params import Params
from tallyml.bayes.learners import NaiveBayes
from tallyml.data.dataset import Dataset, Roles, prepare
from tallyml.data.names import Names
from tallyml.data.table import Table
from tallyml.data.vocabulary import plain
from tallyml.models.fitted import Fitted
from tallyml.models.registry import learner_of
from tallyml.models.sources import engine_for
from tallyml.trees.learners import TreeParams


def train(
    params: Params, table: Table, roles: Roles, threads: int | None = None, memory: str | int | None = None
) -> Fitted:
    declared = params.categorical(Names.of(table.names).without([roles.target]))
    if isinstance(params, TreeParams | NaiveBayes):  # They only count.
        table = table.in_any_order()
    with engine_for(table, threads, memory) as engine:
        data = prepare(table, replace(roles, categorical=[*roles.categorical, *declared]), engine)
        return fit(params, data, roles)


def fit(params: Params, data: Dataset, roles: Roles) -> Fitted:
    """`roles` are as the user gave them."""
    model = learner_of(params).fit(params, data)
    weights = roles.class_weight
    options: dict[str, Any] = {
        "columns": None if roles.columns is None else list(roles.columns),
        "categorical": list(roles.categorical) or None,
        "class_weight": [[plain(k), float(v)] for k, v in weights.items()] if isinstance(weights, Mapping) else weights,
    }
    options |= {} if data.mean_weight == 1 else {"mean_weight": data.mean_weight}
    return Fitted(params, model, data.rows, options, data.blocks.engine.passes)
