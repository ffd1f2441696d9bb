import random

import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.data.readers import read_table
from tests.readers.helpers import batches_of, columns_of, read


def test_columns_are_named_for_their_indices(file):
    path = file("# comment\n+1 qid:3 1:0.5  3:2 # why\n\n-1\n-1\t2:1e-3 1:nan \r\n", "heart")
    assert read(path) == {"class": [1, -1, -1], "f1": [0.5, 0, None], "f2": [0, 0, 0.001], "f3": [2, 0, 0]}
    assert read_table(path).target == "class"
    assert read(file("1 0:5\n", "zero")) == {"class": [1], "f0": [5], "f1": [0]}


def test_a_column_that_no_row_gives_is_zero(file):
    table = read_table(file("1 1:5\n", "a.svm"))
    assert table.find(["f0", "f3"]) == ["f0", "f3"]
    assert columns_of(table) == {"class": [1], "f0": [0], "f1": [5], "f2": [0], "f3": [0]}


def test_a_wide_file_stays_sparse(file):
    [batch] = batches_of(read_table(file("1 1:5\n2 200000:1\n", "a.svm")), {"class": None}, keep=["class", "f1"])
    assert (batch.matrix.shape, batch.matrix.nnz) == ((2, 200_000), 2)
    assert batch.kept.rows() == [(1, 5), (2, 0)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a 1:1", "starts with 'a'"),
        ("1,2 1:1", "starts with '1,2'.*Several labels"),
        ("1 1:x", "holds '1:x'"),
        ("1 -1:1", "holds '-1:1'"),
        ("1 7", "holds '7'"),
        ("1 2:1 1:1 2:3", "gives index 2 twice"),
        ("1 99999999999:1", "has the index 99,999,999,999, past the limit"),
    ],
)
def test_a_wrong_row_is_named(file, row, message):
    with pytest.raises(TallyError, match="line 3 " + message):
        read(file(f"1 1:1\n\n{row}\n", "a.svm"))


@pytest.mark.parametrize("seed", range(5))
def test_generated_tables_round_trip(file, seed):
    draw = random.Random(seed)
    rows = [
        [draw.randrange(-2, 3), *(draw.choice([0, 0, 1, draw.gauss(0, 1e9)]) for _ in range(6))] for _ in range(200)
    ]
    lines = [
        " ".join([str(row[0]), *(f"{at}:{row[at]!r}" for at in draw.sample(range(1, 7), 6) if row[at])]) for row in rows
    ]
    found = read(file("\n".join(lines), "a.libsvm"), block=1500)
    assert list(found.values()) == list(map(list, zip(*rows, strict=True)))


def test_a_zero_is_the_same_written_or_left_out(file):
    with pytest.warns(Notice, match="applies only to its labels"):
        assert read(file("1 1:0\n0\n", "a.svm"), missing=0) == {"class": [1, None], "f1": [0, 0]}


def test_labels_that_floats_cannot_tell_apart_are_refused(file):
    with pytest.raises(TallyError, match=r"line 2 has a label of 2\^53"):
        read(file("1 1:5\n9007199254740993 1:6\n", "a.svm"))
