"""ML-kNN and binary relevance."""

import hashlib
import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallyml as tm
from benchmarks.multilabel import arrays
from tallyml.cli.main import run
from tallyml.models import file
from tests.multilabel import naive
from tests.multilabel.naive import as_columns, mixed, needs_data, numbers, public

SINGLE = [
    tm.TreeClassifier(penalty=0.1),
    tm.MRID4Classifier(),
    tm.C45Classifier(),
    tm.BaggedTreesClassifier(n_estimators=3),
    tm.NaiveBayesClassifier(),
    tm.KNNClassifier(n_neighbors=4),
    tm.KNNClassifier(weights="distance", scale="standard"),
]
RELEVANCE = [tm.BinaryRelevanceClassifier(estimator=own) for own in SINGLE]
KINDS = [tm.MLkNNClassifier(), tm.BinaryRelevanceClassifier(), *RELEVANCE[-3:-1]]


@parametrize_with_checks(KINDS[:2])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(6))
def test_mlknn_is_its_definition_also_where_many_rows_tie(seed):
    (X, Y), k, s = numbers(seed, 70, width=3), 1 + 2 * seed, 0.5 + seed / 2
    X, queries = X.round(), numbers(seed + 100, 20, width=3)[0].round()
    expected = naive.mlknn(X, Y, queries, k, s)
    for kind in (np.array, csr_array):
        model = tm.MLkNNClassifier(n_neighbors=k, smoothing=s, metric="manhattan", scale=None).fit(kind(X), kind(Y))
        assert model.predict_proba(kind(queries)) == pytest.approx(expected, rel=1e-12)
        assert np.array_equal(model.predict(kind(queries)), model.predict_proba(kind(queries)) > 0.5)
    assert model.predict_proba(np.full((1, 3), np.nan))[0] == pytest.approx((s + Y.sum(axis=0)) / (2 * s + 70))


@needs_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yeast", [0.1980, 0.2421, 6.3642, 0.1707, 0.7574]),
        ("scene", [0.0953, 0.2425, 0.5652, 0.0925, 0.8513]),
        ("emotions", [0.2087, 0.2822, 1.8762, 0.1586, 0.7965]),
    ],
)
def test_mlknn_reference_values(name, expected):
    model, test = tm.MLkNNClassifier().fit(public(name, "-train")), public(name, "-test")
    Y, ranks = arrays(test)[1], np.argsort(np.argsort(-model.predict_proba(test), kind="stable"))
    found = [
        metrics.hamming_loss(Y, model.predict(test)),
        1 - Y[ranks == 0].mean(),
        metrics.coverage_error(Y, -ranks) - 1,
        metrics.label_ranking_loss(Y, -ranks),
        metrics.label_ranking_average_precision_score(Y, -ranks),
    ]
    assert found == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("single", SINGLE, ids=repr)
def test_binary_relevance_is_a_fit_for_each_label(single):
    X, Y = numbers(0, 90)
    for features, queries in [(mixed(0, 90)[0], mixed(1, 40)[0]), (csr_array(X), csr_array(numbers(1, 40)[0]))]:
        model = tm.BinaryRelevanceClassifier(estimator=single).fit(features, Y)
        apart = [clone(single).fit(features, column) for column in Y.T]
        assert np.array_equal(model.predict(queries).T, [own.predict(queries) for own in apart])
        expected = np.array([own.predict_proba(queries)[:, 1] for own in apart])
        assert pytest.approx(expected) == model.predict_proba(queries).T


@pytest.mark.parametrize("estimator", [tm.MLkNNClassifier(), *RELEVANCE], ids=repr)
def test_a_label_that_never_occurs_is_never_predicted(estimator):
    model = clone(estimator).fit({"x": [1, 2, 8, 9], "A": [1, 1, 0, 0], "B": [0] * 4, "C": [1] * 4}, ["A", "B", "C"])
    assert model.classes_.tolist() == ["A", "B", "C"]
    assert model.predict({"x": [0, 5, 9]})[:, 1:].tolist() == [[0, 1]] * 3


@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_a_file_beyond_the_memory_limit_gives_the_same_model(estimator, tmp_path):
    (columns, labels), queries = as_columns(*mixed(0, 6000)), mixed(1, 50)[0]
    pl.DataFrame(columns).write_csv(tmp_path / "rows.csv")
    expected = clone(estimator).fit(tmp_path / "rows.csv", labels)
    clone(estimator).set_params(memory_limit="1MB").fit(tmp_path / "rows.csv", labels).save(tmp_path / "model")
    loaded = tm.load(tmp_path / "model")
    assert loaded.predict_proba(queries) == pytest.approx(expected.predict_proba(queries), rel=1e-10)
    if "nearest" in loaded.export():
        assert loaded.fingerprint_ == expected.fingerprint_
        pl.DataFrame(columns).with_columns(y0=1 - pl.col("y0")).write_csv(tmp_path / "rows.csv")
        with pytest.raises(tm.TallyError, match="has changed"):
            loaded.predict(queries)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_a_model_comes_back_as_it_was_and_damage_is_refused_or_harmless(estimator, tmp_path):
    X, Y = mixed(0, 30)
    model, path, random = clone(estimator).fit(X, Y), tmp_path / "model", np.random.default_rng(0)
    model.save(path)
    for loaded in (tm.load(path), pickle.loads(pickle.dumps(model))):
        assert (repr(loaded), loaded.fingerprint_, loaded.export()) == (repr(model), model.fingerprint_, model.export())
        assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert json.loads(model.export("json"))["classes"] == [0, 1, 2, 3]
    content, refused = path.read_bytes()[:-32], 0
    for _ in range(200):
        body = bytearray(content)
        body[random.integers(file.PREFIX.size, len(body))] = random.choice([0, 1, 2, 49, 127, 255])
        path.write_bytes(body + hashlib.sha256(body).digest())
        try:
            assert tm.load(path).predict(X).shape == Y.shape
        except tm.TallyError:
            refused += 1
    assert refused > 30


def test_score_is_the_share_of_rows_with_all_labels_right():
    X, Y = numbers(0, 80)
    columns, labels = as_columns(X, Y)
    model = tm.MLkNNClassifier(n_neighbors=3).fit(columns, labels)
    expected, tags = metrics.accuracy_score(Y, model.predict(X)), [",".join(np.array(labels)[row > 0]) for row in Y]
    backwards = dict(reversed(columns.items()))
    assert model.score(X, Y) == model.score(backwards, labels) == model.score(columns | {"t": tags}, "t") == expected


@pytest.mark.parametrize("flags", [["--model", "mlknn", "--n-neighbors", "2"], ["--model", "mrid4"]])
def test_the_command_line_trains_and_predicts_tags(flags, tmp_path, capsys):
    rows, model = str(tmp_path / "rows.csv"), str(tmp_path / "model")
    pl.DataFrame({"x": [1, 2, 3, 21, 22, 23, 41, 42, 43], "tags": ["a,<b>"] * 3 + ["a"] * 3 + [None] * 3}).write_csv(
        rows
    )
    assert run(["train", rows, "--labels", "tags", "-o", model, *flags]) == run(["show", model]) == 0
    assert "2 labels" in capsys.readouterr().out
    assert run(["predict", model, rows, "--proba"]) == 0
    found = pl.read_csv(capsys.readouterr().out.encode())
    assert found.columns == ["prediction", "is_<b>", "is_a", "p_<b>", "p_a"]
    assert found["prediction"].fill_null("").to_list() == ["<b>;a"] * 3 + ["a"] * 3 + [""] * 3
    assert run(["predict", model, rows, "--positive", "a", "--threshold", "0"]) == 0
    assert pl.read_csv(capsys.readouterr().out.encode())["is_a"].to_list() == [1] * 9
    assert run(["train", rows, "--model", "mlknn"]) == 1
    assert "--labels" in capsys.readouterr().err
