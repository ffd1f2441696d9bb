"""Every path of the search against a naive one in float64."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from tallyml import KNNClassifier, TallyError
from tallyml.neighbors import index
from tallyml.neighbors.rows import Rows

METRICS = ["euclidean", "manhattan", "cosine"]


def naive_distances(X, queries, metric, scale, categorical=()):
    total = np.zeros((len(queries), len(X)))
    scales = np.nanmax(X, axis=0) - np.nanmin(X, axis=0) if scale else np.ones(X.shape[1])
    scales[scales == 0] = np.inf
    for j, (x, q) in enumerate(zip(X.T, queries.T[:, :, None], strict=True)):
        part = np.abs((x - q) / scales[j])
        total += (
            (x != q) if j in categorical else np.where(np.isnan(part), 1, part if metric == "manhattan" else part**2)
        )
    return total


def naive_shares(distances, k):
    bound = np.sort(distances)[:, [k - 1]]
    nearer, tied = distances < bound, distances == bound
    return nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)


def hard_rows(random, count, width, kind):
    X = random.standard_normal((count, width))
    if kind == "ties":
        X = X.round() * 0.1
    elif kind == "offset":
        X = 4e9 + X.round(1)
    elif kind == "near ties":
        X = np.sign(X) + 1e-9 * random.standard_normal(X.shape)
    elif kind == "outliers":
        X *= 10.0 ** random.choice([0] * 20 + [-30, 9, 39, 100], size=(count, 1))
    elif kind == "mixed":
        X[:, 1:] = np.abs(X[:, 1:]).round()
        X[:, 1:][random.random((count, width - 1)) < 0.2] = np.nan
    return X


@pytest.mark.parametrize("kind", ["plain", "ties", "offset", "near ties", "outliers", "mixed"])
@pytest.mark.parametrize(
    ("count", "width", "form"), [(333, 19, np.array), (1200, 33, np.array), (4000, 5, np.array), (200, 7, csr_array)]
)
@pytest.mark.parametrize(("metric", "scale"), [("euclidean", None), ("euclidean", "range"), ("manhattan", None)])
def test_neighbours_and_votes_are_the_naive_ones(kind, count, width, form, metric, scale):
    random = np.random.default_rng([count, len(kind)])
    X, queries = hard_rows(random, count, width, kind), hard_rows(random, 50, width, kind)
    queries[:5, 0], queries[5, 0] = np.nan, 1e120
    y, k, categorical = random.integers(3, size=count), int(random.integers(1, 12)), [2, 3] * (kind == "mixed")
    model = KNNClassifier(n_neighbors=k, metric=metric, scale=scale, categorical=categorical).fit(form(X), y)
    expected = naive_distances(X, queries, metric, scale, categorical)
    distances, rows = model.kneighbors(form(queries))
    assert np.array_equal(rows, np.argsort(expected, kind="stable")[:, :k])
    assert np.array_equal(distances, (np.sqrt if metric == "euclidean" else np.abs)(np.sort(expected)[:, :k]))
    assert model.predict_proba(form(queries)) == pytest.approx(naive_shares(expected, k) @ np.eye(3)[y] / k)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_blocks_merge_with_any_payload_and_no_row_finds_itself(seed, form):
    random = np.random.default_rng(seed)
    X, payloads, k = random.integers(3, size=(150, 2 + seed)) * 1.0, random.integers(3, size=(150, 4)), 2 + 3 * seed
    space, rows = KNNClassifier(scale=None).fit(X, np.arange(150) % 2)._fitted.model.voting.space, Rows(form(X))
    found = None
    for piece in list(rows.pieces(37))[::-1]:
        part = index.Index(space, piece, csr_array(payloads[piece.first :][: len(piece)])).search(rows, k, True)
        found = part if found is None else found.merge(part)
    expected = naive_distances(X, X, "euclidean", None) + np.diag([np.inf] * 150)
    assert np.array_equal(found.rows, np.argsort(expected, kind="stable")[:, :k])
    assert found.shared(np.ones((150, k))) == pytest.approx(naive_shares(expected, k) @ payloads)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("width", [4, 40])
def test_it_agrees_with_scikit_learn(metric, weights, width):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2600, width)) * np.arange(1, width + 1), random.integers(3, size=2500)
    X[:, 2:] *= random.random((2600, width - 2)) < 0.5
    scalers = {None: [], "standard": [StandardScaler(with_mean=False)], "range": [MinMaxScaler()]}
    for scale in list(scalers)[: 2 if metric == "cosine" else 3]:
        theirs = make_pipeline(*scalers[scale], KNeighborsClassifier(metric=metric, weights=weights)).fit(X[100:], y)
        for train, ask in [(np.array, csr_array), (csr_array, np.array)]:
            ours = KNNClassifier(metric=metric, weights=weights, scale=scale).fit(train(X[100:]), y)
            assert ours.predict_proba(ask(X[:100])) == pytest.approx(theirs.predict_proba(X[:100]), abs=1e-6)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_the_cosine_of_rows_that_share_nothing_is_a_tie(form):
    X = np.array([[3, 0, 0], [0.1, 0.7, 0], [0, 0, 0], [0, 9, 0]])
    model = KNNClassifier(n_neighbors=1, metric="cosine").fit(form(X), list("abbb"))
    assert model.predict_proba(form([[0.0, 0, 5], [0, 0, 0]])).tolist() == [[0.25, 0.75]] * 2


@pytest.mark.parametrize("offset", [4e9, 2**62 + 2044])
@pytest.mark.parametrize("scale", [None, "range", "standard"])
def test_a_large_offset_cancels_nothing(offset, scale):
    model = KNNClassifier(n_neighbors=1, scale=scale).fit([[offset], [offset + 3], [offset + 7]], list("abc"))
    unit = {None: 1, "range": 7, "standard": np.std([0, 3, 7])}[scale]
    assert model.predict([[offset + 6]]).tolist() == ["c"]
    assert model.kneighbors([[offset + 6]], 3)[0][0] * unit == pytest.approx([1, 3, 6], rel=1e-14)


def test_ties_follow_neither_order_nor_spelling():
    for X, y in [([[2], [6]], "ab"), ([[6], [2]], "ba")]:
        assert KNNClassifier(n_neighbors=1).fit(X, list(y)).predict_proba([[4]]).tolist() == [[0.5, 0.5]]
    assert KNNClassifier(n_neighbors=2).fit([[1], [9]], list("za")).predict([[2]]).tolist() == ["z"]
    narrow = KNNClassifier(n_neighbors=1).fit(np.float32([[1], [1], [2], [2]]), list("aabb"))
    assert narrow.predict([[1.50000001]]).tolist() == ["b"]


def test_millions_of_duplicates():
    X, y = (np.arange(2_000_000) % 2)[:, None], np.arange(2_000_000) % 8 == 0
    model = KNNClassifier().fit(X, y)
    assert model.predict_proba(X[:20_000]) == pytest.approx(np.tile([[0.75, 0.25], [1, 0]], (10_000, 1)))
    assert model.kneighbors([[1]])[1].tolist() == [[1, 3, 5, 7, 9]]


def test_rows_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(index, "row_hashes", lambda rows: np.zeros(len(rows), np.uint64))
    model = KNNClassifier(n_neighbors=1, scale=None).fit([[1], [5], [1], [np.nan]], list("abac"))
    assert model.kneighbors(None, 1)[1].tolist() == [[2], [3], [0], [0]]


def test_what_says_nothing_gets_the_priors():
    frame = pd.DataFrame({"colour": ["red", "red", "blue"], "n": [1, None, 3], "empty": None})
    model = KNNClassifier(n_neighbors=1).fit(frame, list("aab"))
    queries = {"n": [None, None], "colour": ["green", None], "empty": [1, 2]}
    assert model.predict_proba(queries) == pytest.approx(np.array([[2 / 3, 1 / 3]] * 2))


def test_class_weights_scale_the_votes_of_however_many_rows_there_are():
    model = KNNClassifier(n_neighbors=9, class_weight={"b": 4}).fit([[1], [2], [3]], list("aab"))
    assert model.predict_proba([[1]])[0] == pytest.approx([1 / 3, 2 / 3])
    with pytest.raises(TallyError, match="9 neighbours among 3 rows"):
        model.kneighbors([[1]])


@pytest.mark.parametrize(
    ("x", "query", "message"), [(np.inf, 1, "'x' holds inf"), (2, -np.inf, "'x' holds inf"), (2, 1e300, "too large")]
)
def test_infinity_is_refused(x, query, message):
    with pytest.raises(TallyError, match=message):
        KNNClassifier().fit({"x": [1, x]}, list("ab")).predict({"x": [query]})
