"""Naive Bayes as the tables that it predicts from."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tallyml.base.text import printable
from tallyml.bayes.learners import CATEGORICAL, DISTRIBUTIONS, GAUSSIAN
from tallyml.bayes.model import BayesModel
from tallyml.data.schema import Column
from tallyml.data.vocabulary import spell, spell_date
from tallyml.export.facts import facts
from tallyml.models.fitted import Fitted

WIDEST = 40
"""A longer cell pushes its own line aside, and widens no other."""


def as_text(fitted: Fitted) -> str:
    model = fitted.model
    assert isinstance(model, BayesModel)
    rows = [[printable(cell) for cell in row] for row in _rows(model)]
    widths = [min(WIDEST, max(len(row[k]) for row in rows if len(row) > 1)) for k in range(len(rows[0]))]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]) for row in rows)
    return "".join(line.rstrip() + "\n" for line in lines)


def as_json(fitted: Fitted) -> str:
    model = fitted.model
    assert isinstance(model, BayesModel)
    tables = [_table(model, index) for index in range(len(model.schema.features))]
    return json.dumps(facts(fitted) | {"priors": model.priors.tolist(), "tables": tables}, allow_nan=False) + "\n"


def _table(model: BayesModel, index: int) -> dict[str, Any]:
    """Lists of numbers have one for each class."""
    column, kind, place = model.schema.features[index], model.plan.distributions[index], model.plan.place[index]
    table = {"column": column.name, "distribution": DISTRIBUTIONS[kind], "skipped": bool(model.skipped[index])}
    if kind == CATEGORICAL:
        own = model.category_probabilities[:, slice(*model.plan.first_category[place : place + 2])]
        return table | {"probabilities": dict(zip(column.categories, own.T.tolist(), strict=True))}
    if kind == GAUSSIAN:
        means, deviations = (values[:, place] for values in model.bells)
        return table | {"means": (model.moments.origin[place] + means).tolist(), "deviations": deviations.tolist()}
    return table | {"probabilities": model.word_probabilities[:, place].tolist()}


def _rows(model: BayesModel) -> Iterator[list[str]]:
    yield [model.schema.target, *map(spell, model.schema.classes)]
    yield ["prior", *_numbers(model.priors.tolist())]
    for index, column in enumerate(model.schema.features):
        table, name = _table(model, index), column.name.strip()
        if table["skipped"]:
            yield [f"{name}: constant, skipped"]
        elif table["distribution"] == "multinomial":
            yield [f"{name} (share)", *_numbers(table["probabilities"])]
        elif table["distribution"] == "categorical":
            yield [name]
            yield from ([f"  = {value}", *_numbers(shares)] for value, shares in table["probabilities"].items())
        else:
            yield [name]
            yield from _bell(column, table["means"], table["deviations"])


def _bell(column: Column, means: list[float], deviations: list[float]) -> Iterator[list[str]]:
    if column.unit:
        second = 1e9 if column.unit == "ns" else 1e6
        seconds = np.clip(np.array(means) / second, -1e18, 1e18).round().astype("datetime64[s]")
        yield ["  mean", *map(spell_date, seconds)]
        yield ["  deviation, days", *_numbers([value / second / 86400 for value in deviations])]
    else:
        # A large offset needs more digits before the classes differ.
        extra = int(np.clip(np.log10(max(*map(abs, means), *deviations)) - np.log10(max(deviations)), 0, 13))
        yield ["  mean", *_numbers(means, 4 + extra)]
        yield ["  deviation", *_numbers(deviations)]


def _numbers(values: list[float], digits: int = 4) -> list[str]:
    return [f"{value:.{digits}g}" for value in values]
