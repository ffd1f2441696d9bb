"""A description of a table, as training would see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallyml.data.batch import Kind
from tallyml.data.inference import FEWEST_ROWS_TO_JUDGE, Finding
from tallyml.data.profile import ColumnProfile, words_of
from tallyml.data.survey import Survey
from tallyml.data.table import Table
from tallyml.data.tally import Tally
from tallyml.data.vocabulary import spell
from tallyml.engines.base import Engine

CODE_WORDS = {"code", "zip", "postcode", "type", "category", "status", "id"}
MOST_CLASSES_SHOWN = 100


@dataclass
class Inspection:
    rows: int
    columns: list[dict[str, Any]]
    target: str
    classes: dict[str, int] | None
    """Rows by class, the commonest first. None if the target has too many values to be one."""


def inspect(table: Table, target: str, engine: Engine) -> Inspection:
    [target] = table.find([target], "target column")
    survey = Survey(table, engine, tallied=table.names, counted=target)
    profiles = survey.profile.columns
    columns = [
        _described(finding, profiles.get(finding.column.name), finding.column.name == target)
        for finding in survey.findings
    ]
    counts = survey.profile.classes.counts
    ranked = sorted(((spell(value), count) for value, count in counts.items()), key=lambda item: (-item[1], item[0]))
    return Inspection(survey.rows, columns, target, dict(ranked) if len(ranked) <= MOST_CLASSES_SHOWN else None)


def _described(finding: Finding, profile: ColumnProfile | None, is_target: bool) -> dict[str, Any]:
    column = finding.column
    described = {"name": column.name, "kind": column.kind, "missing": finding.missing}
    if finding.left_out:
        return described | {"reason": finding.left_out}
    if column.kind == Kind.CATEGORICAL:
        return described | {"categories": len(column.categories), "examples": column.categories[:3]}
    if profile and profile.whole and profile.tally and not is_target and looks_like_codes(column.name, profile.tally):
        return described | {"looks_like_codes": True}
    return described


def looks_like_codes(name: str, tally: Tally) -> bool:
    """Whether a column's whole numbers are few, and either named as codes or scattered as measurements are not."""
    values, counts = np.array(sorted(tally.counts.items())).T
    if len(counts) < 3 or counts.sum() < max(FEWEST_ROWS_TO_JUDGE, 5 * len(counts)):
        return False
    if words_of(name) & CODE_WORDS:
        return True
    steps, shares = np.diff(values), counts / counts.sum()
    apart = steps > np.gcd.reduce(steps)
    # The rise and fall of the histogram: one smooth hump comes to twice its height, and each spike adds its own.
    roughness = shares[0] + shares[-1] + np.where(apart, shares[1:] + shares[:-1], np.abs(np.diff(shares))).sum()
    return bool(len(counts) <= 60 and apart.mean() > 0.2 and roughness - 2 * shares.max() > 0.1)
