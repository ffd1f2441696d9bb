"""Trees from data larger than memory: the thesis' experiment, and the price of a memory limit."""

import json
import os
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import tallyml as tm
from benchmarks import workloads
from benchmarks.harness import THREADS, case, command, main

ALLOWANCE = 400 * 2**20
"""What the process may take beyond its memory limit."""
MEASURED = """
import sys
from tallyml.cli.main import main
try:
    main()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


def tallyml(*arguments):
    """Run a command. Returns what it printed, and the most bytes that its process held."""
    done = command("-c", MEASURED, *arguments, "--threads", THREADS)
    return done.stdout, int(done.stderr.split()[-1]) * 1024


def shape(path):
    """A tree's tests and classes, without the counts, which grow with the data."""
    nodes = json.loads(tm.load(path).export("json"))["nodes"]
    return [(node["prediction"], node.get("column"), node.get("branches")) for node in nodes]


@case
def thesis(run):
    """The student table, repeated by data set and by record. PLOT names a picture to draw."""
    sizes, times = [run.size(size) for size in (5 * 10**6, 5 * 10**7, 5 * 10**8, 5 * 10**9)], {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, model = folder / "students.csv", folder / "model.tally"
        command(Path(__file__).parents[1] / "examples/students.py", source)
        options = ["--model", "mrid4", "--categorical", "* grade", "--memory", "1GB", "-o", model, "--json"]
        tallyml("train", source, *options)
        expected = shape(model)
        for order in ("data set", "record"):
            for size in sizes:
                copies = max(1, round(size / source.stat().st_size))
                path = workloads.repeated_csv(source, copies, folder / "repeated.csv", order == "record")
                seconds, (printed, peak) = run.time(
                    lambda path=path: tallyml("train", path, *options), warm=size < 10**7
                )
                assert shape(model) == expected
                assert peak < 2**30 + ALLOWANCE, peak
                times.setdefault(order, []).append(seconds)
                facts = f"the same tree, {json.loads(printed)['passes']} passes, {peak / 2**20:.0f} MB at most"
                print(f"| students by {order}, {size / 1e6:g} MB: {facts} | {seconds:.3g} | | | | |", flush=True)
    if "PLOT" in os.environ:
        plot(sizes, times, os.environ["PLOT"])


def plot(sizes, times, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for (order, seconds), style in zip(times.items(), ("o-", "s--"), strict=True):
        axes.loglog([size / 1e6 for size in sizes], seconds, style, label=f"repeated by {order}")
    axes.set(xlabel="CSV size, MB", ylabel="seconds", title="tallyml train --memory 1GB")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


@case
def out_of_core(run):
    with tempfile.TemporaryDirectory() as folder:
        for part in range(20):
            X, y = workloads.numeric(run.size(1_000_000), seed=part)
            columns = {f"x{j}": X[:, j] for j in range(X.shape[1])} | {"y": y}
            pq.write_table(pa.table(columns), f"{folder}/part-{part:02}.parquet", use_dictionary=False)
        files, model = f"{folder}/*.parquet", f"{folder}/model.tally"
        options = ["--model", "mrid4", "--purity", 1, "--max-depth", 12, "-o", model, "--json"]
        tallyml("train", f"{folder}/part-00.parquet", *options, "--memory", "64MB")
        inside, (expected, _) = run.time(lambda: tallyml("train", files, *options, "--memory", "16GB"))
        outside, (found, peak) = run.time(lambda: tallyml("train", files, *options, "--memory", "512MB"))
        assert json.loads(found)["fingerprint"] == json.loads(expected)["fingerprint"]
        _, predicting = tallyml("predict", model, files, "--proba", "-o", f"{folder}/out.csv", "--memory", "512MB")
        assert max(peak, predicting) < 2**29 + ALLOWANCE, (peak, predicting)
    work = f"numeric, 20M rows, --memory 512MB (at most {peak / 2**20:.0f} MB; to predict, {predicting / 2**20:.0f} MB)"
    run.report(work, outside, {"tallyml in memory": inside}, 1 / 3)


if __name__ == "__main__":
    main(__doc__)
