"""What must not change whether labels are called learnable, or which labels there are."""

import numpy as np
import pytest

import tallyml as tm


def test_columns_of_zeros_and_rare_flags_hide_no_skill():
    random = np.random.default_rng(0)
    x = random.random(400)
    Y = np.column_stack([x > 0.5, x > 0.8])
    for others in (np.zeros((400, 5)), random.random((400, 12)) < 0.01):
        assert tm.quality(np.column_stack([x, others]), Y).learnability.skill > 0.8


def test_copies_of_rows_do_not_make_noise_learnable():
    random = np.random.default_rng(0)
    X, Y = random.random((500, 30)), random.random((500, 6)) < 0.3
    with pytest.warns(tm.Notice, match="1,000 sampled rows repeat others"):
        report = tm.quality(np.tile(X, (3, 1)), np.tile(Y, (3, 1)))
    assert (report.rows, report.learnability.learnable) == (1500, False)


def test_rows_of_categories_repeat_by_chance_and_all_count():
    codes = np.arange(2000) % 60
    assert tm.quality({"c": codes.astype(str)}, np.column_stack([codes % 2, codes % 3 == 0])).learnability.skill > 0.9


@pytest.mark.parametrize(
    ("cells", "labels"), [(["0", "0;1", "1", ""], ["0", "1"]), (["['a', 'b']", "['a']", '["b"]', "[]"], ["a", "b"])]
)
def test_tags_as_people_write_them(cells, labels):
    report = tm.quality({"x": [0.1, 0.2, 0.3, 0.4], "t": cells}, "t")
    assert (report.labels, report.statistics.cardinality) == (labels, 1)
