"""How fast files are read, beside liac-arff, pandas, scikit-learn and Polars.

    python -m benchmarks.reading DATA_FOLDER [--only arff|csv|shapes]

`arff` times every ARFF file below the folder, `csv` its `student-dropout/data.csv` repeated, and `shapes` generated
tables in every text format. `--formats` picks among those.
"""

import argparse
import gzip
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import arff
import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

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
        pieces = [
            pl.Series(own.values).gather(own.codes) if isinstance(own, Labels) else pl.Series(own.values)
            for own in cells
        ]
        assert pl.concat([piece.cast(column.dtype) for piece in pieces]).equals(column), name
    del frame, batches
    own, peer = median_seconds(runs, lambda: scan(path), polars)
    print(f"dropout, {path.stat().st_size / 1e6:.0f} MB: tallyml {own:.2f} s   Polars' parse alone {peer:.2f} s")


def shapes():
    draw = np.random.default_rng(0)

    def among(values, rows):
        return pl.Series(values).gather(draw.integers(0, len(values), rows))

    def mixed(rows):
        numbers = {f"x{at}": draw.normal(size=rows).round(4) for at in range(4)}
        counts = {f"n{at}": draw.integers(0, 1000, rows) for at in range(2)}
        return pl.DataFrame(
            numbers | counts | {"c": among(["red", "green", "blue"], rows), "y": among(["a", "b"], rows)}
        )

    yield "100 rows", mixed(100)
    yield "tall", mixed(2_000_000)
    yield "5,000 columns", pl.DataFrame(draw.normal(size=(300, 5000)).round(3))
    full = mixed(200_000)
    yield "half missing", full.select(pl.when(pl.Series(draw.random(len(own)) < 0.5)).then(own) for own in full)
    yield "100,000 values", full.with_columns(text=among([f"word{at}" for at in range(100_000)], len(full)))
    letter = 'Dear {}, he said "no".\n' + "Some more words, and then more. " * 35
    yield "long quoted text", mixed(10_000).with_columns(text=pl.Series(map(letter.format, range(10_000))))


def write_arff(frame, path):
    def declared(own):
        nominal = not own.dtype.is_numeric() and own.name != "text"
        return (
            "{" + ",".join(own.drop_nulls().unique()) + "}" if nominal else "string" if own.name == "text" else "real"
        )

    header = "".join(f"@attribute {own.name} {declared(own)}\n" for own in frame)
    rows = frame.with_columns(("'" + pl.col("^text$").str.replace_all("\n", "\\n", literal=True) + "'").name.keep())
    path.write_text(
        f"@relation r\n{header}@data\n" + rows.write_csv(include_header=False, null_value="?", quote_style="never")
    )


def with_codes(read, path):
    """A learner needs text as codes, which tallyml gives and pandas leaves to its user."""
    frame = read(path)
    return frame, [frame[name].factorize() for name, dtype in frame.dtypes.items() if dtype == "str"]


FORMATS = {
    "csv": (pl.DataFrame.write_csv, partial(with_codes, pd.read_csv)),
    "jsonl": (pl.DataFrame.write_ndjson, partial(with_codes, partial(pd.read_json, lines=True))),
    "json": (pl.DataFrame.write_json, partial(with_codes, pd.read_json)),
    "arff": (write_arff, partial(liac, sparse=False)),
}


def time_shapes(scratch, runs, suffix):
    def compare(name, path, peer):
        rows = sum(batch.rows for batch in scan(path)[1])
        own, other = median_seconds(runs, partial(scan, path), partial(peer, path))
        print(f"{suffix:6}{name:18}{rows:10,} rows   tallyml {own:7.4f} s   peer {other:7.4f} s   {other / own:5.2f}x")

    path = scratch / f"table.{suffix}"
    if suffix == "svm":
        for rows, width, density in (100, 10, 0.5), (500_000, 20, 0.2), (10_000, 5000, 0.02):
            matrix = random_array((rows, width), density=density, format="csr", rng=0)
            dump_svmlight_file(matrix, np.arange(rows) % 2, str(path), zero_based=False)
            compare(f"{width:,} columns", path, load_svmlight_file)
        return
    write, peer = FORMATS[suffix]
    for name, frame in shapes():
        write(frame if suffix == "csv" else frame.head(500_000), path)
        compare(name, path, peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--only", choices=["arff", "csv", "shapes"])
    parser.add_argument("--formats", nargs="+", choices=[*FORMATS, "svm"], default=[*FORMATS, "svm"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--copies", type=int, default=950, help="of the student table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for source in sorted(args.data.rglob("*.arff*")) if args.only in (None, "arff") else ():
            time_arff(source, Path(scratch), args.runs)
        for source in args.data.rglob("student-dropout/data.csv") if args.only in (None, "csv") else ():
            time_csv(source, Path(scratch), args.runs, args.copies)
        for suffix in args.formats if args.only in (None, "shapes") else ():
            time_shapes(Path(scratch), args.runs, suffix)


if __name__ == "__main__":
    main()
