"""Seeded tables, and ways to hand them to Spark."""

import numpy as np
import polars as pl
from pyspark.sql import functions as sql

import tallyml as tm


def customers(rows=3000, seed=0):
    """Numbers, text and gaps. The class `y` follows three of the columns."""
    random = np.random.default_rng(seed)
    age, spend = random.integers(18, 90, rows), random.lognormal(size=rows)
    plan = random.choice(["basic", "plus", "pro"], rows)
    score = (plan == "pro") * 2 + np.log(spend) + (age > 60) + 0.3 * random.normal(size=rows)
    return pl.DataFrame(
        {
            "age": age,
            "spend": pl.Series(spend).set(pl.Series(random.random(rows) < 0.05), None),
            "plan": pl.Series(plan).set(pl.Series(random.random(rows) < 0.05), None),
            "noise": random.normal(size=rows).astype(np.float32),
            "y": np.where(score > 1.5, "stays", np.where(score > 0, "unsure", "leaves")),
        }
    )


def to_spark(spark, table):
    """With its rows in order."""
    return spark.createDataFrame(table.to_arrow(compat_level=pl.CompatLevel.oldest()))


def skewed(frame, partitions):
    """Most rows in one partition, a few in some others, and none in the rest."""
    return frame.repartition(partitions, sql.when(sql.col("age") > 78, sql.col("age")))


def tree(**params):
    return tm.MRID4Classifier(**{"max_depth": 4} | params)


def has_caches(local):
    return not (local._jsparkSession.sharedState().cacheManager().isEmpty() and not local._jsc.getPersistentRDDs())
