import json
import random

import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.data.readers import read_table
from tests.readers.helpers import ClusterLike, batches_of, columns_of, day, read


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("array", [False, True])
def test_generated_records_round_trip(file, seed, array):
    draw = random.Random(seed)
    makers = {
        "whole": lambda: draw.randrange(-(2**62), 2**62),
        "real": lambda: draw.uniform(-1, 1) * 10.0 ** draw.randrange(-30, 30),
        "text": lambda: draw.choice(["a", 'q"q', "two\nlines", "é\u2028x", "{}"]),
    }
    records = [{name: make() for name, make in makers.items() if draw.random() > 0.2} for _ in range(200)]
    records.append({"late": 1})
    text = json.dumps(records, indent=1) if array else "\n".join(json.dumps(one, ensure_ascii=False) for one in records)
    expected = {name: [record.get(name) for record in records] for name in [*makers, "late"]}
    assert read(file(text, "a.json"), block=1500) == expected


def test_values_are_read_like_cells(file):
    text = '\ufeff{"n": 1, "on": "2024-01-31", "ok": true}\r\n\n{"n": "NA", "ok": false}\n{"n": NaN}\n{"n": "2.5"}'
    assert read(file(text, "rows")) == {
        "n": [1, None, None, 2.5],
        "on": [day(2024, 1, 31), None, None, None],
        "ok": ["true", "false", None, None],
    }


def test_nested_values_are_left_out(file):
    with pytest.warns(Notice, match="lists or objects: 'b', 'c'"):
        table = read_table(file('{"a": 1, "b": {"x": 1}, "c": 1}\n{"a": 2, "c": [1]}\n', "a.jsonl"))
    assert (table.names, table.ignored) == (["a", "b", "c"], ["b", "c"])


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"a": 1,}', ", character"), ("[1]", " is not a JSON object"), ('{"a": "ten"}', ", column 'a'")],
)
def test_a_wrong_line_is_named(file, line, message):
    with pytest.raises(TallyError, match="line 202" + message):
        read(file('{"a": 1}\n' * 200 + f"\n{line}\n", "a.jsonl"))


@pytest.mark.parametrize("array", [False, True])
@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_keep_their_values_beside_strings(file, array, decimal):
    rows = [f'{{"x": {x}, "z": "1,5"}}' for x in ("1.234", '"n/a"', "900", '"8,5"', '"1.234"')]
    path = file(f"[{','.join(rows)}]" if array else "\n".join(rows), "a.json")
    assert read(path, decimal=decimal) == {"x": [1.234, None, 900, 8.5, 1234], "z": [1.5] * 5}


def test_an_array_is_read_in_chunks_whatever_its_strings_hold(file):
    texts = ["],", '\\"},{', "\\", "[", "a\nb"] * 300
    table = read_table(file("\ufeff\n" + json.dumps([{"t": text} for text in texts], indent=2), "a.json"))
    assert len(batches_of(table, engine=ClusterLike(997))) > 20
    assert columns_of(table, engine=ClusterLike(997)) == {"t": texts}


@pytest.mark.parametrize(
    ("end", "message"),
    [
        ('{"a": 1}', "is cut short"),
        ('{"a": "1}]', "is cut short|record 201, character"),
        ('{"a": 1} {"a": 2}]', "record 201, character"),
        ("7]", "record 201 is not a JSON object"),
        ('{"a": "ten"}]', "record 201, column 'a'"),
    ],
)
def test_a_wrong_array_is_named(file, end, message):
    with pytest.raises(TallyError, match=message):
        read(file("[" + '{\n"a": 1\n},\n' * 200 + end, "a.json"), block=700)


@pytest.mark.parametrize("scan", [20, 2**20])
def test_true_among_numbers_is_a_word_wherever_it_stands(file, monkeypatch, scan):
    monkeypatch.setattr("tallyml.data.readers.json_rows.SCAN_BYTES", scan)
    path = file('{"a": 2, "b": 1}\n' * 200 + '{"a": true, "b": 2}\n', "a.jsonl")
    with pytest.raises(TallyError, match="line 201, column 'a': among 200 numbers stands other text: 'true'"):
        read(path)
