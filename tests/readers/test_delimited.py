import bz2
import csv
import gzip
import io
import lzma
import random
import re

import pyarrow as pa
import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.base.limits import MAX_COLUMNS, MAX_LINE_BYTES
from tallyml.data.batch import Kind
from tallyml.data.readers import read_table
from tallyml.data.readers.quoting import Quoting
from tests.readers.helpers import ClusterLike, batches_of, columns_of, read

CLEAN = "size,colour,weight\n1,dark red,2.5\n2,blue,\n3,blue,0.25\n"
TABLE = {"size": [1, 2, 3], "colour": ["dark red", "blue", "blue"], "weight": [2.5, None, 0.25]}
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": 'size colour      weight\n  1  "dark red"  2.5 \n  2  blue\t?\n  3  blue  0.25\n',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "bom": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,\n2") + "\n,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted, with spaces": CLEAN.replace("dark red", ' "dark red" '),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("weight,", "weight"),
    "title": "Parts, by size\n\n" + CLEAN,
    "padded title": "Parts,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "group names": "Shape,Look,\n" + CLEAN,
    "units": CLEAN.replace("weight\n", "weight\ncm,,kg\n"),
    "one unit": CLEAN.replace("weight\n", "weight\n,,kg\n"),
    "total and footer": CLEAN + "6,Total,2.75\n,,\n,Source: a survey,\n,Provisional,\n",
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "comments": "# made by a tool\n# twice\n" + CLEAN,
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(file, text):
    assert read(file(text, "table.txt")) == TABLE


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".gz", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_streamed_and_must_be_whole(file, suffix, pack):
    packed = pack(("n\n" + "".join(f"{n}\n" for n in range(3000))).encode())
    assert read(file(packed, "a.csv" + suffix), block=4000) == {"n": list(range(3000))}
    with pytest.raises(TallyError, match=r"Cannot read .*b\.csv"):
        read(file(packed[:-20], "b.csv" + suffix))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(file, encoding):
    path = file("name,n\nZoë,1\n".encode(encoding))
    with pytest.raises(TallyError, match="--encoding"):
        read(path)
    packed = file(pa.compress(path.read_bytes(), "zstd", asbytes=True), "a.csv.zst")
    assert read([path, packed], encoding=encoding) == {"name": ["Zoë"] * 2, "n": [1, 1]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"1", "has 1 cells"),
        (b"1,a,b", "has 3 cells"),
        (b'1,"a', "never closed"),
        (b'1,"a" "b"', "after its closing quote"),
        (b"1,\xe9", "not UTF-8"),
    ],
)
@pytest.mark.parametrize("before", [3, 60_000])
def test_a_broken_row_is_named_by_its_line(file, row, message, before):
    path = file(b'n,word\n1,"two\nlines"\n' + b"2,abc\n" * before + row + b"\n3,b\n")
    with pytest.raises(TallyError, match=f"line {before + 4:,}.* {message}"):
        read(path, block=2**15)


def test_a_quote_mark_within_a_cell_is_text(file):
    assert read(file('n,part\n1,5" disk\n2,"a,b"\n3,3" nail\n'))["part"] == ['5" disk', "a,b", '3" nail']


def test_quote_marks_never_join_the_rows_of_a_tab_separated_file(file):
    rows = 'ham\t"hello\nspam\twin"\n'
    assert read(file("kind\ttext\n" + rows))["text"] == ['"hello', 'win"']
    late = file("kind\ttext\n" + "ham\tsome words here\n" * 30_000 + rows)
    with pytest.raises(TallyError, match=r"line 30,002: a quote mark.*--format tsv"):
        read(late)
    assert read(late, format="tsv")["text"][-2:] == ['"hello', 'win"']


def test_text_that_looks_like_zlib_output_is_text(file):
    assert read(file("power,n\nx^2,1\nx^3,2\n")) == {"power": ["x^2", "x^3"], "n": [1, 2]}


def test_a_row_of_gap_marks_is_a_row(file):
    assert read(file("a,b\n1,2\n?,?\nNA,NA\n3,4\n")) == {"a": [1, None, None, 3], "b": [2, None, None, 4]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,2.5,a\n2,3.5,b\n", ["x0", "x1", "x2"]),
        ("?,?,3\n2,3.5,4\n1,2,3\n", ["x0", "x1", "x2"]),
        (",,3\n2,3.5,4\n1,2,3\n", ["x0", "x1", "x2"]),
        ("y,n\nn,n\ny,y\nn,y\n", ["x0", "x1"]),
        ("vote,party\n" + "y,a\nn,b\n" * 3, ["vote", "party"]),
        ("country,2019,2020\nDE,1.5,2\nFR,2.5,3\n", ["country", "2019", "2020"]),
        ("0,1,2\n0.5,1.5,7\n2.5,0.1,8\n", ["0", "1", "2"]),
        (",a,a,\n0,9,2,3\n1,4,5,6\n", ["index", "a", "a_2", "x3"]),
        (",value\n0,1.5\n1,2.5\n", ["index", "value"]),
        ("city\nNew York\nSan Jose\n", ["city"]),
        ("when\n" + "2024-01-31 05:00\n" * 9, ["when"]),
        ("a,b\n", ["a", "b"]),
    ],
)
def test_the_first_row_is_a_header_only_if_it_looks_like_one(file, text, names):
    table = read_table(file(text))
    assert (table.names, table.named) == (names, names[0] != "x0")
    assert len(columns_of(table)[names[0]]) == text.count("\n") - table.named


def test_a_first_row_that_could_be_either_needs_a_flag(file):
    path = file("text,spam\nhello,ham\nwin,spam\nbye,ham\nnow,spam\n")
    with pytest.raises(TallyError, match=r"line 1 .*--header or --no-header"):
        read_table(path)
    assert read_table(path, header=True).names == ["text", "spam"]
    assert read(path, header=False)["x0"][0] == "text"


def test_skipped_titles_and_a_missing_header_are_reported(file):
    with pytest.warns(Notice, match=r"starts at .*line 3.*'Parts'"):
        read_table(file("Parts\n\n" + CLEAN))
    with pytest.warns(Notice, match="no header"):
        read_table(file("1,5\n3,4\n"))


def test_a_short_first_row_of_values_is_not_taken_for_a_title(file):
    with pytest.raises(TallyError, match="line 2 has 3 cells"):
        read(file("1\n2,3,4\n5,6,7\n8,9,1\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a," * (MAX_COLUMNS + 1) + "a\n", "past the limit of 100,000"),
        ("a,b\n" + "x" * (MAX_LINE_BYTES + 1) + "\n", "line 2: a line runs past the limit"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
    ],
    ids=["empty", "blank", "wide", "long", "zip"],
)
def test_files_that_hold_no_usable_table_are_refused(file, content, message):
    with pytest.raises(TallyError, match=message):
        read(file(content))


def test_kept_columns_come_as_written(file):
    table = read_table(file("id,n\n007,1.50\n010,2\n"))
    [batch] = batches_of(table, {"n": Kind.NUMERIC}, keep=["id", "n"])
    assert batch.kept.rows() == [("007", "1.50"), ("010", "2")]
    assert batch.columns["n"].values.tolist() == [1.5, 2]


PIECES = ["a", "b c", "é", "漢", ",", ";", "\t", '"', '""', "\n", "\r\n", "\n1,2,3\n", "'", "\\", "#", "x^"]


@pytest.mark.parametrize("seed", range(16))
def test_generated_tables_round_trip_through_many_parts(file, seed):
    draw = random.Random(seed)
    makers = {
        "whole": lambda: draw.randrange(-(2**62), 2**62),
        "small": lambda: draw.randrange(5),
        "real": lambda: draw.uniform(-1, 1) * 10.0 ** draw.randrange(-30, 30),
        "text": lambda: "<" + "".join(draw.choices(PIECES, k=draw.randrange(4))) + ">",
        "note": lambda: "t" + draw.choice(PIECES) + draw.choice(["t", "t\n", 't"']),
    }
    names = draw.sample(list(makers), len(makers))
    rows = [[makers[name]() if name == "small" or draw.random() > 0.1 else None for name in names] for _ in range(250)]
    out = io.StringIO()
    style = {
        "delimiter": draw.choice(",;|"),
        "quoting": draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": draw.choice(["\n", "\r\n"]),
    }
    csv.writer(out, **style).writerows([names, *rows])
    engine = ClusterLike(draw.randrange(700, 1500))
    found = columns_of(read_table(file(out.getvalue())), engine=engine)
    trimmed = [[cell.strip() if isinstance(cell, str) else cell for cell in row] for row in rows]
    assert found == dict(zip(names, map(list, zip(*trimmed, strict=True)), strict=True))
    assert engine.parts > 1


@pytest.mark.parametrize("above", [1, 3000])
def test_stray_quotes_that_join_rows_get_a_notice(file, above):
    path = file("n,size,y\n" + "1,a,b\n" * above + '2,"big,b\n3,small,b\n4,5",b\n')
    with pytest.warns(Notice, match=f"line {above + 2:,}: quote marks join"):
        assert read(path, block=2**12)["n"] == [1] * above + [2]
    assert read(path, format="tsv", separator=",")["n"] == [1] * above + [2, 3, 4]


@pytest.mark.parametrize("row", ["red,a", "1,2"])
def test_a_second_header_is_refused(file, row):
    with pytest.raises(TallyError, match="line 302 repeats the header"):
        read(file("x,y\n" + f"{row}\n" * 300 + f"\ufeffx,y\n{row}\n"))


@pytest.mark.parametrize(
    "text", ['"u" "y"\n"1" 5.1 "a"\n"2" 4.9 "b"\n"3" 4 "b"\n', "u,v,y\n1,5.1,3,a\n2,4.9,2,b\n3,4.9,2,b\n"]
)
def test_a_header_without_the_row_names_of_r_is_explained(file, text):
    with pytest.raises(TallyError, match=r"row\.names=FALSE"):
        read(file(text))


@pytest.mark.parametrize("whole", [0, 1, 300])
def test_one_column_with_decimal_commas_is_explained(file, whole):
    path = file("x\n" + "7\n" * whole + "1,5\n2,5\n")
    with pytest.raises(TallyError, match="give --decimal ','"):
        read(path)
    assert read(path, decimal=",") == {"x": [7] * whole + [1.5, 2.5]}


@pytest.mark.parametrize("rows", [5, 900])
@pytest.mark.parametrize("block", [1000, 2**20])
def test_a_row_of_totals_is_skipped(file, rows, block):
    table = {"n": list(range(rows)), "x": [row / 4 for row in range(rows)], "y": [row % 2 for row in range(rows)]}
    text = "n,x,y\n" + "".join(f"{n},{x},{y}\n" for n, x, y in zip(*table.values(), strict=True))
    with pytest.warns(Notice, match=f"line {rows + 2} holds the totals"):
        assert read(file(f"{text}Grand Total:,{sum(table['x'])},{sum(table['y'])}\n"), block=block) == table


@pytest.mark.parametrize(
    "text",
    [
        "brand,x\nShell,1\nEsso,2\nTotal,4\n",
        "id,brand,x\n1,Shell,50\n2,Esso,70\n3,Total,20\n",
        "op,flag,y\nsum,1,a\nmax,0,b\nsum,1,a\n",
        "brand,n,x,y\nShell,10,5,a\nEsso,20,7,b\nTotal,30,2,a\n",
    ],
)
def test_a_row_that_is_only_called_total_is_data(file, text):
    with pytest.warns(Notice, match="line 4 is called a total"):
        assert {len(own) for own in read(file(text)).values()} == {3}


def test_totals_may_stand_beside_a_mean(file):
    with pytest.warns(Notice, match="holds the totals"):
        assert read(file("shop,n,price,y\nA,10,2,a\nB,20,4,b\nTotal,30,3,\n"))["n"] == [10, 20]


@pytest.mark.parametrize("block", range(18, 40, 3))
def test_only_the_last_row_can_hold_totals_wherever_chunks_end(file, block):
    text = "k,x\na,10\nb,20\nTotal,70\nc,30\nd,10\n"
    assert read(file(text), block=block)["x"] == [10, 20, 70, 30, 10]


@pytest.mark.parametrize(("gaps", "middle"), [(",", []), ('"", ', []), ("NA,NA", [None]), ("NA,NA\n,", [None])])
def test_a_row_of_empty_cells_is_none_but_a_row_of_gap_words_is_one(file, gaps, middle):
    assert read(file(f"a,b\n1,2\n{gaps}\n3,4\n")) == {"a": [1, *middle, 3], "b": [2, *middle, 4]}


@pytest.mark.parametrize("window", [8, 1000])
def test_regular_quotes_are_those_of_the_grammar(monkeypatch, window):
    monkeypatch.setattr("tallyml.data.readers.quoting.CACHED_BYTES", window)
    draw = random.Random(0)
    grammar = re.compile(rb'(?:(?:"(?:[^"]|"")*"|[^"\r\n,]*)(?:,|\r?\n))*')
    for _ in range(3000):
        start = draw.choice([b'"%s",', b"%s\n"]) % (b"a" * draw.randrange(200))  # So that words end anywhere.
        data = start + bytes(draw.choices(b'"""a,,\r\n', k=draw.randrange(9))) + b"\n"
        quoting = Quoting(data, ",")
        assert (quoting.regular and quoting.closed) == bool(grammar.fullmatch(data)), data


def test_quoting_counts_as_the_csv_module_does():
    draw = random.Random(0)
    for _ in range(1000):
        rows = [["".join(draw.choices('a",\n', [30, 1, 2, 2], k=draw.randrange(30))) for _ in "ab"] for _ in "abc"]
        records = []
        for row in rows:
            csv.writer(out := io.StringIO(), lineterminator="\n").writerow(row)
            records.append(out.getvalue())
        data = "".join(records).encode()
        quoting, lines = Quoting(data, ","), [record.splitlines() for record in records]
        assert quoting.separator_count() == 3
        assert quoting.joins_rows(2) == any(own[1:] and {line.count(",") for line in own} == {1} for own in lines)
        end = data.index(b"\n", draw.randrange(len(data))) + 1
        whole = max(size for count in range(4) if (size := len("".join(records[:count]))) <= end)
        assert Quoting(data[:end], ",").whole_length() == whole


def test_a_name_that_polars_takes_for_a_pattern_is_refused(file):
    with pytest.raises(TallyError, match="for a pattern"):
        read(file("^b$,b\nx,1\ny,2\n"))


@pytest.mark.parametrize("block", range(6, 14))
def test_no_chunk_ends_in_a_quoted_cell_that_follows_an_inch_mark(file, block):
    assert read(file('n,a,b\n1,5","p\nq"\n2,x,y\n'), block=block) == {"n": [1, 2], "a": ['5"', "x"], "b": ["p\nq", "y"]}


def test_rows_of_data_below_a_total_are_kept(file):
    assert read(file(CLEAN + "6,Total,2.75\n,red,0\n"))["colour"] == [*TABLE["colour"], "Total", "red"]
