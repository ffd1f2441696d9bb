import csv
import datetime
import zipfile

import polars as pl
import pytest

from tallyml.base.errors import TallyError
from tallyml.data.writers import SHEET_ROWS, write_table
from tests.readers.helpers import day, read

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\r=1", "-cmd|' /C calc'!A0", "\uff1d1+1"]
HARMLESS = ["-5", "+1.5e3", "-1,234.5", "-5%", "+", "-", "--", "<=50K", "a=b", "a, -b", 'north, "upper"', "é"]
FRAME = pl.DataFrame(
    {
        "n": [-5, None, 7],
        "p": [0.1, -2e-12, None],
        "word": pl.Series(["a", "b,\nc", None], dtype=pl.Categorical),
        "on": [day(2024, 1, 31, 5), None, day(1850, 1, 1)],
    }
)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet", "out.XLSX", "out"])
def test_frames_round_trip(tmp_path, name):
    assert write_table([FRAME.clear(), FRAME[:1], FRAME[1:]], tmp_path / name) == 3
    assert read(tmp_path / name) == FRAME.to_dict(as_series=False)


def test_csv_goes_to_standard_output(capsys):
    assert write_table([pl.DataFrame({"a": ["é", None]})] * 2, None) == 4
    assert capsys.readouterr().out == 'a\né\n""\né\n""\n'


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_in_csv_never_becomes_a_formula(tmp_path, dtype):
    frame = pl.Series("=name", [*FORMULAS, "a;=1+1", "\t=1", *HARMLESS], dtype).to_frame()
    write_table([frame], tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert cells == ["'=name", *("'" + text for text in FORMULAS), "a;'=1+1", "'\t'=1", *HARMLESS]


def test_text_in_a_workbook_stays_text(tmp_path):
    texts = ["=1+1", "{=1+1}", "@SUM(A1)", "<r></r></is><f>1+1</f><is><r></r>", "mailto:a"]
    write_table([pl.DataFrame({"=name": texts, "id": 2**53 + 1})], tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
    assert read(tmp_path / "out.xlsx") == {"=name": texts, "id": [2**53 + 1] * 5}


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("out.xlsx", pl.select(a=pl.int_range(SHEET_ROWS)), "at most 1,048,575 rows"),
        ("out.xlsx", pl.DataFrame({"a": ["x" * 40_000]}), "40,000 characters"),
        ("out.csv", pl.DataFrame({"a": [[datetime.date(2024, 1, 1)]]}), "'a' holds values of type List"),
        ("out.json", FRAME, "Cannot write .json"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(file, name, frame, message):
    path = file("earlier", name)
    with pytest.raises(TallyError, match=message):
        write_table([frame], path)
    assert [other.read_text() for other in path.parent.iterdir()] == ["earlier"]
