import random

import pytest

from tallyml.base.errors import TallyError
from tallyml.data.readers import read_table
from tallyml.data.readers.arff_header import unquoted
from tests.readers.helpers import batches_of, day, read

HEADER = "@relation r\n@attribute size {small,big}\n@attribute n numeric\n@data\n"


def test_cells_left_out_of_a_sparse_row_are_zero_or_the_first_value(file):
    path = file(HEADER + "{1 4}\n{0 big}\n{}\n{1 ?, 0 ?}\nbig,2\n", "a.arff")
    assert read(path) == {"size": ["small", "big", "small", None, "big"], "n": [4, 0, 0, None, 2]}
    [batch] = batches_of(read_table(path))
    assert (batch.matrix.format, batch.matrix.nnz) == ("csr", 6)


def test_declarations_quotes_and_comments(file):
    text = b"""% caf\xe9
@RELATION 'a b'
@Attribute 'it\\'s'\tINTEGER [1,10] % a range
@attribute m\\'x{ 'a, b', "50%" , New York,'?'}
@attribute note string
@attribute on date "dd.MM.yyyy HH:mm Z"
@attribute at date
@DATA
% caf\xe9
1, 'a, b', 'two\\nlines', '31.01.2024 01:00 +0100', 2024-01-31T05:00:00 % it's a comment
?,"50%",O'Hare,?,?\r

2.5,New York,'',?,?
3,'?',?,?,?"""
    table = read_table(file(text, "no-suffix"))
    assert table.declared == {"m\\'x": ["a, b", "50%", "New York", "?"]}
    assert read(file(text, "no-suffix")) == {
        "it's": [1, None, 2.5, 3],
        "m\\'x": ["a, b", "50%", "New York", "?"],
        "note": ["two\nlines", "O'Hare", "", None],
        "on": [day(2024, 1, 31), None, None, None],
        "at": [day(2024, 1, 31, 5), None, None, None],
    }


def test_a_row_may_end_in_a_comma(file):
    assert read(file(HEADER + "big,1,\nsmall,\n", "a.arff")) == {"size": ["big", "small"], "n": [1, None]}


def test_spaces_may_separate_values(file):
    assert read(file(HEADER + "big\t1\n'small'  2\n", "a.arff")) == {"size": ["big", "small"], "n": [1, 2]}


@pytest.mark.parametrize("rows", ["big,1,{2.5}\nsmall,2\nbig,3 {0}\n", "{0 big}, {2.5}\n{1 2}\n{1 3}{0}\n"])
def test_row_weights(file, rows):
    [batch] = batches_of(read_table(file(HEADER + rows, "a.arff")))
    assert batch.weights.tolist() == [2.5, 1, 0]


@pytest.mark.parametrize("first", ["big,1", "{1 1}"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("huge,1", ", column 'size': 'huge' is not among the declared values"),
        ("big,ten", ", column 'n': 'ten' is not a number"),
        ("'big,1", ", column 'size': the quotes"),
        ("big", " has 1 values"),
        ("big,1,2", " has 3 values"),
        ("{2 1}", " holds '2 1' where an index from 0 to 1"),
        ("{1 1,1 2}", " gives index 1 twice"),
        ("{1 1", " opens a sparse row"),
        ("big,1,{-1}", ": a row's weight"),
    ],
)
def test_a_wrong_row_is_named(file, first, row, message):
    with pytest.raises(TallyError, match="line 2,006" + message):
        read(file(HEADER + f"{first}\n" * 2000 + f"% comment\n{row}\n", "a.arff"), block=2**14)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("@attribute bag relational\n@data", "line 2, column 'bag': relational"),
        ("@attribute a colour\n@data", "line 2, column 'a': 'colour' is not an ARFF type"),
        ("@attribute a date 'yyyy-ww'\n@data", "'ww' in the date pattern"),
        ("@attribute a real\n1", "line 3: '1' stands where"),
        ("@attribute a real", "no @data line"),
    ],
)
def test_a_wrong_header_is_named(file, lines, message):
    with pytest.raises(TallyError, match=message):
        read_table(file(f"@relation r\n{lines}\n", "a.arff"))


def test_several_files_must_declare_the_same(file):
    paths = [file(HEADER + "big,1", "1.arff"), file(HEADER + "small,2", "2.arff")]
    assert read(paths) == {"size": ["big", "small"], "n": [1, 2]}
    with pytest.raises(TallyError, match=r"3.arff differ from those of .*1.arff, as at 'size'"):
        read_table([*paths, file(HEADER.replace("small,big", "big,small"), "3.arff")])


def test_labels_come_from_meka_mulan_or_the_user(file):
    text = "@relation 'r: -C {}'\n" + "".join(f"@attribute {name} {{{{0,1}}}}\n" for name in "abc") + "@data\n"
    assert read_table(file(text.format(2), "a.arff")).labels == ["a", "b"]
    path = file(text.format(-1), "a.arff")
    assert read_table(path).labels == ["c"]
    xml = '<labels xmlns="urn:labels"><label name="c"><label name="a"/></label></labels>'
    assert read_table(path, labels=file(xml, "a.xml")).labels == ["a", "c"]
    assert read_table(path, labels=["B"]).labels == ["b"]
    with pytest.raises(TallyError, match="no label column 'z'"):
        read_table(path, labels=file(xml.replace('"a"', '"z"'), "a.xml"))


@pytest.mark.parametrize("rows", ["big,1\n?,2.5\n", "{0 big,1 1}\n{0 ?,1 2.5}\n"])
def test_kept_columns(file, rows):
    [batch] = batches_of(read_table(file(HEADER + rows, "a.arff")), keep=["size", "n"])
    assert batch.kept.rows() == [("big", "1"), (None, "2.5")]


def written(value, draw):
    if not isinstance(value, str):
        return "?" if value is None else repr(value)
    if value.isalnum() and draw.random() < 0.5:
        return value
    quote = draw.choice("'\"") if not value.isalnum() else "'"
    return quote + value.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n") + quote


@pytest.mark.parametrize("seed", range(18))
def test_generated_tables_round_trip(file, seed):
    draw = random.Random(seed)
    sparse, awkward = seed % 3 == 0, seed % 2 == 0
    pieces = ["a", "b", "1", *([" ", ",", "'", '"', "\\", "%", "{", "}", "\n", "é", "?"] * awkward)]

    def word():
        return "".join(draw.choices(pieces, k=draw.randrange(1, 4)))

    domains = [list(dict.fromkeys(word() for _ in range(4))) for _ in range(2)]
    kinds = [
        ("real", 0, lambda: draw.choice([0, draw.uniform(-1, 1) * 10.0 ** draw.randrange(-30, 30)])),
        ("integer", 0, lambda: draw.randrange(3)),
        *(
            ("{" + ", ".join(written(v, draw) for v in own) + "}", own[0], lambda own=own: draw.choice(own))
            for own in domains
        ),
        *[("string", "", word)] * awkward,
    ]
    draw.shuffle(kinds)
    names = [f"c{number}{word()}z" for number in range(len(kinds))]
    rows = [[make() if draw.random() > 0.1 else None for _, _, make in kinds] for _ in range(150)]
    lines = [
        "@relation r",
        *(f"@attribute {written(n, draw)} {k[0]}" for n, k in zip(names, kinds, strict=True)),
        "@data",
    ]
    comma = draw.choice([",", ", "])
    for row in rows:
        entries = (f"{at} {written(value, draw)}" for at, value in enumerate(row) if value != kinds[at][1])
        lines.append("{" + comma.join(entries) + "}" if sparse else comma.join(written(v, draw) for v in row))
    found = read(file(draw.choice(["\n", "\r\n"]).join(lines), "a.arff"), block=2500)
    assert found == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("name", ["a.arff", "a.svm"])
def test_numbers_are_the_nearest_floats(file, name):
    draw = random.Random(0)
    texts = [
        "9007199254740993e1",
        "9007199254740992e-22",
        "1e23",
        "1e-400",
        "1e999",
        "5.",
        ".5",
        "1e0000000000000000000001",
    ]
    for _ in range(20_000):
        digits = "".join(draw.choices("00123456789", k=draw.randrange(1, 22)))
        point = draw.randrange(len(digits) + 1)
        power = draw.choice(["", f"e{draw.randrange(-30, 30)}", f"E+{draw.randrange(25)}"])
        texts.append(
            draw.choice(["", "-", "+"]) + digits[:point] + "." * (draw.random() < 0.8) + digits[point:] + power
        )
    start, row = ("@relation r\n@attribute f1 real\n@data\n", "{}\n") if name == "a.arff" else ("", "1 1:{}\n")
    assert read(file(start + "".join(map(row.format, texts)), name))["f1"] == list(map(float, texts))


def test_many_nominal_values_are_told_apart(file):
    values = [f"v{number}" for number in range(5000)]
    lists = "".join(f"@attribute {name} {{{','.join(own)}}}\n" for name, own in [("a", values), ("b", values[::-1])])
    text = f"@relation r\n{lists}@data\n" + "".join(f"{value},'{value}'\n" for value in values)
    assert read(file(text, "a.arff")) == {"a": values, "b": values}


@pytest.mark.parametrize("rows", ["big,-9\nodd,0\n'big',x\n", "{0 big,1 -9.0}\n{0 odd}\n{0 big,1 x}\n"])
def test_named_gaps(file, rows):
    found = read(file(HEADER + rows, "a.arff"), missing=["big", "odd", "x", -9, 1])
    assert found == {"size": [None] * 3, "n": [None, 0, None]}


@pytest.mark.parametrize("rows", ["O'Hare,O'Neil\nNew York,b\n", "O'Hare O'Neil % a, b\n'New York' b\n"])
def test_the_first_row_tells_what_separates_cells(file, rows):
    text = "@relation r\n@attribute a string\n@attribute b string\n@data\n" + rows
    assert read(file(text, "a.arff")) == {"a": ["O'Hare", "New York"], "b": ["O'Neil", "b"]}


def test_escapes(file):
    text = "@relation r\n@attribute a string\n@data\n" + r"'\\n\\\t\%\u00e9\u005cn\user \ud83d\ude00\ud83d'"
    assert read(file(text, "a.arff")) == {"a": ["\\n\\\t%é\\nuser \N{GRINNING FACE}\N{REPLACEMENT CHARACTER}"]}


def test_strings_in_bulk_are_read_as_one_by_one(file):
    draw = random.Random(0)
    pieces = [*"an ,%é?", *(f"\\{code}" for code in [*"nrt'\"\\%é a", "u00e9"])]
    cells = ["{0}{1}{0}".format(draw.choice("'\""), "".join(draw.choices(pieces, k=size % 5))) for size in range(2000)]
    text = "@relation r\n@attribute a string\n@data\n" + "\n".join([*cells, r"C:\new", "?"])
    assert read(file(text, "a.arff")) == {"a": [*map(unquoted, cells), r"C:\new", None]}


def test_a_percent_sign_never_cuts_a_string_short(file):
    text = "@relation r\n@attribute a string\n@data\na %note\n'b%'%note\n"
    assert read(file(text, "a.arff")) == {"a": ["a", "b%"]}
    with pytest.raises(TallyError, match="line 6, column 'a': % starts a comment"):
        read(file(text + "my%20page\n", "a.arff"))


def test_a_number_has_two_quote_marks_or_none(file):
    assert read(file(HEADER + "big,'5'\n", "a.arff"))["n"] == [5]
    with pytest.raises(TallyError, match="line 5, column 'n'"):
        read(file(HEADER + "big,5'\n", "a.arff"))


@pytest.mark.parametrize(
    ("values", "missing", "column"), [("small,big", "small", "size"), ("small,big", 0, "n"), ("", (), "size")]
)
def test_a_cell_that_is_left_out_cannot_stand_for_a_gap(file, values, missing, column):
    with pytest.raises(TallyError, match=f"line 6 leaves out column '{column}'"):
        read(file(HEADER.replace("small,big", values) + "{0 ?,1 2}\n{}\n", "a.arff"), missing=missing)
