"""Naive Bayes against scikit-learn where the definitions agree, and against plain formulas elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

from tallyml import NaiveBayesClassifier as Bayes
from tallyml import TallyError
from tallyml.base.sums import Sums
from tallyml.cli.main import run

seeds = pytest.mark.parametrize("seed", range(4))


def close(ours, theirs, within=1e-10):
    np.testing.assert_allclose(ours, theirs, rtol=within, atol=within)


def mixed(rows, seed):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=rows)
    columns = {
        "size": random.normal(y, 1 + y),
        "small": random.normal(y, 1).astype(np.float32),
        "visits": random.poisson(1 + y).astype(float),
        "calls": random.poisson(3 - y).astype(float),
        "colour": np.array(["red", "green", "blue", "grey"], object)[random.integers(2, size=rows) + y],
    }
    frame = pd.DataFrame(columns)
    return frame.mask(random.random(frame.shape) < 0.1), y


COUNTS = {"visits": "multinomial", "calls": "multinomial"}


def naive(frame, y, weights, queries):
    scores = np.zeros((len(queries), 3))
    for label in range(3):
        own, w = frame[y == label], weights[y == label]
        scores[:, label] = np.log(w.sum())
        for name in ("size", "small"):
            known = own[name].notna().to_numpy()
            values = own[name].to_numpy(float)[known]
            mean = np.average(values, weights=w[known])
            deviation = np.average((values - mean) ** 2, weights=w[known]) ** 0.5
            scores[:, label] += np.nan_to_num(stats.norm.logpdf(queries[name].to_numpy(float), mean, deviation))
        words = w @ own[list(COUNTS)].fillna(0).to_numpy() + 1
        scores[:, label] += queries[list(COUNTS)].fillna(0).to_numpy() @ np.log(words / words.sum())
        counts = pd.Series({value: w[own["colour"] == value].sum() + 1 for value in frame["colour"].dropna().unique()})
        scores[:, label] += queries["colour"].map(np.log(counts / counts.sum())).fillna(0).to_numpy(float)
    return special.softmax(scores, axis=1)


@seeds
def test_mixed_columns_with_gaps_and_weights(seed):
    (frame, y), (queries, _) = mixed(700, seed), mixed(300, seed + 10)
    queries.loc[::7, "colour"] = "unseen"
    weights = np.random.default_rng(seed).random(len(y))
    model = Bayes(distributions=COUNTS).fit(frame, y, weights)
    expected = naive(frame, y, weights / weights.mean(), queries)
    close(model.predict_proba(queries), expected)
    assert np.array_equal(model.predict(queries[queries.columns[::-1]]), expected.argmax(axis=1))


@seeds
def test_it_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    y, weights = random.integers(4, size=500), random.integers(1, 4, size=500)
    numbers, codes = random.normal(y[:, None], size=(500, 37)), random.integers(5, size=(500, 6))
    words = sparse.csr_array(random.poisson(0.2, (500, 40)) * (1.0 if seed % 2 else 0.37))
    for ours, theirs, X in [
        (Bayes(), GaussianNB(var_smoothing=0), numbers),
        (Bayes(alpha=0.5, distributions="categorical"), CategoricalNB(alpha=0.5), codes),
        (Bayes(alpha=0.5), MultinomialNB(alpha=0.5), words),
        (Bayes(distributions="multinomial"), MultinomialNB(), codes),
    ]:
        close(ours.fit(X, y, weights).predict_proba(X), theirs.fit(X, y, weights).predict_proba(X))


@seeds
def test_sparse_and_dense_input_give_one_model(seed):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=400)
    X = random.normal(y[:, None], size=(400, 9)) * (random.random((400, 9)) < 0.3)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + random.normal(y), random.integers(3, size=400), 0
    X[random.random(X.shape) < 0.05] = np.nan
    dense, thin = (Bayes(categorical=[1]).fit(data, y) for data in (X, sparse.csr_array(X)))
    assert thin.distributions_ == dense.distributions_
    X[:5, 0], X[5:9, 1] = 0, 7
    for model in (dense, thin):
        close(model.predict_proba(sparse.csr_array(X)), dense.predict_proba(X), 1e-9)


@pytest.mark.parametrize("last", [3, 127, 128, 300])
def test_a_long_matrix_of_codes_equals_its_frame(last):
    random = np.random.default_rng(last)
    X, y = random.integers(-2, 6, size=(70_001, 3)), random.integers(3, size=70_001)
    X[-1, 1] = last
    frame = pd.DataFrame(X, columns=["x0", "x1", "x2"]).astype(str)
    ours, texts = Bayes(distributions="categorical", n_jobs=2).fit(X, y), Bayes().fit(frame, y)
    assert ours.fingerprint_ == texts.fingerprint_
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in X.T])
    close(ours.predict_proba(X), CategoricalNB().fit(codes, y).predict_proba(codes))


@pytest.mark.parametrize("classes", [1, 2, 3, 8, 9])
def test_sparse_words_are_scored_as_dense_ones(classes):
    random = np.random.default_rng(classes)
    X, y = random.poisson(0.4, (300, 20)).astype(float), random.integers(classes, size=300)
    model = Bayes().fit(sparse.csr_array(X), y)
    close(model.predict_proba(sparse.csr_array(X)), MultinomialNB().fit(X, y).predict_proba(X))
    X[::3, 4], X[1, 5] = np.nan, 1e300
    close(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X))
    X[7, 2] = -1
    with pytest.raises(TallyError, match="'x2' holds a negative"):
        model.predict(sparse.csr_array(X))


def test_words_from_a_vectoriser():
    texts, y = ["win money now", "win a prize", "lunch at noon", "see you at lunch"], ["spam", "spam", "ham", "ham"]
    ours, theirs = (make_pipeline(CountVectorizer(), model).fit(texts, y) for model in (Bayes(), MultinomialNB()))
    close(ours.predict_proba(["win lunch money", ""]), theirs.predict_proba(["win lunch money", ""]))


@pytest.mark.parametrize("offset", [1.7e9, 2**52, 2**60])
def test_an_offset_costs_no_digits(offset):
    random = np.random.default_rng(0)
    y = random.integers(2, size=70_000)
    X = random.integers(10, size=(len(y), 1)) + 3 * y[:, None]
    close(Bayes().fit(X + offset, y).predict_proba(X[:99] + offset), Bayes().fit(X, y).predict_proba(X[:99]))


@pytest.mark.parametrize("unit", [1e-100, 1e39])
def test_a_unit_changes_nothing(unit):
    X, y = np.array([[1.0], [1], [8], [9]]), list("aabb")
    close(Bayes().fit(X * unit, y).predict_proba(X * 1.0001 * unit), Bayes().fit(X, y).predict_proba(X * 1.0001), 1e-8)


def test_threads_memory_order_and_files_change_nothing(tmp_path):
    frame, y = mixed(40_000, 0)
    frame = frame.assign(visits=frame["visits"] / 3, y=y)
    frame.to_parquet(tmp_path / "rows.parquet")
    runs = [(frame, {"n_jobs": 1}), (frame[::-1], {}), (tmp_path / "rows.parquet", {"memory_limit": "1MB"})]
    models = [Bayes(distributions=COUNTS, **how).fit(data, "y") for data, how in runs]
    for model in models:
        close(model.predict_proba(frame), models[0].predict_proba(frame))
    exact = {"distributions": COUNTS, "columns": [*COUNTS, "colour"], "class_weight": "balanced"}
    assert len({Bayes(**exact, **how).fit(data, "y").fingerprint_ for data, how in runs}) == 1


def test_sums_are_the_same_in_any_order():
    values = np.array([1e300, 0.1, -1e300, 5e-324, 1 / 3, 2.5e17, -2.5e17])
    totals = set()
    for seed in range(20):
        parts = [Sums(1), Sums(1)]
        for part, some in zip(parts, np.split(np.random.default_rng(seed).permutation(values), [3]), strict=True):
            part.add(np.zeros(len(some), int), some)
        totals.add(parts[0].merge(parts[1]).totals()[0])
    assert list(totals) == pytest.approx([0.1 + 1 / 3], rel=1e-15)


@seeds
def test_batches_give_what_one_fit_gives(seed):
    frame, y = mixed(300, seed)
    frame = frame.assign(y=y).sort_values("y").reset_index(drop=True)  # Classes and colours come late.
    frame.loc[:20, "size"] = np.nan
    model = Bayes(distributions=COUNTS)
    for start, stop in [(0, 2), (2, 20), (20, 150), (150, 300)]:
        model.partial_fit(frame[start:stop][frame.columns[:: -1 if start == 20 else 1]], "y")
    close(model.predict_proba(frame), Bayes(distributions=COUNTS).fit(frame, "y").predict_proba(frame))
    assert (json.loads(model.export("json"))["rows"], model.get_params()["distributions"]) == (300, COUNTS)


def test_one_row_at_a_time():
    model = Bayes().partial_fit([[1]], ["a"], classes=["a", "b", "c"]).partial_fit([[8]], ["b"])
    assert model.predict([[7.5]]).tolist() == ["b"]
    close(model.predict_proba([[7.5], [4.5]]), [[0, 1, 0], [0.5, 0.5, 0]])


@pytest.mark.parametrize(
    ("known", "query"),
    [([4, 4, 4], 4), ([0.1, 0.1, 0.1], 9), (list("ppq"), "new"), ([1, 2, 3], None), ([7, None, None], 7)],
)
def test_what_says_nothing_leaves_the_priors(known, query):
    model = Bayes().fit({"x": known, "empty": [None] * 3}, list("abb"))
    close(model.predict_proba({"x": [query], "empty": [1]}), [[1 / 3, 2 / 3]])


def test_a_far_query_still_gets_probabilities():
    close(Bayes().fit([[1], [2], [8], [9]], list("aabb")).predict_proba([[1e300], [1e6]]).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("parameters", "x", "query", "message"),
    [
        ({}, [1, 2, np.inf], 1, "'x' holds infinity"),
        ({}, [1, 2, 3], -np.inf, "'x' holds infinity"),
        ({}, [1, 2, 1e300], 1, "'x' holds infinity, or values too large"),
        ({"distributions": "multinomial"}, [1, 2, -3], 1, "'x' holds a negative"),
        ({"distributions": "x=multinomial"}, [1, 2, 3], -1, "'x' holds a negative"),
        ({"distributions": {"x": "gaussian"}}, list("pqr"), "p", "'x' is categorical"),
        ({"distributions": {"z": "gaussian"}}, [1, 2, 3], 1, "no column 'z'"),
        ({"distributions": "normal"}, [1, 2, 3], 1, "must be one of"),
        ({"alpha": 0}, [1, 2, 3], 1, "alpha must be"),
    ],
)
def test_bad_input_is_named(parameters, x, query, message):
    with pytest.raises(TallyError, match=message):
        Bayes(**parameters).fit({"x": x}, list("abb")).predict({"x": [query]})


def test_the_command_line_shows_the_tables(tmp_path, capsys):
    data, model = str(tmp_path / "rows.csv"), str(tmp_path / "model.tally")
    pd.DataFrame({"n": [1, 3, 6, 10], "k": [1, 1, 1, 2], "c": [5] * 4, "y": list("aabb")}).to_csv(data, index=False)
    assert run(["train", data, "--model", "bayes", "--distributions", "k=categorical", "-o", model]) == 0
    capsys.readouterr()
    assert run(["show", model]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["y", "a", "b"],
        ["prior", "0.5", "0.5"],
        ["n"],
        ["mean", "2", "8"],
        ["deviation", "1", "2"],
        ["k"],
        ["=", "1", "0.75", "0.5"],
        ["=", "2", "0.25", "0.5"],
        ["c:", "constant,", "skipped"],
    ]
