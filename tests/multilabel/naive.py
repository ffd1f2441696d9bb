"""The definitions, as plain loops over rows, and random tables to try them on."""

import math
from pathlib import Path

import numpy as np
import pytest

import tallyml as tm

DATA = Path(__file__).parents[2].parent / "shared/data/multilabel"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not here")


def public(name, *parts):
    files = [next((DATA / name).glob(f"{name}{part}.arff*")) for part in parts or [""]]
    return tm.read_table(files, labels=DATA / name / f"{name}.xml")


def numbers(seed, rows, width=5, labels=4, share=0.6, signed=True):
    """With zero rows on both sides, and a repeated row."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, width)).round(1) * (random.random((rows, width)) < share)
    Y = (random.random((rows, labels)) < 1.3 / labels).astype(int)
    X[0], Y[rows // 2], X[-1] = 0, 0, X[1]
    return X if signed else abs(X), Y


def mixed(seed, rows):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return [None if random.random() < 0.15 else value for value in values.tolist()]

    columns = {
        "size": with_gaps(random.normal(3, 2, rows).round(1)),
        "count": random.integers(-2, 3, rows).tolist(),
        "colour": with_gaps(random.choice(["red", "green", "blue"], rows)),
        "flag": with_gaps(random.random(rows) < 0.5),
    }
    return columns, numbers(seed, rows)[1]


def _ranges(rows):
    known = [[value for value in column if type(value) in (int, float)] for column in zip(*rows, strict=True)]
    return [(min(own), max(own) - min(own)) if own else None for own in known]


def _vector(row, ranges):
    vector = {}
    for column, value in enumerate(row):
        if isinstance(value, str):
            vector[column, value] = 1
        elif value is not None and ranges and ranges[column]:
            vector[column] = (value - ranges[column][0]) / (ranges[column][1] or 1)
        elif value is not None:
            vector[column] = value
    return {key: value for key, value in vector.items() if value}


def similarities(name, rows, scale=None):
    ranges = _ranges(rows)
    vectors = [_vector(row, scale and ranges) for row in rows]

    def of(i, j):
        x, y = vectors[i], vectors[j]
        if name == "cosine":
            lengths = math.hypot(*x.values()) * math.hypot(*y.values())
            return sum(x[key] * y[key] for key in x if key in y) / lengths if lengths else 0
        if name == "jaccard":
            return len(x.keys() & y.keys()) / (len(x.keys() | y.keys()) or 1)
        agreement = [
            1 - abs(a - b) / (span[1] or 1) if name == "gower" and span else a == b
            for a, b, span in zip(rows[i], rows[j], ranges, strict=True)
            if a is not None and b is not None
        ]
        return sum(agreement) / (len(agreement) or 1)

    return of


def mldqm(X, Y, feature_similarity="cosine", label_similarity="cosine", scale=None):
    rows = list(zip(*X.values(), strict=True)) if isinstance(X, dict) else np.where(np.isnan(X), None, X).tolist()
    f, d = similarities(feature_similarity, rows, scale), similarities(label_similarity, Y.tolist())
    return 1 - math.fsum(2 * abs(f(i, j) - d(i, j)) for i in range(len(Y)) for j in range(i)) / len(Y) ** 2


def mlknn(X, Y, queries, k, s):
    """Unscaled, by Manhattan distance."""

    def counts(query, without=None):
        others = [i for i in range(len(X)) if i != without]
        distances, labels = abs(X[others] - query).sum(axis=1), Y[others]
        bound = np.sort(distances)[k - 1]
        nearer, tied = labels[distances < bound], labels[distances == bound]
        return np.rint(nearer.sum(axis=0) + tied.sum(axis=0) * (k - len(nearer)) / len(tied))

    seen, result = np.array([counts(row, i) for i, row in enumerate(X)]), np.empty((len(queries), Y.shape[1]))
    for row, query in enumerate(queries):
        for label, count in enumerate(counts(query)):
            odds = []
            for value in (0, 1):
                own = seen[Y[:, label] == value, label]
                odds.append((s + len(own)) / (2 * s + len(X)) * (s + (own == count).sum()) / (s * (k + 1) + len(own)))
            result[row, label] = odds[1] / sum(odds)
    return result


def as_columns(X, Y):
    """One table, and the names of its labels."""
    features = X if isinstance(X, dict) else {f"x{i}": column for i, column in enumerate(X.T)}
    labels = {f"y{i}": column for i, column in enumerate(Y.T)}
    return features | labels, list(labels)
