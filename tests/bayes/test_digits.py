"""Gaussian moments keep their digits, wherever an outlier stands and however the rows are cut."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyml import NaiveBayesClassifier as Bayes

ROWS = 3000


def in_batches(X, y):
    model = Bayes()
    for some in np.split(np.arange(ROWS), [1, 2, 40, ROWS - 1]):
        model.partial_fit(X[some], y[some])
    return model


WAYS = {
    "at once": lambda X, y: Bayes().fit(X, y),
    "sparse": lambda X, y: Bayes(distributions="gaussian").fit(csr_array(X), y),
    "in batches": in_batches,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("place", [0, 1, 1500, ROWS - 1, slice(0, None, 2)])
def test_moments_are_those_of_exact_arithmetic(way, place):
    random, y = np.random.default_rng(0), np.arange(ROWS) % 2
    X = random.normal(1, size=(ROWS, 4)) + np.array([0, 0, 1e12, 0])
    X[place, :3] += [1e12, -1e15, -1e12]
    X[random.random(ROWS) < 0.9, 3] = np.nan
    X[:, 3] += 1e12
    moments = WAYS[way](X, y)._fitted.model.moments
    for label, column in np.ndindex(2, 4):
        values = [Fraction(value) for value in X[y == label, column] if value == value]
        mean = sum(values) / len(values)
        found = Fraction(moments.origin[column]) + Fraction(moments.mean[label, column])
        assert abs(found - mean) <= 1e-12 * abs(mean)
        assert moments.squares[label, column] == pytest.approx(float(sum((v - mean) ** 2 for v in values)), rel=1e-11)


@pytest.mark.parametrize("powers", [[0], [0, -1, 5], [-323, -300, -20, 0], [0, 30]])
def test_sparse_words_add_up_to_the_bit_as_dense_ones(powers):
    random = np.random.default_rng(0)
    X, y = random.poisson(0.6, (200, 9)) * 10.0 ** random.choice(powers, (200, 9)), random.integers(0, 3, 200)
    X[:, 0] = random.poisson(0.6, 200) * 10.0 ** powers[0]
    sparse, dense = (Bayes(distributions="multinomial").fit(own, y) for own in (csr_array(X), X))
    assert sparse.fingerprint_ == dense.fingerprint_
