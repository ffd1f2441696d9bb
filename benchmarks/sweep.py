"""Every learner beside scikit-learn, on inputs that nothing was tuned to. Prints the ratios, worst first.

A round fits a new model, predicts with it, saves it and loads it, so work that a side puts off until its first
prediction is counted. A kNN fit lasts until it has answered one row, as the sides build their indexes at different
times. The peer saves as tallyml does, to disk and then renamed: with pickle, and with skops, whose
files, like tallyml's, can be loaded without running code from them. `growth` has a table of its own.
"""

import os
import pickle
import statistics
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from joblib import parallel_config
from scipy.sparse import issparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import tallyml as tm
from benchmarks import shapes
from benchmarks.harness import THREADS, parser_for, run_of
from tallyml.estimators.base import Classifier

LEARNERS = ("tree", "mrid4", "c45", "bagging", "bayes", "knn")
TREES = 6
SECONDS_A_SIDE = 0.5
"""After so long, no further round begins."""
ROUNDS_A_REPEAT = 5
WARMING_ROWS = 500_000


@dataclass
class Case:
    make: Callable
    rows: int
    asked: int = 20_000
    """The further rows to predict."""
    asked_of_knn: int = 1000
    layout: Callable = lambda X: X
    depth: int | None = None
    calls: int = 0
    """If set, only prediction is timed: so many calls with one row each."""
    ties: bool = False
    """Whether neighbours or their votes often tie, which each side settles in its own way."""


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CASES = {
    "100-rows": Case(shapes.plain, 100, 100),
    "100-row-frame": Case(partial(shapes.many_categories, values=5), 100, 100),
    "one-row": Case(shapes.plain, 5000, 2000, calls=20),
    "one-row-frame": Case(partial(shapes.many_categories, values=100), 5000, 2000, calls=20),
    "5000-columns": Case(partial(shapes.plain, columns=5000), 500, 1000),
    "5000-column-frame": Case(shapes.wide_frame, 500, 1000),
    "200-classes": Case(shapes.many_classes, 10_000, ties=True),
    "100000-categories": Case(partial(shapes.many_categories, values=100_000), 300_000, 100_000, 100, depth=8),
    "rare-class": Case(shapes.rare_class, 100_000),
    "half-missing": Case(shapes.half_missing, 20_000),
    "sorted": Case(shapes.sorted_columns, 20_000),
    "constant": Case(shapes.constant_columns, 50_000),
    "heavy-tailed": Case(shapes.heavy_tails, 30_000),
    "duplicated": Case(shapes.duplicated, 100_000, ties=True),
    "sparse-text": Case(shapes.sparse_text, 10_000, 10_000),
    "fortran": Case(shapes.plain, 30_000, layout=np.asfortranarray),
    "float64": Case(shapes.plain, 30_000, layout=np.float64),
    "read-only": Case(shapes.plain, 30_000, layout=read_only),
    "10M-rows": Case(partial(shapes.plain, columns=4), 10_000_000, 1_000_000, 100_000, depth=3),
}
GROWTH = {
    "rows": (shapes.plain, 50_000),
    "columns": (lambda size: shapes.plain(1000, max(size, 4)), 500),
    "classes": (partial(shapes.many_classes, 20_000), 20),
    "rows and categories": (shapes.many_categories, 40_000),
    "rows of sparse text": (shapes.sparse_text, 5000),
}


def our_model(learner, depth):
    if learner == "bagging":
        return tm.BaggedTreesClassifier(estimator=tm.C45Classifier(max_depth=depth), n_estimators=TREES, n_jobs=THREADS)
    if learner in ("bayes", "knn"):
        return (tm.NaiveBayesClassifier if learner == "bayes" else tm.KNNClassifier)(n_jobs=THREADS)
    kind = {"tree": tm.TreeClassifier, "mrid4": tm.MRID4Classifier, "c45": tm.C45Classifier}[learner]
    return kind(max_depth=depth, n_jobs=THREADS)


def their_model(learner, depth, text, gaps, sparse, threads):
    """The nearest estimator, behind just the steps that it needs for this input."""
    model, steps = DecisionTreeClassifier(criterion="entropy", max_depth=depth, random_state=0), []
    encoder, numbers = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), "passthrough"
    if learner == "bagging":
        model = BaggingClassifier(model, TREES, n_jobs=threads, random_state=0)
    elif learner == "bayes":
        model = MultinomialNB() if sparse else GaussianNB()
    elif learner == "knn":
        model, numbers = KNeighborsClassifier(n_jobs=threads), MaxAbsScaler() if sparse else MinMaxScaler()
        encoder, steps = OneHotEncoder(handle_unknown="ignore"), [numbers]
    if text:
        steps = [make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder=numbers)]
    if gaps and learner in ("bayes", "knn"):
        steps = [SimpleImputer(), *steps]
    return make_pipeline(*steps, model) if steps else model


def saved(dump, model, path):
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        dump(model, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


pickled = partial(saved, partial(pickle.dump, protocol=pickle.HIGHEST_PROTOCOL))


def unpickled(path):
    with path.open("rb") as file:
        return pickle.load(file)


def with_skops(run, model):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        save, _ = run.time(partial(saved, skops.io.dump, model, path), seconds=SECONDS_A_SIDE)
        trusted = skops.io.get_untrusted_types(file=path)
        load, _ = run.time(partial(skops.io.load, path, trusted), seconds=SECONDS_A_SIDE)
    return {"save": save, "load": load}


def fitted(new, learner, X, y):
    model = new().fit(X, y)
    if learner == "knn":
        model.predict(X[:1])
    return model


def rounds(run, case, new, save, load, learner, X, y, asked):
    """The median seconds of each kind of work, the predictions and the model."""
    seconds = defaultdict(list)

    def timed(work, function, *arguments):
        started = time.perf_counter()
        result = function(*arguments)
        seconds[work].append(time.perf_counter() - started)
        return result

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        for _ in range(1 if run.smoke else run.repeats * ROUNDS_A_REPEAT):
            model = timed("fit", fitted, new, learner, X, y)
            predicted = timed("predict", model.predict, asked)
            timed("save", save, model, path)
            loaded = timed("load", load, path)
            for row in range(min(case.calls, len(predicted))):
                assert timed("predict one row", model.predict, asked[row : row + 1]) == predicted[row]
            if sum(map(sum, seconds.values())) > SECONDS_A_SIDE:
                break
    assert np.array_equal(loaded.predict(asked[:20]), predicted[:20])
    works = ["predict one row"] if case.calls else list(seconds)
    return {work: statistics.median(seconds[work]) for work in works}, predicted, model


def check(found, expected, answers, same, share, what):
    """The `same` model must give the same classes. Another must beat guessing by a `share` of the peer's margin."""
    assert not same or np.mean(found != expected) <= 1e-4, (*what, np.mean(found != expected))  # Rounding.
    guess = np.bincount(answers).max() / len(answers)
    ours, theirs = (accuracy_score(answers, predicted) - guess for predicted in (found, expected))
    assert ours > min(theirs, share * theirs) - len(answers) ** -0.5, (*what, ours, theirs)


def compared(run, name, learners):
    """Rows of the table: the ratio, the case, the learner, the work and both times."""
    case = CASES[name]
    rows, asked = (min(size, 60) if run.smoke else size for size in (case.rows, case.asked))
    whole, labels = case.make(rows + asked)
    known = np.random.default_rng(0).permutation(rows + asked) < rows
    X, y, tests, answers = case.layout(whole[known]), labels[known], case.layout(whole[~known]), labels[~known]
    del whole
    text = isinstance(X, pd.DataFrame) and X.select_dtypes(exclude="number").shape[1] > 0
    # On less, starting threads costs the peer more than they save.
    threads = THREADS if rows * X.shape[1] > 100_000 else 1
    gaps = isinstance(X, np.ndarray) and np.isnan(X).any()
    needs = text, gaps, issparse(X), threads
    peers = {}
    for learner in learners:
        some = slice(case.asked_of_knn if learner == "knn" else None)
        data, peer = (learner, X, y, tests[some]), learner if learner in LEARNERS[3:] else "tree"
        warming = learner, X[:WARMING_ROWS], y[:WARMING_ROWS]
        if not run.smoke:  # Compiled code is loaded, and fresh memory touched, off the clock.
            fitted(partial(our_model, learner, 2), *warming).predict(tests[some])
            fitted(partial(their_model, peer, 1, *needs), *warming).predict(tests[some])
        if peer not in peers:
            *own, model = rounds(run, case, partial(their_model, peer, case.depth, *needs), pickled, unpickled, *data)
            peers[peer] = *own, {} if case.calls else with_skops(run, model)
            del model
        ours, found = rounds(run, case, partial(our_model, learner, case.depth), Classifier.save, tm.load, *data)[:2]
        theirs, expected, safely = peers[peer]
        if not run.smoke:
            same = not (text or gaps) and (learner == "bayes" or (learner == "knn" and not case.ties))
            # MRID4 splits by plain gain, and so on the text column with the most values.
            check(found, expected, answers[some], same, 0.2 if text and learner == "mrid4" else 0.75, (name, learner))
        for work, seconds in ours.items():
            yield theirs[work] / seconds, name, learner, work, seconds, theirs[work]
        for work, seconds in safely.items():
            yield seconds / ours[work], name, learner, f"{work}, against skops", ours[work], seconds


def growth(run, learners):
    """Fit and predict at two sizes. Trees stop at depth 6, and kNN answers 100 queries, so the job grows tenfold."""
    print("\n| ten times the | learner | time | memory | |\n|---|---|---|---|---|")
    for name, (make, size) in list(GROWTH.items())[: 1 if run.smoke else None]:
        inputs = [make(run.size(size) * times) for times in (1, 10)]
        for learner in learners:
            costs = []
            for X, y in inputs:
                work = partial(fit_and_predict, our_model(learner, 6), X, y, X[:100] if learner == "knn" else X)
                tracemalloc.start()
                work()
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                costs.append((run.time(work, seconds=SECONDS_A_SIDE / 2)[0], peak))
            slower, larger = np.divide(costs[1], costs[0])
            verdict = "" if run.smoke else "met" if max(slower, larger) <= 12 else "SHORT"
            print(f"| {name} | {learner} | {slower:.1f}x | {larger:.1f}x | {verdict} |", flush=True)


def fit_and_predict(model, X, y, asked):
    assert len(model.fit(X, y).predict(asked)) == asked.shape[0]


def main():
    parser = parser_for(__doc__, [*CASES, "growth"])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--without", nargs="+", default=[], help="cases to leave out, such as 10M-rows")
    arguments = parser.parse_args()
    run, names = (
        run_of(arguments),
        [name for name in arguments.cases or [*CASES, "growth"] if name not in arguments.without],
    )
    threadpool_limits(THREADS)
    parallel_config("threading")  # Its trees release the GIL, and processes would have to be sent the data.
    table = [row for name in names if name != "growth" for row in compared(run, name, arguments.learners)]
    print("| case | learner | work | tallyml, ms | scikit-learn, ms | ratio |\n|---|---|---|---|---|---|")
    for ratio, name, learner, work, ours, theirs in sorted(table):
        print(f"| {name} | {learner} | {work} | {1000 * ours:,.2f} | {1000 * theirs:,.2f} | {ratio:.2f}x |", flush=True)
    if "growth" in names:
        growth(run, arguments.learners)


if __name__ == "__main__":
    main()
