"""Trees built the slow and obvious way, from the rules alone. Nothing here comes from tallyml.

A table is a list of columns, each a list with None for a gap; a column of strings is categorical.
A tree is (class weights, column, [(test, subtree), ...]).
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise


def tally(rows, y):
    counts = Counter()
    for row, weight in rows:
        counts[y[row]] += weight
    return counts


def weight_of(rows):
    return sum(weight for _, weight in rows)


def entropy(weights):
    weights = [weight for weight in weights if weight]
    return sum(weight * math.log(sum(weights) / weight) for weight in weights)


def gini(weights):
    return float(sum(weights) - sum(weight * weight for weight in weights) / sum(weights))


def midpoint(low, high):
    if isinstance(low, int) and max(abs(low), abs(high)) > 2**53:
        return (low + high) // 2
    middle = (low + high) / 2
    return middle if math.isfinite(middle) and middle < high else low


def is_categorical(column):
    return any(isinstance(value, str) for value in column)


def thresholds(column, known):
    values = sorted({column[row] for row, _ in known})
    for low, high in pairwise(values):
        left = [(row, weight) for row, weight in known if column[row] <= low]
        right = [(row, weight) for row, weight in known if column[row] > low]
        yield midpoint(low, high), left, right


def by_category(column, known):
    values = sorted({column[row] for row, _ in known})
    return [(("in", value), [(row, weight) for row, weight in known if column[row] == value]) for value in values]


def mrid4_splits(column, rows, least):
    """Every admissible split on one column, in the order that ties go by."""
    known = [(row, weight) for row, weight in rows if column[row] is not None]
    gaps = [(row, weight) for row, weight in rows if column[row] is None]
    gap_branch = [(("missing",), gaps)] if gaps else []
    if is_categorical(column):
        whole = by_category(column, known) + gap_branch
    else:
        for threshold, left, right in thresholds(column, known):
            if min(weight_of(left), weight_of(right)) >= least:
                yield [(("<=", threshold), left), ((">", threshold), right), *gap_branch]
        whole = [(("present",), known), *gap_branch]
    if sum(weight_of(branch) >= least for _, branch in whole) >= 2:
        yield whole


def first_best(candidates, score, slack):
    scores = [score(candidate) for candidate in candidates]
    return next(candidate for candidate, value in zip(candidates, scores, strict=True) if value <= min(scores) + slack)


def scaled(weights, size):
    """The rows that count. Weights that are not whole are scaled to average 1."""
    rows = [(row, Fraction(weight)) for row, weight in enumerate(weights or [1] * size) if weight]
    if all(weight.denominator == 1 for _, weight in rows):
        return [(row, int(weight)) for row, weight in rows]
    mean = weight_of(rows) / len(rows)
    return [(row, float(weight / mean)) for row, weight in rows]


def mrid4(columns, y, weights=None, criterion="entropy", purity=None, max_depth=None, min_samples_leaf=1):
    everything = scaled(weights, len(y))
    if purity is None:
        purity = max(0.9, 1 - (1 - max(tally(everything, y).values()) / weight_of(everything)) / 4)
    impurity = gini if criterion == "gini" else entropy

    def cost(split):
        return sum(impurity(tally(branch, y).values()) for _, branch in split[1])

    def grow(rows, depth):
        counts, total = tally(rows, y), weight_of(rows)
        pure_enough = depth and purity < 1 and max(counts.values()) / total >= purity - 1e-12
        if len(counts) == 1 or pure_enough or depth == max_depth:
            return counts, None, []
        least = min_samples_leaf - 1e-12
        by_column = [[(j, split) for split in mrid4_splits(column, rows, least)] for j, column in enumerate(columns)]
        if not any(by_column):
            return counts, None, []
        if criterion == "gain_ratio":

            def ratio(split):
                gain = entropy(counts.values()) - cost(split)
                return gain / entropy([weight_of(branch) for _, branch in split[1]]) if gain > 1e-12 * total else 0

            bests = [first_best(splits, cost, 1e-12 * total) for splits in by_column if splits]
            column, branches = first_best(bests, lambda split: -ratio(split), 1e-12)
        else:
            column, branches = first_best([split for splits in by_column for split in splits], cost, 1e-12 * total)
        return counts, column, [(test, grow(branch, depth + 1)) for test, branch in branches]

    return grow(everything, 0)


def passes(test, value):
    if value is None:
        return "missing" in test[:1] or test[-1] is None
    if test[0] in ("<=", ">"):
        return (value <= test[1]) == (test[0] == "<=")
    return test[0] == "present" or (test[0] == "in" and value in test[1:])


def reached(tree, row):
    """The class weights of the node at which a row stops."""
    counts, column, branches = tree
    return next((reached(subtree, row) for test, subtree in branches if passes(test, row[column])), counts)
