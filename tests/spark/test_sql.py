"""The tests of exported SQL, on Spark."""

import pytest

from tests.deploy.engines import Spark
from tests.deploy.test_sql import (  # noqa: F401
    test_a_single_leaf,
    test_binary_relevance,
    test_dates_in_any_unit,
    test_deep_trees,
    test_every_row_gets_the_answer_of_predict,
    test_many_columns_of_bayes_and_rows_that_it_refuses,
    test_names_stay_text,
    test_text_that_marks_a_gap,
    test_values_are_matched_as_predict_matches_them,
)


@pytest.fixture
def engine(local):
    return Spark(local)
