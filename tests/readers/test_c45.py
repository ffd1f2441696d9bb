import random

import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.data.readers import read_table
from tests.readers.helpers import read

NAMES = """| A comment: with, marks.
yes, no.   | the classes

code: 3, 1,
      2.
n:    continuous.
row:  ignore
place: a\\,b, St.Louis, NA.
word: discrete 20.
"""


def test_the_names_file_declares_the_columns(file):
    names = file(NAMES, "a.names")
    file("1, 2.5, 1, a\\,b, 01, no\n", "a.data")
    test = file("|1x3 Cross validator\n3, ?, 2, NA, 02, yes.\n\n2,4.,3,St.Louis,?,no. | why\n", "a.test")
    table = read_table(names)
    assert (table.target, table.ignored) == ("class", ["row"])
    assert table.declared == {
        "code": ["3", "1", "2"],
        "place": ["a,b", "St.Louis", "NA"],
        "class": ["yes", "no"],
    }
    assert read([names, test]) == {
        "code": ["1", "3", "2"],
        "n": [2.5, None, 4],
        "row": [1, 2, 3],
        "place": ["a,b", "NA", "St.Louis"],
        "word": ["01", "02", None],
        "class": ["no", "yes", "no"],
    }


def test_the_first_entry_may_name_the_class_column(file):
    file("ill.\nill: yes, no.\nage: continuous.\n", "a.names")
    table = read_table(file("yes,40\n", "a.data"))
    assert (table.names, table.target) == (["ill", "age"], "ill")


@pytest.mark.parametrize(
    ("row", "message"),
    [("4,1,1,NA,a,no", "'code': '4' is not among"), ("1,ten,1,NA,a,no", "'n': 'ten' is not a number")],
)
def test_a_value_against_its_declaration_is_named(file, row, message):
    file(NAMES, "a.names")
    with pytest.raises(TallyError, match="line 3, column " + message):
        read(file(f"1,1,1,NA,a,no\n| comment\n{row}\n", "a.data"))


def test_a_names_file_in_prose_is_passed_over(file):
    file("1. Title: Flowers\n\nThese were measured in 1936, by hand\n", "a.names")
    path = file("5.1,setosa\n4.9,setosa\n", "a.data")
    with pytest.warns(Notice) as notices:
        assert read(path) == {"x0": [5.1, 4.9], "x1": ["setosa", "setosa"]}
    assert "read as plain delimited text" in str(notices[0].message)
    with pytest.raises(TallyError, match=r"not a C4\.5 declaration"):
        read_table(path, format="c45")


@pytest.mark.parametrize("seed", range(6))
def test_generated_tables_round_trip(file, seed):
    draw = random.Random(seed)

    def words():
        return [f"{start}{draw.choice(['', ' x', ',x', ':x', '|x', '.', '. x', '-1'])}" for start in "abc"]

    def written(value):
        text = "?" if value is None else str(value)
        return "".join("\\" * (c in ",:|." and isinstance(value, str)) + c for c in text)

    domains = {name: draw.choice([None, words()]) for name in words()} | {"class": words()}
    rows = [
        [None if draw.random() < 0.1 else draw.choice(own or [draw.random(), 7]) for own in domains.values()]
        for _ in range(120)
    ]
    lists = {name: ", ".join(map(written, own)) if own else "continuous" for name, own in domains.items()}
    entries = [lists.pop("class"), *(f"{written(name)}: {values}" for name, values in lists.items())]
    file("".join(f"{entry}.\n" for entry in entries), "a.names")
    end = draw.choice(["\n", ".\n", ".\r\n"])
    path = file("".join(", ".join(map(written, row)) + end for row in rows), "a.data")
    assert read(path, block=800) == dict(zip(domains, map(list, zip(*rows, strict=True)), strict=True))
