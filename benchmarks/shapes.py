"""Inputs of awkward shapes and contents, for `sweep.py`. Each takes a number of rows, and gives X and y."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array


def plain(rows, columns=16, classes=2):
    """Normal float32 columns. The classes are equal slices of a noisy sum of the first four."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), np.float32)
    score = X[:, :4] @ np.float32([1, 0.7, 0.5, 0.3]) + 0.5 * random.standard_normal(rows, np.float32)
    return X, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def many_classes(rows, classes=200):
    """Overlapping clusters."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    return (1.5 * random.standard_normal((classes, 16))[y] + random.standard_normal((rows, 16))).astype(np.float32), y


def many_categories(rows, values=None):
    """Four numbers, a text column of 10 values, and one with a value for every four rows."""
    random, values = np.random.default_rng(1), values or rows // 4
    X, y = plain(rows, 4)
    frame, codes = pd.DataFrame(X, columns=list("abcd")), random.permutation(rows) % values
    frame["shop"] = np.array([f"s{code}" for code in range(10)], object)[random.integers(10, size=rows)]
    frame["product"] = np.array([f"p{code}" for code in range(values)], object)[codes]
    return frame, y | (codes % 10 == 0)


def wide_frame(rows, columns=5000):
    X, y = plain(rows, columns)
    return pd.DataFrame(X.astype(np.float64)).add_prefix("c"), y


def rare_class(rows):
    X, y = plain(rows, classes=1000)
    return X, (y == 999).astype(np.int64)


def half_missing(rows):
    X, y = plain(rows)
    return np.where(np.random.default_rng(1).random(X.shape) < 0.5, np.float32("nan"), X), y


def sorted_columns(rows):
    """Every column rises with the row, as in a log."""
    X, y = plain(rows)
    order = np.argsort(X[:, 0])
    return np.sort(X, axis=0), y[order]


def constant_columns(rows):
    X, y = plain(rows, 64)
    X[:, 4:] = np.arange(60)
    return X, y


def heavy_tails(rows):
    X, y = plain(rows)
    return X * np.exp(np.abs(X) * 2), y


def duplicated(rows):
    """Five values a column, and eight copies of every column."""
    X, y = plain(rows, 4)
    return np.tile(np.clip(np.rint(X), -2, 2), 8), y


def sparse_text(rows, words=50_000):
    """Counts of 40 words a row, by Zipf's law. The first class uses some of them more."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=rows)
    drawn = (words ** random.random((rows, 40))).astype(np.int32) - 1
    drawn[:, :3] = np.where(y[:, None], drawn[:, :3], random.integers(50, 70, (rows, 3)))
    X = csr_array((np.ones(drawn.size), drawn.ravel(), np.arange(rows + 1, dtype=np.int32) * 40), (rows, words))
    X.sum_duplicates()
    return X, y
