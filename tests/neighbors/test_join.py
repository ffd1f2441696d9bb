"""Models whose rows outgrow the memory limit, and so stay in their files."""

import pickle

import numpy as np
import polars as pl
import pytest

import tallyml as tm
from tallyml.cli.main import run


def customers(rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {"age": random.integers(18, 90, rows), "spend": random.normal(size=rows).round(1)}
    columns |= {"town": random.choice(["Ayr", "Bath", "Cork"], rows), "y": random.choice(["no", "yes"], rows)}
    return pl.DataFrame(columns).with_columns(spend=pl.when(pl.col("spend") < 2).then("spend"))


TABLE, QUERIES = customers(20_000), customers(700, 1)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv")
    assert run(["train", "rows.csv", "--model", "knn", "--scale", "none", "--memory", "1MB", "-o", "model.tally"]) == 0
    monkeypatch.chdir(tmp_path.parent)
    return tmp_path / "model.tally"


@pytest.mark.parametrize("how", [{}, {"scale": "standard", "weights": "distance"}, {"metric": "cosine"}])
def test_neither_memory_nor_order_changes_a_vote(how, tmp_path):
    TABLE.write_parquet(tmp_path / "rows.parquet", row_group_size=3000)
    held, reordered = (tm.KNNClassifier(**how).fit(table, "y") for table in (TABLE, TABLE.reverse()))
    linked = tm.KNNClassifier(**how, memory_limit="1MB").fit(tmp_path / "rows.parquet", "y")
    assert "read from" in linked.export()
    for model in (reordered, pickle.loads(pickle.dumps(linked))):
        assert model.fingerprint_ == held.fingerprint_
        assert np.array_equal(model.predict_proba(QUERIES), held.predict_proba(QUERIES))
        assert np.array_equal(model.predict(QUERIES), held.predict(QUERIES))
    assert np.array_equal(linked.kneighbors(QUERIES), held.kneighbors(QUERIES))


def test_a_saved_model_finds_its_rows_again(saved):
    held, queries, out = (
        tm.KNNClassifier(scale=None).fit(TABLE, "y"),
        saved.with_name("q.csv"),
        saved.with_name("o.csv"),
    )
    QUERIES.write_csv(queries)
    assert saved.stat().st_size < 2000
    assert run(["predict", str(saved), str(queries), "--keep", "age", "--memory", "1MB", "-o", str(out)]) == 0
    assert pl.read_csv(out).rows() == list(zip(QUERIES["age"], held.predict(QUERIES), strict=True))
    assert np.array_equal(tm.load(saved).kneighbors(), held.kneighbors())


def test_it_notices_that_its_rows_have_changed_or_gone(saved):
    model, rows = tm.load(saved), saved.with_name("rows.csv")
    TABLE.with_columns(age=TABLE["age"].clone().scatter(777, 17)).write_csv(rows)
    with pytest.raises(tm.TallyError, match=r"rows\.csv, has changed"):
        model.predict(QUERIES)
    rows.unlink()
    with pytest.raises(tm.TallyError, match=r"needs its training data.*no data file"):
        model.predict(QUERIES)


def test_row_weights_are_refused(saved, capsys):
    assert run(["train", str(saved.with_name("rows.csv")), "--model", "knn", "--weight", "age"]) == 1
    assert "no row weights" in capsys.readouterr().err
