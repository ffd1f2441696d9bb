"""The short cuts for a few rows, and for a matrix of floats, change no prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import tallyml as tm

MODELS = [tm.MRID4Classifier(purity=1), tm.C45Classifier(prune=False), tm.NaiveBayesClassifier(), tm.KNNClassifier()]


@pytest.mark.parametrize("offset", [0, 2**24, 2**60])
@pytest.mark.parametrize("model", MODELS)
def test_a_few_rows_of_a_frame_get_what_many_get(model, offset):
    random = np.random.default_rng(0)
    whole, part, code = random.integers(0, 6, 400), random.normal(size=400), random.integers(0, 3, 400)
    frame = pl.DataFrame({"whole": whole + offset, "part": part.astype("f4"), "code": code.astype("u1")})
    frame = frame.with_columns(pl.when(pl.row_index() % 7 > 0).then("whole"))
    model.set_params(categorical=["code"]).fit(frame, (whole + code + (part > 0)) % 2)
    expected = model.predict_proba(frame)
    for some in (slice(1, 2), slice(1, 7), slice(0, 100)):
        for rows in (frame[some], frame[some, ::-1], frame[some].to_pandas(use_pyarrow_extension_array=True)):
            assert np.array_equal(model.predict_proba(rows), expected[some])
    assert np.array_equal(model.predict_proba(frame[1:7].to_pandas()), expected[1:7])


def test_a_few_rows_still_get_notices_and_errors():
    model = tm.MRID4Classifier(categorical=["code"]).fit(pd.DataFrame({"code": [1, 1, 2, 2]}), list("aabb"))
    with pytest.warns(tm.Notice, match="1 in 'code'"):
        model.predict(pd.DataFrame({"code": [3]}))
    with pytest.raises(tm.TallyError, match="no column 'code'"):
        model.predict(pd.DataFrame({"other": [1]}))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("model", [*MODELS[:2], tm.TreeClassifier(penalty=0)])
def test_a_matrix_of_floats_is_walked_as_other_columns_are(model, dtype):
    random = np.random.default_rng(0)
    pool = np.array([-np.inf, -1, -0.0, 0, 1e-45, 0.5, 1, 1 + 2**-23, 2, np.inf, np.nan], dtype)
    X, asked = random.choice(pool[::2], (300, 3)), random.choice(pool, (1000, 3))
    X[:, 0] = np.nan_to_num(X[:, 0], nan=1)
    model.set_params(categorical=None).fit(X, ((X > 0.5).sum(axis=1) + np.isnan(X[:, 1])) % 2)
    assert model.get_depth() > 2
    unalike = {"x0": asked[:, 0].copy(), "x1": asked[:, 1], "x2": asked[:, 2]}
    assert np.array_equal(model.predict_proba(asked), model.predict_proba(unalike))


@pytest.mark.parametrize("depth", [1, None])
def test_sparse_rows_short_and_long_are_walked_as_dense_ones(depth):
    random = np.random.default_rng(0)
    X = random.choice([1, 2, -1, np.nan], (400, 60)) * (random.random((400, 60)) < random.random((400, 1)))
    model = tm.BaggedTreesClassifier(estimator=tm.C45Classifier(max_depth=depth), max_features=5, categorical=[0, 1])
    model.fit(X[:300], (X[:300, :12] > 0).sum(axis=1) > 2)
    assert np.array_equal(model.predict_proba(csr_array(X)), model.predict_proba(X))
