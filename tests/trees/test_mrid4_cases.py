"""Small inputs that break other tree builders, and the thesis' worked example."""

import json
import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

from tallyml import MRID4Classifier, TallyError
from tests.trees import naive
from tests.trees.tables import tuned


def fit(x, y, **params):
    return MRID4Classifier(**{"purity": 1, "smoothing": 0} | params).fit(pl.DataFrame({"x": x}), list(y))


def predict(model, x):
    return "".join(model.predict(pl.DataFrame({"x": x})))


def root(model):
    return json.loads(model.export("json"))["nodes"][0]


def test_small_units_are_not_hidden_by_a_tolerance():
    model = fit([2e-9, 3e-9, 7e-9, 8e-9], "aabb")
    assert model.get_n_leaves() == 2
    assert 3e-9 < root(model)["branches"][0]["threshold"] < 7e-9


def test_a_query_is_not_narrowed():
    assert predict(fit(np.array([1, 1, 2, 2], np.float32), "aabb"), [1.50000001, 1.5]) == "ba"


def test_infinite_and_huge_values():
    assert predict(fit([1, 2, 8, 9], "aabb"), [math.inf, -math.inf]) == "ba"
    for x in ([1, 2, 1e39, 2e39], [1.0, 1.5e308, 1.7e308, math.inf], [-math.inf, -math.inf, math.inf, math.inf]):
        assert predict(fit([float(value) for value in x], "aabb"), [float(value) for value in x]) == "aabb"


def test_one_value_plus_gaps_is_split():
    assert predict(fit([7, 7, None, None], "aabb"), [7, 100, None]) == "aab"


@pytest.mark.parametrize("low", [1.0, np.nextafter(1.0, 2), -5e-324, 0.0, 1.7976931348623155e308])
def test_adjacent_floats_are_told_apart(low):
    x = [low, np.nextafter(low, np.inf)]
    assert predict(fit(x, "ab"), x) == "ab"


def test_negative_zero_is_zero():
    assert fit([-0.0, 0.0], "ab").get_n_leaves() == 1


@pytest.mark.parametrize("base", [2**53, 2**63 - 4, -(2**63) + 1])
def test_integers_that_float64_would_merge_stay_apart(base):
    x = [base, base + 1, base + 2, base + 3, None]
    assert predict(fit(x, "ababc"), x) == "ababc"
    assert MRID4Classifier().fit(np.array([x[:4]]).T, list("abab")).get_n_leaves() == 4


def test_a_huge_integer_query_is_compared_exactly_with_a_float_threshold():
    model = fit([2.0**60 - 1024, 2.0**60 + 1024], "ab")
    assert predict(model, [2**60, 2**60 + 1]) == "ab"


def test_dates_split_midway_and_any_unit_can_be_asked():
    model = fit([date(2024, 1, 1), date(2024, 1, 3), None], "abc")
    assert "x <= 2024-01-02: a" in model.export()
    moments = pl.Series([datetime(2024, 1, 2)] * 2, dtype=pl.Datetime("ns")) + pl.Series(
        [0, 1], dtype=pl.Duration("ns")
    )
    assert predict(model, moments) == "ab"
    assert predict(model, ["2024-01-01", "2024-01-02T00:00:01", ""]) == "abc"


def test_an_unseen_category_gets_the_nodes_distribution():
    model = fit(["red", "red", "blue"], "aab")
    assert model.predict_proba(pl.DataFrame({"x": ["green"]})) == pytest.approx(np.array([[2 / 3, 1 / 3]]))


def test_nothing_to_split_on_gives_one_leaf():
    model = fit([5, 5, 5], "abb")
    assert (model.get_n_leaves(), model.get_depth()) == (1, 0)
    assert model.predict_proba(pl.DataFrame({"x": [5]})) == pytest.approx(np.array([[1 / 3, 2 / 3]]))


def test_the_best_cut_may_lie_inside_a_run_of_one_class():
    model = fit(list(range(1, 1001)), "b" + "a" * 999, min_samples_leaf=2)
    assert root(model)["branches"][0]["threshold"] == 2.5


def test_a_column_of_gaps_changes_nothing():
    frame = pl.DataFrame({"empty": [None] * 4, "x": [1, 2, 8, 9]})
    assert (
        MRID4Classifier(purity=1, smoothing=0).fit(frame, list("aabb")).fingerprint_
        == fit([1, 2, 8, 9], "aabb").fingerprint_
    )


def test_xor_is_learned_though_no_first_split_gains():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert MRID4Classifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]


def test_the_default_purity_keeps_a_rare_class():
    x = np.arange(1000)[:, None]
    y = (x[:, 0] > 700) & (x[:, 0] % 20 == 0)
    assert np.array_equal(MRID4Classifier().fit(x, y).predict(x), y)
    assert not MRID4Classifier(purity=0.9).fit(x, y).predict(x).any()


def test_smoothing_is_added_to_each_class():
    model = fit([1, 1, 1, 2], "aaab", smoothing=1)
    assert model.predict_proba(pl.DataFrame({"x": [1, 2]})) == pytest.approx(np.array([[4 / 5, 1 / 5], [1 / 3, 2 / 3]]))


@pytest.mark.parametrize("task_rows", [None, 4500])
def test_a_tree_may_be_thousands_of_levels_deep(task_rows):
    x = np.arange(5000)[:, None]
    with tuned(task_rows=task_rows):
        model = MRID4Classifier(purity=1).fit(x, x[:, 0] % 2)
    assert model.get_depth() == 4999
    assert np.array_equal(model.predict(x), x[:, 0] % 2)
    assert len(model.export().splitlines()) == len(json.loads(model.export("json"))["nodes"]) - 1 == 9998


def test_a_tree_that_outgrows_the_memory_limit_names_the_remedies():
    random = np.random.default_rng(0)
    with pytest.raises(TallyError, match="max_depth or min_samples_leaf"):
        MRID4Classifier(memory_limit="1MB").fit(random.random((40_000, 2)), random.integers(0, 2, 40_000))


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_a_large_tree_equals_scikit_learns_where_no_split_ties(criterion):
    random = np.random.default_rng(0)
    X = random.integers(0, 10**6, (60_000, 10)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] + 4e5 * random.standard_normal(len(X)), [7e5, 1.2e6])
    params = {"criterion": criterion, "max_depth": 6, "min_samples_leaf": 50}
    ours, theirs = (
        MRID4Classifier(purity=1, smoothing=0, **params).fit(X, y),
        DecisionTreeClassifier(**params).fit(X, y),
    )
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))
    if criterion == "entropy":
        assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)


STROKE = pl.DataFrame(
    {
        "Blood Pressure": "High Low Low Normal High Low Normal Normal Normal High High Low".split(),  # noqa: SIM905
        "Obesity": list("YNYYYNNYNNNY"),
        "Smokes": list("NYYNYNYYNNYN"),
        "Stroke": list("YNYYYNYYNNYN"),
    }
)


@pytest.mark.parametrize(
    ("column", "cost"), [("Blood Pressure", 6.748021), ("Obesity", 6.522452), ("Smokes", 6.522452)]
)
def test_the_thesis_costs_at_the_root(column, cost):
    stump = json.loads(MRID4Classifier(columns=[column]).fit(STROKE, "Stroke").export("json"))["nodes"]
    assert sum(naive.entropy(leaf["counts"]) for leaf in stump[1:]) == pytest.approx(cost, abs=1e-6)


def test_the_thesis_tie_goes_to_the_first_column():
    model = MRID4Classifier().fit(STROKE, "Stroke")
    assert root(model)["column"] == "Obesity"
    assert (
        root(MRID4Classifier().fit(STROKE.select("Blood Pressure", "Smokes", "Obesity", "Stroke"), "Stroke"))["column"]
        == "Smokes"
    )
    assert model.score(STROKE, STROKE["Stroke"]) == 1
