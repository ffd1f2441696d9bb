"""Predicting a few rows, and explaining many, beside scikit-learn."""

import pandas as pd
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, main

NAMES = [f"c{index}" for index in range(28)]
FORMS = {
    "array": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "Polars": lambda X: pl.DataFrame(X, NAMES, orient="row"),
}


def pairs():
    tree = tm.MRID4Classifier(max_depth=12, purity=1)
    bagging = tm.BaggedTreesClassifier(estimator=tree, max_features="sqrt", n_jobs=THREADS)
    return {
        "tree": (tree.set_params(n_jobs=THREADS), DecisionTreeClassifier(criterion="entropy", max_depth=12)),
        "20 trees": (bagging, RandomForestClassifier(20, criterion="entropy", max_depth=12)),
        "Naive Bayes": (tm.NaiveBayesClassifier(n_jobs=THREADS), GaussianNB()),
        "kNN": (tm.KNNClassifier(scale=None, n_jobs=THREADS), KNeighborsClassifier()),
    }


@case
def few_rows(run):
    (X, y), (queries, _) = workloads.numeric(run.size(10_000)), workloads.numeric(100, seed=1)
    run.repeats *= 9
    for name, pair in pairs().items():
        for form, shaped in FORMS.items():
            for side in pair:
                side.fit(shaped(X), y)
            assert run.smoke or (pair[0].predict(shaped(queries)) == pair[1].predict(shaped(queries))).mean() > 0.7
            for rows, method in [(1, "predict"), (1, "predict_proba"), (100, "predict"), (100, "predict_proba")]:
                asked, calls = shaped(queries[:rows]), [getattr(side, method) for side in pair]
                ours, theirs = (run.time(lambda call=call, X=asked: call(X), warm=True)[0] for call in calls)
                run.report(f"{name}, {method}, {form}, {rows} rows", ours, {"scikit-learn": theirs}, 1)
    run.repeats //= 9


@case
def explain(run):
    X, y = workloads.numeric(run.size(20_000))
    models, queries = pairs(), workloads.numeric(run.size(1_000_000), seed=1)[0]
    for name, method, peer_method, rows in [
        ("tree", "apply", "apply", len(queries)),
        ("tree", "explain", "decision_path", len(queries)),
        ("20 trees", "explain", "decision_path", len(queries) // 10),
        ("Naive Bayes", "explain", "predict_joint_log_proba", len(queries)),
        ("kNN", "explain", "kneighbors", len(queries) // 50),
    ]:
        asked = FORMS["pandas"](queries[:rows])
        model, peer = (side.fit(FORMS["pandas"](X), y) for side in models[name])
        calls = getattr(model, method), getattr(peer, peer_method)
        (ours, found), (theirs, _) = (run.time(lambda call=call, X=asked: call(X), warm=True) for call in calls)
        assert method == "apply" or (found["prediction"] == model.predict(asked)).all()
        target = None if name == "Naive Bayes" else 1  # The peer only predicts.
        run.report(f"{name}, {method}, {rows:,} rows", ours, {f"scikit-learn's {peer_method}": theirs}, target)


if __name__ == "__main__":
    main(__doc__)
