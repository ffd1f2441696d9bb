"""What follows a fit, through Python, the command line and Spark, each beside what a user would run instead."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.tree import DecisionTreeClassifier, export_graphviz, export_text

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, command, main

PREDICT = """
import pickle, sys, pandas as pd
model, table = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
pd.DataFrame({"prediction": model.predict(table.drop(columns="y"))}).to_csv(sys.argv[3], index=False)
"""
EVALUATE = """
import sys, pandas as pd
from sklearn import dummy, model_selection, naive_bayes, neighbors, pipeline, preprocessing, tree
X = pd.read_csv(sys.argv[1])
y, scoring = X.pop("y"), ["accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc", "average_precision"]
knn = pipeline.make_pipeline(preprocessing.MinMaxScaler(), neighbors.KNeighborsClassifier(n_jobs=2))
for model in tree.DecisionTreeClassifier(criterion="entropy"), naive_bayes.GaussianNB(), knn, dummy.DummyClassifier():
    print(model_selection.cross_validate(model, X, y, cv=10, scoring=scoring)["test_accuracy"].mean())
"""


def table_of(rows):
    X, y = workloads.numeric(rows)
    return pd.DataFrame(X, columns=[f"x{index}" for index in range(X.shape[1])]).assign(y=y)


def trees(table, depth):
    theirs = DecisionTreeClassifier(criterion="entropy", max_depth=depth).fit(table.drop(columns="y"), table["y"])
    return tm.MRID4Classifier(purity=1, max_depth=depth).fit(table, "y"), theirs


def tallyml(*arguments):
    return command("-m", "tallyml", *arguments, "--threads", THREADS)


@case
def exports(run):
    """scikit-learn writes only text and DOT. The other formats stand beside the nearer of those."""
    ours, theirs = trees(table_of(max(500, run.size(50_000))), None)
    text = {"export_text": run.time(lambda: export_text(theirs, max_depth=1000))[0]}
    dot = {"export_graphviz": run.time(lambda: export_graphviz(theirs))[0]}
    for format, peer in [("text", text), ("rules", text), ("sql", text), ("dot", dot), ("svg", dot), ("html", dot)]:
        seconds, written = run.time(partial(ours.export, format), warm=True)
        assert "x3" in written
        run.report(
            f"{format} of {ours.get_n_leaves():,} leaves", seconds, peer, 1 if format in ("text", "dot") else None
        )


@case
def predict_command(run):
    with tempfile.TemporaryDirectory() as name:
        data, model, pickled, out = (Path(name, file) for file in ("data.csv", "m.tally", "m.pickle", "out.csv"))
        ours, theirs = trees(table_of(2000), 8)
        ours.save(model)
        pickled.write_bytes(pickle.dumps(theirs))
        for rows in [100] if run.smoke else [100, 500_000]:
            table_of(rows).to_csv(data, index=False, float_format="%.7g")
            peer = {"pandas and scikit-learn": run.time(partial(command, "-c", PREDICT, pickled, data, out))[0]}
            expected = pd.read_csv(out)["prediction"]
            for flags in [], ["--explain"]:
                seconds, _ = run.time(partial(tallyml, "predict", model, data, "-o", out, *flags), warm=True)
                assert (pd.read_csv(out)["prediction"] == expected).mean() > 0.9
                run.report(f"{' '.join(['predict', *flags])}, {rows:,} rows of CSV", seconds, peer, 1)


@case
def evaluate_command(run):
    with tempfile.TemporaryDirectory() as name:
        data, page = Path(name, "data.csv"), Path(name, "report.html")
        for rows in [100] if run.smoke else [100, 20_000]:
            table_of(rows).to_csv(data, index=False)
            seconds, done = run.time(partial(tallyml, "evaluate", data, "--report", page), warm=True)
            assert "majority" in done.stdout
            peer = {"cross_validate, one tree fewer": run.time(partial(command, "-c", EVALUATE, data))[0]}
            run.report(f"evaluate --report, {rows:,} rows of CSV", seconds, peer, 1)


if __name__ == "__main__":
    main(__doc__)
