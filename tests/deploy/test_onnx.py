"""The exported graph, run in onnxruntime, gives predict's answer to the last bit."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest

import tallyml as tm
from tallyml.data.vocabulary import spell
from tests.deploy.cases import TREES, a_threshold, case, expected, rules_of, shaped


def fed(column, kind):
    if kind == "tensor(string)":
        return np.array(["" if v is None or v != v else spell(v) for v in column.to_pylist()], object)
    if kind == "tensor(int64)":
        return column.cast(pa.int64()).fill_null(-(2**63)).to_numpy()
    return column.cast(pa.float64()).to_numpy()


def check(estimator, table, **options):
    graph, settings = estimator.export("onnx", **options), onnxruntime.SessionOptions()
    onnx.checker.check_model(graph, full_check=True)
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    feed = {own.name: fed(table[own.name], own.type) for own in session.get_inputs()}
    wanted = expected(estimator, table, **options)
    for rows in (len(table), 1, 0):
        labels, shares, *rule = session.run(None, {name: values[:rows] for name, values in feed.items()})
        assert repr(labels.tolist()) == repr(wanted["prediction"].to_list()[:rows])
        np.testing.assert_array_equal(shares, wanted[:rows, 1:].to_numpy())
        assert not rule or rule[0].tolist() == rules_of(estimator, table)[:rows]


@pytest.mark.parametrize("learner", TREES)
def test_every_row_gets_the_answer_of_predict(learner):
    first = TREES.index(learner)
    for seed in range(first, first + 3):
        estimator, table = case(learner, seed)
        check(estimator, table, **(a_threshold(estimator, table) if seed % 2 else {}))


@pytest.mark.parametrize("sharing", [False, True])
@pytest.mark.parametrize(("splits", "shape"), [(0, "chain"), (1500, "chain"), (300, "random")])
def test_trees_of_any_shape(splits, shape, sharing):
    check(*shaped(splits, shape, sharing))


def test_names_and_values_stay_text():
    categories = ["1", "02", "0.5", "a.*|(", "a\0b", "9007199254740993", "9007199254740992", "\\Q"]
    texts = [*categories, "1.0", " 01", "+2", ".50", "TRUE", "A\0B", "A.*|( ", "ab", "\\q", "9e999", "?"]
    for name in ("prediction", "v0", "a\n'b"):
        check(tm.MRID4Classifier(purity=1).fit(pa.table({name: categories}), list("abcdefgh")), pa.table({name: texts}))


def test_values_that_mark_a_gap(tmp_path):
    (tmp_path / "rows.csv").write_text("n,c,y\n" + "1,u,a\n9,u,b\n-99,u,c\n1,v,d\n1,none,e\n" * 3)
    estimator = tm.MRID4Classifier(purity=1).fit(tm.read_table(tmp_path / "rows.csv", missing=["-99", "none"]), "y")
    check(estimator, pa.table({"n": [1, -99, 9, 1, 1], "c": ["u", "u", "u", " none", "NONE"]}))


def test_without_onnx_the_message_names_the_extra():
    program = "import sys; sys.modules['onnx'] = None; import tallyml.export.onnx"
    assert (
        "pip install 'tallyml[onnx]'"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
