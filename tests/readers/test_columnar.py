import datetime
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tallyml.base.errors import TallyError
from tallyml.data.readers import read_table
from tests.readers.helpers import ClusterLike, batches_of, columns_of, day, read

FRAME = pl.DataFrame(
    {
        "whole": [2**53 + 1, None, -1],
        "real": pl.Series([0.5, None, 2], dtype=pl.Float32),
        "text": ["?", None, " NA"],
        "group": pl.Series(["b", "a", None], dtype=pl.Categorical),
        "flag": [True, False, None],
        "when": [day(2024, 1, 31, 5), None, day(1960, 1, 1)],
    }
)
WRITERS = {
    "a.parquet": lambda frame, path: frame.write_parquet(path, row_group_size=2000),
    "one-group.pq": lambda frame, path: frame.write_parquet(path, row_group_size=10**6),
    "a.arrow": lambda frame, path: frame.write_ipc(path, record_batch_size=100),
    "stream": lambda frame, path: frame.write_ipc_stream(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("block", [64, 2**20])
def test_typed_columns_come_as_they_are(tmp_path, name, block):
    WRITERS[name](FRAME, tmp_path / name)
    assert read(tmp_path / name, block=block) == FRAME.to_dict(as_series=False)


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_file_comes_in_bounded_batches(tmp_path, name):
    frame = pl.DataFrame({"x": np.random.default_rng(0).random(20_000)})
    WRITERS[name](frame, tmp_path / name)
    table, engine = read_table(tmp_path / name), ClusterLike(2**13)
    assert columns_of(table, engine=engine) == frame.to_dict(as_series=False)
    assert (engine.parts > 1) == name.startswith("a.")
    assert all(batch.nbytes <= 2**15 for batch in batches_of(table, engine=ClusterLike(2**13)))


def test_hive_partitions_are_typed_columns(tmp_path):
    frame = pl.DataFrame({"x": [1, 2], "year": [2023, 2024], "on": [datetime.date(2024, 1, 2), None]})
    frame.write_parquet(tmp_path, partition_by=["year", "on"])
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).select("x").write_parquet(path)
    assert read(tmp_path) == {"x": [1, 2], "year": [2023, 2024], "on": [day(2024, 1, 2), None]}
    assert read(tmp_path, {"year": None}) == {"year": [2023, 2024]}


def test_types_may_differ_between_files_but_kinds_may_not(tmp_path):
    for number, values in enumerate([[1], [2.5], [None]]):
        pl.DataFrame({"x": values}).write_parquet(tmp_path / f"{number}.parquet")
    assert read(tmp_path) == {"x": [1, 2.5, None]}
    pl.DataFrame({"x": ["a"]}).write_parquet(tmp_path / "3.parquet")
    with pytest.raises(TallyError, match=r"'x' is Int64 in .*0.parquet but String in .*3.parquet"):
        read_table(tmp_path)


def test_gap_markers_and_kept_columns(tmp_path):
    FRAME.write_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", missing=["?", -1])
    found = columns_of(table, {"whole": None, "text": None})
    assert found == {"whole": [2**53 + 1, None, None], "text": [None, None, " NA"]}
    [batch] = batches_of(table, {"real": None}, keep=["whole", "when"])
    assert batch.kept.equals(FRAME.select("whole", "when"))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_damaged_file_is_named(tmp_path, file, name):
    WRITERS[name](FRAME, tmp_path / name)
    with pytest.raises(TallyError, match=f"Cannot read .*{name}"):
        read(file((tmp_path / name).read_bytes()[:-30], name))


def test_small_files_need_no_slow_import(tmp_path, file):
    FRAME.write_parquet(tmp_path / "a.parquet")
    script = """
import sys
from tallyml.data.readers import read_table
from tallyml.engines.local import LocalEngine
for table in map(read_table, sys.argv[1:]):
    list(table.scan(LocalEngine(), dict.fromkeys(table.names)).stream(""))
print(sorted({"pyarrow", "pandas", "scipy", "sklearn"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, tmp_path / "a.parquet", file("a,b\n1,x\n")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
