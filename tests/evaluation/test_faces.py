"""Evaluating through Python and the command line."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import tallyml as tm
from tallyml.cli.main import run
from tallyml.data.readers import sheet_table
from tallyml.evaluation import job
from tests.evaluation.tables import tagged, visits

SHARED = Path(__file__).parents[3] / "shared"
needs_data = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
TABLE = visits()


@pytest.fixture
def evaluate(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("visits.csv")

    def command(*arguments, status=0):
        capfd.readouterr()
        assert run(["evaluate", *map(str, arguments)]) == status
        return capfd.readouterr()

    return command


def test_the_command_gives_what_python_gives(evaluate):
    shown = json.loads(evaluate("visits.csv", "--json", "--max-depth", 2, "--missing", "branch").out)
    models = {"tree": tm.TreeClassifier(max_depth=2), "c45": tm.C45Classifier(max_depth=2, missing="branch")}
    found = tm.evaluate(models | {"bayes": "bayes", "knn": "knn"}, TABLE, "y")
    assert [(own["model"], own["accuracy"], own["auc"]) for own in shown["models"]] == [
        (own.name, own.accuracy, pytest.approx(own.auc)) for own in found
    ]
    assert not hasattr(models["tree"], "classes_")
    assert f"{found['c45'].accuracy:.1%}" in repr(pickle.loads(pickle.dumps(found)))
    assert pl.DataFrame(found.table()).shape == (5, 14)


def test_files_are_parsed_once(evaluate, monkeypatch):
    parse, parsed = sheet_table.Parser.parse, []
    monkeypatch.setattr(sheet_table.Parser, "parse", lambda *own: parsed.append(1) or parse(*own))
    evaluate("visits.csv", "--scores", "scores.csv", "--keep", "clinic", "--split-by", "day", "--folds", 2)
    assert len(parsed) == 1
    evaluate("visits.csv", "--test", "visits.csv")
    assert len(parsed) == 3
    scores = pl.read_csv("scores.csv")
    assert scores["clinic"].equals(TABLE["clinic"][scores["row"] - 1])


def test_a_test_file_is_read_as_the_training_file_was(evaluate):
    Path("train.csv").write_text("code;price;y\n" + "01;1,5;no\nA;2,5;no\n02;1200,5;yes\nB;1300,5;yes\n" * 5)
    Path("test.csv").write_text("Y;price;code\nNo;1,300;01\nyes;1300;02\nmaybe;2;01\n;2;01\n")
    out, err = evaluate("train.csv", "--test", "test.csv", "--model", "tree,bayes", "--json", "--scores", "s.csv")
    shown = json.loads(out)
    assert (shown["classes"], shown["unseen_classes"]) == (["no", "yes", "maybe"], [{"class": "maybe", "rows": 1}])
    assert [model["accuracy"] for model in shown["models"]] == pytest.approx([2 / 3, 2 / 3, 1 / 3])
    assert "'maybe'" in err
    assert pl.read_csv("s.csv")["actual"].to_list() == ["no", "yes", "maybe"] * 3


@pytest.mark.parametrize("rows", ["1 1:1\n-1 2:1\n", "+1 1:1 3:2 9:1\n-1 0:1 2:1\n"])
def test_a_libsvm_test_file_may_have_another_width(evaluate, rows):
    Path("train.svm").write_text("1 1:1 3:2\n-1 2:1\n" * 10)
    Path("test.svm").write_text(rows)
    shown = json.loads(evaluate("train.svm", "--test", "test.svm", "--model", "tree,bayes", "--json").out)
    assert [model["accuracy"] for model in shown["models"]] == [1, 1, 0.5]


def test_a_test_file_may_lack_the_header_the_weights_or_some_answers(evaluate):
    def tested(name, *flags):
        out, err = evaluate("visits.csv", "--target", "y", "--test", name, "--model", "tree", "--json", *flags)
        return json.loads(out)["models"][0], err

    TABLE.write_csv("bare.csv", include_header=False)
    assert tested("bare.csv")[0]["confusion"] == tested("visits.csv")[0]["confusion"]
    TABLE.with_columns(y=pl.when(pl.int_range(600) >= 7).then("y")).drop("age").write_csv("plain.csv")
    model, err = tested("plain.csv", "--weight", "age")
    assert np.sum(model["confusion"]) == 593
    assert re.search("(?s)no weight column 'age'.*Left out 7 test rows", err)


def test_kept_columns_get_free_names(evaluate):
    kept = {"row": 1, "row_": 2, "prediction": 3, "p_a": 4}
    TABLE.with_columns(**kept).write_csv("clashing.csv")
    evaluate("clashing.csv", "--target", "y", "--model", "bayes", "--scores", "s.parquet", "--keep", ",".join(kept))
    assert pl.read_parquet("s.parquet").select("row_", "row__", "prediction_", "p_a_").row(0) == ("1", "2", "3", "4")


def test_classes_may_be_spelled_like_columns_and_labels_must_match():
    X, y = TABLE.select(a="dose", b="age", c="ward"), TABLE["y"]
    assert tm.evaluate("bayes", X, y.to_list())["bayes"].accuracy == tm.evaluate("bayes", X, y)["bayes"].accuracy
    X, Y = tagged()
    with pytest.raises(tm.TallyError, match="5 labels and the test data 4"):
        tm.evaluate("bayes", X, Y, test=(X, Y[:, 1:]))


def test_a_series_of_lists_is_tags():
    X, Y = tagged()
    tags = [[f"t{label}" for label in np.flatnonzero(row)] for row in Y]
    expected = tm.evaluate("bayes", X, Y, folds=2)["bayes"].micro_f1
    for series in (pl.Series(tags), pl.Series(tags).to_pandas()):
        assert tm.evaluate("bayes", X, series, folds=2)["bayes"].micro_f1 == expected


def test_uneven_weights_widen_the_standard_error():
    table = TABLE.with_columns(weight=np.where(np.arange(600) < 50, 1, 1e-9))
    weighted, few = (
        tm.evaluate("bayes", table, "y", sample_weight="weight", test=own)["bayes"] for own in (table, table[:50])
    )
    assert weighted.accuracy_std == pytest.approx(few.accuracy_std)


def test_test_arrays_and_refit_give_the_model_of_fit():
    X, y = TABLE.select("dose", "age").to_numpy(), (TABLE["y"] == "a").to_numpy()
    found = tm.evaluate(["c45", "knn"], X[:400], y[:400], test=(X[400:], y[400:]))
    for model, fresh in zip(found, [tm.C45Classifier(), tm.KNNClassifier()], strict=False):
        assert model.estimator.fingerprint_ == fresh.fit(X[:400], y[:400]).fingerprint_
        assert model.accuracy == fresh.score(X[400:], y[400:])
    refitted = tm.evaluate("tree", TABLE, "y", refit=True)["tree"].estimator
    assert refitted.fingerprint_ == tm.TreeClassifier().fit(TABLE, "y").fingerprint_
    with pytest.raises(tm.TallyError, match="refit=True"):
        _ = tm.evaluate("tree", TABLE, "y")["tree"].estimator


def test_slow_knn_is_sampled_and_says_so(evaluate, monkeypatch):
    monkeypatch.setattr(job, "MOST_COMPARISONS", 1)
    monkeypatch.setattr(job, "FEWEST_SAMPLED_ROWS", 100)
    out, err = evaluate("visits.csv", "--target", "y")
    assert "sample of the test rows: knn" in out
    assert 70 < int(re.search(r"knn was scored on a sample of (\d+)", err)[1]) < 130


def test_a_default_model_that_refuses_the_data_is_left_out_and_a_chosen_one_is_an_error(evaluate):
    TABLE.with_columns(age=pl.when(pl.col("age") == 30).then(np.inf).otherwise("age")).write_parquet("odd.parquet")
    out, err = evaluate("odd.parquet", "--json")
    assert [model["model"] for model in json.loads(out)["models"]] == ["tree", "c45", "majority"]
    assert "Left knn out" in err
    assert re.search("error: bayes: .*'age'", evaluate("odd.parquet", "--model", "tree,bayes", status=1).err)


def test_outputs_never_replace_inputs_and_text_stays_text(evaluate):
    TABLE.with_columns(y="=cmd|\x1b[2J" + pl.col("y")).write_csv("other.csv")
    for flag in ("--scores", "--report"):
        assert "replace an input" in evaluate("visits.csv", "--test", "other.csv", flag, "other.csv", status=1).err
    assert "\x1b" not in "".join(evaluate("other.csv", "--model", "tree", "--scores", "scores.csv"))
    assert pl.read_csv("scores.csv")["actual"].str.starts_with("'=").all()
    assert "no parameter of tree or c45" in evaluate("visits.csv", "--model", "tree,c45", "--alpha", 2, status=1).err


def test_a_result_does_not_say_where_its_file_lies(tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("code,y\n" + "1,a\n2,b\n3,a\n4,b\nx,a\n" * 4)
    found = tm.evaluate("tree", path, "y")
    assert found.source == "codes.csv"
    assert any("(codes.csv, line 6)" in notice for notice in found.notices)


def test_other_estimators_are_refused_by_name():
    with pytest.raises(tm.TallyError, match="not a DecisionTreeClassifier"):
        tm.evaluate({"theirs": DecisionTreeClassifier()}, TABLE, "y")
    with pytest.raises(tm.TallyError, match=r"evaluate\(models, X, y\)"):
        tm.evaluate(TABLE, "y")


@needs_data
def test_c45_cross_validates_as_j48_does():
    ours, theirs = [], []
    for path in sorted(SHARED.glob("data/arff/*.arff")):
        printout = (SHARED / "reference/j48" / f"{path.stem}.txt").read_text()
        theirs.append(float(re.search(r"cross-validation: \d+ \(([\d.]+) %", printout)[1]))
        ours.append(100 * tm.evaluate("c45", path, tm.read_table(path).names[-1])["c45"].accuracy)
    print(np.mean(ours), np.mean(theirs))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=1)


@needs_data
def test_adult_is_tested_on_its_own_test_file(evaluate):
    folder = SHARED / "data/tables/adult"
    out = evaluate(
        next(folder.glob("adult.data*")), "--test", next(folder.glob("adult.test*")), "--model", "c45", "--json"
    ).out
    assert json.loads(out)["models"][0]["accuracy"] == pytest.approx(0.858, abs=0.002)
