"""The kNN join on Spark gives the votes that it gives in memory."""

import numpy as np
import pytest

import tallyml as tm
from tests.spark.tables import customers, to_spark

TABLE = customers(12_000)
QUERIES = TABLE.tail(300).with_columns(number=np.arange(300))


def test_rows_that_no_task_holds_are_joined_with_the_queries(spark, tmp_path):
    for number, part in enumerate(TABLE.iter_slices(4_000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    held = tm.KNNClassifier(scale="standard").fit(TABLE, "y")
    linked = tm.KNNClassifier(scale="standard", memory_limit="1MB").fit(spark.read.parquet(str(tmp_path)), "y")
    assert linked.fingerprint_ == held.fingerprint_
    scored = linked.predict_proba(to_spark(spark, QUERIES)).toArrow().sort_by("number")
    assert scored["prediction"].to_pylist() == held.predict(QUERIES).tolist()
    assert np.array_equal(scored[f"p_{held.classes_[0]}"], held.predict_proba(QUERIES)[:, 0])
    with pytest.raises(tm.TallyError, match="Write the frame as Parquet"):
        linked.save(tmp_path / "model.tally")


def test_files_on_either_side(local, tmp_path):
    TABLE.write_parquet(tmp_path / "rows.parquet")
    QUERIES.write_parquet(tmp_path / "queries.parquet")
    held, queries = tm.KNNClassifier().fit(TABLE, "y"), tm.read_table(tmp_path / "queries.parquet", spark=local)
    linked = tm.KNNClassifier(memory_limit="1MB").fit(tm.read_table(tmp_path / "rows.parquet", spark=local), "y")
    assert "read from" in linked.export()
    linked.save(tmp_path / "model.tally")
    for model, asked in [(held, queries), (linked, QUERIES), (tm.load(tmp_path / "model.tally"), queries)]:
        assert np.array_equal(model.predict_proba(asked), held.predict_proba(QUERIES))
