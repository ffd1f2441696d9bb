"""A column's kind and values, from the way its cells are spelled."""

import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.data.batch import Kind
from tallyml.data.readers import read_table
from tests.readers.helpers import ClusterLike, columns_of, day, fitted, read

ROWS = 3000
PLACES = [0, 5, 1500, ROWS - 1]


@pytest.fixture
def column(file):
    """Reads cells as the column `x` of a file."""

    def cells(texts, separator=",", kind=None, **options):
        lines = [f'{number}{separator}"{text}"\n' for number, text in enumerate(texts)]
        path = file(f"n{separator}x\n" + "".join(lines))
        return read(path, kind and {"x": kind}, block=2**13, **options)["x"]

    return cells


def with_one(usual, odd, place):
    return [odd if row == place else usual for row in range(ROWS)]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "", "?", "NA", "null", "NaN", "#N/A", " 2 "], [1, *[None] * 6, 2]),
        (["NA", "NA", "DE", "", "?", "null"], ["NA", "NA", "DE", None, None, "null"]),
        (["NA", "null"], [None, None]),
        (["+1", "1e3", ".5", "-inf", "\u22122"], [1, 1000, 0.5, float("-inf"), -2]),
        (["9007199254740993", "-9007199254740995", "NA"], [2**53 + 1, -(2**53) - 3, None]),
        (["1,234.5", "12,34,567", "1,000"], [1234.5, 1234567, 1000]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1 234", "1'000", "2\u00a0000,5"], [1234, 1000, 2000.5]),
        (["$1,200.50", "-$3", "($4.25)"], [1200.5, -3, -4.25]),
        (["821-", "3.5-", "\uff11\uff12\uff0e\uff15"], [-821, -3.5, 12.5]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["1.2.10", "2.3.11"], ["1.2.10", "2.3.11"]),
        (["e\u0301", "\u00e9", " \u00e9"], ["\u00e9"] * 3),
    ],
)
def test_spellings_of_numbers_and_text(column, texts, values):
    assert column(texts) == values


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-24"),
        *("31 Jan 2024", "31-JAN-24", "January 31, 2024", "Wed, 31st January 2024", "2024-01-31T00:00:00Z"),
        *(
            "2024-01-31 00:00",
            "1/31/2024 12:00 AM",
            "2024-01-31T01:30:00.000+01:30",
            "2024-01-30 19:00:00-05",
        ),
    ],
)
def test_spellings_of_dates(column, text):
    assert column([text, "NA"]) == [day(2024, 1, 31), None]


def test_times_keep_their_fractions_and_halves_of_the_day(column):
    found = column(["2024-01-31 13:04:05.25", "31 Jan 2024 1:04:05.25 pm"])
    assert found == [day(2024, 1, 31, 13, 4, 5, 250_000)] * 2


@pytest.mark.parametrize("place", PLACES)
class TestWhereverAValueStands:
    def test_a_first_decimal_makes_no_difference(self, column, place):
        assert column(with_one("1", "2.5", place)) == with_one(1, 2.5, place)

    def test_a_stray_word_is_an_error(self, column, place):
        texts = with_one("1", "unknown", place)
        message = rf"line {place + 2:,}, column 'x'.*'unknown'.*--missing.*--categorical"
        with pytest.raises(TallyError, match=message):
            column(texts)
        assert column(texts, missing="unknown") == with_one(1, None, place)
        assert column(texts, categorical="X ") == texts

    def test_a_word_among_gap_words_makes_them_values(self, column, place):
        assert column(with_one("NA", "DE", place)) == with_one("NA", "DE", place)

    def test_one_cell_settles_the_decimal_mark(self, column, place):
        assert column(with_one("1.500", "2,5", place), ";") == with_one(1500, 2.5, place)
        assert column(with_one("1.500", "2.5", place), ";") == with_one(1.5, 2.5, place)

    def test_one_cell_settles_the_order_of_dates(self, column, place):
        found = column(with_one("01/02/2024", "01/31/2024", place))
        assert found == with_one(day(2024, 1, 2), day(2024, 1, 31), place)

    def test_two_conventions_are_an_error(self, column, place):
        with pytest.raises(TallyError, match=rf"decimal comma \('2,5' at .*line {place + 2:,}\)"):
            column(with_one("1.5", "2,5", place), ";")

    def test_at_prediction_a_cell_of_another_kind_is_an_error(self, column, place):
        with pytest.raises(TallyError, match=rf"table.csv, line {place + 2:,}, column 'x': 'ten' is not a number"):
            column(with_one("1", "ten", place), kind=Kind.NUMERIC)


@pytest.mark.parametrize("words_first", [False, True])
def test_mostly_numbers_are_categories_as_written(column, words_first):
    texts = ["01", "NA"] * 1400 + ["5+"] * 200
    texts = texts[::-1] if words_first else texts
    with pytest.warns(Notice, match=r"'x' is mostly numbers.*'5\+'"):
        assert column(texts) == texts


def test_the_error_starts_at_99_percent(column):
    with pytest.raises(TallyError, match="among 99 numbers"):
        column(["1"] * 99 + ["a"])
    assert column(["1"] * 98 + ["a"])[0] == "1"


@pytest.mark.parametrize(
    ("text", "separator", "flag", "option", "value"),
    [
        ("1.234", ";", "--decimal", {"decimal": ","}, 1234),
        ("1,234", "\t", "--decimal", {"decimal": ","}, 1.234),
        ("01/02/2024", ",", "--date-format", {"date_format": "%m/%d/%Y"}, day(2024, 1, 2)),
    ],
)
def test_an_ambiguous_column_needs_a_flag(column, text, separator, flag, option, value):
    with pytest.raises(TallyError, match=f"line 2, column 'x': '{text}'.*{flag}"):
        column([text], separator)
    assert column([text], separator, **option) == [value]


def test_an_open_column_follows_the_others(file):
    assert read(file("a;b\n1.234;0,5\n")) == {"a": [1234], "b": [0.5]}
    assert read(file("a;b\n1.234;0.5\n")) == {"a": [1.234], "b": [0.5]}


def test_currencies_do_not_mix(column):
    with pytest.raises(TallyError, match="mixes the currencies"):
        column(["$5", "€5"])


def test_a_date_format_can_make_dates_of_digits(column):
    assert column(["20240131"], date_format="%Y%m%d") == [day(2024, 1, 31)]


def test_a_number_can_mark_gaps(column):
    assert column(["-999", "-999.0", "1.5"], missing=-999) == [None, None, 1.5]


def test_at_prediction_cells_are_read_as_the_wanted_kind(column):
    assert column(["01", " 2.50", "NA", "?"], kind=Kind.CATEGORICAL) == ["01", "2.50", "NA", None]
    assert column(["", "NA"], kind=Kind.DATE) == [None, None]
    with pytest.raises(TallyError, match="'5' is not a date"):
        column(["5"], kind=Kind.DATE)


def test_text_is_parsed_once(file):
    table = read_table(file("n,word\n" + "1,a\n" * ROWS + "2.5,b\n"))
    given, inferred = ClusterLike(2**11), ClusterLike(2**11)
    columns_of(table, {"n": Kind.NUMERIC, "word": Kind.CATEGORICAL}, given)
    assert given.passes == 1
    with inferred:
        batches = table.scan(inferred, {"n": None, "word": None})
        file("")
        assert batches.reduce(lambda batch: batch.rows, int.__add__, "") == ROWS + 1


def test_percentages_and_plain_numbers_do_not_mix(column):
    for place in PLACES:
        with pytest.raises(TallyError, match="mixes percentages with plain numbers"):
            column(with_one("20", "10%", place))
    assert column(["10%", "NA", ""]) == [0.1, None, None]


@pytest.mark.parametrize("place", PLACES)
def test_classes_with_zeros_in_front_stay_apart(file, place):
    path = file("x,y\n" + "".join(f"1,{label}\n" for label in with_one("1", "01", place)))
    assert fitted(path).schema.classes == ["01", "1"]


@pytest.mark.parametrize("classes", [[0, 9], [0, 10], [-1, 1], ["1", "a"], ["1", "+"]])
def test_other_classes_keep_their_type(file, classes):
    assert set(fitted(file("x,y\n1,{}\n2,{}\n3,\n".format(*classes))).schema.classes) == set(classes)


def test_many_other_words_are_not_taken_for_gaps(column):
    with pytest.warns(Notice, match="mostly numbers") as notices:
        column([*map(str, range(20)), *(f"PC {number}" for number in range(9))])
    assert "--missing" not in str(notices[0].message)


def test_iso_moments_are_kept_to_the_microsecond(file):
    texts = ["1969-12-31T23:59:59.5Z", "2024-02-29 01:02:03.123456789", "2024-01-31", "0900-01-31T01:02:03Z"]
    expected = [day(1969, 12, 31, 23, 59, 59, 500_000), day(2024, 2, 29, 1, 2, 3, 123_456), day(2024, 1, 31)]
    assert read(file("at\n" + "\n".join(texts)))["at"] == [*expected, day(900, 1, 31, 1, 2, 3)]
    impossible = ["2023-02-29", "2024-13-01", "2024-01-31 24:00:00", "2024-01-31 10:61:00"]
    assert read(file("at\n" + "\n".join(impossible)))["at"] == impossible


def test_many_columns_of_mostly_numbers_share_a_notice(file):
    with pytest.warns(Notice, match="Columns 'a', 'b', 'c' are mostly numbers.* hold 'x', 'y'") as told:
        read(file("a,b,c\n1,2,3\n4,5,6\nx,y,9\n1,1,x\n"))
    assert len(told) == 1
