"""The model file: what was saved comes back, and nothing else is accepted."""

import hashlib
import json
import os
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tallyml as tm
from tallyml.estimators.classifiers import ESTIMATORS
from tallyml.models import file

SAMPLES = Path(__file__).parent / "samples"
"""Files that a version of the format wrote, and what they predicted. They are never rewritten."""


def training():
    return pl.read_csv(SAMPLES / "rows.csv", try_parse_dates=True)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.tally")), ids=lambda path: path.name)
def test_a_saved_sample_still_opens_whole(path):
    model, expected = tm.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.fingerprint_ == expected["fingerprint"]
    assert model.predict(training()).tolist() == expected["predictions"]
    assert model.predict_proba(training())[:, 0] == pytest.approx(expected["first_probabilities"], abs=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS.values())
def test_a_model_comes_back_as_it_was_saved(estimator, tmp_path):
    model = estimator(class_weight={"O'Hare": 2}, categorical=["code"]).fit(training(), "y")
    model.save(tmp_path / "model.tally")
    loaded = tm.load(tmp_path / "model.tally")
    assert (type(loaded), repr(loaded), loaded.export()) == (
        estimator,
        repr(model).replace(": 2}", ": 2.0}"),
        model.export(),
    )
    assert loaded.fingerprint_ == model.fingerprint_
    assert np.array_equal(loaded.predict_proba(training()), model.predict_proba(training()))


@pytest.fixture
def content():
    return (SAMPLES / "format-1-mrid4.tally").read_bytes()


def signed(body):
    return bytes(body) + hashlib.sha256(body).digest()


def test_a_file_cut_anywhere_is_called_truncated(content):
    for size in range(1, len(content)):
        with pytest.raises(tm.TallyError, match="truncated"):
            file.from_bytes(content[:size], "model")


@pytest.mark.parametrize("foreign", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1})])
def test_a_foreign_file_is_refused(foreign, tmp_path):
    (tmp_path / "model").write_bytes(foreign)
    with pytest.raises(tm.TallyError, match="not a tallyml model file"):
        tm.load(tmp_path / "model")


def test_a_newer_file_asks_for_an_upgrade(content):
    for newer in (content[:8] + b"\2" + content[9:], signed(content[:-32].replace(b'"mrid4"', b'"mrid9"'))):
        with pytest.raises(tm.TallyError, match="Upgrade tallyml"):
            file.from_bytes(newer, "model")


def test_a_changed_byte_is_noticed(content):
    with pytest.raises(tm.TallyError, match="checksum"):
        file.from_bytes(content[:-40] + b"\xff" + content[-39:], "model")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.tally")), ids=lambda path: path.name)
def test_damage_under_a_valid_checksum_is_refused_or_harmless(path, tmp_path):
    random, refused, frame = np.random.default_rng(0), 0, training()
    for _ in range(300):
        body = bytearray(path.read_bytes()[:-32])
        body[random.integers(file.PREFIX.size, len(body))] = random.choice([0, 1, 2, 49, 127, 255])
        (tmp_path / "model").write_bytes(signed(body))
        try:
            model = tm.load(tmp_path / "model")
            assert len(model.predict(frame)) == len(frame)
            assert model.export()
        except tm.TallyError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(fault, tmp_path, monkeypatch):
    def fail(_):
        raise fault

    (tmp_path / "model").write_bytes(b"old")
    model = tm.MRID4Classifier().fit(training(), "y")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((tm.TallyError, KeyboardInterrupt)):
        model.save(tmp_path / "model")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"old"}


@pytest.mark.parametrize("weight", [1, 127, 128, 2**15, 2**31])
def test_long_arrays_are_stored_narrow_and_come_back_the_same(weight):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 2)), np.arange(200) % 50
    model = tm.MRID4Classifier().fit(X, y, np.where(np.arange(200) == 7, weight, 1))._fitted
    content, arrays = file.to_bytes(model), model.model.state().arrays
    assert (len(content) < arrays["counts"].nbytes) == (weight < 2**31)
    for name, array in file.from_bytes(content, "model").model.state().arrays.items():
        assert array.dtype == arrays[name].dtype
        assert np.array_equal(array, arrays[name])


@pytest.mark.parametrize("wider", [b'"<f8"', b'"<u1"', b'"<i9"', b'"|O8"', b"[8,8]"])
def test_an_array_widens_only_to_its_own_kind(wider):
    model = tm.MRID4Classifier().fit(np.arange(200.0)[:, None], np.arange(200) % 50)._fitted
    body = file.to_bytes(model)[:-32].replace(b'"widen_to":"<i8"', b'"widen_to":' + wider)
    with pytest.raises(tm.TallyError, match="unknown type"):
        file.from_bytes(signed(body), "model")


def test_a_model_shares_no_memory_with_its_input_or_its_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 3))
    asked, model = X.copy(), tm.KNNClassifier(n_neighbors=1).fit(X, np.arange(50) % 5)
    model.save(tmp_path / "model")
    loaded = tm.load(tmp_path / "model")
    X[:] = 0
    (tmp_path / "model").write_bytes(b"")
    assert model.predict(asked).tolist() == loaded.predict(asked).tolist() == [0, 1, 2, 3, 4] * 10
