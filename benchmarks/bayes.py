"""Naive Bayes beside scikit-learn's, and on Spark local[2] beside MLlib's."""

import numpy as np
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, main

ROWS = 1_000_000


def compare(run, work, model, peer, X, y, within):
    name = type(peer).__name__
    ours, theirs = (run.time(lambda side=side: side.fit(X, y), warm=True)[0] for side in (model, peer))
    assert np.allclose(model.predict_proba(X[:10_000]), peer.predict_proba(X[:10_000]), rtol=0, atol=within)
    run.report(f"Naive Bayes fit, {work}", ours, {name: theirs}, 8)
    (ours, found), (theirs, expected) = (run.time(lambda side=side: side.predict(X)) for side in (model, peer))
    assert np.mean(found == expected) > 1 - within
    run.report(f"Naive Bayes predict, {work}", ours, {name: theirs}, 5)


@case
def numeric(run):
    X, y = workloads.numeric(run.size(ROWS))
    compare(run, "numeric", tm.NaiveBayesClassifier(n_jobs=THREADS), GaussianNB(), X, y, 5e-3)  # It sums in float32.


@case
def categorical(run):
    X, y = workloads.numeric(run.size(ROWS))
    codes = np.searchsorted(np.linspace(-2, 2, 9), X)
    model = tm.NaiveBayesClassifier(distributions="categorical", n_jobs=THREADS)
    compare(run, "28 columns of 10 codes", model, CategoricalNB(), codes, y, 1e-9)


@case
def spark(run):
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import VectorAssembler

    from benchmarks import spark as cluster

    session, folder = cluster.session(), cluster.parquet_files(run.size(cluster.ROWS))[0].name

    def mllib():
        frame = session.read.parquet(folder)
        vectors = VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame)
        return NaiveBayes(labelCol="y", modelType="gaussian").fit(vectors)

    ours, model = run.time(lambda: tm.NaiveBayesClassifier().fit(tm.read_table(folder, spark=session), "y"), warm=True)
    theirs, peer = run.time(mllib, warm=True)
    moments = model._fitted.model.moments
    assert np.allclose(moments.origin + moments.mean, peer.theta.toArray(), rtol=0, atol=1e-9)
    run.report("Spark Naive Bayes, from Parquet paths", ours, {"MLlib": theirs}, 2)


if __name__ == "__main__":
    main(__doc__)
