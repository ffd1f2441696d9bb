import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyml import KNNClassifier, TallyError


@pytest.mark.parametrize(
    ("x", "query", "row"),
    [
        ([0, 1, 3, 2**60], 0.1, 0),
        ([2.0**60 + 256 * i for i in range(4)], 2**60 + 1, 0),
        ([1e172] + [i * 1e151 for i in range(200)], 100.4e151, 101),
    ],
)
def test_the_nearest_row_among_extreme_values(x, query, row):
    model = KNNClassifier(n_neighbors=1, scale=None).fit({"x": x}, np.arange(len(x)) % 2)
    assert model.kneighbors({"x": [query]})[1].tolist() == [[row]]


def test_cosine_rows_are_placed_the_same_a_few_at_a_time(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 5))
    expected = KNNClassifier(metric="cosine").fit(X, X[:, 0] > 0).kneighbors(X)
    monkeypatch.setattr("tallyml.neighbors.space.CELLS_AT_ONCE", 35)
    assert np.array_equal(KNNClassifier(metric="cosine").fit(X, X[:, 0] > 0).kneighbors(X), expected)


def test_unscaled_differences_whose_squares_vanish_are_refused():
    with pytest.raises(TallyError, match="too small"):
        KNNClassifier(scale=None).fit(np.array([[1], [2], [8], [9]]) * 1e-170, list("aabb"))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("zeros", [0, 40])
def test_the_cosine_tells_nearly_parallel_rows_apart(form, zeros):
    angles = np.array([3e-9, 1e-9, 2e-12, 5e-5])
    X = np.pad([*([7.0, 7 * angle] for angle in angles), [0.3, 0], [0, 1]], [(0, 0), (0, zeros)])
    model = KNNClassifier(metric="cosine", scale=None).fit(form(X), list("abcdef"))
    distances, rows = model.kneighbors(form(X[4:5] * 11), 5)
    assert rows.tolist() == [[4, 2, 1, 0, 3]]
    assert np.allclose(distances, [0, *np.sort(angles) ** 2 / 2], rtol=1e-8, atol=0)


def test_rows_in_proportion_are_at_cosine_distance_zero():
    X = np.random.default_rng(0).normal(size=(50, 9))
    distances, _ = KNNClassifier(metric="cosine").fit(X, np.arange(50) % 2).kneighbors(X * 0.37, 1)
    assert not distances.any()
