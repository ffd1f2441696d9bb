"""Each bagged tree is a fresh fit on its sample, however the work is cut up."""

import json

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import poisson

from tallyml import BaggedTreesClassifier, C45Classifier, MRID4Classifier, TallyError, TreeClassifier
from tallyml.data.block import Block
from tallyml.ensembles.sampling import Sampler
from tests.trees.tables import fit, random_table, tuned

TREES = [C45Classifier(), MRID4Classifier(purity=1), TreeClassifier(penalty=0.3)]


def draws(model, tree, rows, first_row=0):
    sampler = Sampler(model.random_state, model.n_estimators, model.sampling == "partition")
    return sampler.draws(tree, Block(rows, None, [], first_row=first_row))


def table(rows=600):
    random = np.random.default_rng(0)
    X = np.where(random.random((rows, 5)) < 0.05, np.nan, random.normal(size=(rows, 5)).round(2))
    return X, np.digitize(np.nansum(X[:, :3], axis=1) + random.normal(size=rows), [-1, 1])


@pytest.mark.parametrize("sampling", ["bootstrap", "partition"])
@pytest.mark.parametrize("tree", TREES)
def test_it_combines_fresh_fits_on_each_sample(tree, sampling):
    X, y = table()
    model = BaggedTreesClassifier(estimator=tree, n_estimators=4, sampling=sampling, random_state=7).fit(X, y)
    samples = np.array([draws(model, index, len(y)) for index in range(4)])
    fresh = np.array([tree.fit(X, y, sample_weight=weights).predict_proba(X) for weights in samples])
    if sampling == "partition":
        assert (samples.sum(axis=0) == 1).all()
        assert np.array_equal(model.predict_proba(X), np.eye(3)[fresh.argmax(axis=2)].mean(axis=0))
        assert model.oob_score_ is None
    else:
        assert model.predict_proba(X) == pytest.approx(fresh.mean(axis=0))
        outside = (fresh * (samples == 0)[:, :, None]).sum(axis=0)
        assert model.oob_score_ == pytest.approx((outside.argmax(axis=1) == y)[outside.any(axis=1)].mean())


@pytest.mark.parametrize("seed", range(8))
def test_a_share_of_the_rows_decides_for_itself_which_columns_have_many_values(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([np.arange(600) % 40, random.integers(0, 2, 600)])
    y = X[:, 1] ^ (random.random(600) < 0.25)
    model = BaggedTreesClassifier(n_estimators=10, sampling="partition", categorical=[0, 1]).fit(X, y)
    fresh = C45Classifier(categorical=[0, 1]).fit(X, y, sample_weight=draws(model, 0, 600))
    assert json.loads(model.export("json"))["trees"][0]["nodes"] == json.loads(fresh.export("json"))["nodes"]


def test_bootstrap_weights_are_poisson_and_go_by_position():
    model = BaggedTreesClassifier()
    first, second = (draws(model, tree, 200_000) for tree in range(2))
    assert np.bincount(first)[:6] / len(first) == pytest.approx(poisson.pmf(range(6), 1), abs=0.004)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01
    assert np.array_equal(draws(model, 0, 100, first_row=500), first[500:600])
    assert not np.array_equal(draws(model.set_params(random_state=1), 0, 100), first[:100])


@pytest.mark.parametrize("seed", range(12))
def test_threads_bins_blocks_and_storage_never_change_a_forest(seed):
    columns, y, weights = random_table(seed, 3000, numeric_only=seed % 2)
    tree = type(TREES[seed % 3])(max_depth=5, min_samples_leaf=10)
    model = BaggedTreesClassifier(estimator=tree, n_estimators=3, max_features=[None, 1, 2, "sqrt"][seed % 4], n_jobs=1)
    expected = fit(model, columns, y, weights).fingerprint_
    for way, memory in [({"most_bins": 4, "task_rows": 150}, None), ({}, "1MB"), ({"task_rows": 10**6}, "1MB")]:
        with tuned(**way):
            assert fit(model.set_params(n_jobs=2, memory_limit=memory), columns, y, weights).fingerprint_ == expected
    if seed % 2:
        assert model.fit(csr_array(np.array(columns, float).T), y, sample_weight=weights).fingerprint_ == expected


def test_positions_hold_across_many_blocks_that_spill():
    X, y = table(60_000)
    model = BaggedTreesClassifier(estimator=C45Classifier(max_depth=3), n_estimators=2, max_features=2)
    assert model.fit(X, y).fingerprint_ == model.set_params(memory_limit="2MB").fit(X, y).fingerprint_


def test_nodes_draw_columns_evenly_and_draw_again_until_one_splits():
    X, y = table()
    stumps = BaggedTreesClassifier(estimator=MRID4Classifier(max_depth=1), n_estimators=500, max_features=1).fit(X, y)
    roots = [tree["nodes"][0]["column"] for tree in json.loads(stumps.export("json"))["trees"]]
    assert np.unique(roots, return_counts=True)[1] == pytest.approx([100] * 5, abs=30)
    mostly_constant = np.column_stack([np.zeros((len(y), 30)), y])
    assert BaggedTreesClassifier(max_features=1).fit(mostly_constant, y).oob_score_ == 1


@pytest.mark.parametrize("sampling", ["bootstrap", "partition"])
@pytest.mark.parametrize("seed", range(4))
def test_a_single_row_is_enough(sampling, seed):
    model = BaggedTreesClassifier(n_estimators=1 + seed % 2, sampling=sampling, random_state=seed)
    assert model.fit([[1]], ["a"]).predict([[2]]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": BaggedTreesClassifier()}, "single trees"),
        ({"estimator": C45Classifier(categorical=[0])}, "Set categorical on the BaggedTreesClassifier"),
        ({"max_features": 1.5}, "max_features must be"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(TallyError, match=message):
        BaggedTreesClassifier(**params).fit(*table())


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_rows_scored_a_few_at_a_time_get_the_same_answers(layout, monkeypatch):
    random = np.random.default_rng(0)
    X = layout(random.choice([0, 0, 1, 2.5, np.nan], (300, 5)))
    model = BaggedTreesClassifier(n_estimators=3).fit(X, random.integers(4, size=300))
    classes, shares = model.predict(X), model.predict_proba(X)
    monkeypatch.setattr("tallyml.ensembles.model.CELLS_AT_ONCE", 4 * 23)
    assert np.array_equal(model.predict(X), classes)
    assert np.array_equal(model.predict_proba(X), shares)
