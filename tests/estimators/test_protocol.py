"""Every estimator behaves as scikit-learn expects, and can be used from processes and threads."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tallyml import MRID4Classifier, TallyError
from tallyml.estimators.classifiers import ESTIMATORS

POLARS_FRAME = pl.DataFrame({"x": [1, None, 3], "text": list("pqp"), "y": list("abc")}).sort("text")
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values())


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 8))
    return X, (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)


def declared_failures(estimator):
    if type(estimator).__name__ == "BaggedTreesClassifier":
        reason = "a repeated row is drawn apart from its copies, and a weighted one whole"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    if type(estimator).__name__ == "KNNClassifier":
        return {"check_classifiers_train": "a tied vote goes to the class with the nearer rows, not to the first"}
    return {}


@parametrize_with_checks([estimator() for estimator in ESTIMATORS.values()], expected_failed_checks=declared_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), MRID4Classifier())
    search = GridSearchCV(pipeline, {"mrid4classifier__max_depth": [1, 8]}, cv=3, n_jobs=2).fit(*table(2000))
    assert search.best_params_ == {"mrid4classifier__max_depth": 8}
    assert search.best_score_ > 0.8


def fingerprint(seed):
    return MRID4Classifier(max_depth=6, n_jobs=2).fit(*table(70_000, seed)).fingerprint_


def fingerprint_of_a_frame(seed):
    X, y = table(500, seed)
    frame = pd.DataFrame({"x": X[:, 0], "text": np.where(X[:, 2] > 0, "up", "down"), "y": np.where(y, "yes", "no")})
    models = [MRID4Classifier().fit(data, "y") for data in (frame, POLARS_FRAME)]
    return [
        (model.fingerprint_, model.predict(data).tolist())
        for model, data in zip(models, (frame, POLARS_FRAME), strict=True)
    ]


@pytest.mark.parametrize("work", [fingerprint, fingerprint_of_a_frame])
def test_fitting_after_a_fork(work):
    expected = [work(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(work, range(2)).get(timeout=30) == expected


def fingerprint_of_a_file(path):
    return MRID4Classifier().fit(path, "y").fingerprint_


def test_reading_a_file_after_a_fork_is_refused_where_it_would_hang(tmp_path):
    POLARS_FRAME.write_csv(tmp_path / "table.csv")
    fingerprint_of_a_file(tmp_path / "table.csv")
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(TallyError, match="spawn"):
        pool.apply_async(fingerprint_of_a_file, [tmp_path / "table.csv"]).get(timeout=30)


def test_fitting_and_predicting_from_several_threads_at_once():
    X, y = table(70_000)
    model = MRID4Classifier().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fingerprint, range(4))) == [fingerprint(seed) for seed in range(4)]
        assert all(np.array_equal(found, model.predict(X)) for found in pool.map(model.predict, [X] * 4))


@every_estimator
def test_a_model_that_has_predicted_survives_pickling(estimator):
    X, y = table(300)
    model = estimator().fit(X, y)
    expected = model.predict_proba(X)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
