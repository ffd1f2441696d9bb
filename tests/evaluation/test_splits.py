"""Which rows are tested, and that no tested row reaches its model."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import tallyml as tm
from tallyml.data import tally
from tallyml.evaluation import job, splits
from tests.evaluation.tables import figures, visits, with_scores

TABLE = visits()
MODELS = {
    "tree": tm.TreeClassifier(class_weight="balanced", columns=["dose", "ward"]),
    "mrid4": tm.MRID4Classifier(categorical=["age"]),
    "c45": tm.C45Classifier(),
    "bagging": tm.BaggedTreesClassifier(n_estimators=3),
    "bayes": tm.NaiveBayesClassifier(),
    "knn": tm.KNNClassifier(scale="standard"),
}


def held_out(folder, table=TABLE, **options):
    """The tested rows of each split."""
    _, scores = with_scores(folder, "bayes", table, "y", **options)
    return [table[part["row"] - 1] for part in scores.filter(model="bayes").partition_by("split")], scores


def test_each_splits_model_is_a_fresh_fit_on_its_rows(tmp_path):
    # Values, an outlier and a class that each stand in one row only would show any leak.
    table = pl.concat([TABLE, TABLE[:1].with_columns(dose=1e6, clinic=pl.lit("once"), y=pl.lit("aa"))])
    found, scores = with_scores(tmp_path, MODELS, table, "y", folds=3)
    for (name, _), own in scores.filter(pl.col("model") != "majority").group_by("model", "split"):
        rows = own["row"].to_numpy() - 1
        fresh = MODELS[name].fit(table[np.setdiff1d(np.arange(len(table)), rows)], "y")
        assert own["prediction"].to_list() == fresh.predict(table[rows]).tolist()
        shares = own.select(f"p_{label}" for label in fresh.classes_).to_numpy()
        assert shares == pytest.approx(fresh.predict_proba(table[rows]), rel=1e-9)
    assert found.unseen == {"aa": 1}
    assert any("never saw" in notice for notice in found.notices)


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000, 4097])
def test_shuffling_is_a_permutation(size):
    places = splits.shuffled(np.arange(size), np.full(size, size), np.full(size, 7, np.uint64))
    assert sorted(places) == list(range(size))


@pytest.mark.parametrize("size", [3, 10, 40])
def test_shuffling_favours_no_place_and_no_neighbour(size):
    draws = 4000
    keys = np.repeat(splits.hashed(np.arange(draws), 0), size)
    places = splits.shuffled(np.tile(np.arange(size), draws), np.full(size * draws, size), keys).reshape(draws, size)
    assert np.bincount(places[:, 0]) == pytest.approx(np.full(size, draws / size), abs=4.5 * (draws / size) ** 0.5)
    steps = np.bincount((places[:, 1] - places[:, 0]) % size)[1:]
    assert steps == pytest.approx(np.full(size - 1, draws / (size - 1)), abs=4.5 * (draws / (size - 1)) ** 0.5)


def test_folds_are_even_in_every_class_and_test_each_row_once(tmp_path):
    parts, scores = held_out(tmp_path, folds=7, repeats=2)
    for draw in (parts[:7], parts[7:]):
        assert np.ptp([len(part) for part in draw]) <= 1
        assert all(np.ptp([(part["y"] == label).sum() for part in draw]) <= 1 for label in "abc")
    assert set(scores.filter(model="bayes")["row"].value_counts()["count"]) == {2}
    assert not parts[0].equals(parts[7])
    assert not parts[0].equals(held_out(tmp_path, folds=7, seed=1)[0][0])


def test_a_holdout_takes_its_share_of_every_class(tmp_path):
    [part], _ = held_out(tmp_path, holdout=0.3)
    assert len(part) == 180
    assert all(abs((part["y"] == label).sum() - 0.3 * (TABLE["y"] == label).sum()) < 1 for label in "abc")


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("options", [{"folds": 3}, {"holdout": 0.3}])
def test_a_group_is_on_one_side(tmp_path, monkeypatch, options, many):
    if many:
        monkeypatch.setattr(splits, "Tally", type("Few", (tally.Tally,), {"sampled": True}))
    table = TABLE.with_columns(
        clinic=pl.when(pl.col("age") > 80).then(pl.col("clinic").str.to_uppercase()).otherwise("clinic")
    )
    parts, _ = held_out(tmp_path, table, split_by="clinic", **options)
    for part in parts:
        names = part["clinic"].str.to_lowercase().to_list()
        assert len(part) == TABLE["clinic"].is_in(names).sum() < len(TABLE)
    assert "holdout" in options or sum(map(len, parts)) == len(TABLE)


@pytest.mark.parametrize("day", [pl.col("day"), pl.col("day").cast(pl.Int32), pl.col("day").dt.to_string("%Y-%j")])
def test_time_is_learned_from_the_past_only(tmp_path, day):
    table = TABLE.with_columns(day)
    _, scores = with_scores(tmp_path, "c45", table, "y", split_by="day", split_as="time", folds=3)
    for part in scores.filter(model="c45").partition_by("split"):
        rows = table[part["row"] - 1]
        assert len(rows) == ((table["day"] >= rows["day"].min()) & (table["day"] <= rows["day"].max())).sum()
        assert 130 < len(rows) < 170
        past = table.filter(table["day"] < rows["day"].min()).drop("day")
        assert part["p_a"].to_numpy() == pytest.approx(tm.C45Classifier().fit(past, "y").predict_proba(rows)[:, 0])


def test_what_a_column_to_split_by_is_taken_for():
    table = TABLE.with_columns(year=pl.col("age") + 1950, patient_id=pl.col("age"))
    methods = {
        name: tm.evaluate("bayes", table, "y", split_by=name).method for name in ("day", "year", "patient_id", "clinic")
    }
    assert [name for name, method in methods.items() if "by time" in method] == ["day", "year"]


def test_text_goes_in_the_order_of_time_or_is_refused(tmp_path):
    def latest(day, **options):
        return held_out(tmp_path, TABLE.with_columns(day), split_by="day", **options)[1]["row"].to_list()

    assert latest(pl.col("day").cast(pl.String)) == latest(pl.col("day"))
    assert latest(pl.col("day").dt.ordinal_day().cast(pl.String), split_as="time") == latest(pl.col("day"))
    for spelling in ("%d/%m/%Y", "%b", "%Y-%-m-%-d"):
        with pytest.raises(tm.TallyError, match="order in time is not known"):
            latest(pl.col("day").dt.to_string(spelling), split_as="time")


def test_the_column_to_split_by_is_not_learned_from_even_if_it_is_chosen():
    table = TABLE.with_columns(age=pl.col("age") + 100 * (pl.col("y") == "a"))
    found, expected = (
        tm.evaluate(tm.TreeClassifier(columns=columns), table, "y", split_by="age", split_as="group", folds=3)
        for columns in (["dose", "Age"], ["dose"])
    )
    assert figures(found) == figures(expected)
    with pytest.raises(tm.TallyError, match="No column is left"):
        tm.evaluate(tm.TreeClassifier(columns=["age"]), table, "y", split_by="age")


def test_a_weighted_class_may_be_missing_from_a_split():
    table = pl.concat([TABLE, TABLE[:1].with_columns(y=pl.lit("rare"))])
    assert tm.evaluate(tm.TreeClassifier(class_weight={"rare": 9}), table, "y", folds=2).unseen == {"rare": 1}
    with pytest.raises(tm.TallyError, match="names 'rear'"):
        tm.evaluate(tm.TreeClassifier(class_weight={"rear": 9}), table, "y", folds=2)


def test_groups_given_apart_and_rows_without_one():
    X, y = TABLE.select("age").to_numpy(), TABLE["y"].to_numpy()
    found = tm.evaluate("tree", X, y, split_by=TABLE["ward"].to_pandas(), refit=True)
    assert (found.splits, found["tree"].rows) == (3, TABLE["ward"].count())
    assert any("no value in 'split_by'" in notice for notice in found.notices)
    assert found["tree"].estimator.predict(X).tolist() == tm.TreeClassifier().fit(X, y).predict(X).tolist()


@pytest.mark.parametrize("options", [{"folds": 2}, {"split_by": "clinic", "holdout": 0.3}, {"split_by": "day"}])
def test_threads_memory_and_format_change_nothing(tmp_path, options):
    table = visits(9000).with_columns(y=pl.when(pl.col("age") != 33).then("y"))
    table.write_csv(tmp_path / "all.csv")
    for number, part in enumerate(table.iter_slices(2500)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    models, options = ["tree", "bayes", "knn"], options | {"knn_rows": 200}
    expected = tm.evaluate(models, table, "y", n_jobs=1, **options)
    assert expected["knn"].sampled
    assert 150 < expected["knn"].rows < 250
    for source in (tmp_path / "all.csv", tmp_path / "*.parquet"):
        found = tm.evaluate(models, source, "y", n_jobs=2, memory_limit="1MB", **options)
        assert figures(found) == pytest.approx(figures(expected), rel=1e-9)


@pytest.mark.parametrize("options", [{"folds": 3, "repeats": 2}, {"split_by": "clinic", "folds": 3}, {"holdout": 0.2}])
def test_splits_side_by_side_give_what_they_give_in_turn(tmp_path, monkeypatch, options):
    expected, scores = with_scores(tmp_path, None, TABLE, "y", **options)
    monkeypatch.setattr(job, "FEWEST_SHARED_CELLS", 0)
    found, found_scores = with_scores(tmp_path, None, TABLE, "y", n_jobs=2, **options)
    assert figures(found) == pytest.approx(figures(expected), rel=1e-9)
    assert found_scores.equals(scores)
    assert found["tree"].fitted.fingerprint == expected["tree"].fitted.fingerprint


def test_sparse_data_gives_what_dense_data_gives():
    X = sparse.random_array((300, 20), density=0.2, rng=0, format="csr")
    y = (X[:, :3].sum(axis=1) > 0.3).astype(int)
    dense, found = (tm.evaluate(["tree", "c45", "knn"], data, y, folds=3) for data in (X.toarray(), X))
    assert figures(found) == pytest.approx(figures(dense))


def test_the_size_curve_runs_from_the_baseline_to_the_whole_tree():
    found = tm.evaluate(["c45", "tree"], TABLE, "y", folds=3)
    for model in found.models[:2]:
        first, *_, last = model.size_curve
        assert (first.leaves, first.accuracy) == (1, pytest.approx(found["majority"].accuracy))
        assert last == pytest.approx((model.size["leaves"], model.accuracy, model.log_loss))
        assert np.all(np.diff([point.leaves for point in model.size_curve]) > 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 601}, "too few for 601 folds"),
        ({"folds": 3, "holdout": 0.2}, "either"),
        ({"holdout": 30}, "holdout must be"),
        ({"holdout": 0.0001}, "leaves none to test"),
        ({"test": TABLE, "folds": 2}, "Drop folds"),
        ({"split_by": "y"}, "judged by"),
        ({"split_by": "dya"}, "Did you mean 'day'"),
        ({"split_by": "ward", "folds": 5}, "3 groups"),
        ({"split_by": "day", "repeats": 2}, "same each time"),
        ({"split_by": "day", "folds": 50}, "needs 51"),
        ({"split_by": [1, 2]}, "one value for each row"),
        ({"split_as": "time"}, "name its column"),
        ({"test": TABLE.with_columns(pl.col("y") + ".")}, "other classes"),
        ({"test": TABLE.drop("dose")}, "Testing on other data: .*no column 'dose'"),
        ({"keep": ["age"]}, "kept only"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(tm.TallyError, match=message):
        tm.evaluate("bayes", TABLE, "y", **options)
