"""Multi-label work gives on Spark what it gives in memory."""

import numpy as np
import polars as pl
import pytest
from pyspark.ml.evaluation import MultilabelClassificationEvaluator
from pyspark.sql import functions as sql

import tallyml as tm
import tallyml.spark
from tallyml.multilabel import mldqm
from tests.multilabel import naive
from tests.spark.tables import to_spark

X, Y = naive.mixed(0, 120)
Y = Y[:, :2]
COLUMNS, LABELS = naive.as_columns(X, Y)
TABLE = pl.DataFrame(COLUMNS)


def test_exact_is_the_double_loop(spark, monkeypatch):
    monkeypatch.setattr(mldqm, "MOST_BAND_ROWS", 50)
    assert tm.mldqm(to_spark(spark, TABLE), LABELS).value == pytest.approx(naive.mldqm(X, Y), rel=1e-10)


def test_quality(local):
    there, here = tm.quality(to_spark(local, TABLE), LABELS), tm.quality(TABLE, LABELS)
    assert (there.suspects, there.learnability.skill) == (here.suspects, here.learnability.skill)
    assert there.statistics.scumble == pytest.approx(here.statistics.scumble, rel=1e-10)


def test_the_other_methods_from_files(local, tmp_path):
    for number, part in enumerate(TABLE.with_columns(pl.col("size") * 10).iter_slices(50)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    sampled = {"method": "sampled", "precision": 0.01, "feature_similarity": "gower", "label_similarity": "jaccard"}
    for options in (sampled, {"method": "dimsum", "threshold": 1}):
        there = tm.mldqm(tm.read_table(tmp_path, spark=local), LABELS, **options)
        assert there.value == pytest.approx(tm.mldqm(tmp_path, LABELS, **options).value, rel=1e-10)


def test_binary_relevance(local):
    frame, estimator = to_spark(local, TABLE), tm.BinaryRelevanceClassifier(estimator=tm.MRID4Classifier(max_depth=3))
    expected = estimator.fit(TABLE, LABELS).fingerprint_, estimator.predict(TABLE).tolist()
    rows = estimator.fit(frame, LABELS).predict(frame).select("is_y0", "is_y1").collect()
    assert (estimator.fingerprint_, list(map(list, rows))) == expected


def test_mlknn_as_a_stage(local):
    frame, here = to_spark(local, TABLE), tm.MLkNNClassifier(n_neighbors=3).fit(TABLE, LABELS)
    model = tallyml.spark.MLkNNClassifier(labelCols=LABELS, n_neighbors=3).fit(frame)
    assert (model.fingerprint, model.classes) == (here.fingerprint_, LABELS)
    truth = sql.array_compact(sql.array(*(sql.when(frame[name] == 1, float(i)) for i, name in enumerate(LABELS))))
    result = model.transform(frame.withColumn("label", truth)).cache()
    assert np.array([row.probability for row in result.collect()]) == pytest.approx(here.predict_proba(TABLE))
    accuracy = MultilabelClassificationEvaluator(metricName="subsetAccuracy").evaluate(result)
    assert accuracy == pytest.approx(here.score(TABLE, LABELS))
    result.unpersist()
