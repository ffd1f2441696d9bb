import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import tallyml as tm
from tallyml.cli.flags import LearnerFlags
from tallyml.cli.main import run
from tallyml.cli.options import Reading

TABLES = Path(__file__).parents[3] / "shared/data/tables"
PETS = "id,kind,legs,y\n1,cat,4,pet\n2,hen,2,farm\n3,cat,,pet\n4,cow,4,farm\n"


@pytest.fixture
def tallyml(capfd, tmp_path, monkeypatch):
    """Runs a command in a folder with pets.csv. Returns stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    Path("pets.csv").write_text(PETS)

    def command(*arguments, status=0):
        capfd.readouterr()
        assert run([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return command


def test_inspect(tallyml):
    found = json.loads(tallyml("inspect", "pets.csv", "--json").out)
    assert (found["rows"], found["classes"]) == (4, {"farm": 2, "pet": 2})
    assert [(column["name"], column["kind"], column["missing"]) for column in found["columns"]] == [
        ("id", "numeric", 0),
        ("kind", "categorical", 0),
        ("legs", "numeric", 1),
        ("y", "categorical", 0),
    ]
    assert "3 values: 'cat', 'cow', 'hen'" in tallyml("inspect", "pets.csv").out


def test_inspect_points_out_codes_and_not_amounts(tallyml):
    rows = range(600)
    pl.DataFrame(
        {"course": [[33, 171, 9003, 9254][i % 4] for i in rows], "age": [18 + i % 40 for i in rows], "y": "a"}
    ).write_csv("t.csv")
    columns = json.loads(tallyml("inspect", "t.csv", "--json").out)["columns"]
    assert [column["name"] for column in columns if column.get("looks_like_codes")] == ["course"]


def test_train_show_and_predict(tallyml):
    out, err = tallyml("train", "pets.csv", "--model", "mrid4", "--ignore", "id", "-o", "m.tally")
    assert "The target is the last column, 'y'" in err
    tree = "kind = cat: pet (100% of 2)\nkind in {cow, hen}: farm (100% of 2)\n"
    assert "4 rows" in out
    assert out.endswith(tree)
    assert tallyml("show", "m.tally").out == tree
    assert "kind = hen: farm (100% of 1)\n" in tallyml("show", "m.tally", "--all").out
    assert json.loads(tallyml("show", "m.tally", "--format", "json").out)["nodes"][0]["column"] == "kind"
    assert tallyml("predict", "m.tally", "pets.csv").out == "prediction\npet\nfarm\npet\nfarm\n"
    Path("new.csv").write_text("Legs,KIND,id\n4,Cat,007\n0,eel,8\n")
    out, err = tallyml("predict", "m.tally", "new.csv", "--proba", "--keep", "id")
    assert out == "id,prediction,p_farm,p_pet\n007,pet,0.25,0.75\n8,farm,0.5,0.5\n"
    assert "1 in 'kind'" in err
    Path("none.csv").write_text("kind,legs\n")
    assert tallyml("predict", "m.tally", "none.csv").out == "prediction\n"


def test_flags_are_the_estimators_parameters(tallyml):
    flags = [
        "--criterion",
        "gini",
        "--max-depth",
        1,
        "--class-weight",
        "pet=3",
        "--categorical",
        "le*",
        "--columns",
        "legs,id",
    ]
    found = json.loads(tallyml("train", "pets.csv", "--model", "mrid4", "--target", "Y", "--json", *flags).out)
    model = tm.MRID4Classifier(
        criterion="gini", max_depth=1, class_weight={"pet": 3}, categorical=["legs"], columns=["legs", "id"]
    )
    assert found["fingerprint"] == model.fit("pets.csv", "y").fingerprint_
    assert (found["rows"], found["leaves"], found["nodes"]) == (4, model.get_n_leaves(), model.get_n_leaves() + 1)
    assert found["passes"] >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere.csv", "nowhere.csv"),
        ("train pets.csv --target knid", "Did you mean 'kind'"),
        ("train empty.csv", "no rows"),
        ("train prices.csv", "continuous numbers"),
        ("train pets.csv --model forest", "Choose one of"),
        ("train pets.csv --max-depth -1", "max_depth must be"),
        ("train pets.csv --purity 1", "no parameter of tree"),
        ("train pets.csv --model bagging --max-features half", "max_features must be"),
        ("predict m.tally pets.csv --top 3", "need --positive"),
        ("train pets.csv --memory plenty", "such as '2GB'"),
        ("train pets.csv --class-weight heavy", "CLASS=WEIGHT"),
        ("train pets.csv -o pets.csv", "would replace an input"),
        ("train pets.csv -o nowhere/m.tally", "folder does not exist"),
        ("predict pets.csv pets.csv", "not a tallyml model file"),
        ("train pets.csv -o s3://bucket/m.tally", "local files only"),
        ("show nowhere.tally", "Cannot read the model"),
    ],
)
def test_bad_input_gets_a_message_and_a_failing_status(tallyml, arguments, message):
    Path("empty.csv").write_text("x,y\n")
    Path("prices.csv").write_text("x,y\n1,0.5\n2,1.5\n")
    out, err = tallyml(*arguments.split(), status=1)
    assert (out, Path("pets.csv").read_text()) == ("", PETS)
    assert message in err


def test_missing_names_gaps_and_c45s_rule_for_them(tallyml):
    Path("t.csv").write_text("x,y\n" + "1,a\nunknown,b\n" * 5)
    for model in (["mrid4"], ["c45", "--missing", "branch"]):
        assert "x is missing: b" in tallyml("train", "t.csv", "--missing", "unknown", "--model", *model).out
    assert not set(vars(LearnerFlags())) & set(vars(Reading()))


def test_bagging_passes_the_other_flags_to_its_trees(tallyml):
    flags = ["--model", "bagging", "--n-estimators", 3, "--max-features", 0.5, "--no-prune", "--min-samples-leaf", 1]
    found = json.loads(tallyml("train", "pets.csv", *flags, "--json", "-o", "m.tally").out)
    inner = tm.C45Classifier(prune=False, min_samples_leaf=1)
    model = tm.BaggedTreesClassifier(estimator=inner, n_estimators=3, max_features=0.5).fit("pets.csv", "y")
    assert (found["fingerprint"], found["trees"], found["oob_score"]) == (model.fingerprint_, 3, model.oob_score_)
    assert repr(tm.load("m.tally")) == repr(model)
    assert "Tree 3 of 3" in tallyml("show", "m.tally").out


def test_a_tree_that_predicts_few_of_many_classes_points_to_other_models(tallyml):
    pl.DataFrame({"x": range(60), "y": [f"class {i // 2}" for i in range(60)]}).write_csv("t.csv")
    err = tallyml("train", "t.csv", "--columns", "x", "--max-depth", 1).err
    assert "This tree predicts only 2 of the 30 classes." in err
    assert "No leaf predicts" not in err


def test_a_class_that_is_never_predicted_is_reported_and_can_be_ranked(tallyml):
    rows = range(4000)
    frame = pl.DataFrame(
        {
            "x": [i % 4 for i in rows],
            "z": [i % 7 for i in rows],
            "y": ["rare" if i % 20 == 3 else "common" for i in rows],
        }
    )
    frame.write_csv("t.csv")
    err = tallyml("train", "t.csv", "-o", "m.tally").err
    assert "No leaf predicts 'rare'" in err
    assert "'x' carries 100% of this tree. Is it known at the time of prediction?" in err
    top = pl.read_csv(
        io.StringIO(tallyml("predict", "m.tally", "t.csv", "--positive", "rare", "--top", 3, "--memory", "1MB").out)
    )
    assert top.rows() == [(row, "common", 201 / 1002) for row in (4, 8, 12)]
    called = pl.read_csv(
        io.StringIO(tallyml("predict", "m.tally", "t.csv", "--positive", "rare", "--threshold", 0.2).out)
    )
    assert ((called["prediction"] == "rare") == (frame["x"] == 3)).all()
    assert "no class 'odd'" in tallyml("predict", "m.tally", "t.csv", "--positive", "odd", status=1).err


def test_show_cuts_a_large_tree_and_says_how_to_see_the_rest(tallyml):
    pl.DataFrame({"x": range(300), "y": [i % 2 for i in range(300)]}).write_csv("t.csv")
    tallyml("train", "t.csv", "--model", "mrid4", "--purity", 1, "-o", "m.tally")
    lines = tallyml("show", "m.tally").out.splitlines()
    assert len(lines) == 202
    assert "--all" in lines[-1]
    assert [len(tallyml("show", "m.tally", *flags).out.splitlines()) for flags in (["--all"], ["--max-depth", 2])] == [
        598,
        4,
    ]


def test_text_from_the_data_cannot_steer_the_terminal(tallyml):
    pl.DataFrame({"a\x1b[2J": ["[red]x", "y\nz"], "y": ["<b>", "\x07"]}).write_parquet("t.parquet")
    for arguments in (["inspect"], ["train", "--model", "mrid4"]):
        out = tallyml(*arguments, "t.parquet").out
        assert "a\\x1b[2J" in out
        assert "[red]x" in out
        assert not {"\x1b", "\x07"} & set(out)


def test_help_loads_no_heavy_library():
    script = "import sys; from tallyml.cli.main import run; run(['train', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "--max-depth" in loaded
    assert not {"numba", "polars", "sklearn"} & set(loaded)


def test_long_work_draws_a_bar_on_a_terminal(tallyml):
    ours, theirs = pty.openpty()
    script = (
        "from tallyml.cli import console, main; console.QUIET_SECONDS = 0; main.run(['train', 'pets.csv', '--json'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    assert json.loads(done.stdout)["rows"] == 4
    assert b"Reading" in os.read(ours, 2**16)


@pytest.mark.skipif(not TABLES.exists(), reason="needs the public data")
def test_a_real_table_from_file_to_predictions(tallyml):
    path = TABLES / "student-dropout/data.csv"
    tallyml("train", path, "--target", "Target", "--model", "mrid4", "--purity", 1, "-o", "m.tally")
    found = pl.read_csv(io.StringIO(tallyml("predict", "m.tally", path, "--keep", "Target").out))
    assert len(found) == 4424
    assert (found["prediction"] == found["Target"]).all()


def test_a_word_among_numbers_in_a_row_without_a_class_changes_no_c45_tree(tallyml):
    lines = ["x,z,y", *(f"{i}.25,{i % 3},{'ab'[i >= 30]}" for i in range(60))]
    found = []
    for extra in [], ["unknown,1,"]:
        Path("t.csv").write_text("\n".join([*lines[:20], *extra, *lines[20:]]))
        found.append(json.loads(tallyml("train", "t.csv", "--model", "c45", "--json").out)["fingerprint"])
    assert found[0] == found[1]
