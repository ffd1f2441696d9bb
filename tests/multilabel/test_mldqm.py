"""MLdQM's three methods against the definition."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import tallyml as tm
from tallyml.multilabel import kernels, mldqm, pairs
from tallyml.multilabel.options import SIMILARITIES
from tests.multilabel import naive
from tests.multilabel.naive import as_columns, mixed, needs_data, numbers, public


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(mldqm, "MOST_BAND_ROWS", 17)
    monkeypatch.setattr(pairs, "TILE_COLUMNS", 7)
    monkeypatch.setattr(pairs, "TILE_ROWS", 3)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(("features", "labels"), list(product(SIMILARITIES, repeat=2)))
def test_exact_is_the_double_loop(features, labels):
    for seed, scale in enumerate([None, "range"]):
        options = {"feature_similarity": features, "label_similarity": labels, "scale": scale}
        wide = numbers(seed, 40, width=120, labels=60, share=0.05, signed=bool(seed))
        wide[0][[3, 3, 8], [0, 1, 1]] = np.nan
        for X, Y in [numbers(seed, 40), wide, mixed(seed, 40)]:
            expected = pytest.approx(naive.mldqm(X, Y, **options), rel=1e-10)
            assert tm.mldqm(X, Y, **options).value == expected
            if not isinstance(X, dict):
                assert tm.mldqm(csr_array(X), csr_array(Y), **options).value == expected


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("signed", [False, True])
def test_pairs_that_share_no_label_are_skipped_only_where_that_is_right(signed, monkeypatch):
    calls, overlap = [], kernels.overlap
    monkeypatch.setattr(kernels, "overlap", lambda run: calls.append(run) or overlap(run))
    X, Y = numbers(0, 80, width=300, labels=60, share=0.05, signed=signed)
    for own in (X, np.sign(X)):
        assert tm.mldqm(csr_array(own), Y).value == pytest.approx(naive.mldqm(own, Y), rel=1e-10)
    assert {bool(run.words) for run in calls} == (set() if signed else {False, True})


def test_a_file_beyond_the_memory_limit_gives_the_same(tmp_path):
    X, Y = mixed(0, 150)
    columns, labels = as_columns(X, Y)
    frame = pl.DataFrame(columns)
    pl.concat([frame] * 30).write_csv(tmp_path / "rows.csv")
    # Repeating every row changes no mean, but for a row with its copies.
    own = naive.similarities("cosine", frame.drop(labels).rows()), naive.similarities("cosine", Y.tolist())
    copies = sum(abs(own[0](i, i) - own[1](i, i)) for i in range(150)) * 30 * 29 / 4500**2
    found = tm.mldqm(tmp_path / "rows.csv", labels, memory_limit="1MB")
    assert (found.value, found.method) == (pytest.approx(naive.mldqm(X, Y) - copies, rel=1e-10), "exact")
    for method in ("sampled", "dimsum"):
        options = {"method": method, "precision": 0.01, "threshold": 1}
        expected = tm.mldqm(pl.concat([frame] * 30), labels, n_jobs=1, **options).value
        found = tm.mldqm(tmp_path / "rows.csv", labels, memory_limit="1MB", **options)
        assert found.value == pytest.approx(expected, rel=1e-10)


def test_huge_and_tiny_values_keep_their_angles():
    X, Y = numbers(0, 30)
    for factor in (1e200, 1e-200):
        assert tm.mldqm(X * factor, Y).value == pytest.approx(naive.mldqm(X, Y), rel=1e-10)


def test_the_interval_covers_the_exact_value_at_its_rate():
    X, Y = numbers(0, 300)
    exact = tm.mldqm(X, Y).value
    runs = [tm.mldqm(X, Y, method="sampled", confidence=0.8, precision=0.01, random_state=seed) for seed in range(200)]
    assert np.mean([run.interval[0] <= exact <= run.interval[1] for run in runs]) == pytest.approx(0.8, abs=0.08)


def test_sampling_is_the_default_beyond_what_is_quick_and_reaches_its_precision(monkeypatch):
    X, Y = numbers(0, 500)
    exact = tm.mldqm(X, Y)
    monkeypatch.setattr(mldqm, "QUICK", 1000)
    sampled = tm.mldqm(X, Y, precision=0.0005, confidence=0.999)
    assert (exact.method, exact.interval, sampled.method) == ("exact", None, "sampled")
    assert sampled.value - 0.0005 <= sampled.interval[0] < exact.value < sampled.interval[1]


def test_dimsum_is_exact_until_it_samples_and_then_too_low():
    X, Y = numbers(0, 200, width=30, signed=False)
    exact = pytest.approx(tm.mldqm(X, Y).value, rel=1e-12)
    assert tm.mldqm(X * 100, Y, method="dimsum", threshold=0).value == exact
    assert tm.mldqm(X / 10, Y, method="dimsum", threshold=1).value == exact
    found = [tm.mldqm(kind(X * 10), Y, method="dimsum", threshold=1).value for kind in (np.array, csr_array)]
    assert found[0] == pytest.approx(found[1], rel=1e-10)
    assert found[0] < exact.expected - 0.02


def test_dimsum_estimates_cosines_without_bias():
    # With no label and no negative value, each term is just the estimate of a cosine.
    X, Y = numbers(0, 100, width=30, signed=False)[0] * 5, np.zeros((100, 2))
    assert (np.linalg.norm(X[1:], axis=1) > math.sqrt(10 * math.log(100))).all()
    runs = [tm.mldqm(X, Y, method="dimsum", threshold=1, random_state=seed).value for seed in range(60)]
    assert abs(np.mean(runs) - tm.mldqm(X, Y).value) < 4 * np.std(runs) / math.sqrt(60) < 0.02


@needs_data
@pytest.mark.parametrize(
    ("name", "raw", "scaled"),
    [
        ("emotions", 0.323345, 0.428160),
        ("scene", 0.318182, 0.318167),
        ("yeast", 0.526779, 0.501729),
        ("bibtex", 0.804862, 0.804862),
        ("delicious", 0.902543, 0.902543),
    ],
)
def test_reference_values(name, raw, scaled):
    table = public(name, *["-train", "-test"] * (name == "scene"))
    found = [tm.mldqm(table, scale=scale) for scale in (None, "range")]
    assert [(own.value, own.method) for own in found] == [(pytest.approx(v, abs=1e-6), "exact") for v in (raw, scaled)]


@pytest.mark.parametrize(
    ("X", "Y", "options", "message"),
    [
        ([[1], [2]], [[0, 2], [1, 0]], {}, "label 'x1' holds 2"),
        ([[1], [2]], csr_array([[0, 2], [1, 0]]), {}, "label 'x1' holds 2"),
        ([[1], [2]], [[0, np.nan], [1, 0]], {}, "gaps"),
        ([[1], [2]], [[0, 1]], {}, "X has 2 rows and y has 1"),
        ([[1], [2]], None, {}, "Name the label columns"),
        ([[1], [2]], [[], []], {}, "0 labels"),
        ([[1], [np.inf]], [[0, 1], [1, 0]], {}, "'x0' holds infinity"),
        ([[1], [2]], [[0, 1], [1, 0]], {"method": "dimsum", "label_similarity": "jaccard"}, "cosines only"),
        ([[1], [2]], [[0, 1], [1, 0]], {"metod": "exact"}, "no option 'metod'"),
    ],
)
def test_bad_input_is_named(X, Y, options, message):
    with pytest.raises(tm.TallyError, match=message):
        tm.mldqm(X, Y, **options)


@pytest.mark.parametrize("options", [{"scale": "range"}, {"feature_similarity": "gower"}])
@pytest.mark.parametrize("kind", [pl.Int64, pl.Datetime("ns")])
def test_a_column_past_2_to_the_53_is_scaled_as_its_floats_are(kind, options):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"a": random.random(200), "b": 100 * random.random(200), "w": random.integers(1, 5, 200) * 2**55})
    Y = np.column_stack([X["a"] > 0.5, X["b"] > 50, X["a"] < 0.3])
    wide, floats = (tm.mldqm(X.cast({"w": own}), Y, method="exact", **options).value for own in (kind, pl.Float64))
    assert wide == pytest.approx(floats, abs=1e-9)
