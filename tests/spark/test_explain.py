"""Explanations and call lists on Spark are those in memory."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallyml as tm
from tests.spark.tables import customers, to_spark

TABLE = customers(12_000)
QUERIES = TABLE.tail(200).with_columns(number=np.arange(200))
BAGGING = tm.BaggedTreesClassifier(n_estimators=2, estimator=tm.C45Classifier(max_depth=3))


def assert_same(frame, expected):
    assert_frame_equal(pl.from_arrow(frame.toArrow()).sort("number").select(expected.columns), expected)


@pytest.mark.parametrize(
    "model", [tm.C45Classifier(max_depth=4), BAGGING, tm.NaiveBayesClassifier(), tm.KNNClassifier()]
)
def test_frames_and_files(model, local, tmp_path):
    model.fit(TABLE.head(2_000), "y")
    options = {"positive": model.classes_[0], "threshold": 0.3}
    expected = model.explain(QUERIES, **options)
    assert_same(model.explain(to_spark(local, QUERIES), **options), expected)
    QUERIES.write_parquet(tmp_path / "queries.parquet")
    assert_frame_equal(model.explain(tm.read_table(tmp_path / "queries.parquet", spark=local), **options), expected)


def test_a_call_list_is_a_frame_with_the_best_first(spark):
    model = tm.NaiveBayesClassifier().fit(TABLE, "y")
    found = model.call_list(to_spark(spark, QUERIES), model.classes_[0], top=5).toArrow()
    assert found["number"].to_pylist() == model.call_list(QUERIES, model.classes_[0], top=5)["row"].to_list()


def test_neighbours_that_no_task_holds(local, tmp_path):
    table = customers(24_000).with_columns(y=pl.when(pl.row_index() % 7 > 0, pl.row_index() // 8_000 != 1).then("y"))
    for number, part in enumerate(table.iter_slices(8_000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    linked = tm.KNNClassifier(memory_limit="1MB").fit(tm.read_table(tmp_path, spark=local), "y")
    assert "read from" in linked.export()
    assert_same(linked.explain(to_spark(local, QUERIES)), tm.KNNClassifier().fit(table, "y").explain(QUERIES))
