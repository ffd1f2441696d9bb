"""Ten-fold cross-validation, against one fit and against scikit-learn's."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, command, main

SCORING = ["accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc", "average_precision"]


@case
def ten_folds(run):
    if not run.data:
        return
    X, y = (part[: run.size(len(part))] for part in workloads.covertype(run.data))
    model = tm.C45Classifier(n_jobs=THREADS)
    one, _ = run.time(lambda: model.fit(X, y), warm=True)
    ours, found = run.time(lambda: tm.evaluate(model, X, y))
    assert run.smoke or 0.94 < found["c45"].accuracy < 0.95
    run.report("ten-fold C4.5, covertype", ours, {"ten times one fit": 10 * one}, 1)


@case
def ten_folds_of_a_file(run):
    if not run.data:
        return
    flags = [*(run.data / "tables/covertype").glob("*.gz"), "--model", "c45", "--threads", THREADS]
    with tempfile.TemporaryDirectory() as folder:
        one, _ = run.time(lambda: command("-m", "tallyml", "train", *flags, "-o", Path(folder, "m.tally")), warm=True)
    ours, done = run.time(lambda: command("-m", "tallyml", "evaluate", *flags))
    assert "581,012 rows" in done.stdout
    run.report("the same, by the command", ours, {"ten times train": 10 * one}, 1)


@case
def against_cross_validate(run):
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for name, model, peer, sizes in [
        (
            "tree, depth 8",
            tm.MRID4Classifier(purity=1, max_depth=8),
            DecisionTreeClassifier(criterion="entropy", max_depth=8),
            [100, 30_000],
        ),
        ("Naive Bayes", tm.NaiveBayesClassifier(), GaussianNB(), [100, 1_000_000]),
        ("kNN", tm.KNNClassifier(), make_pipeline(MinMaxScaler(), KNeighborsClassifier(n_jobs=THREADS)), [100, 50_000]),
    ]:
        for rows in sizes:
            X, y = workloads.numeric(max(100, run.size(rows)))
            ours, found = run.time(lambda: tm.evaluate(model, X, y, n_jobs=THREADS), warm=True)  # noqa: B023
            theirs, scores = run.time(lambda: cross_validate(peer, X, y, cv=folds, scoring=SCORING))  # noqa: B023
            assert abs(found.models[0].accuracy - np.mean(scores["test_accuracy"])) < 2 / len(X) ** 0.5
            run.report(f"ten-fold {name}, {len(X):,} rows", ours, {"cross_validate": theirs}, 1)


if __name__ == "__main__":
    main(__doc__)
