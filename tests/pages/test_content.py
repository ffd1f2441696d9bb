"""What pages say, read without a browser."""

import re
from dataclasses import replace
from html import unescape
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import f1_score, mutual_info_score

import tallyml as tm
from tallyml.cli.main import run
from tallyml.export import export
from tallyml.pages import bayes, charts, evaluation, model
from tallyml.pages.verdict import beats, verdict_on
from tests.pages.tools import bushy


def words(page):
    text = re.sub(r"(?s)<(style|script)>.*?</\1>|</?(bdi|strong)>", "", page)
    return " ".join(unescape(re.sub("<[^>]*>", " ", text)).split())


def test_a_huge_tree_keeps_the_nodes_that_most_rows_reach():
    page = export(bushy(200_001), "html")
    assert len(page) < 4_000_000
    assert "10,000 of the tree\u2019s 200,001 nodes" in words(page)
    assert page.count("<details") == page.count("</details>")
    assert "1 more branch not shown" in page


def test_the_verdict():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    stump = {"stump": tm.TreeClassifier(max_depth=1), "tree": "tree", "twin": "tree"}
    found = tm.evaluate(stump, X, (X[:, 0] > 0) & (X[:, 1] > -1), folds=5)
    text = words(evaluation.as_html(found))
    assert f"Decision tree is right for {found['tree'].accuracy:.1%} of rows" in text
    assert "twin does as well." in text

    rare = rng.random(2000) < np.where(X[:, 0] > 1, 0.3, 0.01)
    text = words(evaluation.as_html(tm.evaluate("tree", X, rare, holdout=0.5)))
    assert "No model beats always guessing the commonest class" in text
    assert "Still, Decision tree ranks rows usefully" in text


def test_a_baseline_that_its_splits_mislead_is_no_yardstick():
    rng = np.random.default_rng(0)
    found = tm.evaluate("bayes", rng.normal(size=(60, 2)), np.arange(60) % 2, folds=60)
    assert (found["majority"].accuracy, found.best_guess) == (0, 0.5)
    assert not verdict_on(found).clearly
    assert "though 50.0% of the tested rows are of one class" in words(evaluation.as_html(found))

    X, day = rng.normal(size=(2000, 1)), np.arange(2000)
    drifting = rng.random(2000) < np.where(day < 1500, 0.4 + 0.2 * np.sign(X[:, 0]), 0.9)
    found = tm.evaluate("bayes", X, drifting, split_by=day)
    assert found["bayes"].accuracy > found["majority"].accuracy + 0.2
    assert (
        f"No model beats always guessing the commonest class, which is right for {drifting[1500:].mean():.1%}"
        in words(evaluation.as_html(found))
    )


def test_labels_are_judged_against_the_best_fixed_answer():
    rng = np.random.default_rng(0)
    Y = rng.random((300, 3)) < [0.4, 0.3, 0.02]
    found = tm.evaluate("mlknn", rng.normal(size=(300, 2)), Y, folds=3)
    best = max(f1_score(Y, np.tile(answer, (300, 1)), average="micro") for answer in product([0, 1], repeat=3))
    assert found["majority"].micro_f1 < found["mlknn"].micro_f1
    assert f"does not beat the {best:.3f}" in words(evaluation.as_html(found))


def test_the_verdict_claims_no_more_than_its_rows_show():
    X = np.random.default_rng(0).normal(size=(600, 1))
    y = np.where(np.arange(600) < 3, "rare", np.where(X[:, 0] + np.sin(np.arange(600)) > 0, "a", "b"))
    found = tm.evaluate("knn", X, y, folds=5, knn_rows=599)
    text = words(evaluation.as_html(found))
    assert f"of a sample of {found['knn'].rows} rows that it had not seen" in text
    assert "Very rare ones aside, the hardest class" in text

    found = tm.evaluate("bayes", X[:40], X[:40, 0] > np.sort(X[:40, 0])[-4], folds=3)
    assert found["bayes"].auc > 0.9
    assert "usefully" not in words(evaluation.as_html(found))


def test_a_lead_is_judged_by_the_corrected_t_test():
    rng = np.random.default_rng(0)
    [some, _], verdicts = tm.evaluate("bayes", rng.normal(size=(40, 1)), np.arange(40) % 2, folds=2), set()
    for lead in np.linspace(0, 0.04, 40):
        a, b = rng.normal(0.8 + lead, 0.01, 10), rng.normal(0.8, 0.01, 10)
        results = [
            replace(some, rows=10**5, split_accuracies=list(own), measures={"accuracy": own.mean()}) for own in (a, b)
        ]
        corrected = stats.ttest_rel(a, b).statistic * np.sqrt((1 / 10) / (1 / 10 + 1 / 9))
        verdicts.add(verdict := beats(*results, 10**5))
        assert verdict == (corrected > stats.t.ppf(0.975, 9))
    assert verdicts == {True, False}


def test_naive_bayes_ranks_columns_by_mutual_information():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 20_000)
    X = pd.DataFrame({"number": y + rng.normal(size=len(y)), "noise": rng.normal(size=len(y)), "constant": 1.0})
    X["kind"] = np.where(rng.random(len(y)) < 0.6, y, rng.permutation(y)).astype(str)
    found = bayes.information(tm.NaiveBayesClassifier().fit(X, y)._fitted.model)
    binned = [(X["number"] * 3).round().astype(int), (X["noise"] * 3).round().astype(int), 0 * y, X["kind"]]
    assert found == pytest.approx([mutual_info_score(y, own) / mutual_info_score(y, y) for own in binned], abs=0.005)


def test_words_that_mark_a_class():
    counts = sparse.csr_array(np.array([[9, 1, 0], [0, 1, 9]] * 5))
    fitted = tm.NaiveBayesClassifier().fit(counts, ["a", "b"] * 5)._fitted
    first, _, last = (column.name for column in fitted.model.schema.features)
    assert f"a {first} b {last}" in words(export(fitted, "html"))


ODD = {
    "one class": (pd.DataFrame({"x": [1.0, 2, 3, 4]}), ["a"] * 4),
    "constant": (pd.DataFrame({"x": [1.0] * 4, "kind": ["k"] * 4}), [True, False] * 2),
    "dates": (pd.DataFrame({"day": pd.date_range("2020", periods=8), "x": [1e100, -1e100] * 4}), [0] * 4 + [1] * 4),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_tables_get_pages(name):
    found = tm.evaluate(["tree", "c45", "bagging", "bayes", "knn"], *ODD[name], folds=2, refit=True)
    pages = [evaluation.as_html(found), evaluation.for_notebook(found)]
    pages += [draw(own.fitted) for own in found.models[:-1] for draw in (model.as_html, model.for_notebook)]
    for page in pages:
        assert f"{len(ODD[name][1])}" in words(page)
        assert not re.search(r"\b(nan|inf|None)\b", page)


def test_axes_hold_their_values():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = (rng.normal(size=2) * 10.0 ** rng.integers(-5, 6)).tolist()[: rng.integers(1, 3)]
        counts = (10 ** rng.uniform(0, 7, len(values))).tolist()
        for axis, own in (charts.linear("", values), values), (charts.logarithmic("", counts), counts):
            assert axis.ticks[0][0] - 1e-9 <= min(own) <= max(own) <= axis.ticks[-1][0] + 1e-9
            assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 8


def test_quality_writes_a_report(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(60), "a": rng.integers(0, 2, 60), "b": rng.integers(0, 2, 60), "c": 0})
    frame.to_csv("rows.csv", index=False)
    command = ["quality", "rows.csv", "--labels", "a,b,c", "--report"]
    assert run([*command, "out.html"]) == 0
    text = words((tmp_path / "out.html").read_text("utf-8"))
    assert "Nearest neighbours cannot learn these labels" in text
    assert "These never occur: c" in text
    assert "no evidence of wrong labels" in text

    assert run([*command, "rows.csv"]) != 0
    assert run([*command, "same.csv", "--row-scores", "same.csv"]) != 0
    assert re.search("(?s)replace an input.*both name", capfd.readouterr().err)

    measure = tm.mldqm("rows.csv", ["a", "b"], method="sampled")
    measure.report("measure.html")
    assert f"MLdQM {measure.value:.6f}" in words((tmp_path / "measure.html").read_text("utf-8"))
