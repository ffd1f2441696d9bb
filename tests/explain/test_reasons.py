"""Explanations agree with the rules, with the model's own tables, and with each other in every kind of output."""

import io
import json
import math
import re
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array

import tallyml as tm
from tallyml.cli.main import run
from tallyml.pages.model import for_notebook
from tests.explain.reader import TEST, Reader, number_of, text_of, weight
from tests.explain.tables import BAGS, TREES, awkward, corners, rows_of

MODELS = {
    "c45": TREES["c45"],
    "bagging": BAGS["bootstrap"],
    "bayes": tm.NaiveBayesClassifier,
    "knn": tm.KNNClassifier,
    "mlknn": tm.MLkNNClassifier,
    "relevance": lambda: tm.BinaryRelevanceClassifier(estimator=tm.NaiveBayesClassifier()),
}


def fitted(name):
    columns, classes = awkward(1)
    if name in ("mlknn", "relevance"):
        classes = [
            {label, "small"} if (size or 9) < 1 else {label}
            for label, size in zip(classes, columns["size <= 3"], strict=True)
        ]
    return MODELS[name]().fit(columns, classes)


def explained(model, columns, **options):
    return model.explain(pa.table(columns), **options).to_pylist()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", TREES)
def test_a_tree_names_the_rule_that_the_row_meets(name, seed):
    model = TREES[name]().fit(*awkward(seed))
    columns, reader = corners(model, seed, 80), Reader(model.export("rules"))
    found = explained(model, columns, reasons=1000)
    assert [own["prediction"] for own in found] == model.predict(columns).tolist()
    for row, own in zip(rows_of(columns), found, strict=True):
        rule = reader.rule_for(row)
        assert own["rule"] == rule.number
        if " more}" not in own["reason"] and not own.get("shares"):
            tests = [TEST.fullmatch(test.strip("()")) for test in own["reason"].split(" and ")]
            assert len(tests) == len(rule.tests)
            assert all(weight(test, reader.cleaned(row)) for test in tests)
        expected = {} if rule.label else {met.number: 100 * share for met, share in reader.shares(row)}
        shares = {int(n): float(share) for n, share in re.findall(r"rule (\d+): (\S+)%", own.get("shares") or "")}
        assert shares == pytest.approx(expected, abs=0.0501)
        assert list(shares.values()) == sorted(shares.values(), reverse=True)


def test_shares_are_cut_short():
    model = tm.C45Classifier().fit({"k": list("aaaaabbbcc")}, list("xxxxxyyyzz"))
    assert explained(model, {"k": ["new", "b"]}, reasons=2) == [
        {"prediction": "x", "rule": 4, "reason": "k is missing", "shares": "rule 1: 50.0%, rule 2: 30.0%, and 1 more"},
        {"prediction": "y", "rule": 2, "reason": "k = b", "shares": None},
    ]


def listed(own):
    """A row's weights by column, and the values that are given for it."""
    places = [place for place in range(1, 100) if own.get(f"reason_{place}")]
    weights, tests = ([own[f"{name}_{place}"] for place in places] for name in ("weight", "reason"))
    assert sorted(weights, key=abs, reverse=True) == weights
    names = [text_of(TEST.fullmatch(test)["name"]) for test in tests]
    return dict(zip(names, weights, strict=True)), dict(zip(names, map(TEST.fullmatch, tests), strict=True))


@pytest.mark.parametrize("positive", [None, "no"])
def test_bayes_weights_are_the_terms_of_the_log_odds(positive):
    model = fitted("bayes")
    columns, described = corners(model, 0, 60), json.loads(model.export("json"))
    columns["big"] = columns["day"] = [None] * 60  # JSON's floats cannot hold their means.
    found = explained(model, columns, reasons=9, positive=positive)
    for row, own, shares in zip(rows_of(columns), found, model.predict_proba(columns), strict=True):
        ours, other = (described["classes"].index(label) for label in (positive or own["prediction"], own["against"]))
        assert shares[other] == np.delete(shares, ours).max()
        expected = {}
        for table in described["tables"]:
            if (value := row[table["column"]]) in table.get("probabilities", ()):
                logs = np.log(table["probabilities"][value])
            elif isinstance(value, float):
                logs = -(((value - np.array(table["means"])) / table["deviations"]) ** 2) / 2 - np.log(
                    table["deviations"]
                )
            else:
                continue
            expected[table["column"]] = logs[ours] - logs[other]
        weights = listed(own)[0]
        assert weights == pytest.approx(expected)
        assert own["baseline"] + sum(weights.values()) == pytest.approx(math.log(shares[ours] / shares[other]))


def test_the_rival_is_right_where_probabilities_round_to_zero():
    model = tm.NaiveBayesClassifier().fit([[0], [1], [1000], [1001], [2000], [2001]], list("aabbcc"))
    assert model.explain([[2000]])["against"].tolist() == ["b"]


@pytest.mark.parametrize("distributions", ["gaussian", "multinomial", "categorical"])
def test_sparse_rows_are_explained_as_dense_ones(distributions):
    random = np.random.default_rng(0)
    X, y = random.poisson(0.5, (200, 12)).astype(float), random.integers(0, 3, 200)
    model = tm.NaiveBayesClassifier(distributions=distributions).fit(X, y)
    pd.testing.assert_frame_equal(*(pd.DataFrame(model.explain(own, reasons=2)) for own in (csr_array(X), X)))


@pytest.mark.parametrize("name", BAGS)
def test_bagged_weights_add_up_to_the_mean_probability_and_quote_the_row(name):
    model = BAGS[name]().fit(*awkward(1))
    columns, reader = corners(model, 1, 40), Reader(model.export("rules").replace("Each tree votes", ""))
    for row, own in zip(rows_of(columns), explained(model, columns, reasons=9), strict=True):
        (weights, tests), place = listed(own), reader.classes.index(own["prediction"])
        assert own["baseline"] + sum(weights.values()) == pytest.approx(reader.probabilities(row)[place])
        for column, test in tests.items():
            if test["operator"] == "is":
                assert row[column] == {"missing": None, "new": "new"}[test["operand"]]
            else:
                assert row[column] == (text_of if isinstance(row[column], str) else number_of)(test["operand"])
        if name == "partition":
            assert own["votes"] / 3 == model.predict_proba({key: [value] for key, value in row.items()}).max()


def test_neighbours_are_numbered_as_in_the_input_with_the_rows_that_were_left_out(tmp_path):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"a": random.normal(size=30_000), "y": random.choice(["p", "q", "r", ""], 30_000)})
    frame = frame.with_columns(y=pl.when(pl.col("y") != "", pl.row_index() // 10_000 != 1).then("y"))
    frame.write_csv(tmp_path / "rows.csv")
    queries = pl.DataFrame({"a": [0.1, -2.0, 1.5]})
    held = tm.KNNClassifier(n_neighbors=3, scale=None, class_weight={"r": 0}).fit(frame, "y")
    linked = tm.KNNClassifier(**held.get_params() | {"memory_limit": "1MB"}).fit(tmp_path / "rows.csv", "y")
    assert "read from" in linked.export()
    held.save(tmp_path / "m.tally")
    for model in (tm.load(tmp_path / "m.tally"), linked):
        for query, own in zip(queries["a"], model.explain(queries).to_dicts(), strict=True):
            apart = np.where(frame["y"].is_in(["p", "q"]).fill_null(False), abs(frame["a"] - query), np.inf)
            for place, row in enumerate(apart.argsort()[:3].tolist(), 1):
                assert (own[f"neighbor_{place}"], own[f"class_{place}"]) == (row, frame["y"][row])
                assert own[f"distance_{place}"] == pytest.approx(apart[row])


def test_tied_neighbours_are_counted_and_a_blank_row_has_none():
    model = tm.KNNClassifier(n_neighbors=1).fit({"a": [0, 0, 0, 4]}, [1, 2, 2, 1])
    assert explained(model, {"a": [1, None]}) == [
        {"prediction": 2, "neighbor_1": 0, "distance_1": 0.25, "class_1": 1, "tied": 2},
        {"prediction": 1, "neighbor_1": None, "distance_1": None, "class_1": None, "tied": 0},
    ]


def test_multi_label_reasons():
    X, tags = {"a": [0, 1, 2, 10, 11, 12]}, ["x", "x", "x", "y;z", "y;z", "y;z"]
    assert explained(tm.MLkNNClassifier(n_neighbors=2).fit(X, tags), {"a": [12]})[0]["labels_1"] == "y;z"
    model = tm.BinaryRelevanceClassifier(estimator=tm.MRID4Classifier()).fit(X, tags)
    [own], [one] = explained(model, {"a": [1]}), explained(model, {"a": [1]}, positive="y")
    assert (own["prediction"], own["rule_x"], own["reason_z"]) == ("x", 1, "a <= 6")
    assert [name for name in one if name.startswith(("r", "p_"))] == ["p_y", "rule_y", "reason_y"]


@pytest.mark.parametrize("name", MODELS)
def test_every_input_and_output_gives_the_same_explanations(name, tmp_path, capfd):
    model, options = fitted(name), {"positive": "no", "threshold": 0.4, "top": 25}
    frame = pl.DataFrame(corners(fitted("bayes"), 2, 60)).with_columns(pl.col("place").replace("=1", "é"))
    expected = model.explain(frame, **options)
    everything = model.explain(frame, positive="no", threshold=0.4).with_row_index("row")
    assert_frame_equal(expected, everything.sort("p_no", descending=True, maintain_order=True)[:25], check_dtypes=False)
    assert (
        expected["p_no"].to_list()
        == model.predict_proba(frame)[expected["row"], list(model.classes_).index("no")].tolist()
    )
    assert_frame_equal(model.explain(frame[:0], **options), expected[:0])
    assert_frame_equal(model.call_list(frame, **options), expected[:, : expected.columns.index("p_no") + 1])

    indexed = frame.to_pandas(use_pyarrow_extension_array=True).set_axis(range(100, 160))
    from_pandas = model.explain(indexed, **options)
    assert from_pandas.index.tolist() == (expected["row"] + 100).to_list()
    for table in (from_pandas, pd.DataFrame(model.explain(frame.to_dict(as_series=False), **options))):
        assert_frame_equal(pl.from_pandas(table).cast(expected.schema), expected)

    frame.with_row_index("id").write_parquet(tmp_path / "rows.parquet")
    from_file = model.explain(tmp_path / "rows.parquet", keep="id", **options)
    assert from_file["id"].to_list() == expected["row"].to_list()
    assert_frame_equal(from_file.drop("id"), expected)

    model.save(tmp_path / "m.tally")
    command = ["predict", str(tmp_path / "m.tally"), str(tmp_path / "rows.parquet"), "--explain", "--keep", "id"]
    command += ["--positive", "no", "--threshold", "0.4", "--top", "25"]
    expected = from_file.with_columns(pl.col("^(row|neighbor_.*)$") + 1)
    for suffix, read in [("parquet", pl.read_parquet), ("xlsx", pl.read_excel)]:
        assert run([*command, "-o", str(tmp_path / f"out.{suffix}")]) == 0
        assert_frame_equal(read(tmp_path / f"out.{suffix}").cast(expected.schema), expected)
    capfd.readouterr()
    assert run(command) == 0
    assert_frame_equal(pl.read_csv(io.StringIO(capfd.readouterr().out), schema=expected.schema), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 3}, "needs positive"),
        ({"threshold": 0.5}, "positive"),
        ({"positive": "maybe"}, "no class 'maybe'"),
        ({"positive": "no", "threshold": 2}, "between 0 and 1"),
        ({"positive": "no", "top": 0}, "above 0"),
        ({"reasons": 0}, "above 0"),
        ({"keep": ["day"]}, "for files"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(tm.TallyError, match=message):
        tm.TreeClassifier().fit({"day": [datetime(2020, 1, 1)] * 2}, ["no", "yes"]).explain({"day": [None]}, **options)


def test_a_fitted_estimator_draws_its_model_in_a_notebook():
    model = tm.TreeClassifier()
    assert "sk-container" in model._repr_mimebundle_()["text/html"]
    drawn = model.fit(*awkward(0))._repr_mimebundle_()["text/html"]
    assert drawn == model._repr_html_() == for_notebook(model._fitted)


def test_blank_text_is_a_gap_in_a_frame_as_it_is_in_a_file():
    model = tm.MRID4Classifier().fit({"k": ["a", "a", "a", None, None]}, list("xxxyy"))
    assert model.predict({"k": ["", " ? ", None, "new"]}).tolist() == list("yyyx")


def test_apply_gives_the_rule_numbers():
    model, bagged = fitted("c45"), fitted("bagging")
    columns, reader = corners(model, 0, 30), Reader(bagged.export("rules"))
    assert model.apply(columns).tolist() == model.explain(columns)["rule"].tolist()
    expected = [[reader.rule_for(row, tree).number for tree in range(3)] for row in rows_of(columns)]
    assert bagged.apply(columns).tolist() == expected
