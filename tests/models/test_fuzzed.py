"""Sound checksums over unsound models: what `fuzz/model_file.py` has found, and a short run of its edits."""

import copy
import subprocess
import sys
from functools import cache, reduce
from operator import getitem

import pytest

from fuzz.model_file import ROWS, SAMPLES, packed, unpacked
from tallyml import KNNClassifier, MRID4Classifier, TallyError
from tallyml.engines.base import Engine
from tallyml.models import file

INF, NAN = float("inf"), float("nan")


@cache
def sample(learner):
    return unpacked((SAMPLES / f"format-1-{learner}.tally").read_bytes())


@pytest.mark.parametrize(
    ("learner", "path", "value"),
    [
        ("knn", "schema.classes", "x1"),
        ("tree", "schema.classes", ["a", "a", "a"]),
        ("tree", "schema.classes", [NAN, 1.0, 2.0]),
        ("tree", "schema.classes", ["a", "b", "\ud800"]),
        ("mrid4", "schema.target", -INF),
        ("bayes", "schema.columns.3.wide_integer", "numeric"),
        ("tree", "schema.columns.4.wide_integer", 2**63 - 1),
        ("bagging", "values.oob_score", NAN),
        ("tree", "options.class_weight", [0]),
        ("tree", "options.columns", 3),
        ("tree", "rows", -1),
        ("tree", "arrays", [{"name": "column", "type": "<i4", "shape": [10**4000] * 100}]),
        ("tree", "arrays", [{"name": "column", "type": "<i4", "shape": [2**40, 0]}]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_unsound_header_is_refused(learner, path, value):
    header, arrays = copy.deepcopy(sample(learner))
    *owners, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    assert file.from_bytes(packed(header, arrays), "model")
    reduce(getitem, owners, header)[last] = value
    with pytest.raises(TallyError, match="is damaged"):
        file.from_bytes(packed(header, arrays), "model")


def test_random_edits_are_refused_or_harmless_with_every_index_checked():
    script = """
import random, warnings
from fuzz.model_file import check_indexes, damaged, sound_models, use
warnings.simplefilter("ignore")
check_indexes()
models, draw = sound_models(), random.Random(0).randbytes
print(sum(use(*damaged(models, draw(16))) for _ in range(300)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=SAMPLES.parents[2], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert 20 < int(done.stdout) < 150


@pytest.mark.parametrize(
    ("key", "value"),
    [("columns", 0), ("weight", 3), ("source", {}), ("separator", 0.5), ("encoding", {}), ("format", [])],
)
def test_a_link_to_rows_is_checked(key, value, monkeypatch):
    monkeypatch.setattr(Engine, "side_bytes", 100)
    header, arrays = unpacked(file.to_bytes(KNNClassifier().fit(ROWS, "y")._fitted))
    assert file.from_bytes(packed(header, arrays), "model")
    link = header["values"]["link"]
    (link if key in link else link["reading"])[key] = value
    with pytest.raises(TallyError, match="how to read its rows"):
        file.from_bytes(packed(header, arrays), "model")


def test_class_weights_that_would_vanish_in_a_vote_are_refused():
    header, arrays = copy.deepcopy(sample("knn"))
    arrays["class_weights"][:] = 5e-324
    with pytest.raises(TallyError, match="is damaged"):
        file.from_bytes(packed(header, arrays), "model")


def test_a_name_that_is_not_unicode_is_refused_where_it_cannot_be_written():
    model = MRID4Classifier().fit({"a\ud800": [0, 0, 1, 1]}, [0, 0, 1, 1])
    with pytest.raises(TallyError, match="not valid Unicode"):
        model.export("sql")
