"""How fast files are read: ARFF against liac-arff, and a large CSV against Polars' own parse.

    python -m benchmarks.reading DATA_FOLDER [--only arff|csv]

Every ARFF file of 100,000 cells or more below the folder is timed, and `student-dropout/data.csv` repeated.
"""

import argparse
import gzip
import statistics
import tempfile
import time
from pathlib import Path

import arff
import numpy as np
import polars as pl

from tallyml.base.errors import TallyError
from tallyml.data.batch import Labels
from tallyml.data.readers import read_table
from tallyml.engines.local import LocalEngine

FEWEST_CELLS = 100_000


def scan(path):
    table = read_table(path)
    with LocalEngine(threads=2) as engine:
        return table, list(table.scan(engine, dict.fromkeys(table.names)).stream(""))


def median_seconds(runs, *works):
    """The works take turns, so that a slow moment hits all of them."""
    times = [[] for _ in works]
    for _ in range(runs):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def as_array(batch):
    """Numbers, and the positions of nominal values."""
    if batch.matrix is not None:
        return batch.matrix.toarray()
    columns = batch.columns.values()
    return np.column_stack(
        [np.where(own.gaps(), np.nan, own.codes if isinstance(own, Labels) else own.values) for own in columns]
    )


def liac(path, sparse):
    with open(path, encoding="utf-8") as file:
        return arff.load(file, encode_nominal=True, return_type=arff.COO if sparse else arff.DENSE)["data"]


def time_arff(source, scratch, runs):
    path = scratch / source.name.removesuffix(".gz")
    path.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    try:
        table, batches = scan(path)
    except TallyError:
        return
    sparse = bool(table.matrix_names)
    if sum(batch.matrix.nnz if sparse else batch.rows * len(table.names) for batch in batches) < FEWEST_CELLS:
        return
    ours = np.concatenate([as_array(batch) for batch in batches])
    try:
        data = liac(path, sparse)
    except arff.ArffException as error:
        print(f"{path.name:24} liac-arff cannot read it: {error}")
        return
    theirs = np.zeros_like(ours) if sparse else np.array(data, dtype=float)
    if sparse:
        theirs[data[1], data[2]] = np.array(data[0], dtype=float)
    np.testing.assert_array_equal(ours, theirs)
    own, peer = median_seconds(runs, lambda: scan(path), lambda: liac(path, sparse))
    print(f"{path.name:24} tallyml {own * 1e3:6.1f} ms   liac-arff {peer * 1e3:7.1f} ms   {peer / own:4.1f}x")


def time_csv(source, scratch, runs, copies):
    header, rows = source.read_bytes().split(b"\n", 1)
    path = scratch / "dropout.csv"
    with open(path, "wb") as file:
        file.writelines([header + b"\n", *[rows] * copies])

    def polars():
        return pl.read_csv(path, separator=";", infer_schema_length=5000)

    (table, batches), frame = scan(path), polars()
    for name, column in zip(table.names, frame, strict=True):
        cells = [batch.columns[name] for batch in batches]
        pieces = [own.values.gather(own.codes) if isinstance(own, Labels) else pl.Series(own.values) for own in cells]
        assert pl.concat([piece.cast(column.dtype) for piece in pieces]).equals(column), name
    del frame, batches
    own, peer = median_seconds(runs, lambda: scan(path), polars)
    print(f"dropout, {path.stat().st_size / 1e6:.0f} MB: tallyml {own:.2f} s   Polars' parse alone {peer:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--only", choices=["arff", "csv"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--copies", type=int, default=950, help="of the student table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for source in sorted(args.data.rglob("*.arff*")) if args.only != "csv" else ():
            time_arff(source, Path(scratch), args.runs)
        for source in args.data.rglob("student-dropout/data.csv") if args.only != "arff" else ():
            time_csv(source, Path(scratch), args.runs, args.copies)


if __name__ == "__main__":
    main()
