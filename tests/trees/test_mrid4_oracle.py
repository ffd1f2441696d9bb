"""MRID4 against the naive builder, through each way of growing."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyml import MRID4Classifier
from tests.trees import naive
from tests.trees.tables import assert_same_tree, fit, frame_of, random_table, tuned

WAYS = [{}, {"most_bins": 4}, {"most_bins": 5, "task_rows": 12}, {"most_bins": 4, "task_rows": 3, "fetch_rows": 2}]


def random_params(seed):
    random = np.random.default_rng([seed, 1])
    return {
        "criterion": ["entropy", "gain_ratio", "gini"][seed % 3],
        "purity": [1.0, 1.0, None, 0.75][random.integers(4)],
        "max_depth": [None, None, None, 3][random.integers(4)],
        "min_samples_leaf": [1, 1, 2, 7][random.integers(4)],
    }


@pytest.mark.parametrize("seed", range(150))
def test_tree_and_predictions_equal_the_naive_ones(seed):
    columns, y, weights = random_table(seed)
    params = random_params(seed)
    expected = naive.mrid4(columns, y, weights, **params)
    for way in WAYS:
        with tuned(**way):
            model = fit(MRID4Classifier(**params, smoothing=0), columns, y, weights)
        assert_same_tree(model, expected)
    # Each column shuffled by itself: rows that training never saw, some with no branch to take.
    random = np.random.default_rng(seed)
    queries = [[column[i] for i in random.permutation(len(y))] for column in columns]
    reached = np.array(
        [[naive.reached(expected, row)[k] for k in model.classes_] for row in zip(*queries, strict=True)]
    )
    assert model.predict_proba(frame_of(queries)) == pytest.approx(reached / reached.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("seed", range(60))
def test_sparse_input_gives_the_naive_tree(seed):
    columns, y, weights = random_table(seed, numeric_only=True)
    params = random_params(seed)
    dense = np.array(columns, float).T
    expected = naive.mrid4(columns, y, weights, **params)
    for way in WAYS:
        with tuned(**way):
            model = MRID4Classifier(**params).fit(csr_array(dense), y, sample_weight=weights)
        assert_same_tree(model, expected)
    assert np.array_equal(model.predict_proba(csr_array(dense)), model.predict_proba(dense))


@pytest.mark.parametrize("seed", range(30))
def test_threads_row_order_bins_and_memory_never_change_the_tree(seed):
    columns, y, weights = random_table(seed, most_rows=20_000)
    params = random_params(seed)
    expected = fit(MRID4Classifier(**params, n_jobs=1), columns, y, weights).fingerprint_
    order = np.random.default_rng(seed).permutation(len(y)).tolist()
    *columns, y, weights = ([part[i] for i in order] if part else None for part in [*columns, y, weights])
    ways = [{"most_bins": 4}, {"task_rows": 700, "fetch_rows": 50}, {"task_rows": 900, "subtraction": False}]
    ways += [{"task_rows": 1000, "two_levels": True, "drop_rows": True}]
    for way in ways:
        with tuned(**way):
            assert fit(MRID4Classifier(**params, n_jobs=2), columns, y, weights).fingerprint_ == expected


@pytest.mark.parametrize("seed", range(150, 180))
def test_parts_that_record_no_extremes_give_the_naive_tree(seed, monkeypatch):
    monkeypatch.setattr("tallyml.trees.growth.question.MOST_PARTS_WITH_EXTREMES", 0)
    columns, y, weights = random_table(seed)
    with tuned(**WAYS[-1]):
        model = fit(MRID4Classifier(**random_params(seed)), columns, y, weights)
    assert_same_tree(model, naive.mrid4(columns, y, weights, **random_params(seed)))
