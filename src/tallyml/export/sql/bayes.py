"""Naive Bayes in SQL: each class's score is the sum that `bayes/scoring.py` makes, term by term."""

import numpy as np

from tallyml.bayes.learners import CATEGORICAL, GAUSSIAN, MULTINOMIAL
from tallyml.bayes.model import BayesModel
from tallyml.bayes.scoring import WORST
from tallyml.data.batch import Kind
from tallyml.data.numbers import LOW_BITS
from tallyml.data.vocabulary import spell
from tallyml.export.sql.inputs import Inputs
from tallyml.export.sql.query import CASE_DEPTH, Term, brief, case

LEAST_LOG = float(np.log(5e-324))
NEGLIGIBLE = 1e-150
"""PostgreSQL fails where a product would round to zero or to infinity, so such terms are stated and not computed."""


def scores(model: BayesModel, inputs: Inputs) -> list[Term]:
    """A column for each class. All are NULL for a row that `predict` refuses: one with infinity or a negative count."""
    plan, query, number = model.plan, inputs.query, inputs.dialect.number
    with np.errstate(divide="ignore"):
        priors = np.log(model.priors).tolist()
        categories, words = (
            np.maximum(np.log(p), LEAST_LOG) for p in (model.category_probabilities, model.word_probabilities)
        )
    terms: list[list[str]] = []
    refusals, step = [], inputs.step
    for index, column in enumerate(model.schema.features):
        x, kind, place = inputs.names[column.name], plan.distributions[index], plan.place[index]
        if kind != CATEGORICAL and column.kind == Kind.NUMERIC and not column.wide_integer:
            refusals.append(f"WHEN ABS({x}) = {number(np.inf)} THEN NULL")
        refusals += [f"WHEN {x} < 0 THEN NULL"] * (int(kind) == MULTINOMIAL)
        if model.skipped[index]:
            continue
        if kind == CATEGORICAL:
            literals, numbered = inputs.literals[column.name], enumerate(column.categories, plan.first_category[place])
            tests = [(at, f"WHEN {literals[name]} THEN ") for at, name in numbered if name in literals]
            if not tests:
                continue
            terms.append(
                [case([*(test + number(float(own[at])) for at, test in tests), "ELSE 0"], x) for own in categories]
            )
        elif kind == GAUSSIAN:
            origin = number(float(model.moments.origin[place]))
            sql = f"{x} - {origin}"
            if column.wide_integer:
                sql = f"CAST({x} - ({x} & {LOW_BITS}) AS {inputs.dialect.double}) - {origin} + ({x} & {LOW_BITS})"
            x, own_step, _ = query.column(
                column.name + " centred", Term(sql, inputs.step), "Numbers, moved near zero to keep digits."
            )
            step, (means, deviations) = own_step, (table[:, place] for table in model.bells)
            bells = zip(means.tolist(), (0.5**0.5 / deviations).tolist(), (-np.log(deviations)).tolist(), strict=True)
            terms.append([_gaussian(inputs, x, *bell) for bell in bells])
        else:
            least = number(NEGLIGIBLE if inputs.dialect.name == "postgres" else 0.0)
            count = f"CASE WHEN {x} > {least} THEN {inputs.dialect.least}({x}, {number(WORST)})"
            terms.append([f"{count} * {number(log)} ELSE 0 END" for log in words[:, place].tolist()])
    usable, note = Term(case([*refusals, f"ELSE {number(0.0)}"]), inputs.step), "NULL for a row that has no answer."
    start = [query.column("usable", usable, note)] if refusals else []
    sums = (
        query.total([*start, Term(number(prior), step), *(Term(own[k], step, CASE_DEPTH) for own in terms)])
        for k, prior in enumerate(priors)
    )
    note = "For each class, the log of its prior plus that of each value's likelihood. A gap or a new category adds 0."
    return [query.column(f"score {spell(k)}", own, note) for k, own in zip(model.schema.classes, sums, strict=True)]


def _gaussian(inputs: Inputs, x: str, mean: float, sharpness: float, height: float) -> str:
    number, lines = inputs.dialect.number, [f"WHEN {x} IS NULL THEN 0"]
    away = f"({x} {'-' if mean >= 0 else '+'} {number(abs(mean))})"
    if inputs.dialect.name == "postgres":
        lines.append(f"WHEN ABS{away} > {number(1e146 / sharpness)} THEN {number(-WORST)}")
        lines.append(f"WHEN ABS{away} < {number(NEGLIGIBLE / sharpness)} THEN {number(height)}")
    distance = f"({away} * {number(sharpness)})"
    return brief([*lines, f"ELSE {number(height)} - {inputs.dialect.least}({distance} * {distance}, {number(WORST)})"])


def probabilities(inputs: Inputs, scores: list[Term], best: Term, labels: list[str]) -> list[Term]:
    query, odds = inputs.query, []
    for score, label in zip(scores, labels, strict=True):
        behind = f"{score.sql} - {best.sql}"
        sql = f"CASE WHEN {behind} < {LEAST_LOG:.1f} THEN 0 ELSE EXP({behind}) END"
        odds.append(query.column(f"odds {label}", Term(sql, best.step), "The odds against the likeliest class."))
    total = query.column("all odds", query.total(odds), "Their sum, which turns them into probabilities.")
    # The same care, for a quotient that would round to zero.
    tiny = f"CASE WHEN {{0}} < {inputs.dialect.number(1e-315)} THEN {{0}} ELSE {{0}} / {{1}} END"
    form = tiny if inputs.dialect.name == "postgres" else "{0} / {1}"
    return [Term(form.format(own.sql, total.sql), total.step) for own in odds]
