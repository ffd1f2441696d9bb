"""Spark frames as input to fit and predict."""

import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql
from scipy.sparse import csr_array

from tallyml import TallyError
from tallyml.data.dataset import Roles, prepare
from tallyml.data.spark_frame import spark_table
from tallyml.engines.spark.engine import SparkEngine
from tests.spark.tables import customers, to_spark, tree


def every_type(rows=80):
    random = np.random.default_rng(0)

    def column(values, dtype=None):
        return pl.Series([None if random.random() < 0.1 else value for value in values], dtype=dtype)

    def numbers():
        return random.integers(0, 100, rows).tolist()

    start = datetime.datetime(2024, 3, 1)
    columns = {f"{dtype} {i}": column(numbers(), dtype) for dtype in (pl.Int8, pl.Int32, pl.Float32) for i in range(4)}
    return pl.DataFrame(
        columns
        | {
            "a.b `c`": column([n / 7 for n in numbers()]),
            "A.B `C`": column([2**60 + n for n in numbers()]),
            "short": column(numbers(), pl.Int16),
            "text": column([f"é{n % 3}" for n in numbers()]),
            "flag": column([n > 50 for n in numbers()]),
            "price": column([Decimal(n) / 4 for n in numbers()], pl.Decimal(10, 2)),
            "day": column([start.date() + datetime.timedelta(n) for n in numbers()]),
            "moment": column([start.replace(tzinfo=datetime.UTC) + datetime.timedelta(hours=n) for n in numbers()]),
            "wait": column([datetime.timedelta(seconds=n) for n in numbers()]),
            "nothing": pl.Series([None] * rows, dtype=pl.Float64),
            "y": [n % 3 for n in numbers()],
        }
    )


def test_column_types_are_read_as_in_memory(spark):
    table = every_type()
    frame = to_spark(spark, table)
    here, there = (tree(max_depth=None, purity=1).fit(data, "y") for data in (table, frame))
    assert there.fingerprint_ == here.fingerprint_
    predicted = there.predict(frame).toArrow()
    assert predicted["prediction"].to_pylist() == here.predict(table).tolist()
    assert predicted.drop_columns("prediction").to_pylist() == frame.toArrow().to_pylist()


def test_predictions_are_a_lazy_frame_with_the_input_columns(spark):
    model, query = tree().fit(customers(), "y"), customers(300, seed=1)
    query = query.with_columns(pl.col("plan").replace("plus", "never seen")).select(reversed(query.columns))
    frame = to_spark(spark, query)
    result = pl.DataFrame(model.predict_proba(frame).toArrow())
    assert result.columns == [*query.columns, "prediction", "p_leaves", "p_stays", "p_unsure"]
    assert result["prediction"].to_list() == model.predict(query).tolist()
    assert (result[:, -3:].to_numpy() == model.predict_proba(query)).all()
    unreadable = frame.withColumn("age", sql.raise_error("read too soon").cast("long"))
    assert model.predict(unreadable).columns == [*query.columns, "prediction"]


def test_a_model_with_no_test_predicts(local):
    model = tree(max_depth=0).fit(pl.DataFrame({"x": [1, 2, 3], "y": [True, True, False]}), "y")
    assert [row.prediction for row in model.predict(local.range(2).toDF("x")).collect()] == [True, True]


@pytest.mark.parametrize("sparse", [False, True])
def test_vectors_are_columns_and_sparse_ones_stay_sparse(spark, sparse):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 6)) * (random.random((200, 6)) < 0.4)
    X[7] = np.nan
    y = (X[:, 1] + X[:, 4] > 0.2).astype(int)
    vectors = [Vectors.dense(row) for row in X]
    if sparse:  # Only the last rows, as VectorAssembler mixes the two kinds.
        vectors[150:] = [Vectors.sparse(6, row.indices, row.data) for row in csr_array(X[150:])]
    vectors[7] = None
    frame = spark.createDataFrame(list(zip(vectors, y.tolist(), strict=True)), ["v", "y"])
    table = pl.DataFrame(X, schema=[f"v[{i}]" for i in range(6)])
    here, there = tree().fit(table, y), tree(columns=["v"]).fit(frame, "y")
    assert there.fingerprint_ == here.fingerprint_
    assert [row.prediction for row in there.predict(frame).collect()] == here.predict(table).tolist()
    with SparkEngine(spark) as engine:
        blocks = prepare(spark_table(frame), Roles("y"), engine).blocks
        assert blocks.reduce(lambda block: {block.sparse is not None}, set.union, "") == {sparse}


def test_bad_frames_are_named(local):
    frame = to_spark(local, customers(100))
    model = tree().fit(customers(100), "y")
    uneven = local.createDataFrame([(Vectors.dense([1, 2]), 0), (Vectors.dense([1, 2, 3]), 1)], ["v", "y"])
    for work, message in [
        (lambda: tree().fit(frame.limit(0), "y"), "has no rows"),
        (lambda: tree().fit(frame, "why"), "no target column 'why'"),
        (lambda: tree().fit(frame, [1, 2]), "must be the name of one of their columns"),
        (lambda: tree().fit(frame.select("age", "age", "y"), "y"), "More than one column is named 'age'"),
        (lambda: tree().fit(frame.withColumn("tags", sql.array("plan")), "y"), "'tags' holds values of type"),
        (lambda: tree().fit(uneven, "y"), "vectors of 2 and of 3 values"),
        (lambda: tree().fit(uneven, "v"), "'v' holds vectors"),
        (lambda: tree().fit(local.readStream.format("rate").load(), "value"), "streaming frame"),
        (lambda: model.predict(frame.drop("plan")), "no column 'plan'"),
        (lambda: model.predict(model.predict(frame)), "has a column 'prediction' already"),
    ]:
        with pytest.raises(TallyError, match=message):
            work()
