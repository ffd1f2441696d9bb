"""The measures against scikit-learn's, on the saved predictions."""

from functools import reduce

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import tallyml as tm
from tallyml.evaluation.ranking import Ranking
from tests.evaluation.tables import tagged, visits, with_scores


def naive_lift(hits, scores, weights):
    room, found = weights.sum() / 10, 0
    for score in sorted(set(scores), reverse=True):
        tied = weights[scores == score].sum()
        found += weights[(scores == score) & hits].sum() * min(room, tied) / tied
        room -= min(room, tied)
    return 10 * found / weights[hits].sum()


@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (4, False), (3, True)])
@pytest.mark.parametrize("options", [{"folds": 4}, {"holdout": 0.3, "repeats": 3}])
def test_single_label(tmp_path, classes, weighted, options):
    table = visits(classes=classes)
    given = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(table)) if weighted else None
    found, scores = with_scores(tmp_path, None, table, "y", sample_weight=given, **options)
    assert [model.name for model in found] == ["tree", "c45", "bayes", *["knn"] * (not weighted), "majority"]
    for model in found:
        own = scores.filter(model=model.name)
        rows = own["row"].to_numpy() - 1
        actual, called, weights = own["actual"], own["prediction"], given[rows] if weighted else np.ones(len(own))
        assert (actual == table["y"][rows]).all()
        shares, by = own.select("^p_.*$").to_numpy(), {"sample_weight": weights}
        precision, recall, f1, sizes = metrics.precision_recall_fscore_support(
            actual, called, average=None, zero_division=0, **by
        )
        hits = [(actual == label).to_numpy() for label in found.classes]
        ranked = {
            "auc": [metrics.roc_auc_score(*pair, **by) for pair in zip(hits, shares.T, strict=True)],
            "average_precision": [metrics.average_precision_score(*p, **by) for p in zip(hits, shares.T, strict=True)],
            "lift": [naive_lift(*pair, weights) for pair in zip(hits, shares.T, strict=True)],
        }
        for name, expected in (ranked | {"rows": sizes, "precision": precision, "recall": recall, "f1": f1}).items():
            assert model.per_class[name] == pytest.approx(expected, rel=1e-10), name
        assert model.measures == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(actual, called, **by),
                "balanced_accuracy": metrics.balanced_accuracy_score(actual, called, **by),
                "macro_f1": f1.mean(),
                "kappa": metrics.cohen_kappa_score(actual, called, **by),
                "log_loss": metrics.log_loss(actual, shares, **by),
            }
            | {name: values[1] if classes == 2 else np.mean(values) for name, values in ranked.items()},
            rel=1e-10,
            abs=1e-12,
        )
        assert model.confusion == pytest.approx(metrics.confusion_matrix(actual, called, **by))
        splits = [(own["split"] == number + 1).to_numpy() for number in range(found.splits)]
        right = [np.average((actual == called).to_numpy()[some], weights=weights[some]) for some in splits]
        assert model.split_accuracies == pytest.approx(right)
        assert model.accuracy_std == pytest.approx(np.std(right, ddof=1))
        curves = model.curves[0]
        assert np.trapezoid(curves.true_rate, curves.false_rate) == pytest.approx(ranked["auc"][0], abs=2e-3)
        assert (curves.false_rate[[0, -1]].tolist(), curves.true_rate[[0, -1]].tolist()) == ([0, 1], [0, 1])
        if not weighted:
            observed, predicted = calibration_curve(hits[0], shares[:, 0], n_bins=10, strategy="uniform")
            assert model.calibration[0].observed == pytest.approx(observed)
            assert model.calibration[0].predicted == pytest.approx(predicted)


def test_the_positive_class_is_the_rarer_of_two_or_the_one_named():
    assert tm.evaluate("tree", visits(classes=2), "y").positive == 1
    found = tm.evaluate("tree", visits(), "y", positive="b")
    assert found["tree"].lift == found["tree"].per_class["lift"][1]
    with pytest.raises(tm.TallyError, match="no class 'z'"):
        tm.evaluate("tree", visits(), "y", positive="z")


def test_multi_label(tmp_path):
    X, Y = tagged()
    found, scores = with_scores(tmp_path, ["tree", "bayes", "knn", "mlknn"], X, Y, folds=3)
    for model in found:
        own = scores.filter(model=model.name)
        actual, called, shares = Y[own["row"] - 1], own.select("^is_.*$").to_numpy(), own.select("^p_.*$").to_numpy()
        assert model.measures == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(actual, called),
                "hamming_loss": metrics.hamming_loss(actual, called),
                "micro_f1": metrics.f1_score(actual, called, average="micro"),
                "macro_f1": metrics.f1_score(actual, called, average="macro", zero_division=0),
                "sample_f1": metrics.f1_score(actual, called, average="samples", zero_division=0),
                "one_error": 1 - actual[np.arange(len(own)), shares.argmax(axis=1)].mean(),
                "coverage": metrics.coverage_error(actual, shares),
                "ranking_loss": metrics.label_ranking_loss(actual, shares),
                "ranking_precision": metrics.label_ranking_average_precision_score(actual, shares),
                "auc": metrics.roc_auc_score(actual, shares),
                "average_precision": metrics.average_precision_score(actual, shares),
                "lift": np.mean(
                    [naive_lift(a > 0, p, np.ones(len(a))) for a, p in zip(actual.T, shares.T, strict=True)]
                ),
            },
            rel=1e-10,
        )
    assert found["mlknn"].auc > found["majority"].auc + 0.1


def test_labels_as_a_matrix_as_columns_and_as_tags_give_the_same():
    X, Y = tagged()
    features, labels = pl.DataFrame(X), pl.DataFrame(Y, list("abcde"))
    tags = [";".join(np.array(labels.columns)[row > 0]) for row in Y]
    ways = [(X, Y), (features.hstack(labels), labels.columns), (features.with_columns(tags=pl.Series(tags)), "tags")]
    for options in ({"folds": 3}, {"test": True}):
        found = [
            tm.evaluate("mlknn", data, y, **options | ({"test": (data, y)} if "test" in options else {}))
            for data, y in ways
        ]
        assert found[0]["mlknn"].measures == found[1]["mlknn"].measures == found[2]["mlknn"].measures


@pytest.mark.parametrize("most", [256, 10**6])
def test_a_ranking_is_the_same_in_any_pieces_and_close_when_it_is_full(most):
    random = np.random.default_rng(0)
    odds = random.normal(size=20_000) * 12
    shares, hits = 1 / (1 + np.exp(-odds)), odds + 12 * random.normal(size=len(odds)) > 0
    shares[:2000] = 10 ** -random.uniform(0, 300, 2000)  # As Naive Bayes gives them.

    def judged(pieces):
        parts = [
            Ranking(shares[some], hits[some], None, most)
            for some in np.array_split(random.permutation(len(odds)), pieces)
        ]
        return reduce(lambda total, part: total.add(part) or total, parts).judged()

    measures, _, exact = judged(1)
    assert judged(7)[0] == judged(300)[0] == measures
    assert exact == (most > len(odds))
    assert measures["auc"] == pytest.approx(metrics.roc_auc_score(hits, shares), abs=1e-12 if exact else 2e-4)
