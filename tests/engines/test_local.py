"""Beyond memory on one machine: the same model, and nothing left behind."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array

from tallyml import MRID4Classifier, TallyError
from tallyml.engines.local import LocalEngine
from tallyml.engines.resources import parse_memory, thread_count
from tallyml.engines.spill import SpillFile
from tallyml.estimators.classifiers import ESTIMATORS
from tests.trees.tables import frame_of, random_table, tuned

FORCED = [
    {},
    {"two_levels": True, "drop_rows": True, "sparse_counts": True},
    {"two_levels": False, "drop_rows": False, "sparse_counts": False, "subtraction": False},
    {"task_rows": 300, "fetch_rows": 20, "most_bins": 8},
]


@pytest.fixture
def spills(monkeypatch):
    """Each spill file, once for every block written to it."""
    written, write = [], SpillFile.write
    monkeypatch.setattr(SpillFile, "write", lambda self, value: written.append(self) or write(self, value))
    return written


@pytest.fixture
def parquet(tmp_path):
    random = np.random.default_rng(0)
    x, colour = random.normal(size=60_000), random.choice(list("rgb"), 60_000)
    y = (x + (colour == "r") + random.normal(size=len(x)) > 0.5) * 1
    frame_of([x, colour, np.where(x > 1, np.nan, random.random(len(x))), y]).write_parquet(
        tmp_path / "t.parquet", row_group_size=3000
    )
    return tmp_path / "t.parquet"


@pytest.mark.parametrize("seed", range(12))
def test_spilled_blocks_give_the_same_tree(seed, spills):
    columns, y, weights = random_table(seed, most_rows=10_000)
    frame, y, weights = frame_of([column * 8 for column in columns]), y * 8, weights and weights * 8
    model = MRID4Classifier(
        criterion=["entropy", "gain_ratio", "gini"][seed % 3], max_depth=3 + seed % 2, min_samples_leaf=200
    )
    expected = model.fit(frame, y, sample_weight=weights).fingerprint_
    assert not spills
    for forced in FORCED:
        with tuned(**forced):
            assert model.set_params(memory_limit="1MB").fit(frame, y, sample_weight=weights).fingerprint_ == expected
    assert spills


def test_spilled_sparse_blocks_give_the_same_tree(spills):
    columns, y, _ = random_table(5, most_rows=10_000, numeric_only=True)
    X = csr_array(np.tile(np.array(columns, float).T, (8, 1)))
    expected = MRID4Classifier(max_depth=6).fit(X, y * 8).fingerprint_
    for forced in FORCED:
        with tuned(**forced):
            assert MRID4Classifier(max_depth=6, memory_limit="1MB").fit(X, y * 8).fingerprint_ == expected
    assert spills


@pytest.mark.parametrize("estimator", ESTIMATORS.values())
def test_every_learner_predicts_the_same_from_a_file_under_a_memory_limit(estimator, parquet):
    params = {"max_depth": 4} if "max_depth" in estimator().get_params() else {}
    if "estimator" in estimator().get_params():
        params = {"estimator": MRID4Classifier(max_depth=3), "n_estimators": 3}
    queries = {"x0": np.linspace(-2, 2, 50), "x1": list("rg") * 25, "x2": [0.5, None] * 25}
    expected = estimator(**params).fit(parquet, "x3").predict_proba(queries)
    limited = estimator(**params, memory_limit="2MB").fit(parquet, "x3")
    assert limited.score(queries | {"x3": [1] * 50}, "x3") == limited.predict(queries).mean()
    assert limited.predict_proba(queries) == pytest.approx(expected, rel=1e-10)


def test_two_levels_a_pass_save_passes():
    X = np.random.default_rng(0).integers(0, 2, (20_000, 6))
    model = MRID4Classifier(categorical=range(6))
    passes = {}
    for two_levels in (False, True):
        with tuned(two_levels=two_levels, task_rows=100):
            passes[two_levels] = model.fit(X, X.sum(axis=1) % 2)._fitted.passes
        assert model.get_n_leaves() == 64
    assert passes[False] - passes[True] == 3


def test_skewed_weights_cannot_make_a_node_fetch_more_than_it_expects():
    x = np.random.default_rng(0).random((60_000, 1))
    y, weights = x[:, 0] > 0.5, np.where(abs(x[:, 0] - 0.5) < 0.3, 1e-4, 1.5)
    with tuned(most_bins=5, task_rows=1000):
        assert MRID4Classifier().fit(x, y, sample_weight=weights).get_n_leaves() == 2


@pytest.mark.parametrize("fault", [None, RuntimeError, KeyboardInterrupt])
def test_no_spill_file_or_thread_outlives_a_job(fault, parquet, spills, monkeypatch, tmp_path):
    def graft(*_):
        raise fault

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if fault:
        monkeypatch.setattr("tallyml.trees.growth.grow.graft", graft)
    raised = None
    try:
        MRID4Classifier(max_depth=5, memory_limit="1MB").fit(parquet, "x3")
    except (RuntimeError, KeyboardInterrupt) as error:
        raised = error  # Kept, with every frame that it passed through.
    assert isinstance(raised, fault or type(None))
    assert spills
    assert all(spill._file is None for spill in spills)
    assert list(tmp_path.iterdir()) == [parquet]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tallyml")]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_a_clear_error(parquet, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(TallyError, match=r"No space left.*TMPDIR"):
        MRID4Classifier(memory_limit="1MB").fit(parquet, "x3")


def test_ctrl_c_ends_the_command_quietly(parquet, tmp_path):
    script = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has background jobs ignore it.
from tallyml.base.progress import stop_if_abandoned
from tallyml.cli.main import main
from tallyml.engines.spill import SpillFile
def endless(*_):
    print("spilling", flush=True)
    for _ in range(6000):
        stop_if_abandoned()
        time.sleep(0.01)
SpillFile.write = endless
main()
"""
    arguments = ["train", parquet, "--target", "x3", "--memory", "1MB", "-o", tmp_path / "model"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.read(8) == b"spilling"
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert list(tmp_path.iterdir()) == [parquet]


def test_blocks_keep_their_order_and_a_cache_computes_each_once():
    made = []

    def make(number):
        time.sleep(0.001 * (number % 3))
        made.append(number)
        return np.full(20_000, number)

    with LocalEngine(2, parse_memory("1MB")) as engine:
        blocks = engine.read([range(4), range(0), range(4, 9)], list).map(make).cache()
        assert blocks.reduce(np.max, max, "") == 8
        assert not blocks.resident
        assert [block[0] for block in blocks.stream("")] == sorted(made) == list(range(9))
        groups = blocks.regroup(lambda block: [(block[0] % 2, block[0])], lambda key, pieces: (key, sum(pieces)), "")
        assert dict(groups) == {0: 20, 1: 16}


def test_sizes_and_thread_counts():
    assert [parse_memory(size) for size in ("512MB", "1.5 gib", "2G", 2**20)] == [2**29, 3 * 2**29, 2**31, 2**20]
    assert thread_count(None) == thread_count(-1) >= thread_count(-2) >= thread_count(-1000) == 1
    assert 2**26 <= LocalEngine().memory < psutil.virtual_memory().total
