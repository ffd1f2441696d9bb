"""The default tree against a naive builder and brute force, and on the tables that it is meant to get right."""

import json
import math
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from tallyml import MRID4Classifier, TreeClassifier
from tests.trees import naive
from tests.trees.tables import assert_same_tree, fit, random_table, tuned

WAYS = [{}, {"most_bins": 4}, {"most_bins": 5, "task_rows": 12}, {"most_bins": 4, "task_rows": 3, "fetch_rows": 2}]


def halvings(categories, size):
    return min(2 ** (categories - 1) - 1, 2 * categories * math.comb(categories, size))


def two_way_splits(column, rows, y, least):
    """Each with what is added to its cost, in the order that ties go by. Categories need two classes."""
    known = [(row, weight) for row, weight in rows if column[row] is not None]
    gaps = [(row, weight) for row, weight in rows if column[row] is None]
    splits, extras = [], []
    if naive.is_categorical(column):
        groups = [(test[1], own) for test, own in naive.by_category(column, known)] + [(None, gaps)] * bool(gaps)
        first = min(naive.tally(rows, y))
        ranked = sorted(groups, key=lambda group: naive.tally(group[1], y)[first] / naive.weight_of(group[1]))
        for size in range(1, len(groups)):
            extras.append(math.log(halvings(len(groups), size)))
            sides = [
                [group for group in groups if (group in ranked[:size]) == (side == (groups[0] in ranked[:size]))]
                for side in (True, False)
            ]
            tests = [("in", *(value for value, _ in side)) for side in sides]
            splits.append(
                [
                    (("missing",) if test == ("in", None) else test, [row for _, own in side for row in own])
                    for test, side in zip(tests, sides, strict=True)
                ]
            )
    else:
        for threshold, left, right in naive.thresholds(column, known):
            splits += [[(("<=", threshold, None), left + gaps), ((">", threshold), right)]] * bool(gaps)
            splits.append([(("<=", threshold), left), ((">", threshold, *[None] * bool(gaps)), right + gaps)])
        splits.append([(("present",), known), (("missing",), gaps)])
    priced = zip(extras or [0] * len(splits), splits, strict=True)
    return [
        (extra, split) for extra, split in priced if min(naive.weight_of(side) for _, side in split) >= least - 1e-12
    ]


def full_tree(columns, y, rows, least):
    counts = naive.tally(rows, y)
    options = [(j, *option) for j, column in enumerate(columns) for option in two_way_splits(column, rows, y, least)]
    if len(counts) == 1 or not options:
        return counts, None, []
    j, _, split = naive.first_best(
        options,
        lambda option: option[1] + sum(naive.entropy(naive.tally(side, y).values()) for _, side in option[2]),
        1e-12 * naive.weight_of(rows),
    )
    return counts, j, [(test, full_tree(columns, y, side, least)) for test, side in split]


def prunings(tree, prior, evidence, columns, penalty):
    """The shortest pruning with each number of leaves, as {leaves: (length, tree)}."""
    counts, column, branches = tree
    classes, independent = len(evidence), [count * evidence[label] for label, count in counts.items()]
    rows = sum(independent)
    length = math.lgamma(rows + prior * classes) - math.lgamma(prior * classes)
    best = {
        1: (
            length - sum(math.lgamma(count + prior) - math.lgamma(prior) for count in independent),
            (counts, None, []),
        )
    }
    if branches:
        tests = [test for test, _ in branches]
        if tests[0][0] == "in":
            sizes = [max(len(test) - 1, 1) for test in tests]
            ways = halvings(sum(sizes), sizes[0])
        else:
            ways = (
                1
                if tests[0] == ("present",)
                else math.sqrt(max(rows, 1)) * (1 + any(test[-1] is None for test in tests))
            )
        sides = [prunings(subtree, prior, evidence, columns, penalty).items() for _, subtree in branches]
        for (a, (left_length, left)), (b, (right_length, right)) in product(*sides):
            length = penalty * math.log(2 * columns * ways) + left_length + right_length
            if length < best.get(a + b, (math.inf,))[0]:
                best[a + b] = (length, (counts, column, list(zip(tests, (left, right), strict=True))))
    return best


@pytest.mark.parametrize("seed", range(80))
def test_the_tree_is_the_shortest_pruning_of_the_naive_full_tree(seed):
    columns, y, weights = random_table(seed, 150, numeric_only=seed % 2)
    y, weights = (y, weights) if seed % 2 else ([label % 2 for label in y], None)
    penalty, least = [1, 0.3, 0.05][seed % 3], [1, 1, 1, 4, 1][seed % 5]
    rows = naive.scaled(weights, len(y))
    classes, tree = len(naive.tally(rows, y)), full_tree(columns, y, rows, least)
    squares = naive.tally([(row, weight if isinstance(weight, int) else weight**2) for row, weight in rows], y)
    evidence = {label: total / squares[label] for label, total in naive.tally(rows, y).items()}
    by_prior = [
        prunings(tree, prior, evidence, len(columns), penalty)
        for prior in [0.5, *(0.25**i / classes for i in range(4))]
    ]
    options = naive.first_best(by_prior, lambda own: min(length for length, _ in own.values()), 1e-9)
    model = TreeClassifier(penalty=penalty, min_samples_leaf=least)
    for way in WAYS:
        with tuned(**way):
            fit(model, columns, y, weights)
        assert_same_tree(
            model, naive.first_best([options[size] for size in sorted(options)], lambda own: own[0], 1e-9)[1]
        )
    if (most := model.get_n_leaves() - 1 - seed % 3) > 0:
        fit(model.set_params(max_leaf_nodes=most), columns, y, weights)
        assert_same_tree(model, min((options[size] for size in options if size <= most), key=lambda own: own[0])[1])


@pytest.mark.parametrize("seed", range(30))
def test_a_subset_is_the_best_for_two_classes_and_near_it_for_more(seed):
    random, classes = np.random.default_rng(seed), [2, 3, 6, 12][seed % 4]
    table = random.poisson(random.exponential(40, (7, classes))) + 1
    values, y = np.divmod(np.repeat(np.arange(table.size), table.ravel()), classes)
    model = TreeClassifier(max_depth=1, penalty=0, categorical=[0]).fit(values[:, None], y)
    whole, *sides = (naive.entropy(node["counts"]) for node in json.loads(model.export("json"))["nodes"])
    masks = [np.array(mask) for mask in product([False, True], repeat=7)][1:-1]
    best = min(naive.entropy(table[mask].sum(axis=0)) + naive.entropy(table[~mask].sum(axis=0)) for mask in masks)
    assert whole - sum(sides) >= (whole - best) * (1 - 1e-9 if classes == 2 else 0.85)


@pytest.mark.parametrize("seed", range(12))
def test_row_order_bins_and_storage_never_change_the_tree(seed):
    columns, y, weights = random_table(seed, 15_000, numeric_only=seed % 3 == 0)
    model = TreeClassifier(penalty=0.3)
    expected = fit(model, columns, y, weights).fingerprint_
    order = np.random.default_rng(seed).permutation(len(y)).tolist()
    *columns, y, weights = ([part[i] for i in order] if part else None for part in [*columns, y, weights])
    for way in [{"most_bins": 4}, {"task_rows": 700, "fetch_rows": 50, "drop_rows": True}]:
        with tuned(**way):
            assert fit(model, columns, y, weights).fingerprint_ == expected
    if seed % 3 == 0:
        assert model.fit(csr_array(np.array(columns, float).T), y, sample_weight=weights).fingerprint_ == expected


def test_one_true_split_in_noise_gives_two_leaves():
    random = np.random.default_rng(0)
    X = random.normal(size=(50_000, 5))
    model = TreeClassifier().fit(X, (X[:, 2] > 0) ^ (random.random(len(X)) < 0.2))
    assert model.get_n_leaves() == 2
    assert model.feature_importances_[2] == 1


def test_xor_of_two_columns_among_ten_is_learned():
    X = np.random.default_rng(0).integers(0, 2, (100_000, 10))
    assert TreeClassifier().fit(X, X[:, 3] ^ X[:, 7]).score(X, X[:, 3] ^ X[:, 7]) == 1


@pytest.mark.parametrize("classes", [2, 5])
def test_thousands_of_meaningless_codes_are_not_chosen(classes):
    random = np.random.default_rng(0)
    x = random.integers(0, classes, 20_000)
    frame = pl.DataFrame({"code": random.integers(0, 5000, len(x)).astype(str), "x": x})
    y = np.where(random.random(len(x)) < 0.8, random.integers(0, classes, len(x)), x)
    assert TreeClassifier().fit(frame, y).feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize("class_weight", [None, "balanced", {True: 5}])
@pytest.mark.parametrize("spread", [0, 1])
def test_weights_do_not_make_noise_look_like_signal(class_weight, spread):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 8))
    y, weights = random.random(len(X)) < np.where(X[:, 0] > 1, 0.2, 0.02), random.lognormal(0, spread, len(X))
    model = TreeClassifier(class_weight=class_weight).fit(X, y, sample_weight=weights)
    assert 2 <= model.get_n_leaves() <= 2 + 2 * spread  # The heaviest few rows can still pay for a leaf.


def test_one_telling_code_among_thousands_is_found():
    random = np.random.default_rng(0)
    codes = np.append(random.integers(1, 3000, 50_000), [0] * 250)
    model = TreeClassifier(categorical=[0]).fit(codes[:, None], (codes == 0) | (random.random(len(codes)) < 0.01))
    assert model.export().splitlines()[0] == "x0 = 0: true (100% of 250)"
    assert model.get_n_leaves() == 2


def test_no_line_lists_thousands_of_categories():
    codes = np.arange(20_000) % 2000
    lines = TreeClassifier(categorical=[0]).fit(codes[:, None], codes % 2).export().splitlines()
    assert lines[0].endswith("57, 59, and 970 more}: 1 (100% of 10,000)")


def test_siblings_of_one_class_stay_apart_when_their_rates_differ():
    x = np.arange(20_000) % 2
    model = TreeClassifier().fit(x[:, None], np.arange(20_000) % 20 == 1)
    assert model.predict_proba([[0], [1]])[:, 1].tolist() == [1 / 10_002, 1001 / 10_002]
    assert model.export() == "x0 <= 0.5: false (100% of 10,000)\nx0 > 0.5: false (90% of 10,000)\n"


def test_a_higher_penalty_gives_a_smaller_tree():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    sizes = [TreeClassifier(penalty=penalty).fit(X, X.sum(axis=1) > 0).get_n_leaves() for penalty in (0.3, 1, 10)]
    assert sizes[0] > sizes[1] > sizes[2] > 1


@pytest.mark.parametrize("estimator", [TreeClassifier, MRID4Classifier])
def test_a_long_list_of_categories_is_shown_as_otherwise(estimator):
    frame = pl.DataFrame(
        {"c": [f"v{i % 20:02}" for i in range(400)], "y": ["b" if i % 20 in (3, 5) else "a" for i in range(400)]}
    )
    model = estimator().fit(frame, "y")
    assert model.export() == "c in {v03, v05}: b (100% of 40)\nc otherwise (18 values seen here): a (100% of 360)\n"
    assert all(value in model.export(full=True) for value in frame["c"])
