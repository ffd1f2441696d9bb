"""Exact kNN, fit plus search, beside scikit-learn-intelex, scikit-learn and Spark's own join."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import tallyml as tm
from benchmarks import peers
from benchmarks.harness import THREADS, case, main

K = 10


def normal(run, rows, width, queries):
    X = np.random.default_rng(0).standard_normal((run.size(rows) + run.size(queries), width), np.float32)
    return X[: run.size(rows)], (X[: run.size(rows), 0] > 0).astype(np.int64), X[run.size(rows) :]


def ours():
    return tm.KNNClassifier(n_neighbors=K, scale=None, n_jobs=THREADS)


def compare(run, name, shape, target):
    X, y, queries = normal(run, *shape)
    if run.smoke:  # intelex exists only for x86.
        peer, title = KNeighborsClassifier, "scikit-learn"
    else:
        from sklearnex.neighbors import KNeighborsClassifier as peer

        title = "intelex"
    mine, (distances, rows) = run.time(lambda: ours().fit(X, y).kneighbors(queries), warm=True)
    theirs, (near, _) = run.time(lambda: peer(K, n_jobs=THREADS).fit(X, y).kneighbors(queries))
    assert np.allclose(distances, near, atol=1e-3)
    for query, found in zip(queries[:2].astype(np.float64), rows, strict=False):
        assert np.array_equal(found, np.argsort(((X - query) ** 2).sum(axis=1))[:K])
    run.report(name, mine, {title: theirs}, target)


@case
def knn64(run):
    compare(run, "knn64", (200_000, 64, 10_000), 2)


@case
def knn28(run):
    compare(run, "knn28", (1_000_000, 28, 5_000), 2)


@case
def knn8(run):
    compare(run, "knn8", (1_000_000, 8, 20_000), 1)


@case
def adult(run):
    if run.data:
        how = {"header": None, "skipinitialspace": True, "comment": "|", "na_values": "?"}
        train, test = (pd.read_csv(run.data / f"tables/adult/adult.{part}", **how) for part in ("data", "test"))
        X, queries = (table.iloc[:, :-1].rename(columns=str) for table in (train, test))
        y, truth = train[14], test[14].str.rstrip(".")
        mine, found = run.time(lambda: tm.KNNClassifier(n_jobs=THREADS).fit(X, y).predict(queries), warm=True)
        pipeline = peers.encoded(KNeighborsClassifier(n_jobs=THREADS), one_hot=True)
        pipeline[0].set_params(sparse_threshold=0)  # Its faster form.
        with threadpool_limits(THREADS):
            theirs, expected = run.time(lambda: pipeline.fit(X, y).predict(queries))
        assert np.mean(found == truth) >= max(0.8, np.mean(expected == truth))
        run.report("kNN, adult", mine, {"scikit-learn, one-hot": theirs}, 3)


@case
def spark(run):
    from pyspark.sql import functions as sql

    from benchmarks import spark as cluster

    session = cluster.session()
    X, y, queries = normal(run, 200_000, 64, 500)
    names = [f"x{j}" for j in range(64)]
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(pl.DataFrame(X, names).with_columns(y=y).iter_slices(len(X) // 2)):
            part.write_parquet(f"{folder}/rows{number}.parquet")
        pl.DataFrame(queries, names).with_row_index("query").write_parquet(f"{folder}/queries.parquet")
        rows, asked = (session.read.parquet(f"{folder}/{name}*.parquet") for name in ("rows", "queries"))
        mine, scored = run.time(lambda: ours().fit(rows, "y").predict_proba(asked).toArrow(), warm=True)
        votes = ours().fit(X, y).predict_proba(queries)[:, 1]
        assert np.array_equal(scored.sort_by("query")["p_1"], votes)
        print(f"Spark kNN takes {mine:.3g} s. Its peer takes minutes, and runs once.", flush=True)
        left, right = (
            asked.select("query", sql.array(*names).alias("q")),
            rows.select("y", sql.array(*names).alias("x")),
        )
        joined = left.nearestByJoin(right, sql.expr("vector_l2_distance(q, x)"), K, "exact", "distance")
        theirs, shares = replace(run, repeats=1).time(lambda: joined.groupBy("query").avg("y").toArrow())
        assert np.mean(np.isclose(shares.sort_by("query")[1], votes)) > 0.99
    run.report("Spark kNN, from frames", mine, {"nearestByJoin": theirs}, 30)


if __name__ == "__main__":
    main(__doc__)
