"""Exported SQL, run in real engines, gives predict's answer. tests/spark runs these on Spark as well."""

import sqlite3
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

import tallyml as tm
from tests.deploy.cases import LEARNERS, a_threshold, case, check_sql, shaped
from tests.deploy.engines import DuckDB, SQLite

NAMES = ["a\"b`c'", "line\nbreak\t\\", "${env:HOME}", "prediction", "rule", "P_a", "step_1", "data", "x.y", "é" * 40]


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_row_gets_the_answer_of_predict(engine, learner):
    first = list(LEARNERS).index(learner)
    for seed in range(first, first + (1 if engine.dialect == "spark" else 3)):
        estimator, table = case(learner, seed)
        check_sql(engine, estimator, table, **(a_threshold(estimator, table) if seed % 2 else {}))


@pytest.mark.parametrize("learner", [tm.TreeClassifier(), tm.C45Classifier(), tm.NaiveBayesClassifier()], ids=repr)
def test_binary_relevance(engine, learner):
    table = case("bayes", 0)[1].select(["count", "word", "flag"])
    marks = np.array([[(n or 0) > 2, (n or 0) % 2, 0] for n in table["count"].to_pylist()], int)
    check_sql(
        engine, tm.BinaryRelevanceClassifier(estimator=learner).fit(table, marks), table, positive="1", threshold=0.3
    )


def test_names_stay_text(engine):
    table = pa.table({name: np.eye(len(NAMES))[index].tolist() for index, name in enumerate(NAMES)})
    estimator = tm.MRID4Classifier(purity=1).fit(table, list("abcdefghij"))
    table = table.append_column("my id", pa.array(range(len(NAMES))))
    found = check_sql(engine, estimator, table, keep=["my id", NAMES[1], NAMES[2]], table='"data"')
    assert found["my id"] == list(range(len(NAMES)))


def test_values_are_matched_as_predict_matches_them(engine):
    categories = ["1", "02", "0.5", "true!", "a\0b", "9007199254740993", "9007199254740992", "\t\n\r\x1b" * 3 + "x"]
    estimator = tm.MRID4Classifier(purity=1).fit(pa.table({"x": categories}), list("abcdefgh"))
    texts = [
        *categories,
        "1.0",
        " 01",
        "+2",
        "2.00",
        ".50",
        "5e-1",
        "TRUE",
        "A\0B",
        "9007199254740993.0",
        "1x",
        "9e999",
    ]
    texts = [text for text in texts if engine.dialect != "postgres" or "\0" not in text]
    for values in (texts, [1, 2, 3, 2**53 + 1], [0.5, 2.0, None], [True, False]):
        check_sql(engine, estimator, pa.table({"x": values}))


def test_text_that_marks_a_gap(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("n,c,y\n" + "1,u,a\n9,u,b\n-99,u,c\n1,v,d\n1,none,e\n" * 3)
    rows = tm.read_table(tmp_path / "rows.csv", missing=["-99", "none"])
    estimator = tm.MRID4Classifier(purity=1).fit(rows, "y")
    check_sql(engine, estimator, pa.table({"n": [1, -99, 9, 1], "c": ["u", "u", "u", " none"]}))
    check_sql(engine, estimator, pa.table({"n": [" ", "?", "-99", " 9", "1", "1"], "c": [*"uuuu?", ""]}))


def test_dates_in_any_unit(engine):
    days = [date(2020, 1, 1), date(2020, 1, 3), None, date(2020, 1, 2)]
    estimator = tm.MRID4Classifier().fit(pa.table({"t": pa.array(days[:2]).cast(pa.timestamp("ns"))}), ["a", "b"])
    found = check_sql(engine, estimator, pa.table({"t": [*days, date(9999, 12, 31)]}))
    assert found["prediction"] == ["a", "b", "a", "a", "b"]


@pytest.mark.parametrize("sharing", [False, True])
@pytest.mark.parametrize("shape", ["chain", "random"])
def test_deep_trees(engine, shape, sharing):
    check_sql(engine, *shaped(60 if engine.dialect == "spark" else 300, shape, sharing))


def test_bagged_trees_share_a_column_where_few_are_left(postgres):
    estimator, table = case("bagged c45", 0)
    keep = [f"k{index}" for index in range(830)]
    assert "tree 1" not in estimator.export("sql", dialect="postgres", keep=keep)
    wide = pa.table([*table.columns, *[pa.nulls(len(table))] * len(keep)], [*table.column_names, *keep])
    check_sql(postgres, estimator, wide.slice(0, 40), keep=keep)


def test_a_single_leaf(engine):
    table = pa.table({"x": [5, 5, 5]})
    check_sql(engine, tm.TreeClassifier().fit(table, ["a", "b", "b"]), table, keep=["x"])


def test_many_columns_of_bayes_and_rows_that_it_refuses(engine):
    random = np.random.default_rng(0)
    table = pa.table({f"x{index}": random.normal(size=20) for index in range(102)})
    estimator = tm.NaiveBayesClassifier().fit(table, [0, 1] * 10)
    check_sql(engine, estimator, table)
    sql = estimator.export("sql", dialect=engine.dialect)
    assert engine.run(sql, table.slice(0, 1).set_column(0, "x0", [[np.inf]]))[1] == [(None, None, None)]


@pytest.mark.parametrize("trained", [pa.timestamp("us"), pa.timestamp("ns")], ids=str)
@pytest.mark.parametrize("start", [-(10**15), 17 * 10**17])
def test_duckdb_keeps_nanoseconds_and_time_zones(trained, start):
    moments = pa.array([start, start + 3000], pa.timestamp("ns"))
    estimator = tm.MRID4Classifier().fit(pa.table({"t": moments.cast(trained)}), ["a", "b"])
    near = pa.array([start + step for step in (0, 999, 1000, 1001, 1500, 1501, 2000)], pa.timestamp("ns"))
    for asked in (near, moments.cast(pa.timestamp("us", "Asia/Tokyo"))):
        check_sql(DuckDB(), estimator, pa.table({"t": asked}))


def test_sqlite_reads_every_double_exactly():
    from tallyml.export.sql.dialects import DIALECTS

    random = np.random.default_rng(0)
    values = [*random.integers(0, 2047 << 52, 3000).view(float).tolist(), *random.random(3000).tolist(), 5e-324]
    sql = "VALUES " + ", ".join(f"({DIALECTS['sqlite'].number(value)})" for value in values)
    assert [row[0] for row in SQLite().run(sql, pa.table({"x": [0]}))[1]] == values


def test_sqlite_refuses_text_for_a_number_and_a_missing_column():
    sql = tm.MRID4Classifier().fit(pa.table({"x": [1, 2]}), ["a", "b"]).export("sql", dialect="sqlite")
    with pytest.raises(sqlite3.OperationalError, match="must hold numbers, but holds 1,5"):
        SQLite().run(sql, pa.table({"x": ["1,5"]}))
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        SQLite().run(sql, pa.table({"z": [1]}))


@pytest.mark.parametrize("sharing", [False, True])
def test_the_query_grows_as_the_tree_does(sharing):
    small, large = (len(shaped(splits, "chain", sharing)[0].export("sql")) for splits in (200, 800))
    assert large < 4.4 * small


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["x", "X"], {}, "DuckDB cannot tell the columns 'x', 'X' apart"),
        (["x" * 63 + "a", "x" * 63 + "b"], {"dialect": "postgres"}, "PostgreSQL cannot tell"),
        (["x", "z"], {"keep": ["x\0"]}, "NUL"),
        (["x", "z"], {"keep": ["Rule"]}, "Cannot keep the column 'Rule'"),
        (["x", "z"], {"dialect": "oracle"}, "no dialect"),
        (["x", "z"], {"table": "a..b"}, "names no table"),
        (["x", "z"], {"threshold": 0.5}, "needs positive"),
        (["x", "z"], {"dialect": "postgres", "keep": list(map(str, range(1664)))}, "too large for PostgreSQL"),
    ],
)
def test_refusals(names, options, message):
    estimator = tm.MRID4Classifier().fit(pa.table([[1, 2], [1, 1]], names), ["a", "b"])
    with pytest.raises(tm.TallyError, match=message):
        estimator.export("sql", **options)


@pytest.mark.parametrize("classes", [1, 200])
@pytest.mark.parametrize("learner", ["mrid4", "c45", "bayes"])
def test_one_class_and_very_many(engine, learner, classes):
    table = pa.table({"count": [*range(12), None] * 16, "more": [0, 1] * 104})
    estimator = LEARNERS[learner]().fit(table, (np.arange(208) % classes).astype(str))
    check_sql(engine, estimator, table.slice(0, 26), positive="0", threshold=0.01)
