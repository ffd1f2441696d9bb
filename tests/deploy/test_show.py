import sys

import onnx
import pyarrow as pa
import pytest

import tallyml as tm
from tallyml.cli.main import run


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = tm.MRID4Classifier().fit(pa.table({"x\x1b[2J": [1, 2, 8, 9]}), ["a", "a", "b", "b"])
    estimator.save("m.tally")
    return estimator


def test_the_format_follows_the_suffix(model, tmp_path):
    flags = [
        "--dialect",
        "sqlite",
        "--table",
        "s.t",
        "--keep",
        "id,name",
        "--positive",
        "b",
        "--threshold",
        "0.2",
        "--plain",
    ]
    assert run(["show", "m.tally", "-o", "m.SQL", *flags]) == run(["show", "m.tally", "-o", "m.onnx"]) == 0
    sql = model.export(
        "sql", dialect="sqlite", table="s.t", keep=["id", "name"], positive="b", threshold=0.2, plain=True
    )
    assert (tmp_path / "m.SQL").read_text() == sql
    assert 'FROM "s"."t" AS data' in sql
    onnx.checker.check_model("m.onnx")
    assert run(["show", "m.tally", "-o", "m.SQL", "--dialect", "oracle"]) != 0
    assert (tmp_path / "m.SQL").read_text() == sql


def test_a_terminal_gets_no_bytes_and_no_control_characters(model, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run(["show", "m.tally", "--format", "onnx"]) != 0
    assert "-o model.onnx" in capsys.readouterr().err
    assert run(["show", "m.tally", "--format", "sql"]) == 0
    assert capsys.readouterr().out == model.export("sql").replace("\x1b", "\\x1b")
