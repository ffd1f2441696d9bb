"""Spark may compute a lost partition again with its rows in another order."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as sql

from tallyml import BaggedTreesClassifier, TallyError
from tests.spark.tables import customers, to_spark, tree


@pytest.fixture
def restless(local, monkeypatch):
    """A frame that no cache keeps, and that has another order at each read."""

    def refuse(*_):
        raise PySparkException("no cache")

    frame = to_spark(local, customers(300)).sortWithinPartitions(sql.expr("reflect('java.lang.Math', 'random')"))
    monkeypatch.setattr(type(frame), "persist", refuse)
    return frame


def test_samples_are_never_drawn_from_rows_that_moved(restless):
    with pytest.raises(TallyError, match="changed while it was being read"):
        BaggedTreesClassifier(n_estimators=2).fit(restless, "y")


def test_a_tree_does_not_mind_that_rows_moved(restless):
    assert tree().fit(restless, "y").fingerprint_ == tree().fit(customers(300), "y").fingerprint_
