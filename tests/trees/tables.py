"""Seeded tables full of what trips up tree builders, and ways to compare the trees that they give."""

import json
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from tallyml.trees.growth.tuning import Tuning, tuning


def random_column(random, rows, numeric_only=False):
    kind = random.integers(7 if numeric_only else 9)
    if kind == 0:
        values = random.normal(size=rows)
    elif kind == 1:
        values = random.integers(0, random.integers(1, 6), rows)
    elif kind == 2:
        values = np.round(random.normal(size=rows), 1) * 1e-9
    elif kind == 3:
        values = random.standard_cauchy(rows) ** 3 * (random.random(rows) < 0.4)
    elif kind == 4:
        values = 1 + random.integers(0, 40, rows) * np.finfo(float).eps
    elif kind == 5:
        values = random.normal(size=rows).astype(np.float32) * (random.random(rows) < 0.2)
    elif kind == 6:
        values = random.integers(-300, 300, rows)
    else:
        values = np.char.add("v", random.integers(0, random.choice([2, 4, 12, 400]), rows).astype(str))
    gaps = random.random(rows) < random.choice([0, 0, 0.05, 0.5])
    gaps[0] = False
    return [None if gap else value for value, gap in zip(values.tolist(), gaps, strict=True)]


def random_table(seed, most_rows=120, numeric_only=False):
    """Columns, classes and, for some seeds, weights."""
    random = np.random.default_rng(seed)
    rows = int(random.integers(most_rows // 10, most_rows))
    columns = [random_column(random, rows, numeric_only) for _ in range(random.integers(1, 6))]
    if random.random() < 0.3:
        columns.append(columns[0])
    classes = random.choice([2, 2, 3, 9])
    ranks = sum(pl.Series(column).rank("dense").fill_null(0).to_numpy().astype(int) for column in columns[:2])
    signal = ranks * classes * random.integers(1, 4) // (ranks.max() + 1) % classes
    y = np.where(random.random(rows) < random.choice([0, 0.2, 1]), random.integers(0, classes, rows), signal)
    weights = [None, None, random.integers(0, 4, rows), random.exponential(size=rows)][random.integers(4)]
    if weights is not None:
        weights[0] = 1
    return columns, y.tolist(), None if weights is None else weights.tolist()


def frame_of(columns):
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(columns)})


def fit(estimator, columns, y, weights=None):
    frame = frame_of(columns)
    return estimator.set_params(columns=frame.columns).fit(frame, y, sample_weight=weights)


def as_test(branch):
    rest = branch["values"] if "values" in branch else [branch["threshold"]] if "threshold" in branch else []
    return (branch["operator"], *rest, *[None] * (branch["missing"] and branch["operator"] != "missing"))


def assert_same_tree(estimator, expected):
    described = json.loads(estimator.export("json"))
    stack = [(0, expected)]
    while stack:
        index, (counts, column, branches) = stack.pop()
        node = described["nodes"][index]
        assert node["counts"] == pytest.approx([float(counts[label]) for label in described["classes"]], abs=1e-9)
        assert node.get("column") == (None if column is None else f"x{column}")
        assert [as_test(branch) for branch in node.get("branches", [])] == [test for test, _ in branches]
        stack += [(mine["node"], theirs) for mine, (_, theirs) in zip(node.get("branches", []), branches, strict=True)]


@contextmanager
def tuned(**choices):
    token = tuning.set(Tuning(**choices))
    try:
        yield
    finally:
        tuning.reset(token)
