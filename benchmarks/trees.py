"""Exact trees in memory, and from a file, beside their peers."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import tallyml as tm
from benchmarks import peers, workloads
from benchmarks.harness import THREADS, case, command, main

ROWS = 1_000_000


def exact_tree(X, y, depth=None):
    return tm.MRID4Classifier(purity=1, max_depth=depth, n_jobs=THREADS).fit(X, y)


def check_exact(X, y, depth):
    """On a slice that scikit-learn can manage, the top of its exact tree is ours."""
    X, y = X[:50_000], y[:50_000]
    theirs = peers.sklearn_tree(X, y, depth).predict_proba(X)
    assert np.allclose(exact_tree(X, y, depth).set_params(smoothing=0).fit(X, y).predict_proba(X), theirs)


@case
def depth_12(run):
    X, y = workloads.numeric(run.size(ROWS))
    check_exact(X, y, 3)
    ours, model = run.time(lambda: exact_tree(X, y, 12), warm=True)
    theirs, peer = run.time(lambda: peers.lightgbm_tree(X, y, 12), warm=True)
    # On a few thousand rows both trees mostly memorise, by different criteria, and cannot be compared.
    assert run.smoke or model.score(X, y) > np.mean((peer.predict(X) > 0.5) == y) - 0.02
    run.report("exact tree, numeric, depth 12", ours, {"LightGBM": theirs}, 2)


@case
def full_depth(run):
    X, y = workloads.numeric(run.size(ROWS))
    columns = peers.columns_of(X, y)
    ours, model = run.time(lambda: exact_tree(X, y), warm=True)
    assert model.score(X, y) == 1
    run.report("the same at full depth", ours, {"YDF": run.time(lambda: peers.ydf_tree(columns))[0]}, 10)


def no_signal(run, label):
    X, y = workloads.numeric(run.size(ROWS), label)
    check_exact(X, y, 1)
    ours, _ = run.time(lambda: exact_tree(X, y, 12), warm=True)
    exact, _ = run.time(lambda: peers.xgboost_tree(X, y, 12, "exact"))
    binned, _ = run.time(lambda: peers.lightgbm_tree(X, y, 12))
    run.report(f"depth 12, {label} class (LightGBM, binned: {binned:.3g})", ours, {"XGBoost exact": exact}, 2)


@case
def xor(run):
    no_signal(run, "xor")


@case
def random(run):
    no_signal(run, "random")


@case
def covertype(run):
    if run.data:
        X, y = (part[: run.size(len(part))] for part in workloads.covertype(run.data))
        columns = peers.columns_of(X, y)
        ours, model = run.time(lambda: exact_tree(X, y), warm=True)
        assert model.score(X, y) == 1
        times = {"scikit-learn": run.time(lambda: peers.sklearn_tree(X, y))[0]}
        times["YDF"] = run.time(lambda: peers.ydf_tree(columns))[0]
        run.report("full tree, covertype", ours, times, 5)


@case
def mixed(run):
    frame = workloads.mixed(run.size(ROWS))
    X, y = frame.drop(columns="y"), frame["y"]
    ours, model = run.time(lambda: exact_tree(X, y), warm=True)
    assert model.score(X, y) == 1
    pipeline = peers.encoded(DecisionTreeClassifier(criterion="entropy"))
    # YDF is left out: on these categories it takes several times as long as scikit-learn.
    times = {"scikit-learn": run.time(lambda: pipeline.fit(X, y))[0]}
    run.report("full tree, mixed, from a data frame", ours, times, 5)


@case
def predict(run):
    X, y = workloads.numeric(run.size(ROWS))
    model, peer = exact_tree(X, y, 12), peers.xgboost_tree(X, y, 12, "hist")
    X, y = workloads.numeric(run.size(ROWS), seed=1)
    run.repeats *= 5
    ours, classes = run.time(lambda: model.predict(X), warm=True)
    theirs, scores = run.time(lambda: peer.inplace_predict(X), warm=True)
    run.repeats //= 5
    assert np.mean(classes == y) > np.mean((scores > 0.5) == y) - 0.03
    run.report("predict 1M rows, depth 12", ours, {"XGBoost": theirs}, 1)


def train(path, **environment):
    done = command(
        "-m", "tallyml", "train", path, "--model", "mrid4", "--purity", 1, "--threads", THREADS, "--json", **environment
    )
    return json.loads(done.stdout), done.stderr


@case
def file_to_model(run):
    if run.data:
        source = run.data / "tables/student-dropout/data.csv"
        with tempfile.TemporaryDirectory() as folder:
            path = workloads.repeated_csv(source, run.size(950), Path(folder) / "dropout.csv")
            ours, (result, _) = run.time(lambda: train(path), warm=True)
            assert result["leaves"] == train(source)[0]["leaves"]
            theirs, _ = run.time(lambda: command("-c", peers.SCRIPT, path))
        run.report("file to model, dropout-csv, whole process", ours, {"pandas + scikit-learn": theirs}, 6)


def fresh_install(folder):
    """A folder with a copy of the package that has its bytecode, as pip leaves it, and no kernel."""
    place = tempfile.mkdtemp(dir=folder)
    shutil.copytree(Path(tm.__file__).parent, Path(place, "tallyml"), ignore=shutil.ignore_patterns("*.kernel"))
    return place


@case
def small_file(run):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "small.csv"
        X, y = workloads.numeric(1000)
        np.savetxt(path, np.column_stack([X, y]), "%.5g", ";", header=";".join(f"c{j}" for j in range(29)), comments="")
        ours, (result, notices) = run.time(lambda: train(path), warm=True)
        assert result["rows"] == 1000
        assert "Compiling" not in notices
        theirs, _ = run.time(lambda: command("-c", peers.SCRIPT, path), warm=True)
        run.report("train on 1,000 rows, whole process", ours, {"pandas + scikit-learn": theirs}, 1)
        copies = [fresh_install(folder) for _ in range(run.repeats)]
        first, (_, notices) = run.time(lambda: train(path, PYTHONPATH=copies.pop(), NUMBA_CACHE_DIR=folder))
        assert "Compiling" in notices
        run.report("the same, first run ever", first, {"pandas + scikit-learn": theirs}, 1 / 12)


MEMORY = """
import sys, threading, numpy as np, psutil, tallyml as tm
X, y, depth = np.load(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3]) or None
fit = lambda rows: tm.MRID4Classifier(purity=1, max_depth=depth, n_jobs=2).fit(X[:rows], y[:rows])
fit(1000)
process, done = psutil.Process(), threading.Event()
peak = before = process.memory_info().rss
def watch():
    global peak
    while not done.wait(0.002):
        peak = max(peak, process.memory_info().rss)
threading.Thread(target=watch).start()
fit(len(y))
done.set()
print(peak - before)
"""


@case
def memory(run):
    X, y = workloads.numeric(run.size(ROWS))
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", X)
        np.save(f"{folder}/y.npy", y)
        for name, depth in [("depth 12", 12), ("full depth", 0)]:
            added = int(command("-c", MEMORY, f"{folder}/X.npy", f"{folder}/y.npy", depth).stdout)
            run.report(
                f"memory added by a fit, numeric, {name}, in MB", added / 1e6, {"input": (X.nbytes + y.nbytes) / 1e6}, 1
            )


@case
def scaling(run):
    times = []
    for rows in (run.size(ROWS), 10 * run.size(ROWS)):
        X, y = workloads.numeric(rows)
        times.append(run.time(lambda X=X, y=y: exact_tree(X, y, 12), warm=True)[0])
    run.report("ten times the rows, depth 12", times[1], {"tallyml at 1M rows": times[0]}, 1 / 12)


if __name__ == "__main__":
    main(__doc__)
