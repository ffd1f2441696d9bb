import pytest

import tallyml as tm
from tallyml.evaluation import job
from tests.evaluation.tables import figures, visits
from tests.spark.tables import has_caches, to_spark

TABLE = visits(400)


def test_a_frame_gives_the_figures_of_memory(spark):
    models = ["tree", "bayes", "knn"]
    found = tm.evaluate(models, to_spark(spark, TABLE), "y", folds=3)
    assert figures(found) == pytest.approx(figures(tm.evaluate(models, TABLE, "y", folds=3)), rel=1e-9)


def test_a_frame_that_no_task_can_hold(local, monkeypatch):
    monkeypatch.setattr(job, "COPIES_IN_A_TASK", 2**40)
    found = tm.evaluate("tree", to_spark(local, TABLE), "y", holdout=0.3)
    assert figures(found) == pytest.approx(figures(tm.evaluate("tree", TABLE, "y", holdout=0.3)), rel=1e-9)


def test_paths_groups_scores_and_test_data(local, tmp_path):
    TABLE.write_csv(path := tmp_path / "visits.csv")
    for options in ({"split_by": "clinic", "folds": 2}, {"test": path}):
        here = tm.evaluate("bayes", path, "y", scores=tmp_path / "here.csv", **options)
        there = tm.evaluate("bayes", tm.read_table(path, spark=local), "y", scores=tmp_path / "there.csv", **options)
        assert figures(there) == pytest.approx(figures(here), rel=1e-9)
        assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert not has_caches(local)
