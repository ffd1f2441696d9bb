"""Exact trees on Spark local[2], beside MLlib's binned ones in the same session."""

import atexit
import os
import sys
import tempfile
from functools import cache

import polars as pl
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import SparkSession

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, main

ROWS = 4_000_000
DEPTH = 12
FILES = 4
WARMING_ROWS = 50_000


def exact_tree(data, memory=None):
    return tm.MRID4Classifier(purity=1, max_depth=DEPTH, n_jobs=THREADS, memory_limit=memory).fit(data, "y")


def assembled(frame):
    return VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame)


def mllib_tree(frame, bins):
    return DecisionTreeClassifier(labelCol="y", impurity="entropy", maxDepth=DEPTH, maxBins=bins).fit(assembled(frame))


def session():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"driver.memory": "6g", "log.level": "ERROR", "ui.enabled": "false", "ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.config(map={f"spark.{name}": value for name, value in settings.items()})
    return builder.master(f"local[{THREADS}]").getOrCreate()


@cache
def parquet_files(rows):
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    X, y = workloads.numeric(rows)
    table = pl.DataFrame(X, schema=[f"x{i}" for i in range(X.shape[1])]).with_columns(y=y)
    for number, part in enumerate(table.iter_slices(rows // FILES)):
        part.write_parquet(f"{folder.name}/{number}.parquet", compression="snappy")
    return folder, table


@cache
def setting(rows):
    """A session that has run both sides once, a folder of Parquet files, and their tree's fingerprint in memory."""
    folder, table = parquet_files(rows)
    spark = session()
    some = spark.read.parquet(folder.name).sample(min(1.0, WARMING_ROWS / rows), seed=0)
    mllib_tree(some, 32)
    exact_tree(some, "16MB")
    return spark, folder.name, exact_tree(table).fingerprint_


def compare(run, work, from_paths, memory, bins, target):
    spark, folder, fingerprint = setting(run.size(ROWS))
    ours, model = run.time(
        lambda: exact_tree(tm.read_table(folder, spark=spark) if from_paths else spark.read.parquet(folder), memory)
    )
    assert model.fingerprint_ == fingerprint
    theirs, peer = run.time(lambda: mllib_tree(spark.read.parquet(folder), bins))
    assert peer.depth == DEPTH
    run.report(f"{work} ({model._fitted.passes} passes)", ours, {f"MLlib, {bins} bins": theirs}, target)


@case
def paths(run):
    compare(run, "Spark, exact tree, from Parquet paths", True, None, 32, 2)


@case
def frame(run):
    compare(run, "Spark, exact tree, from a frame", False, None, 256, 2)


@case
def level_wise(run):
    """The table no longer fits a task, as on a cluster."""
    compare(run, "Spark, exact tree, from Parquet paths, 64 MB a task", True, "64MB", 32, None)


@case
def predict(run):
    spark, folder, _ = setting(run.size(ROWS))
    frame = spark.read.parquet(folder)
    some = frame.limit(100_000)
    model, peer = exact_tree(some), mllib_tree(some, 32)

    def accuracy(predicted):
        return predicted.selectExpr("avg(CAST(prediction = y AS DOUBLE))").first()[0]

    theirs, expected = run.time(lambda: accuracy(peer.transform(assembled(frame))), warm=True)
    ours, found = run.time(lambda: accuracy(model.predict(frame)), warm=True)
    assert abs(found - expected) < 0.05
    run.report("Spark, predict for a frame", ours, {"MLlib": theirs}, None)
    ours, rules = run.time(lambda: model.explain(frame).selectExpr("count(DISTINCT rule)").first()[0])
    assert rules == model.get_n_leaves()
    run.report("Spark, explain for a frame", ours, {"MLlib, predictions only": theirs}, None)


@case
def evaluate(run):
    spark, folder, _ = setting(run.size(ROWS))
    frame = spark.read.parquet(f"{folder}/0.parquet")
    peer = DecisionTreeClassifier(labelCol="y", impurity="entropy", maxDepth=6)
    judge = MulticlassClassificationEvaluator(labelCol="y", metricName="accuracy")
    search = CrossValidator(estimator=peer, estimatorParamMaps=[{}], evaluator=judge, numFolds=3)
    theirs, expected = run.time(lambda: search.fit(assembled(frame)).avgMetrics[0])
    model = tm.MRID4Classifier(purity=1, max_depth=6)
    ours, found = run.time(lambda: tm.evaluate(model, frame, "y", folds=3, refit=True))
    assert abs(found["mrid4"].accuracy - expected) < 0.05
    run.report("Spark, three folds and a refit", ours, {"CrossValidator": theirs}, None)


if __name__ == "__main__":
    main(__doc__)
