"""The plain columns of a wide table are handled all at once. That must equal handling each by itself."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import tallyml as tm
from tallyml.base.errors import Notice
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.base.struct import address_of
from tallyml.data import columns as columns_module
from tallyml.data.batch import Kind
from tallyml.data.columns import Column, Columns
from tallyml.data.frames import table_of
from tallyml.data.names import ABSENT, Names
from tallyml.data.views import MatrixColumns

LEARNERS = [tm.TreeClassifier, tm.C45Classifier, tm.BaggedTreesClassifier, tm.NaiveBayesClassifier, tm.KNNClassifier]


def some_names(random):
    numbered = int(random.integers(6))
    spare = ["a", "x01", "x", "X1", "x-1", "x1\n", *(f"x{index}" for index in range(numbered, 8))]
    given = random.permutation(spare)[: random.integers(5)].tolist()
    return Names(given, numbered), [f"x{index}" for index in range(numbered)] + given


@pytest.mark.parametrize("seed", range(3))
def test_names_and_columns_act_as_lists(seed):
    random = np.random.default_rng(seed)
    for _ in range(200):
        (names, listed), (others, others_listed) = some_names(random), some_names(random)
        assert (list(names), names[1:], names == others) == (listed, listed[1:], listed == others_listed)
        assert names.positions(others).tolist() == [listed.index(n) if n in listed else ABSENT for n in others_listed]
        assert names.without(others) == [name for name in listed if name not in others_listed]
        kinds = random.choice([Kind.NUMERIC, Kind.NUMERIC, Kind.CATEGORICAL, Kind.IGNORED], len(listed)).tolist()
        each = [Column(n, Kind(kind), ["v"] * (kind == "categorical")) for n, kind in zip(listed, kinds, strict=True)]
        columns, taken = Columns(names, Columns.of(each).special), np.flatnonzero(random.random(len(each)) < 0.6)
        assert list(columns.take(taken)) == [each[index] for index in taken]
        assert columns.n_categories.tolist() == [len(column.categories) for column in each]
        for saved in (columns.to_json(), [column.to_json() for column in each]):
            assert list(Columns.from_json(json.loads(json.dumps(saved)))) == each


@pytest.mark.parametrize("saved", [[0], [-1], ["a", 2], [MAX_SPARSE_COLUMNS, 1]])
def test_a_damaged_run_of_columns_is_refused(saved):
    with pytest.raises(ValueError, match="run of columns"):
        Columns.from_json(saved)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_wide_frame_gives_the_model_of_its_columns(learner, dtype):
    random = np.random.default_rng(0)
    frame = pd.DataFrame((3 * random.normal(size=(80, 40))).astype(dtype)).add_prefix("c")
    frame.insert(3, "colour", random.choice(["red", "blue", None], 80))
    frame.insert(9, "small", random.normal(size=80).astype(np.float32))
    frame["c5"] = np.nan if dtype == np.float64 else 2**60 + frame["c5"]
    frame["row id"], frame["count"] = 7 * np.arange(80), random.permutation(80)
    frame["y"] = (frame["c0"] + 3 * (frame["colour"] == "red") + frame["c30"] > 0).astype(dtype)
    assert len(table_of(frame).matrix_names) >= 40
    results = []
    for data in (frame, dict(frame.items())):
        with pytest.warns(Notice) as notices:
            model = learner(categorical=["c7"] * (dtype == np.int64)).fit(data, "y")
        told = [str(notice.message) for notice in notices]
        results.append((model.fingerprint_, model.ignored_columns_, told))
        assert np.array_equal(model.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(dict(frame.items())))
    assert results[0] == results[1]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_no_object_is_made_for_a_plain_column(learner, form, tmp_path, monkeypatch):
    X = np.random.default_rng(0).poisson(0.3, (30, 300)).astype(np.float32)
    made, y = [], X[:, 7] > 0
    monkeypatch.setattr(columns_module, "Column", lambda *given: made.append(given) or Column(*given))
    model = learner().fit(form(X), y)
    model.save(tmp_path / "model")
    assert np.array_equal(tm.load(tmp_path / "model").predict(form(X)), model.predict(X))
    assert len(made) < 10
    assert b"x299" not in (tmp_path / "model").read_bytes()


def test_columns_of_a_matrix_travel_without_its_others():
    matrix = np.arange(4000.0).reshape(10, 400)
    columns = MatrixColumns(matrix, np.array([5, ABSENT, 2]), {1: np.ones(10)})
    sent = pickle.dumps(columns)
    assert len(sent) < matrix.nbytes / 10
    assert np.array_equal(list(pickle.loads(sent)), [matrix[:, 5], np.ones(10), matrix[:, 2]])


def test_an_address_is_numpys():
    matrix = np.zeros((4, 4))
    for array in (matrix, matrix[1:, 2], matrix[::-1], matrix[:0], np.broadcast_to(1, 3), np.ma.array([1])):
        assert address_of(array) == array.ctypes.data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [lambda labels: labels, pd.Series, pd.Index, pd.DataFrame, pd.Categorical])
def test_whole_labels_with_a_gap_stay_whole(form):
    labels = form(pd.array([2**53 + 1, 2**53 + 1, None, 4, 4], "Int64"))
    predicted = tm.MRID4Classifier().fit(np.arange(5)[:, None], labels).predict([[0], [4]])
    assert (predicted.dtype, predicted.tolist()) == (np.int64, [2**53 + 1, 4])


@pytest.mark.parametrize("learner", LEARNERS[:3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_sparse_rows_are_predicted_as_dense_ones(learner, dtype):
    random = np.random.default_rng(0)
    X = (random.normal(size=(900, 30)) * (random.random((900, 30)) < 0.4)).astype(dtype)
    y = X[:, 29] + X[:, 0] > X[:, 11]
    X[random.random(X.shape) < 0.05] = np.nan
    model = learner().fit(X[:300], y[:300])
    assert np.array_equal(model.predict_proba(csr_array(X)), model.predict_proba(X))
