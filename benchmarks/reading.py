"""How fast files are read: ARFF against liac-arff, and a large CSV against Polars' own parse.

    python -m benchmarks.reading DATA_FOLDER [--only arff|csv]

Every ARFF file below the folder is timed, and `student-dropout/data.csv` repeated.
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


def as_columns(table, batch):
    """Numbers, and the positions of nominal values. String columns are left out."""
    columns = dict(zip(table.matrix_names, batch.matrix.toarray().T, strict=True)) if table.matrix_names else {}
    for name, own in batch.columns.items():
        if name in table.declared or not isinstance(own, Labels):
            columns[name] = np.where(own.gaps(), np.nan, own.codes if isinstance(own, Labels) else own.values)
    return columns


def liac(path, sparse):
    with open(path, encoding="utf-8") as file:
        return arff.load(file, encode_nominal=True, return_type=arff.COO if sparse else arff.DENSE)["data"]


def check_same(table, batches, data):
    if table.matrix_names:
        theirs = np.zeros((sum(batch.rows for batch in batches), len(table.names)), object)
        theirs[data[1], data[2]] = np.array(data[0], object)
    else:
        theirs = np.array(data, object)
    ours = [as_columns(table, batch) for batch in batches]
    for at, name in enumerate(table.names):
        if theirs.size and name in ours[0]:
            np.testing.assert_array_equal(np.concatenate([own[name] for own in ours]), theirs[:, at].astype(float))


def time_arff(source, scratch, runs):
    path = scratch / source.name.removesuffix(".gz")
    path.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    shown = f"{path.name:42} {path.stat().st_size / 1e3:7.1f} kB  "
    try:
        table, batches = scan(path)
        sparse = bool(table.matrix_names)
        check_same(table, batches, liac(path, sparse))
    except (TallyError, arff.ArffException, UnicodeError) as error:
        print(shown, "refused by", "tallyml" if isinstance(error, TallyError) else "liac-arff")
        return
    own, peer = median_seconds(runs, lambda: scan(path), lambda: liac(path, sparse))
    print(shown, f"tallyml {own * 1e3:6.2f} ms   liac-arff {peer * 1e3:7.2f} ms   {peer / own:4.1f}x")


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
