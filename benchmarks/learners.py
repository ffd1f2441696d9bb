"""C4.5, forests and the default tree: their speed, and the default tree's size and quality."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.tree import DecisionTreeClassifier

import tallyml as tm
from benchmarks import peers, public, workloads
from benchmarks.harness import THREADS, case, main

WEKA = Path("/usr/share/java/weka.jar")


def covertype(run):
    return (part[: run.size(len(part))] for part in workloads.covertype(run.data))


@case
def on_covertype(run):
    if run.data:
        X, y = covertype(run)
        theirs, _ = run.time(lambda: peers.sklearn_tree(X, y))
        ours, model = run.time(lambda: tm.C45Classifier(n_jobs=THREADS).fit(X, y), warm=True)
        assert model.score(X, y) > 0.9
        run.report("C4.5, covertype", ours, {"scikit-learn, full tree": theirs}, 3)
        columns = peers.columns_of(X, y)
        ours, model = run.time(lambda: tm.TreeClassifier(n_jobs=THREADS).fit(X, y), warm=True)
        assert run.smoke or model.score(X, y) > 0.9
        run.report(
            "default tree, covertype",
            ours,
            {"scikit-learn": theirs, "YDF": run.time(lambda: peers.ydf_tree(columns))[0]},
            5,
        )


@case
def default_numeric(run):
    X, y = workloads.numeric(run.size(1_000_000))
    columns = peers.columns_of(X, y)
    ours, model = run.time(lambda: tm.TreeClassifier(n_jobs=THREADS).fit(X, y), warm=True)
    assert model.score(*workloads.numeric(10_000, seed=1)) > 0.65
    run.report("default tree, numeric", ours, {"YDF": run.time(lambda: peers.ydf_tree(columns))[0]}, 5)


@case
def c45_adult(run):
    if run.data and not run.smoke:
        from c50py import C5Classifier

        X, y = public.load(run.data / public.TABLES["adult"])
        ours, model = run.time(lambda: tm.C45Classifier(n_jobs=THREADS).fit(X, y), warm=True)
        assert model.score(X, y) > 0.87
        run.report("C4.5, adult", ours, {"c50py": run.time(lambda: C5Classifier().fit(X, y))[0]}, 20)


@case
def c45_letter(run):
    if run.data and WEKA.exists():
        path = run.data / "arff/letter.arff"
        X, y = public.load(path)
        ours, model = run.time(lambda: tm.C45Classifier(n_jobs=THREADS).fit(X, y), warm=True)
        command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", path, "-no-cv"]
        printed = [subprocess.check_output(command, text=True) for _ in range(run.repeats)]
        assert f"Number of Leaves  : \t{model.get_n_leaves()}\n" in printed[0]
        theirs = np.median([float(re.search(r"build model: ([\d.]+)", text)[1]) for text in printed])
        run.report("C4.5, letter", ours, {"J48, by its own clock": theirs}, 5)


@case
def forest(run):
    if run.data:
        X, tests, y, answers = train_test_split(*covertype(run), test_size=0.05, random_state=0)
        tree = tm.MRID4Classifier(purity=1, smoothing=0)
        model = tm.BaggedTreesClassifier(estimator=tree, max_features="sqrt", n_jobs=THREADS)
        peer = RandomForestClassifier(20, n_jobs=THREADS, random_state=0)
        ours, _ = run.time(lambda: model.fit(X, y), warm=True)
        theirs, _ = run.time(lambda: peer.fit(X, y))
        scores = model.score(tests, answers), peer.score(tests, answers)
        assert run.smoke or scores[0] > scores[1] - 0.005, scores
        work = f"20 unpruned trees, covertype (accuracy {scores[0]:.2%} against {scores[1]:.2%})"
        run.report(work, ours, {"scikit-learn": theirs}, 2)


def measured(model, X, y, splits):
    """Leaves, accuracy, and AUC of the first class against the rest, averaged over stratified 70/30 splits."""
    results, strata = [], y if pd.Series(y).value_counts().min() > 1 else None
    for seed in range(splits):
        train, test, known, answers = train_test_split(X, y, test_size=0.3, random_state=seed, stratify=strata)
        model.fit(train, known)
        tree = model[-1].best_estimator_ if hasattr(model, "steps") else model
        first = answers == model.classes_[0]
        auc = roc_auc_score(first, model.predict_proba(test)[:, 0]) if 0 < first.sum() < len(first) else np.nan
        results.append((tree.get_n_leaves(), model.score(test, answers), auc))
    return pd.DataFrame(results).mean().to_numpy()


def cells(result):
    return f"{result[0]:,.0f} | {result[1]:.1%} | {result[2]:.3f}"


@case
def default_size(run):
    """Prints: leaves, accuracy and AUC of the default tree, then of C4.5."""
    random = np.random.default_rng(0)
    X = random.normal(size=(run.size(200_000), 10))
    tables = {"one true split, 20% noise": (X, (X[:, 0] > 0) ^ (random.random(len(X)) < 0.2))}
    if run.data:
        tables |= {name: public.load(run.data / path) for name, path in public.TABLES.items() if name != "covertype"}
        X, y = tables["adult"]
        positive = y == ">50K"
        kept = ~positive | (random.random(len(y)) < (~positive).sum() / 49 / positive.sum())
        tables["adult, 2% positives"] = (X[kept], y[kept])
    for name, (X, y) in tables.items():
        results = [
            measured(model(n_jobs=THREADS), X, y, 1 if run.smoke else 5)
            for model in (tm.TreeClassifier, tm.C45Classifier)
        ]
        print(f"| {name} | {' | '.join(map(cells, results))} |", flush=True)


@case
def default_quality(run):
    """Prints the same for the default tree, C4.5, and scikit-learn's tree with its size chosen by cross-validation."""
    paths = [*sorted(run.data.glob("arff/*.arff")), run.data / public.TABLES["covertype"]] if run.data else []
    everything = []
    for path in paths[: 2 if run.smoke else None]:
        X, y = public.load(path)
        sizes = {"max_leaf_nodes": [size for size in 4 ** np.arange(1, 9) if len(y) / 1000 < size < len(y)][-5:]}
        search = GridSearchCV(
            DecisionTreeClassifier(criterion="entropy", random_state=0), sizes, cv=KFold(3), n_jobs=THREADS
        )
        models = [tm.TreeClassifier(), tm.C45Classifier(), peers.encoded(search, one_hot=True)]
        everything.append([measured(model, X, y, 1 if len(y) > 100_000 else 5) for model in models])
        print(f"| {path.name.split('.arff')[0]} | {' | '.join(map(cells, everything[-1]))} |", flush=True)
    if everything:
        typical = np.column_stack([np.median(everything, axis=0)[:, 0], np.nanmean(everything, axis=0)[:, 1:]])
        print(f"| median leaves, mean accuracy and AUC | {' | '.join(map(cells, typical))} |")


if __name__ == "__main__":
    main(__doc__)
