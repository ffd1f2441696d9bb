"""The data layer's quicker ways, against the plain ones."""

from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyml.data.batch import Labels
from tallyml.data.sparse_columns import columns_at
from tallyml.data.vocabulary import Tally, lookalikes, loosely


@pytest.mark.parametrize("density", [0, 0.2, 1])
def test_columns_of_a_sparse_matrix(density):
    random = np.random.default_rng(0)
    dense = random.normal(size=(30, 12)) * (random.random((30, 12)) < density)
    matrix = csr_array(dense)
    matrix.data.flags.writeable = False
    for count in range(13):
        positions = random.permutation(12)[:count]
        assert np.array_equal(columns_at(matrix, positions).toarray(), dense[:, positions])


@pytest.mark.parametrize("more", [[], ["1.0"], ["É", "é"]])
def test_lookalikes_are_the_values_that_match_loosely(more):
    values = sorted({text for code in range(128) for text in (chr(code), f"1{chr(code)}") if "." not in text}) + more
    groups = {tuple(sorted(other for other in values if loosely(other) == loosely(value))) for value in values}
    assert lookalikes(values) == sorted(list(group) for group in groups if len(group) > 1)


@pytest.mark.parametrize("batches", [2, 7, 100])
def test_a_sample_of_values_is_the_same_in_any_batches(batches):
    values, codes = [f"v{code}" for code in range(500)], np.random.default_rng(0).integers(-1, 500, 1000)
    whole, total = Tally(Labels(codes, values), 40), Tally(most=40)
    for some in np.array_split(codes, batches):
        total.add(Tally(Labels(some, values), 40))
    assert 10 < len(whole.counts) <= 40
    assert total.counts == whole.counts
    assert whole.counts.items() <= Counter(values[code] for code in codes if code >= 0).items()
