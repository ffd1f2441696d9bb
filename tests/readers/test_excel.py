import datetime
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from tallyml.base.errors import Notice, TallyError
from tallyml.data.readers import read_table
from tests.readers.helpers import batches_of, day, fitted, predicted, read


@pytest.fixture
def book(tmp_path):
    def write(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
        return path

    return write


def test_cells_keep_their_values_below_a_title(book):
    rows = [
        [],
        ["Samples"],
        ["tiny", "mixed", "country", "code", "when", "ok", "whole"],
        [2e-12, "NA", "NA", "007", datetime.date(2024, 1, 31), True, 1],
        [],
        [0.1234567890123, 1.23456789012e-7, "DE", "a", "2024-02-01", False, None],
        [1.234, "2.5", "DE", 5, None, None, 3],
    ]
    assert read(book(data=rows), categorical="code") == {
        "tiny": [2e-12, 0.1234567890123, 1.234],
        "mixed": [None, 1.23456789012e-7, 2.5],
        "country": ["NA", "DE", "DE"],
        "code": ["007", "a", "5"],
        "when": [day(2024, 1, 31), day(2024, 2, 1), None],
        "ok": ["true", "false", None],
        "whole": [1, None, 3],
    }


def test_a_decimal_comma_applies_to_text_only(book):
    path = book(data=[["number", "text"], [1.234, "1.234"]])
    assert read(path, decimal=",") == {"number": [1.234], "text": [1234]}


@pytest.mark.parametrize(("word", "value"), [("-", None), ("n/a", None), ("8,5", 8.5)])
@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_keep_their_values_beside_text(book, word, value, decimal):
    path = book(data=[["x", "z"], [1.234, "1,5"], [2.345, "1.234"], [word, "1,5"], [900, "1,5"]])
    assert read(path, decimal=decimal) == {"x": [1.234, 2.345, value, 900], "z": [1.5, 1234, 1.5, 1.5]}
    assert batches_of(read_table(path), keep=["x"])[0].kept["x"].to_list() == ["1.234", "2.345", word, "900"]


def test_text_and_a_number_that_look_alike_stay_apart(book):
    assert read(book(data=[["x"], [1.234], ["1.234"]]), decimal=",") == {"x": [1.234, 1234]}


def test_a_time_of_day_is_no_date(book):
    path = book(data=[["x", "y"], [datetime.time(8, 30), 1], [datetime.time(17), 2]])
    assert read(path)["x"] == ["08:30:00", "17:00:00"]


def test_an_empty_column_prints_nothing(book):
    code = f"import tallyml; tallyml.read_table({str(book(data=[['a', 'b'], [1, None], [2, None]]))!r})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


def test_empty_rows_and_rows_of_known_words_get_a_prediction(book, file):
    model = fitted(file("u,v,y\nunk,unk,a\n0,0,b\n9,9,c\n9,9,c\n"), missing="unk")
    path = book(data=[["u", "v"], ["unk", "unk"], [0, 0.5], [], [9, 9]])
    assert predicted(model, path) == ["a", "b", "a", "c"]


def test_a_stray_word_is_named_by_sheet_and_row(book):
    with pytest.raises(TallyError, match="sheet 'data', row 303, column 'n'"):
        read(book(data=[["n"], [], *[[1]] * 300, ["ten"]]))


def test_the_first_filled_sheet_is_read_unless_another_is_named(book):
    path = book(blank=[], one=[["a"], [1]], two=[["b"], [2]], names=[["c"]])
    with pytest.warns(Notice, match="sheet 'one'.*--sheet"):
        assert read(path) == {"a": [1]}
    assert read(path, sheet="Two") == read(path, sheet=3) == {"b": [2]}
    assert read(path, sheet="names") == {"c": []}
    with pytest.raises(TallyError, match="is empty"):
        read(path, sheet="blank")
    with pytest.raises(TallyError, match="no sheet 'five'"):
        read(path, sheet="five")


def test_a_cover_page_is_passed_over(book):
    assert read(book(cover=[["Exported"], ["today"]], data=[["a", "b"], [1, 2]])) == {"a": [1], "b": [2]}


def test_a_file_that_is_no_workbook_is_refused(file):
    with pytest.raises(TallyError, match="as a workbook"):
        read(file("a,b\n1,2\n", "a.xlsx"))


def test_a_stray_cell_far_away_is_refused_but_a_far_format_is_not(tmp_path):
    for name, value in ("format.xlsx", None), ("stray.xlsx", "x"):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["a", 1, 2])
            sheet.write(1_048_575, 16_383, value, book.add_format({"bold": True}))
    assert read(tmp_path / "format.xlsx") == {"a": [1, 2]}
    with pytest.raises(TallyError, match="column XFD and row 1,048,576, past the limit"):
        read(tmp_path / "stray.xlsx")
    with zipfile.ZipFile(tmp_path / "stray.xlsx") as book, zipfile.ZipFile(tmp_path / "unstated.xlsx", "w") as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b"A1:XFD1048576", b"A1:A1"))
    with pytest.raises(TallyError, match="past the limit"):
        read(tmp_path / "unstated.xlsx")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, [1] * 2000)
    monkeypatch.setattr("tallyml.data.readers.excel_size.MAX_WORKBOOK_BYTES", 50_000)
    assert (tmp_path / "a.xlsx").stat().st_size < 50_000
    with pytest.raises(TallyError, match=r"Unpacked, .* is past the limit"):
        read(tmp_path / "a.xlsx")


def test_each_workbook_loses_its_own_totals(tmp_path):
    for name, last in ("a", ["Total", 30]), ("b", ["Sum", 30]), ("c", ["r", 30]):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["k", "x"], ["p", 10], ["q", 20], last]):
                sheet.write_row(number, 0, row)
    with pytest.warns(Notice, match="row 4 holds the totals"):
        assert read(tmp_path)["x"] == [10, 20, 10, 20, 10, 20, 30]
