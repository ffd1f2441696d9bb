import datetime

import pytest
import xlsxwriter

from tallyml.base.errors import Notice, TallyError
from tests.readers.helpers import day, read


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
