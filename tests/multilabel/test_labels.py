"""The ways to give labels agree, and their faults are named."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallyml as tm

ROWS = {"a": [0, 1, 2, 10, 11, 12], "tags": [["x"], ["x"], None, ["y, or so", "z"], ["y, or so", "z"], []]}


def relevance():
    return tm.BinaryRelevanceClassifier(estimator=tm.MRID4Classifier(purity=1))


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_lists_holds_tags(form):
    model = relevance().fit(form(ROWS), "tags")
    assert model.classes_.tolist() == ["x", "y, or so", "z"]
    assert model.score(form(ROWS), "tags") == 1


def test_a_file_with_lists_gets_advice_that_works(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(tm.TallyError, match="Join each row's tags"):
        relevance().fit(tmp_path / "rows.parquet", "tags")


def test_an_unseen_tag_is_ignored_however_it_is_given():
    model, X = relevance().fit(ROWS, "tags"), {"a": [0, 1]}
    assert model.score(X, [["x", "new"], ["new"]]) == model.score(X | {"tags": ["x;new", "new"]}, "tags") == 0.5


def test_the_notice_of_gaps_names_no_target():
    with pytest.warns(tm.Notice, match="Left out 1 row with a gap among the labels"):
        relevance().fit({"a": [0, 1, 2], "p": [0, 1, None], "q": [1, 0, 1]}, ["p", "q"])
