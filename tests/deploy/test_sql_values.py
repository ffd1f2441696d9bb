"""How exported SQL reads values: as predict does, and in few lines."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import tallyml as tm
from tests.deploy.cases import LEARNERS, check_sql, expected

KINDS = {
    "words": ["Yes", "No", "Fiber optic", "Strasse", "first", "K;", "O'Hare"],
    "grades": ["10", "0", "-4", "007", "NI", "RE"],
    "switch": ["0", "1"],
    "flags": ["true", "false"],
    "huge only": ["9007199254740992", "9007199254740993"],
    "fractions": ["0.1", "2", "2.50", "x"],
    "long codes": ["20240101", "999999999999999", "3"],
    "huge codes": ["9007199254740992", "3"],
    "alike": ["Red", "red", "1", "01"],
    "accents": ["Émile", "Да", "İzmir", "5"],
    "marks": ["?", "(unseen)", "nan"],
    "days": ["2020-01-02", "soon"],
}
SWAPS = [("ss", "ß"), ("s", "\u017f"), ("K", "\u212a"), ("fi", "\ufb01"), ("I", "İ"), ("i", "İ"), (" ", "\xa0")]
SWAPS += [(" ", "\t"), (";", "\u037e"), ("É", "E\u0301")]
OTHERS = ["", " ", " ?", None, "never", "nan", "TRUE", "False", "1e1", "-0", "-0.0", ".0", "1e-30", "1d", "1_0", "1e20"]
OTHERS += ["10.000000000000002", "9007199254740993", "100", "2.0240101E7"]
TYPED = [[0, 1, 3, -4, 10, 20240101], [-0.0, 0.1, 2.5, 10.0, 20240101.0, 10.000000000000002], [True, False]]


def spellings(categories):
    texts = [text.replace(*swap) for text in categories for swap in SWAPS]
    texts += [
        form.format(text) for text in categories for form in ("\x1f {}\u3000\n", "\v{}\x85", "{}.0", "0{}", "+{}")
    ]
    texts += [case(text) for text in categories for case in (str.upper, str.lower)]
    texts = [text for text in texts if not text.startswith(("+9007", "09007"))]  # docs/export.md leaves these out.
    return list(dict.fromkeys([*categories, *texts, *OTHERS]))


def one_table(columns):
    """A row for each value, with gaps in the other columns, so that one query checks all."""
    return pa.concat_tables([pa.table({name: own}) for name, own in columns.items()], promote_options="default")


def check_spellings(engine, estimator, kinds, more=TYPED):
    table = one_table({name: [*own, None] for name, own in kinds.items()})
    estimator.set_params(categorical=list(kinds)).fit(table, np.arange(len(table)) % 8)
    check_sql(engine, estimator, one_table({name: spellings(own) for name, own in kinds.items()}))
    for values in more[: 2 if engine.dialect == "sqlite" else None]:  # It has no booleans.
        check_sql(engine, estimator, pa.table(dict.fromkeys(kinds, values)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_spelling_finds_the_category_that_predict_finds(engine, kind):
    """Each category has a class of its own, and so has a gap."""
    check_spellings(engine, tm.MRID4Classifier(purity=1), {kind: KINDS[kind]})


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres", "spark"])
@pytest.mark.parametrize("spelling", ["{}", "w{}"])
def test_cleaning_does_not_grow_with_the_categories(dialect, spelling):
    def cleaning(count):
        table = pa.table({"x": ["none", *map(spelling.format, range(2, count))]})
        estimator = tm.MRID4Classifier(purity=1, categorical=["x"]).fit(table, np.arange(len(table)) % 2)
        return estimator.export("sql", dialect=dialect).partition("\n")[2].partition("-- The tree")[0]

    assert cleaning(60) == cleaning(5)
    assert cleaning(5).count('"x') <= 12


@pytest.mark.parametrize("learner", ["tree", "c45", "bagged c45", "bayes"])
def test_plain_reads_typed_columns_as_they_are(engine, learner):
    random = np.random.default_rng(0)
    pools = {
        "count": [0, 1, 5],
        "more": [0.5, 1.1],
        "word": ["Red", "O'Hare", "b"],
        "code": [1, 30],
        "flag": [True, False],
    }
    table = pa.table({name: random.choice(np.array([*own, None]), 80).tolist() for name, own in pools.items()})
    y = [len(str(row)) % 3 for row in table.to_pylist()]
    estimator = LEARNERS[learner]().set_params(categorical=["code"]).fit(table, y)
    unseen = pa.table({"count": [2], "more": [0.8], "word": ["new"], "code": [7], "flag": [True]})
    check_sql(engine, estimator, pa.concat_tables([table, unseen]), plain=True)
    assert "LOWER" not in estimator.export("sql", dialect=engine.dialect, plain=True)


def test_thresholds_are_short_and_exact(engine):
    from tallyml.export.sql.dialects import DIALECTS

    random, dialect = np.random.default_rng(0), DIALECTS[engine.dialect]
    values = [int(random.integers(-(10**n), 10**n)) / 10 ** int(random.integers(n + 1)) for n in [*range(1, 17)] * 8]
    sql = ", ".join(f"x{n} <= {dialect.bound(v)} AND x{n} >= {dialect.bound(v)} AS c{n}" for n, v in enumerate(values))
    assert all(engine.run(f"SELECT {sql} FROM data", pa.table({f"x{n}": [v] for n, v in enumerate(values)}))[1][0])
    assert [dialect.bound(value) for value in (10.0, 5.5)] == ["10", "5.5"]


def test_the_types_that_duckdb_guesses_for_a_csv_file(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("partner,sex,at,y\n" + "Yes,F,9:30,a\nNo,F,10:30,b\n,M,9:30,c\n" * 2)
    rows, connection = tm.read_table(path), duckdb.connect(config={"threads": 1})
    path.with_name("two.csv").write_text("partner,sex,at\nYes,F,9:30\nNo,F,10:30\n")
    connection.read_csv(path.with_name("two.csv")).to_table("data")
    assert list(map(str, connection.table("data").types)) == ["BOOLEAN", "BOOLEAN", "TIME"]
    estimator = tm.NaiveBayesClassifier(columns=["partner", "sex"]).fit(rows, "y")
    wanted = expected(estimator, tm.read_table(path.with_name("two.csv")))
    np.testing.assert_allclose([row[1:] for row in connection.sql(estimator.export("sql")).fetchall()], wanted[:, 1:])
    assert expected(estimator, connection.table("data").to_arrow_table()).equals(wanted)
    with pytest.raises(duckdb.Error, match="Load it as VARCHAR, not as TIME"):
        connection.sql(tm.NaiveBayesClassifier().fit(rows, "y").export("sql")).fetchall()
