"""Rules, read as they are written, give the model's answer for every row."""

import numpy as np
import pytest

import tallyml as tm
from tallyml.export import rules
from tests.explain.reader import Reader
from tests.explain.tables import BAGS, TREES, awkward, corners, rows_of

PETS = {"legs": [2, 2, 2, 4, 4, 4, 6, 6], "kind": ["hen", "hen", "hen", "cat", "cat", "cow", "ant", "bee"]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TREES | BAGS)
def test_rules_predict_as_the_model_does(name, seed):
    weights = np.random.default_rng(seed).exponential(size=300) if seed == 2 else None
    model = (TREES | BAGS)[name]().fit(*awkward(seed), sample_weight=weights)
    columns = corners(model, seed, 80)
    reader, rows, shares = Reader(model.export("rules")), rows_of(columns), model.predict_proba(columns)
    assert len(reader.trees[0]) > 3
    assert [reader.predict(row) for row in rows] == model.predict(columns).tolist()
    if reader.said("probabilities are"):
        assert np.allclose([reader.probabilities(row) for row in rows], shares, rtol=1e-12, atol=0)

    reader = Reader(model.export("rules", positive="no", threshold=0.31))
    shares[:, list(model.classes_).index("no")] = np.where(shares[:, list(model.classes_).index("no")] >= 0.31, 2, -1)
    assert [reader.predict(row) for row in rows] == model.classes_[shares.argmax(axis=1)].tolist()


def test_conditions_are_merged_and_rules_have_support_and_confidence():
    model = tm.MRID4Classifier(columns=["legs"], purity=1).fit(PETS, list("aaabbcaa"))
    assert model.export("rules").split("\n\n")[1:] == [
        "Rule 1\n  if   legs <= 3\n  then a: support 3 rows (37.5%), confidence 100.0%",
        "Rule 2\n  if   3 < legs <= 5\n  then b: support 3 rows (37.5%), confidence 66.7%",
        "Rule 3\n  if   legs > 5\n  then a: support 2 rows (25.0%), confidence 100.0%",
        "For gaps and values that the tree has no branch for:",
        "Rule 4\n  if   legs is missing\n  then a: as for the 8 rows that reached this split, confidence 62.5%\n",
    ]


def test_a_tree_of_one_leaf_is_one_rule():
    model = tm.TreeClassifier().fit(PETS, list("aaaaaaab"))
    assert Reader(model.export("rules")).predict({}) == "a"


def test_text_honours_a_threshold():
    model = tm.MRID4Classifier(columns=["legs"], purity=1).fit(PETS, list("aaabbcaa"))
    assert model.export(positive="c", threshold=0.2).splitlines()[2:] == [
        "legs <= 3: a (100% of 3), p_c 0.1667",
        "legs > 3",
        "|   legs <= 5: c (33% of 3), p_c 0.3333",
        "|   legs > 5: c (0% of 2), p_c 0.2",
    ]


def test_a_chain_of_any_depth_has_short_rules():
    model = tm.MRID4Classifier(purity=1).fit(np.arange(2000)[:, None], np.arange(2000) % 2)
    assert model.get_depth() > 1000
    assert model.export("rules").count("\n  if ") == 2001


@pytest.mark.parametrize(("limit", "reason"), [("MOST_NODES", "has 5 nodes"), ("MOST_CHARACTERS", "4 characters")])
def test_too_large_a_model_is_refused(monkeypatch, limit, reason):
    monkeypatch.setattr(rules, limit, 4)
    with pytest.raises(tm.TallyError, match=reason):
        tm.MRID4Classifier(columns=["legs"], purity=1).fit(PETS, list("aaabbcaa")).export("rules")
