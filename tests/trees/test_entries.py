"""Growing from a sparse block's entries gives the tree of the same values in a dense array."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import tallyml as tm
from tallyml.trees.growth import sparse_subtree
from tests.trees.tables import tuned

MODELS = [
    tm.TreeClassifier(penalty=0.1),
    tm.MRID4Classifier(purity=1),
    tm.MRID4Classifier(criterion="gini", min_samples_leaf=3),
    tm.MRID4Classifier(criterion="gain_ratio", max_depth=7),
    tm.C45Classifier(),
    tm.C45Classifier(prune=False, min_samples_leaf=1, missing="branch"),
    tm.BaggedTreesClassifier(estimator=tm.MRID4Classifier(purity=1), n_estimators=2, max_features=2),
    tm.BaggedTreesClassifier(n_estimators=2, max_features=3),
]


def table(random):
    """Columns that are rare or full, of either sign or both, with ties within them and between them."""
    rows, width = int(random.integers(5, 300)), int(random.integers(1, 14))
    X = (random.normal(size=(rows, width)) * random.choice([1, 3, 1000], width)).round() + random.choice(
        [0, 0.5], width
    )
    X = np.where(random.random(width) < 0.4, np.abs(X) * random.choice([-1, 1], width), X)
    X *= random.random(X.shape) < random.choice([0, 0.03, 0.3, 0.7, 1], width)
    X[0, 0] = random.choice([0, np.inf, -np.inf])
    y = (np.sign(X[:, -1]) + random.integers(random.choice([2, 3, 12]), size=rows)).astype(int)
    weights = [None, None, random.integers(4, size=rows) + (np.arange(rows) == 0), random.random(rows)]
    return np.hstack([X, -X[:, :2]]), y, weights[random.integers(4)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_entries_give_the_dense_tree(model, monkeypatch):
    calls, grow = [], sparse_subtree.grow_subtrees
    monkeypatch.setattr(sparse_subtree, "grow_subtrees", lambda *given: calls.append(len(given[2]) - 1) or grow(*given))
    for seed in range(16):
        X, y, weights = table(np.random.default_rng(seed))
        expected, sparse = model.fit(X, y, weights).fingerprint_, csr_array(X)
        if seed % 5 == 0:  # Every zero is stored.
            sparse = csr_array((X.ravel(), np.indices(X.shape).reshape(2, -1)))
        with tuned(by_entries=True, task_rows=[None, 60][seed % 2]):
            assert model.fit(sparse, y, weights).fingerprint_ == expected, seed
    assert len(calls) >= 8
    assert max(calls) > 1
