"""C4.5 against the naive builder, through each way of growing and pruning."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyml import C45Classifier
from tallyml.trees.growth.placement import MOST_COPIES, Placement
from tests.trees import naive_c45
from tests.trees.tables import assert_same_tree, fit, frame_of, random_table, tuned

WAYS = [{}, {"most_bins": 4}, {"most_bins": 5, "task_rows": 25}, {"most_bins": 4, "task_rows": 8, "fetch_rows": 2}]


def random_params(seed):
    random = np.random.default_rng([seed, 1])
    return {
        "confidence": [0.25, 0.25, 0.1, 0.5][random.integers(4)],
        "min_samples_leaf": [2, 2, 1, 5][random.integers(4)],
        "prune": bool(random.random() < 0.85),
        "subtree_raising": bool(random.random() < 0.8),
        "missing": "fractional" if random.random() < 0.7 else "branch",
    }


def coarse_table(seed, rows=150):
    """Few values and much noise, so that trees are large and subtrees get raised."""
    random = np.random.default_rng(seed)
    codes = random.geometric(0.5, (6, rows)).clip(max=5)
    y = np.where(random.random(rows) < 0.3, random.integers(0, 3, rows), (codes[0] + (codes[1] > 1) * codes[4]) % 3)
    gaps = random.random(codes.shape) < [0, 0.1][seed % 2]
    columns = [
        [None if gap else f"v{v}" if j < 3 else v for v, gap in zip(codes[j].tolist(), gaps[j], strict=True)]
        for j in range(6)
    ]
    return columns, y.tolist(), None


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("table", [random_table, coarse_table])
def test_tree_and_predictions_equal_the_naive_ones(table, seed):
    columns, y, weights = table(seed)
    params = random_params(seed)
    expected = naive_c45.C45(columns, y, weights, **params)
    for way in WAYS:
        with tuned(**way):
            model = fit(C45Classifier(**params, smoothing=0), columns, y, weights)
        assert_same_tree(model, naive_c45.as_tuples(expected.root))
    random = np.random.default_rng(seed)
    queries = [[column[i] for i in random.permutation(len(y))] for column in columns]
    found = [expected.probabilities(expected.root, row) for row in zip(*queries, strict=True)]
    table = np.array([[float(row.get(label, 0)) for label in model.classes_] for row in found])
    assert model.predict_proba(frame_of(queries)) == pytest.approx(table)


@pytest.mark.parametrize("seed", range(20))
def test_sparse_input_gives_the_same_tree(seed):
    columns, y, weights = random_table(seed, 600, numeric_only=True)
    X, model = np.array(columns, float).T, C45Classifier(**random_params(seed))
    expected = model.fit(X, y, sample_weight=weights).fingerprint_
    for way in WAYS[:3]:
        with tuned(**way):
            assert model.fit(csr_array(X), y, sample_weight=weights).fingerprint_ == expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("table", [random_table, coarse_table])
def test_row_order_bins_and_memory_never_change_the_tree(table, seed):
    columns, y, weights = table(seed, 6000)
    params = random_params(seed) | {"max_depth": 7}
    expected = fit(C45Classifier(**params, n_jobs=1), columns, y, weights).fingerprint_
    order = np.random.default_rng(seed).permutation(len(y)).tolist()
    *columns, y, weights = ([part[i] for i in order] if part else None for part in [*columns, y, weights])
    for way in [{"most_bins": 4}, {"task_rows": 700, "fetch_rows": 50, "drop_rows": True, "two_levels": True}]:
        with tuned(**way):
            assert fit(C45Classifier(**params), columns, y, weights).fingerprint_ == expected


def test_a_row_without_a_class_counts_for_thresholds_unless_it_weighs_nothing():
    table = {"x": [1, 1, 1, 9, 9, 9, 4], "y": [*"aaabbb", None]}
    assert C45Classifier().fit(table, "y").export().startswith("x <= 4:")
    assert C45Classifier().fit(table, "y", sample_weight=[1] * 6 + [0]).export().startswith("x <= 1:")


def test_shared_rows_are_never_held_for_all_branches_at_once(monkeypatch):
    held, advance = [], Placement.advance

    def measured(self, route):
        advance(self, route)
        held.append(len(self.members.row) / max(self.block.rows, 1))

    monkeypatch.setattr(Placement, "advance", measured)
    random = np.random.default_rng(0)
    codes, x = random.integers(0, 60, 3000), random.normal(size=3000)
    columns = [[None if random.random() < 0.5 else value for value in own.tolist()] for own in (codes.astype(str), x)]
    y, model = (codes % 3 + (x > 2)).tolist(), C45Classifier(max_depth=2)
    expected = fit(model, columns, y).fingerprint_
    with tuned(task_rows=1000):
        assert fit(model, columns, y).fingerprint_ == expected
    assert model.get_n_leaves() >= 60
    assert 1 < max(held) <= MOST_COPIES
