"""The public data sets, where a copy lies beside the repository."""

import json
import re

import pytest

from tallyml.base.errors import TallyError
from tallyml.data.batch import Kind, Labels
from tallyml.data.readers import read_table
from tallyml.engines.local import LocalEngine
from tests.readers.helpers import SHARED, batches_of, read

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data is absent")

LISTING = (SHARED / "SOURCES.md").read_text(encoding="utf-8") if SHARED.is_dir() else ""
SHAPES = re.findall(r"(?m)^\| (\S+) \| (\d+) x (\d+)", LISTING)
LABEL_COUNTS = re.findall(r"(?m)^\| (\S+\.xml) \| (\d+) label names", LISTING)
REFUSED = {
    "test2.arff": "line 15 has 5 values",
    "test3.arff": "'crap' is not an ARFF type",
    "test9.arff": "relational",
    "test10.arff": "relational",
    "SimpleStringTimeSeries.arff": "relational",
}


def shape_of(path):
    table = read_table(path)
    batches = batches_of(table, engine=LocalEngine(2))
    # The listing does not count LIBSVM's label.
    return sum(batch.rows for batch in batches), len(table.names) - ("libsvm" in path.parts)


@pytest.mark.parametrize(("name", "rows", "columns"), SHAPES)
def test_every_file_has_its_listed_shape(name, rows, columns):
    path = SHARED / name
    if path.name in REFUSED:
        with pytest.raises(TallyError, match=f"{path.name}.*{REFUSED[path.name]}"):
            shape_of(path)
    else:
        assert shape_of(path) == (int(rows), int(columns))


@pytest.mark.parametrize(("name", "count"), LABEL_COUNTS)
def test_every_label_file_names_its_labels(name, count):
    data = min((SHARED / name).parent.glob("*.arff*"))
    assert len(read_table(data, labels=SHARED / name).labels) == int(count)


@pytest.mark.parametrize("path", sorted(SHARED.glob("formats/csv-spectrum/csvs/*")), ids=lambda path: path.name)
def test_csv_spectrum(path):
    text = (path.parents[1] / "json" / f"{path.stem}.json").read_bytes()
    # Git may have stored the files that are named for Windows line ends without them.
    records = json.loads(text if b"\r" in path.read_bytes() else text.replace(b"\\r", b""))
    expected = {name: [record[name].strip() or None for record in records] for name in records[0]}
    assert read(path, dict.fromkeys(expected, Kind.CATEGORICAL)) == expected


def test_gaps_among_numbers():
    charges = read(SHARED / "tables/Telco-Customer-Churn.csv")["TotalCharges"]
    assert (charges[0], charges.count(None)) == (29.85, 11)
    penguins = read(SHARED / "tables/penguins.csv")
    for name in ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"):
        assert penguins[name].count(None) == 2


def test_adult_has_the_same_classes_in_both_files():
    for name in ("adult.data", "adult.test"):
        assert set(read(SHARED / "tables/adult" / name, {"class": None})["class"]) == {"<=50K", ">50K"}


def test_the_student_table_repeated_past_32_mb(file):
    header, rows = (SHARED / "tables/student-dropout/data.csv").read_bytes().split(b"\n", 1)
    table = read_table(file(header + b"\n" + rows * 64))
    batches = batches_of(table, engine=LocalEngine(2))
    assert (sum(batch.rows for batch in batches), len(table.names)) == (4424 * 64, 37)
    assert [name for name, cells in batches[-1].columns.items() if isinstance(cells, Labels)] == ["Target"]
