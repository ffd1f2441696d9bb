"""Batches of any size add up to the model of one fit."""

import numpy as np
import pandas as pd
import pytest

from tallyml import KNNClassifier, TallyError
from tallyml import NaiveBayesClassifier as Bayes


def test_an_identifier_that_was_left_out_stays_out():
    y = np.arange(204) % 2
    frame = pd.DataFrame({"id": np.arange(204), "x": np.random.default_rng(0).normal(size=204) + 4 * y, "y": y})
    model = Bayes().fit(frame[:200], "y").partial_fit(frame[200:], "y")
    assert model.ignored_columns_ == ["id"]
    assert model.predict_proba(frame) == pytest.approx(Bayes().fit(frame, "y").predict_proba(frame))


def test_a_category_that_is_rare_in_each_batch_is_kept():
    frame, model = pd.DataFrame({"city": (np.arange(400) % 100).astype(str), "y": np.arange(400) % 2}), Bayes()
    for first in range(0, 400, 100):
        model.partial_fit(frame[first : first + 100], "y")
    assert model.fingerprint_ == Bayes().fit(frame, "y").fingerprint_


@pytest.mark.parametrize("class_weight", [None, {"a": 1, "b": 9}, {"b": 0.5}])
@pytest.mark.parametrize("weights", [np.ones(4), np.array([0.5, 0.1, 2.5, 0.7])])
def test_weights_hold_one_row_at_a_time(class_weight, weights):
    frame = pd.DataFrame({"x": [1, 4, 3, 9], "c": list("uvvv"), "y": list("aabb")})
    model = Bayes(class_weight=class_weight)
    for row in range(4):
        model.partial_fit(frame[row : row + 1], "y", sample_weight=weights[row : row + 1])
    whole = Bayes(class_weight=class_weight).fit(frame, "y", sample_weight=weights)
    assert model.predict_proba(frame) == pytest.approx(whole.predict_proba(frame))


@pytest.mark.parametrize("estimator", [Bayes, KNNClassifier])
def test_infinity_is_refused_on_a_column_of_huge_integers(estimator):
    with pytest.raises(TallyError, match="'x' holds infinity"):
        estimator().fit({"x": [0, 1, 3, 2**60]}, list("abab")).predict({"x": [np.inf]})


FRAME = pd.DataFrame({"x": [1, 4, 3, 9, 2, 7.0], "c": [1, 2, 2, 1, 1, 3.0], "y": list("aabbab")})


@pytest.mark.parametrize("first", [True, False])
def test_a_batch_with_no_known_value_counts_for_the_priors(first):
    blank, model = FRAME[:2].assign(x=np.nan, c=np.nan), Bayes(categorical=["c"])
    for batch in [blank, FRAME] if first else [FRAME, blank]:
        assert model.partial_fit(batch, "y").predict(FRAME).shape == (6,)
    whole = Bayes(categorical=["c"]).fit(pd.concat([blank, FRAME]), "y")
    assert model.predict_proba(FRAME) == pytest.approx(whole.predict_proba(FRAME))


def test_a_batch_in_which_no_row_counts_changes_nothing():
    model = Bayes().partial_fit(FRAME, "y", sample_weight=np.zeros(6)).partial_fit(FRAME, "y")
    before = model.fingerprint_
    model.partial_fit(FRAME, "y", sample_weight=np.zeros(6)).partial_fit(FRAME.assign(y=None), "y")
    assert model.partial_fit(FRAME[:0], "y").fingerprint_ == before


@pytest.mark.parametrize("units", [("us", "ns"), ("ns", "s")])
def test_dates_may_change_their_unit(units):
    frame, model = FRAME.assign(x=pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME["x"], "s")), Bayes()
    for unit, batch in zip(units, (frame[:3], frame[3:]), strict=True):
        model.partial_fit(batch.astype({"x": f"datetime64[{unit}]"}), "y")
    assert model.predict_proba(frame) == pytest.approx(Bayes().fit(frame, "y").predict_proba(frame), rel=1e-10)


@pytest.mark.parametrize("frame_first", [True, False])
def test_arrays_and_frames_match_by_position(frame_first):
    options, array = {"categorical": ["c" if frame_first else 1]}, FRAME[["x", "c"]].to_numpy()
    batches = [(FRAME[:3], "y"), (array[3:], FRAME["y"][3:])]
    model = Bayes(**options)
    for X, y in batches if frame_first else batches[::-1]:
        model.partial_fit(X, y)
    assert list(model.distributions_) == (["x", "c"] if frame_first else ["x0", "x1"])
    assert model.predict_proba(array) == pytest.approx(Bayes(categorical=["c"]).fit(FRAME, "y").predict_proba(array))
