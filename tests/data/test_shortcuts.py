"""The data layer's quicker ways, against the plain ones."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from tallyml import NaiveBayesClassifier, Notice
from tallyml.data.batch import Labels
from tallyml.data.sparse_columns import columns_at
from tallyml.data.tally import Tally
from tallyml.data.vocabulary import lookalikes, loosely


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
@pytest.mark.parametrize("forms", [[list], [pa.array], [list, pa.array]])
def test_a_sample_of_values_is_the_same_in_any_batches(batches, forms, monkeypatch):
    monkeypatch.setattr("tallyml.data.tally.MOST_WAITING", 1200)
    values, codes = [f"v{code}" for code in range(500)], np.random.default_rng(0).integers(-1, 500, 1000)
    whole, total = Tally(Labels(codes, values), 40), Tally(most=40)
    for at, some in enumerate(np.array_split(codes, batches)):
        total.add(Tally(Labels(some, forms[at % len(forms)](values)), 40))
    assert 10 < len(whole.counts) <= 40
    assert total.counts == whole.counts
    assert whole.counts.items() <= Counter(values[code] for code in codes if code >= 0).items()


def repeating_dictionary(texts):
    """It has each value twice, one that is unused, and a gap."""
    values = [*set(texts), "unused"] * 2
    return pa.DictionaryArray.from_arrays(
        [values.index(text, at % 2 * len(values) // 2) for at, text in enumerate(texts)], values
    )


@pytest.mark.parametrize("form", [list, pd.Categorical, pl.Series, pa.array, repeating_dictionary])
def test_many_texts_in_arrow_act_as_a_few_in_a_list(form, monkeypatch):
    random = np.random.default_rng(0)
    known = [None, "é", "7", "Two Words", *(f"v{code}" for code in range(30))]
    texts, y = random.choice(known, 500).tolist(), random.integers(3, size=500)
    asked, found = [*known, " two words", "7.0", "?", " ", "new"], []
    for many in (10**6, 1):
        monkeypatch.setattr("tallyml.data.arrays.MANY_TEXTS", many)
        model = NaiveBayesClassifier().fit({"text": form(texts)}, y)
        with pytest.warns(Notice, match="never saw: 1 in 'text'"):
            found.append((model.fingerprint_, model.predict_proba({"text": form(asked)}).tolist()))
    assert found[0] == found[1]
