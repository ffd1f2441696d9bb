"""Whatever holds a table, it gives the same model, and columns are matched by name."""

from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from tallyml import MRID4Classifier, Notice, TallyError, read_table

ROWS = 40


def mixed():
    random = np.random.default_rng(0)

    def gappy(values):
        return [None if gap else value for value, gap in zip(values, random.random(ROWS) < 0.15, strict=True)]

    return {
        "amount": gappy(np.round(random.normal(size=ROWS), 3).tolist()),
        "count": gappy(random.integers(0, 9, ROWS).tolist()),
        "colour": gappy(random.choice(["red", "blue", "north, upper"], ROWS).tolist()),
        "member": gappy((random.random(ROWS) < 0.5).tolist()),
        "joined": gappy([date(2024, 1, day) for day in random.integers(1, 29, ROWS)]),
        "y": random.choice(["a", "b", "c"], ROWS).tolist(),
    }


def saved(suffix):
    def write(columns, folder):
        getattr(pl.DataFrame(columns), f"write_{suffix}")(folder / f"table.{suffix}")
        return folder / f"table.{suffix}"

    return write


HOLDERS = {
    "dict": lambda columns, _: columns,
    "lazy": lambda columns, _: pl.LazyFrame(columns),
    "arrow": lambda columns, _: pa.table(columns),
    "arrow batch": lambda columns, _: pa.record_batch(columns),
    "pandas": lambda columns, _: pd.DataFrame(columns),
    "pandas objects": lambda columns, _: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns, _: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns, _: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda columns, _: pd.DataFrame(columns).astype({"colour": "category", "y": "category"}),
    "pandas dates": lambda columns, _: pd.DataFrame(columns).astype({"joined": "datetime64[s]"}),
    "csv": saved("csv"),
    "parquet": saved("parquet"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_model_and_predictions(holder, tmp_path):
    frame, data = pl.DataFrame(mixed()), HOLDERS[holder](mixed(), tmp_path)
    expected = MRID4Classifier().fit(frame, "y")
    assert MRID4Classifier().fit(data, "y").fingerprint_ == expected.fingerprint_
    assert np.array_equal(expected.predict_proba(data), expected.predict_proba(frame))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = [np.asfortranarray, read_only, np.ndarray.tolist, lambda X: X[::-1].copy()[::-1], pd.DataFrame]
LAYOUTS += [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.ma.masked_invalid]
LAYOUTS += [lambda X, dtype=dtype: X.astype(dtype) for dtype in ["u1", "i1", "u2", "i4", "u8", "f2", "f4", ">f8", "O"]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_array_layout_gives_the_same_model(layout):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 100, (200, 4)) * (random.random((200, 4)) < 0.6), random.integers(0, 3, 200)
    expected = MRID4Classifier().fit(X, y)
    assert MRID4Classifier().fit(layout(X), y).fingerprint_ == expected.fingerprint_
    assert np.array_equal(expected.predict(layout(X)), expected.predict(X))


def test_codes_in_a_sparse_matrix_can_be_categories():
    random = np.random.default_rng(0)
    X, y = random.choice([-3, 0, 0, 2, np.nan], (300, 3)), random.integers(0, 2, 300)
    X[:, 2] = random.integers(0, 1000, 300)
    dense, stored = (MRID4Classifier(categorical=[0, 2]).fit(data, y) for data in (X, sparse.csr_array(X)))
    assert dense.fingerprint_ == stored.fingerprint_
    assert np.array_equal(stored.predict_proba(sparse.csr_array(X + 1)), dense.predict_proba(X + 1))


def test_masked_cells_and_decimals():
    masked = np.ma.array([[1], [2], [3]], mask=[[0], [0], [1]])
    assert "x0 is missing: c" in MRID4Classifier().fit(masked, list("abc")).export()
    assert (
        "x <= 1.5: a"
        in MRID4Classifier().fit(pd.DataFrame({"x": [Decimal("1.25"), Decimal("1.75")]}), list("ab")).export()
    )


@pytest.mark.parametrize(
    "y",
    [
        np.array([0, 0, 1, 1], np.int16),
        np.array([False, False, True, True]),
        np.array([2.0, 2, 7, 7]),
        np.array(list("0011")),
    ],
)
def test_classes_come_back_in_their_own_type(y):
    X = np.array([[1], [2], [8], [9]])
    found = MRID4Classifier().fit(X, y).predict(X)
    assert found.dtype == y.dtype
    assert np.array_equal(found, y)


def test_columns_are_matched_by_name():
    u, v = [0, 0, 9, 9], [9, 9, 0, 0]
    model = MRID4Classifier().fit(pd.DataFrame({"u": u, "v": v}), list("aabb"))
    for query in ({"v": v, "u": u}, {"extra": [[1]] * 4, " V ": v, "U": u}):
        assert model.predict(pd.DataFrame(query)).tolist() == list("aabb")
    with pytest.raises(TallyError, match="no column 'v'"):
        model.predict(pd.DataFrame({"u": u}))


def test_a_column_is_read_as_the_schema_says_and_unseen_values_are_counted():
    model = MRID4Classifier(categorical=["code"]).fit({"code": [1, 2, 3], "y": list("abc")}, "y")
    assert model.predict({"code": ["3", " 2 ", "1.0"]}).tolist() == list("cba")
    with pytest.warns(Notice, match="2 in 'code'"):
        assert model.predict({"code": [3.0, 4.0, 4.0]})[0] == "c"
    numeric = MRID4Classifier().fit({"x": [1, 9], "y": list("ab")}, "y")
    assert numeric.predict({"x": ["8.5", " 2"]}).tolist() == list("ba")
    with pytest.raises(TallyError, match=r"'x' must hold numbers.*'many'"):
        numeric.predict({"x": ["2", "many"]})


def test_letter_case_is_reported_merged_on_request_and_forgiven_at_prediction(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("colour,y\nRed,a\nRed,a\nred,A\nblue,b\n")
    with pytest.warns(Notice, match="differ only in letter case") as seen:
        assert MRID4Classifier().fit(path, "y").get_n_leaves() == 3
    assert "'Red', 'red'" in str(seen[0].message)
    model = MRID4Classifier().fit(read_table(path, fold_case=True), "y")
    assert model.export() == "colour = Red: a (100% of 3)\ncolour = blue: b (100% of 1)\n"
    assert model.predict({"colour": ["RED", "Blue "]}).tolist() == ["a", "b"]


def people(rows=60):
    return pl.DataFrame(
        {
            "CustomerId": np.arange(rows) * 7,
            "name": [f"person {i}" for i in range(rows)],
            "paid": np.arange(rows)[::-1] * 3,
            "spent": [" "] + [f"{i}.5" for i in range(1, rows)],
            "y": np.arange(rows) % 2,
        }
    )


def test_identifiers_are_left_out_and_reported_unless_named():
    with pytest.warns(Notice, match="identifiers: 'CustomerId', 'name'"):
        assert MRID4Classifier().fit(people(), "y").ignored_columns_ == ["CustomerId", "name"]
    assert MRID4Classifier(categorical=["name"]).fit(people(), "y").ignored_columns_ == ["CustomerId"]
    assert MRID4Classifier(columns=["CustomerId", "name"]).fit(people(), "y").ignored_columns_ == ["paid", "spent"]
    assert MRID4Classifier().fit(people(49), "y").ignored_columns_ == []


def test_a_run_of_whole_numbers_gets_a_notice():
    frame = pl.DataFrame({"n": np.random.default_rng(0).permutation(60) + 5, "y": np.arange(60) % 2})
    with pytest.warns(Notice, match="'n' counts 5 to 64"):
        assert MRID4Classifier().fit(frame, "y").ignored_columns_ == []


def test_among_very_many_values_an_identifier_is_still_told_from_a_category(monkeypatch):
    many = people(70_000)
    assert MRID4Classifier(max_depth=1).fit(many, "y").ignored_columns_ == ["CustomerId", "name"]
    repeated = pl.concat([many.select("name", "y")] * 2)
    assert MRID4Classifier().fit(repeated, "y").get_n_leaves() == 70_000
    monkeypatch.setattr("tallyml.base.limits.MAX_CATEGORIES", 69_999)
    with pytest.raises(TallyError, match="'name' has more than 69,999 different values"):
        MRID4Classifier().fit(repeated, "y")


def test_rows_without_a_target_are_left_out_and_reported():
    with pytest.warns(Notice, match="Left out 1 row "):
        model = MRID4Classifier().fit({"x": [1, 2, 3], "c": list("ppq"), "y": ["a", "b", None]}, "y")
    assert (
        model.fingerprint_ == MRID4Classifier().fit({"x": [1, 2], "c": list("pp"), "y": list("ab")}, "y").fingerprint_
    )


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, {"x": [1, 2]}, [0.5, 1.5], "continuous numbers"),
        ({}, {"x": range(60), "price": range(100, 160)}, "price", "continuous numbers"),
        ({}, {"x": [1, 2], "label": [0, 1]}, "lable", "Did you mean 'label'"),
        ({}, {"x": [1, 2]}, [0, 1, 1], "2 rows and y has 3"),
        ({}, pl.DataFrame(schema={"x": int, "y": int}), "y", "no rows"),
        ({}, {"x": [None, None]}, [0, 1], "No column is left"),
        ({}, {"x": [1, 2]}, [None, None], "No row has a value"),
        ({}, {"x": [[1], [2, 3]]}, [0, 1], "'x' holds"),
        ({}, pd.DataFrame([[1, 2]], columns=["x", "x"]), [0], "More than one column"),
        ({}, np.zeros((2, 10_001)).T, np.arange(10_001), "more than 10,000 classes"),
        ({}, {"x": 3}, [0], "list of values"),
        ({}, {"x": np.array(["\ud800"], object)}, [0], "not valid Unicode"),
        ({"purity": 0}, {"x": [1]}, [0], "purity must be a number above 0 and at most 1"),
        ({"max_depth": 2.5}, {"x": [1]}, [0], "max_depth must be a whole number"),
        ({"criterion": "gain"}, {"x": [1]}, [0], "one of 'entropy'"),
        ({"memory_limit": "lots"}, {"x": [1]}, [0], "such as '2GB'"),
        ({"n_jobs": 0}, {"x": [1]}, [0], "n_jobs"),
        ({"columns": [3]}, {"x": [1]}, [0], "neither a column's name nor its position"),
        ({"class_weight": {"yse": 2}}, {"x": [1, 2]}, ["yes", "no"], "class_weight names 'yse'"),
    ],
)
def test_bad_input_names_its_cause(params, X, y, message):
    with pytest.raises(TallyError, match=message):
        MRID4Classifier(**params).fit(X, y)


def test_whole_numbers_can_be_column_names():
    frame = pd.DataFrame({2020: [0, 0, 9, 9], 2021: [9, 9, 0, 0], 7: list("aabb")})
    model = MRID4Classifier().fit(frame, 7)
    assert model.export().startswith("2020 <= 4.5")
    assert model.predict(frame[[2021, 2020]]).tolist() == list("aabb")


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        ([0.5, 1.25], ["0.50", "1.250"]),
        (["01234", "00077"], [1234, 77]),
        (np.array([0.1, 0.2], np.float32), [0.1, 0.2]),
        ([True, False], [1, 0]),
    ],
)
def test_a_number_is_one_category_however_it_is_written(trained, asked):
    for first, second in [(trained, asked), (asked, trained)]:
        model = MRID4Classifier(categorical=["c"]).fit({"c": first}, ["b", "a"])
        assert model.predict({"c": second}).tolist() == ["b", "a"]


def test_categories_that_are_one_number_stay_apart():
    model = MRID4Classifier(smoothing=0).fit({"c": ["1.1", "1.10"]}, ["a", "b"])
    assert model.predict_proba({"c": ["1.1", "1.10", "1.100"]})[:, 0].tolist() == [1, 0, 0.5]


def test_intervals_times_and_durations_in_pandas():
    y = list("aabb")
    assert "c = (0, 5]: a" in MRID4Classifier().fit(pd.DataFrame({"c": pd.cut([1, 2, 8, 9], [0, 5, 10])}), y).export()
    assert (
        "t <= 18000: a" in MRID4Classifier().fit(pd.DataFrame({"t": [time(hour) for hour in (1, 2, 8, 9)]}), y).export()
    )
    assert "d <= 5: a" in MRID4Classifier().fit(pd.DataFrame({"d": pd.to_timedelta([1, 2, 8, 9], "s")}), y).export()


def test_score_leaves_out_rows_without_a_class():
    X = np.array([[1], [2], [8], [9]])
    assert MRID4Classifier().fit(X, list("aabb")).score(X, ["a", None, "b", "a"], sample_weight=[1, 5, 2, 1]) == 0.75
