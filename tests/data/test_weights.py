from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from tallyml import TallyError
from tallyml.data.batch import Labels
from tallyml.data.weights import exact_sums
from tallyml.estimators.classifiers import ESTIMATORS, C45Classifier, MRID4Classifier

TREES = [estimator for estimator in ESTIMATORS.values() if hasattr(estimator, "get_n_leaves")]


def table(rows=200):
    random = np.random.default_rng(0)
    x = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    return pl.DataFrame(
        {"x": x, "c": random.choice(list("pqrstuvw"), rows), "y": (x + random.normal(size=rows) > 1) * 1}
    )


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 2.5}])
@pytest.mark.parametrize("estimator", TREES)
def test_whole_weights_act_as_repeated_rows_and_zero_as_no_row(estimator, class_weight):
    frame = table()
    weights = np.random.default_rng(1).integers(0, 4, len(frame)) * (frame["c"] != "p").to_numpy()
    # C4.5 rounds the pieces of a shared row, of each copy or of the weight as a whole. The next test covers that.
    model = estimator(class_weight=class_weight, **({"missing": "branch"} if estimator is C45Classifier else {}))
    repeated = model.fit(frame[np.repeat(np.arange(len(frame)), weights)], "y").fingerprint_
    assert model.fit(frame, "y", sample_weight=weights).fingerprint_ == repeated
    assert model.fit(frame.with_columns(w=weights), "y", sample_weight="w").fingerprint_ == repeated


def test_shared_rows_with_whole_weights_differ_from_repeated_ones_only_by_rounding():
    frame, weights = table(), np.random.default_rng(1).integers(0, 4, 200)
    repeated = C45Classifier().fit(frame[np.repeat(np.arange(200), weights)], "y")
    weighted = C45Classifier().fit(frame, "y", sample_weight=weights)
    assert weighted.export() == repeated.export()
    assert weighted.predict_proba(frame) == pytest.approx(repeated.predict_proba(frame), abs=1e-14)


@pytest.mark.parametrize("weight", [1 / 200, 0.1, 1e-300, 1e308])
@pytest.mark.parametrize("estimator", TREES)
def test_equal_fractional_weights_change_nothing(estimator, weight):
    weighted = estimator().fit(table(), "y", sample_weight=np.full(200, weight))
    assert weighted.fingerprint_ == estimator().fit(table(), "y").fingerprint_


def test_class_weights():
    def prior(class_weight):
        model = MRID4Classifier(class_weight=class_weight, smoothing=0).fit(np.zeros((4, 1)), list("aaab"))
        return model.predict_proba(np.zeros((1, 1)))[0].tolist()

    assert prior("balanced") == pytest.approx([0.5, 0.5])
    assert prior({"b": 9}) == pytest.approx([0.25, 0.75])
    assert prior({"a": 0}) == [1]


def test_a_tiny_weight_does_not_round_to_nothing():
    model = MRID4Classifier(smoothing=0).fit(np.zeros((2, 1)), list("ab"), sample_weight=[1, 1e-200])
    assert model.predict_proba(np.zeros((1, 1)))[0, 1] > 0


def test_sums_of_weights_are_exact():
    random = np.random.default_rng(0)
    weights, codes = np.exp(random.normal(size=500) * 100), random.integers(0, 2, 500)
    expected = {label: sum(map(Fraction, weights[codes == code])) for code, label in enumerate("ab")}
    assert exact_sums(Labels(codes, pl.Series(["a", "b"])), weights) == expected


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [0, 0], [1], ["a", "b"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(TallyError, match="weight"):
        MRID4Classifier().fit(np.zeros((2, 1)), [0, 1], sample_weight=weights)
