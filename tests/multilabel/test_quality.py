"""Label sources, statistics, learnability, row scores and the command."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tallyml as tm
from benchmarks.multilabel import arrays
from tallyml.cli.main import run
from tallyml.models import quality
from tallyml.multilabel import statistics
from tests.multilabel import naive
from tests.multilabel.naive import DATA, as_columns, needs_data, numbers, public


def printed(capsys, *arguments):
    assert run(list(map(str, arguments))) == 0
    out = capsys.readouterr().out
    return json.loads(out) if "--json" in arguments else out


def clusters(rows, seed=0):
    """Label 0 and label 1 follow the features, label 2 is noise, and label 3 never occurs."""
    random = np.random.default_rng(seed)
    side = random.random(rows) < 0.5
    X = random.standard_normal((rows, 3)) + 6 * side[:, None]
    return X, np.array([side, ~side, random.random(rows) < 0.1, np.zeros(rows)], int).T


def test_every_source_of_labels_gives_the_same(tmp_path, capsys):
    X, Y = numbers(0, 30, width=2, labels=3)
    columns, names = as_columns(X, Y)
    frame, tags = pl.DataFrame(columns), [[names[i] for i in np.flatnonzero(row)] for row in Y]
    frame.write_csv(tmp_path / "columns.csv")
    frame.drop(names).with_columns(tags=pl.Series(["; ".join(own) for own in tags])).write_csv(tmp_path / "tags.csv")
    (tmp_path / "labels.xml").write_text(f"<labels>{''.join(f'<label name={name!r}/>' for name in names)}</labels>")
    # The last label is declared the other way round, so that a cell left out of a sparse row is a 1.
    header = "@relation 'r: -C -3'\n@attribute x0 real\n@attribute x1 real\n"
    header += "@attribute y0 {0,1}\n@attribute y1 {0,1}\n@attribute y2 {1,0}\n@data\n"
    sparse = [",".join(f"{i} {v}" for i, v in enumerate(row) if v != (i == 4)) for row in frame.rows()]
    (tmp_path / "sparse.arff").write_text(header + "".join(f"{{{row}}}\n" for row in sparse))
    (tmp_path / "dense.arff").write_text(header + frame.write_csv(include_header=False))
    expected = pytest.approx(naive.mldqm(X, Y))
    for file, *flags in [
        ("columns.csv", "--labels", "y0,y1,y2"),
        ("columns.csv", "--labels", "y*"),
        ("columns.csv", "--labels", tmp_path / "labels.xml"),
        ("tags.csv", "--labels", "tags"),
        ("sparse.arff",),
        ("dense.arff",),
    ]:
        found = printed(capsys, "quality", tmp_path / file, *flags, "--json")
        assert (found["rows"], found["mldqm"], found["cardinality"]) == (30, expected, Y.sum() / 30)
        assert [(own["name"], own["rows"]) for own in found["labels"]] == list(zip(names, Y.sum(axis=0), strict=True))
    texts = pd.Series(["|".join(own) or None for own in tags])
    for given in [Y.astype(bool), Y.tolist(), frame[names], tags, list(map(set, tags)), texts, pl.Series(tags)]:
        assert tm.mldqm(X, given).value == expected
    assert tm.mldqm(frame.drop("y1", "y2"), "y0").value == pytest.approx(naive.mldqm(X, Y[:, :1]))


def test_statistics_by_hand():
    found = tm.quality([[1], [2], [3], [4], [5]], [[1, 1, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]]).statistics
    assert (found.cardinality, found.density, found.distinct_sets, found.mean_ir) == (1, 1 / 3, 3, 2.5)
    assert found.irlbl == pytest.approx([1, 4, np.nan], nan_ok=True)
    assert found.scumble == pytest.approx((1 - 2 / 2.5) / 5)


def test_very_many_label_sets_are_estimated(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_SETS", 400)
    Y = np.random.default_rng(0).integers(0, 2, (1500, 30)).repeat(2, axis=0)
    found = tm.quality(np.zeros((3000, 1)), Y).statistics
    assert (found.distinct_sets, found.distinct_sets_exact) == (pytest.approx(1500, rel=0.15), False)


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_too_few_rows_are_not_called_learnable(rows):
    found = tm.quality(*clusters(rows))
    assert not found.learnability.learnable
    assert np.isfinite([found.baseline, *found.misfits]).all()


@needs_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("emotions", ("1.868", "0.311", "1.4781", "0.010952")),
        ("scene", ("1.074", "0.179", "1.2538", "0.000337")),
        ("yeast", ("4.237", "0.303", "7.1968", "0.104359")),
        ("bibtex", ("2.402", "0.015", "12.4983", "0.093787")),
    ],
)
def test_reference_statistics(name, expected):
    found = tm.quality(public(name, *["-train", "-test"] * (name == "scene")))
    own = found.statistics
    assert (f"{own.cardinality:.3f}", f"{own.density:.3f}", f"{own.mean_ir:.4f}", f"{own.scumble:.6f}") == expected
    assert found.learnability.learnable


@needs_data
def test_emotions_is_learnable_and_noise_is_not_though_its_mldqm_is_higher():
    X, Y = arrays(public("emotions"))
    real = tm.quality(X, Y)
    assert real.learnability.label_learnable.all()
    assert real.baseline == pytest.approx(0.3230, abs=3e-4)
    for seed in range(10):
        noise = tm.quality(np.random.default_rng(seed).standard_normal(X.shape), Y)
        assert not noise.learnability.learnable
        assert not noise.learnability.label_learnable.any()
        assert noise.mldqm.value > real.mldqm.value


@needs_data
def test_targets_that_are_not_binary_are_refused():
    with pytest.raises(tm.TallyError, match="must be 0 or 1"):
        tm.mldqm(DATA / "meka/solar_flare.arff")


def test_the_baseline_is_the_mean_over_shuffles_also_from_a_sample(monkeypatch):
    X, Y = clusters(2000)
    shuffled = np.mean([tm.mldqm(X, np.random.default_rng(seed).permutation(Y)).value for seed in range(3)])
    assert tm.quality(X, Y).baseline == pytest.approx(shuffled, abs=0.003)
    monkeypatch.setattr(quality, "SAMPLE_ROWS", 1000)
    assert tm.quality(X, Y).baseline == pytest.approx(shuffled, abs=0.015)


@pytest.mark.parametrize("sample", [10_000, 300])
def test_wrong_rows_are_found_by_their_place_in_the_input(sample, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(quality, "SAMPLE_ROWS", sample)
    X, Y = clusters(600)
    wrong, unknown = [5, 250, 599], [0, 6, 7, 300]
    Y[wrong, :2] ^= 1
    frame = pl.DataFrame(as_columns(X, Y)[0])
    frame.with_columns(frame["y2"].scatter(unknown, None)).write_csv(tmp_path / "rows.csv")
    command = ["quality", tmp_path / "rows.csv", "--labels", "y*", "--memory", "1MB"]
    found = printed(capsys, *command, "--row-scores", tmp_path / "scores.csv", "--json")
    assert [own["learnable"] for own in found["labels"]] == [True, True, False, False]
    assert (found["rows"], found["sample_rows"], found["never_occur"]) == (596, min(sample, 596), ["y3"])
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert (scores["row"] - 1).to_list() == [row for row in range(600) if row not in unknown]
    assert sorted(scores.top_k(3, by="misfit")["row"] - 1) == wrong
    assert all(scores.filter(row=own["row"])["misfit"].item() == own["misfit"] for own in found["worst_rows"])
    text = printed(capsys, *command, "--method", "sampled")
    assert text.index("Learnable: skill") < text.index("(sampled, 0.95 confidence") < text.index("does not say whether")
