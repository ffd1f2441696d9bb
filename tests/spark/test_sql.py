"""The tests of exported SQL, on Spark."""

import pytest

from tests.deploy.cases import case, check_sql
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
from tests.deploy.test_sql_values import (  # noqa: F401
    test_every_spelling_finds_the_category_that_predict_finds,
    test_plain_reads_typed_columns_as_they_are,
    test_thresholds_are_short_and_exact,
)


@pytest.fixture
def engine(local):
    return Spark(local)


def test_generated_code_gives_the_same_answers(local):
    check_sql(Spark(local, as_job=True), *case("c45", 2))
