"""MLdQM's speed, DIMSUM's error, the sampled interval's coverage, and how well misfits find wrong labels."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity
from threadpoolctl import threadpool_limits

import tallyml as tm
from benchmarks.harness import THREADS, case, main
from tallyml.data.block import concat
from tallyml.engines.local import LocalEngine
from tallyml.multilabel.labelled import prepare_labelled

mldqm = partial(tm.mldqm, n_jobs=THREADS)


def arrays(table):
    """Features and labels as matrices, which are sparse if the file is."""
    with LocalEngine() as engine:
        block = concat(list(prepare_labelled(table, table.labels, engine).blocks.stream("Reading")))
    if block.sparse is None:
        return np.array(block.columns, np.float64).T.copy(), block.marks.toarray()
    return block.sparse.astype(np.float64), block.marks


def sets(run, *names):
    if run.smoke:
        random = np.random.default_rng(0)
        yield (
            "generated",
            csr_array(1.0 * (random.random((200, 90)) < 0.1)),
            csr_array(1 * (random.random((200, 40)) < 0.1)),
        )
    for name in names if run.data else ():
        folder = run.data / "multilabel" / name
        files = sorted(folder.glob(f"{name}.arff*")) or sorted(folder.glob("*.arff*"))
        yield name, *arrays(tm.read_table(files, labels=folder / f"{name}.xml"))


def blockwise(X, Y, step=1000):
    total = 0.0
    with threadpool_limits(THREADS):
        for start in range(0, X.shape[0], step):
            rows = slice(start, start + step)
            terms = abs(cosine_similarity(X[rows], X) - cosine_similarity(Y[rows], Y))
            total += terms.sum() - terms.trace(start)
    return 1 - total / X.shape[0] ** 2


@case
def exact(run):
    for name, X, Y in sets(run, "bibtex", "delicious"):
        ours, found = run.time(partial(mldqm, X, Y, method="exact"), warm=True)
        theirs, expected = run.time(partial(blockwise, X, Y))
        assert abs(found.value - expected) < 1e-9
        run.report(f"exact MLdQM, {name}", ours, {"blockwise scikit-learn": theirs}, 20 if name == "bibtex" else 5)


@case
def dimsum(run):
    for name, X, Y in sets(run, "emotions", "scene", "bibtex", "delicious"):
        seconds, truth = run.time(partial(mldqm, X, Y, method="exact"), warm=True)
        for threshold in (0.1, 0.5, 1):
            ours, found = run.time(partial(mldqm, X, Y, method="dimsum", threshold=threshold))
            work = f"DIMSUM at {threshold}, {name}: error {found.value - truth.value:+z.6f}"
            run.report(work, ours, {"exact": seconds}, None)


def scan(path):
    table = tm.read_table(path)
    with LocalEngine(THREADS) as engine:
        return table.scan(engine, dict.fromkeys(table.names)).reduce(lambda batch: batch.rows, np.add, "Reading")


@case
def sampled(run):
    random, rows = np.random.default_rng(0), run.size(10_000_000)
    X = random.standard_normal((20, rows), np.float32)
    Y = {f"y{i}": (X[i] + random.standard_normal(rows, np.float32) > 1).astype(np.int8) for i in range(8)}
    frame, labels = pl.DataFrame({f"x{i}": column + 0.5 for i, column in enumerate(X)} | Y), list(Y)
    reference = mldqm(frame.head(30_000), labels, method="exact").value
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder) / "rows.parquet")
        del X, Y, frame
        reading, _ = run.time(lambda: pl.read_parquet(path).height, warm=True)
        scanning, _ = run.time(partial(scan, path), warm=True)
        ours, found = run.time(partial(mldqm, path, labels, method="sampled"), warm=True)
        whole, _ = run.time(partial(tm.quality, path, labels, n_jobs=THREADS))
    assert found.interval[1] - found.interval[0] <= 0.002
    assert abs(found.value - reference) < 0.004
    run.report(f"MLdQM to ±0.001, {rows:,} rows of Parquet", ours, {"Polars' read alone": reading}, 0.5)
    run.report("the same", ours, {"tallyml's read alone": scanning}, 0.5)
    run.report("all of `quality`, the same", whole, {"Polars' read alone": reading}, None)


@case
def coverage(run):
    for name, X, Y in sets(run, "emotions"):
        truth, runs = mldqm(X, Y).value, run.size(400)
        found = [mldqm(X, Y, method="sampled", precision=0.002, random_state=seed).interval for seed in range(runs)]
        held = np.mean([low <= truth <= high for low, high in found])
        print(f"| 95% intervals that hold the exact value, {name}: {held:.1%} of {runs} | | | | | |", flush=True)


@case
def misfits(run):
    """A twentieth of the rows get another row's labels, or one label more, or one fewer."""
    for name, X, clean in sets(run, "scene", "bibtex"):
        clean, random = csr_array(clean).toarray(), np.random.default_rng(0)
        for damage in ("swapped", "one added", "one dropped"):
            Y, chosen = clean.copy(), random.choice(len(clean), len(clean) // 20, replace=False)
            if damage == "swapped":
                Y[chosen] = clean[random.integers(len(clean), size=len(chosen))]
            else:
                value = int(damage == "one added")
                Y[chosen, (random.random(Y[chosen].shape) + (Y[chosen] != value)).argmax(axis=1)] = value
            wrong, scores = (clean != Y).any(axis=1), tm.quality(X, Y, n_jobs=THREADS).misfits
            first = wrong[np.argsort(-scores, kind="stable")[: wrong.sum()]]
            print(
                f"| misfits, {name}, {damage}: AUC {roc_auc_score(wrong, scores):.3f}; wrong are {first.mean():.0%} "
                f"of the worst {wrong.sum()}, and {wrong.mean():.1%} of all | | | | | |",
                flush=True,
            )


if __name__ == "__main__":
    main(__doc__)
