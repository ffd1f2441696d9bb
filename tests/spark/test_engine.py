import operator
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark import cloudpickle
from pyspark.errors import PySparkException

from tallyml import TallyError
from tallyml.engines.spark import resources, tasks
from tallyml.engines.spark.cells import CELL_BYTES
from tallyml.engines.spark.engine import SparkEngine
from tests.spark.tables import customers, has_caches, to_spark, tree
from tests.trees.tables import tuned

MB = 2**20


def test_operations_keep_order_and_cut_large_blocks(spark):
    size = CELL_BYTES // 3  # Of int64, so that a block takes three cells.
    with SparkEngine(spark) as engine:
        blocks = engine.hold(range(5)).map(lambda number: np.arange(size) + number).cache()
        total = blocks.reduce(lambda block: block, operator.add, "")
        assert (total == 5 * np.arange(size) + 10).all()
        assert [(block[0], len(block)) for block in blocks.stream("")] == [(number, size) for number in range(5)]
        assert blocks.gather(lambda every: sorted(block[0] for block in every), "") == [0, 1, 2, 3, 4]
        groups = blocks.regroup(
            lambda b: [(int(b[0]) % 2, b)], lambda key, own: (key, sorted(b[-1] - size for b in own)), ""
        )
        assert dict(groups) == {0: [-1, 1, 3], 1: [0, 2]}
        assert engine.hold([]).reduce(len, operator.add, "") is None
        assert engine.passes == 5


def test_many_totals_merge_on_the_executors(local):
    driver = os.getpid()

    def merge(a, b):
        return a[0] + b[0], a[1] + b[1] + (os.getpid() == driver)

    with SparkEngine(local) as engine:
        total, merges_on_driver = engine.hold(range(200)).reduce(lambda number: (number, 0), merge, "")
    assert total == sum(range(200))
    assert merges_on_driver == 0  # Of 25 partitions.


def test_a_frame_is_read_once(spark, tmp_path):
    def noting(batches):
        (tmp_path / os.urandom(8).hex()).touch()
        yield from batches

    frame = to_spark(spark, customers(500)).coalesce(1)
    with tuned(task_rows=400):
        tree().fit(frame.mapInArrow(noting, frame.schema), "y")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_cluster_may_refuse_to_cache(local, monkeypatch):
    def refuse(*_):
        raise PySparkException("PERSIST TABLE is not supported on serverless compute")

    table = customers(500)
    frame = to_spark(local, table)
    monkeypatch.setattr(type(frame), "persist", refuse)
    with tuned(task_rows=200, drop_rows=True):
        assert tree().fit(frame, "y").fingerprint_ == tree().fit(table, "y").fingerprint_


def test_a_tasks_error_arrives_as_it_was_and_caches_are_released(spark, monkeypatch):
    message = 'Column "é\\n" is wrong.\nMend it.'

    def fail(_):
        raise TallyError(message)

    kept, kind = [], type(spark.range(1))
    persist = kind.persist
    monkeypatch.setattr(kind, "persist", lambda frame, level: kept.append(frame) or persist(frame, level))

    def job():
        with SparkEngine(spark) as engine:
            blocks = engine.hold([np.int64(1), np.int64(2)]).cache()
            assert blocks.reduce(int, operator.add, "") == 3
            assert kept[0].storageLevel.useDisk
            list(blocks.map(fail).stream(""))

    with pytest.raises(TallyError) as caught:
        job()
    assert str(caught.value) == message
    assert not any(frame.storageLevel.useDisk for frame in kept)


def test_a_fit_that_fails_leaves_no_cache(local):
    with pytest.raises(TallyError, match="Row weights must be finite and not negative"):
        tree().fit(to_spark(local, customers(100)), "y", sample_weight="noise")
    with pytest.raises(TallyError, match="continuous numbers"):
        tree().fit(to_spark(local, customers(100)), "noise")
    assert not has_caches(local)


def test_another_version_on_the_executors(local, monkeypatch):
    monkeypatch.setattr(tasks, "__version__", "99.0")
    with pytest.raises(TallyError, match=r"executors have tallyml .*the driver 99.0. Install tallyml\[spark\]==99.0"):
        SparkEngine(local)


def test_no_tallyml_on_the_executors():
    task = tasks.mapped(SimpleNamespace(mapInArrow=lambda task, _: task), iter, "")
    worker = "import pickle, sys; sys.modules['tallyml'] = None; list(pickle.load(sys.stdin.buffer)([]))"
    done = subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(task), capture_output=True)
    with pytest.raises(TallyError, match=r"executors cannot import tallyml\. Install"), tasks.own_errors():
        raise RuntimeError(done.stderr.decode())


@pytest.mark.parametrize(
    ("settings", "megabytes"),
    [
        ({}, 512),
        ({"master": "local[4]"}, 875),
        ({"master": "yarn"}, 192),
        ({"master": "yarn", "executor.memory": "40g", "executor.cores": "4"}, 512),
        ({"master": "yarn", "executor.memoryOverhead": "4096", "executor.cores": "4", "task.cpus": "2"}, 1024),
        ({"master": "k8s://x", "executor.memory": "10g", "kubernetes.memoryOverheadFactor": "0.4"}, 2048),
        ({"master": "spark://x", "executor.pyspark.memory": "8GB"}, 512),
        ({"master": "spark://x"}, 64),
    ],
)
def test_task_memory_follows_the_settings(settings, megabytes):
    found = resources.Probe(workers=4, cores=8, free_memory=10_000 * MB)
    assert resources.task_memory(lambda name: settings.get(name.removeprefix("spark.")), found) == megabytes * MB


def test_resources_of_real_sessions(local):
    assert (SparkEngine(local).workers, SparkEngine(local, 100 * MB).task_memory) == (2, 100 * MB)
    with pytest.raises(TallyError, match="spark must be a SparkSession, not 'yarn'"):
        SparkEngine("yarn")


def test_a_task_on_a_cluster_keeps_to_its_core(connect):
    engine = SparkEngine(connect)
    assert (engine.workers, engine.lone_threads) == (2, 1)
    assert engine.task_memory <= 192 * MB
