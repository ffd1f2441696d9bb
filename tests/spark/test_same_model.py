"""One model, whatever runs it."""

import polars as pl
import pytest

import tallyml as tm
from tallyml.base import progress
from tallyml.engines.spark import engine
from tallyml.models.registry import LEARNERS, SINGLE_LABEL
from tests.spark.tables import customers, has_caches, skewed, to_spark, tree
from tests.trees.tables import tuned

TABLE = customers()


@pytest.fixture(scope="module")
def expected():
    return tree().fit(TABLE, "y").fingerprint_


@pytest.mark.parametrize("name", SINGLE_LABEL)
def test_every_learner_fits_what_it_fits_in_memory(spark, name):
    estimator = getattr(tm, LEARNERS[name].class_name)
    table = customers(400)
    here, there = estimator().fit(table, "y"), estimator().fit(to_spark(spark, table), "y")
    if name == "bayes":  # Gaussian moments are sums of floats, whose last bits follow the partitions.
        assert there.predict_proba(table) == pytest.approx(here.predict_proba(table), rel=1e-10)
    else:
        assert there.fingerprint_ == here.fingerprint_


def test_level_by_level_in_memory_out_of_core_and_on_spark(spark, tmp_path):
    table = customers(40_000)
    for number, part in enumerate(table.iter_slices(15_000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    sources = [tmp_path, tm.read_table(tmp_path, spark=spark), spark.read.parquet(str(tmp_path))]
    models = [tree(memory_limit="2MB", max_depth=3).fit(source, "y") for source in sources]
    assert {model.fingerprint_ for model in models} == {tree(max_depth=3).fit(table, "y").fingerprint_}
    assert all(model._fitted.passes > 5 for model in models)


@pytest.mark.parametrize(
    "model",
    [
        tm.C45Classifier(max_depth=5, prune=False),
        tm.BaggedTreesClassifier(estimator=tree(max_depth=6), n_estimators=1, max_features=2),
    ],
)
def test_nodes_that_tasks_finish_on_their_own_disks(local, model, tmp_path, monkeypatch):
    calls, regroup = [], engine.SparkBlocks.regroup_on_disk
    monkeypatch.setattr(engine.SparkBlocks, "regroup_on_disk", lambda *own: calls.append(1) or regroup(*own))
    (table := customers(140_000)).write_parquet(path := tmp_path / "all.parquet", row_group_size=35_000)
    expected = model.fit(table, "y").fingerprint_
    assert model.set_params(memory_limit="1MB").fit(tm.read_table(path, spark=local), "y").fingerprint_ == expected
    assert calls


@pytest.mark.parametrize("partitions", [1, 2, 7, 64])
def test_partitions_change_nothing(local, expected, partitions):
    frame = to_spark(local, TABLE)
    assert tree().fit(frame.repartition(partitions), "y").fingerprint_ == expected
    with tuned(task_rows=2500):
        assert tree().fit(skewed(frame, partitions), "y").fingerprint_ == expected


def test_empty_partitions_and_nothing_to_split_on(local):
    frame = to_spark(local, pl.DataFrame({"x": [5, 5, 5], "y": ["a", "b", "b"]})).repartition(8)
    model = tree(purity=1, smoothing=0).fit(frame, "y")
    assert model.get_n_leaves() == 1
    assert model.predict_proba(pl.DataFrame({"x": [5]}))[0] == pytest.approx([1 / 3, 2 / 3])


OFF = {"subtraction": False, "two_levels": False, "drop_rows": False, "sparse_counts": False}
WAYS = {"none": OFF, **{name: OFF | {name: True} for name in OFF}, "all": dict.fromkeys(OFF, True)}
WAYS["few bins and finer parts"] = {"most_bins": 4, "fetch_rows": 100}


@pytest.mark.parametrize("way", WAYS)
def test_optimisations_change_nothing(local, expected, way):
    with tuned(task_rows=700, **WAYS[way]):
        assert tree().fit(to_spark(local, TABLE), "y").fingerprint_ == expected
    assert not has_caches(local)


def test_the_whole_tree_can_grow_level_by_level(local):
    with tuned(task_rows=1):
        assert (
            tree(max_depth=2).fit(to_spark(local, TABLE), "y").fingerprint_
            == tree(max_depth=2).fit(TABLE, "y").fingerprint_
        )


def test_weights(local):
    table = TABLE.with_columns(w=pl.col("noise").abs())
    here = tree(class_weight="balanced").fit(table, "y", sample_weight="w")
    with tuned(task_rows=2500):
        there = tree(class_weight="balanced").fit(to_spark(local, table), "y", sample_weight="w")
    assert there.fingerprint_ == here.fingerprint_


def test_executors_read_text_files(spark, tmp_path):
    TABLE.write_csv(path := tmp_path / "customers.csv")
    here, table = tree().fit(path, "y"), tm.read_table(path, spark=spark)
    there = tree().fit(table, "y")
    assert there.fingerprint_ == here.fingerprint_
    assert there.predict(table).tolist() == here.predict(path).tolist()


def test_a_task_fails_in_every_pass(local, expected, monkeypatch, tmp_path):
    mapped = engine.mapped

    def failing_once(frame, work, schema):
        def failing(batches):
            from pyspark import TaskContext

            yield from work(batches)
            task = TaskContext.get()
            if task.partitionId() == 0 and task.attemptNumber() == 0:
                (tmp_path / str(task.stageId())).touch()
                raise OSError("failed on purpose, with its output written")

        return mapped(frame, failing, schema)

    monkeypatch.setattr(engine, "mapped", failing_once)
    with tuned(task_rows=2500):
        model = tree().fit(to_spark(local, TABLE), "y")
    assert model.fingerprint_ == expected
    assert len(list(tmp_path.iterdir())) >= model._fitted.passes


def test_an_executor_is_killed_mid_fit(connect, server, expected):
    killed = []

    def kill(activity, *_):
        if activity == "Growing level 2" and not killed:
            killed.append(server.executors()[0])
            killed[0].kill()

    token = progress.listener.set(kill)
    try:
        with tuned(task_rows=1000):
            model = tree().fit(to_spark(connect, TABLE).repartition(4), "y")
    finally:
        progress.listener.reset(token)
    assert killed
    assert killed[0] not in server.executors()
    assert model.fingerprint_ == expected


@pytest.mark.parametrize(
    "model",
    [
        tm.TreeClassifier(max_depth=3),
        tm.C45Classifier(max_depth=3, columns=["plan", "spend"]),
        tm.BaggedTreesClassifier(estimator=tree(max_depth=2), n_estimators=2, max_features=2),
    ],
    ids=["tree", "c45", "bagging"],
)
def test_the_other_trees_are_the_same_where_no_task_holds_all_rows(local, model):
    expected = model.fit(TABLE, "y").fingerprint_
    with tuned(task_rows=2000):
        assert model.fit(to_spark(local, TABLE), "y").fingerprint_ == expected
    assert not has_caches(local)
