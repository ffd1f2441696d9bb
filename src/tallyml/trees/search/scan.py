"""Scoring the thresholds of a numeric column, and bounding those that its groups hide.

One scan serves bins, the finer parts of a bin, and single values. It walks ordered *groups* of
values, each a row of class counts, moving them from the right of the threshold to the left.
"""

import math

import numpy as np

from tallyml.base.jit import inline, step
from tallyml.base.struct import I64
from tallyml.trees.rules import GINI, cost_of, least_side, phi, term
from tallyml.trees.search.state import CHUNK, Search, cost_to_beat, offer, within_reach


@step
def scan(search: Search, table: I64, size: int, low: I64, high: I64, parent_bin: int) -> None:
    """Scan the rows `search.groups[:size]` of `table`, whose keys range from `low` to `high`.

    `parent_bin` is the bin that they are parts of, or -1 if they are bins themselves.
    """
    rules, groups = search.rules, search.groups
    weight = _score_boundaries(search, table, size)
    passed, below, above = search.passed_weight, search.cost_below, search.cost_above
    least = least_side(rules, weight)
    lowest = np.inf
    for g in range(1, size):
        if passed[g] >= least and weight - passed[g] >= least:
            lowest = min(lowest, below[g] + above[g] + search.extra)
    if lowest < np.inf and lowest <= cost_to_beat(search, search.column) + search.slack:
        # The lowest threshold wins a tie, so a later one matters only if it is strictly better.
        record, gaps = np.inf, phi(rules, search.weight - weight)
        for g in range(1, size):
            cost, left, right = below[g] + above[g] + search.extra, passed[g], weight - passed[g]
            if cost <= lowest + search.slack and cost < record and left >= least and right >= least:
                record = cost
                offer(
                    search,
                    cost,
                    high[groups[g - 1]],
                    left,
                    right,
                    phi(rules, left) + phi(rules, right) + gaps,
                )
    for g in range(size):
        # Leaving a group out cannot raise a cost: a first, cheap bound.
        if within_reach(search, search.column, below[g] + above[g + 1] + search.extra):
            group, inside = groups[g], passed[g + 1] - passed[g]
            if (inside > 1) & (low[group] < high[group]) and passed[g + 1] > least and weight - passed[g] > least:
                bound = search.extra + (
                    _gini_bound(search, g, weight, least)
                    if rules.criterion == GINI
                    else _entropy_bound(search, g, weight)
                )
                if within_reach(search, search.column, bound):
                    _keep_interval(search, g, group if parent_bin < 0 else parent_bin, low[group], high[group], bound)


@inline
def _score_boundaries(search: Search, table: I64, size: int) -> int:
    """The cost of either side at each boundary 0 to `size`. Returns the weight of both sides."""
    rules, groups, passed, n_classes = search.rules, search.groups, search.passed, search.rules.n_classes
    weights, below, above, weight = search.passed_weight, search.cost_below, search.cost_above, 0
    for g in range(size + 1):
        weights[g], below[g], above[g] = 0, 0.0, 0.0
    groups[size] = groups[0]  # Read, and not used, after the last boundary.
    for p in range(search.n_present):
        label = search.present[p]
        left = search.left[label]
        total = left + search.right[label]
        weight += total
        for g in range(size + 1):
            passed[p * (CHUNK + 1) + g] = left
            weights[g] += left
            below[g] += term(rules, left)
            above[g] += term(rules, total - left)
            left += table[groups[g] * n_classes + label]
    for g in range(size + 1):
        below[g], above[g] = (
            cost_of(rules, weights[g], below[g]),
            cost_of(rules, weight - weights[g], above[g]),
        )
    return weight


@step
def _entropy_bound(search: Search, g: int, weight: int) -> float:
    """With psi_t(x) = phi(x) + phi(t - x), a cut costs psi_n(sum of L) - sum of psi_T(L) over the classes.

    psi is convex, so its tangent at the group's middle lies below the first term. What is left separates
    by class, and each class's part is concave: it is lowest at one of the group's two ends.
    """
    rules, first = search.rules, search.passed_weight[g]
    middle = first + ((search.passed_weight[g + 1] - first) >> 1)
    slope = math.log(middle / (weight - middle)) * rules.scale
    bound: float = phi(rules, middle) + phi(rules, weight - middle) + slope * (first - middle)
    for p in range(search.n_present):
        total = search.left[search.present[p]] + search.right[search.present[p]]
        before, after = search.passed[p * (CHUNK + 1) + g], search.passed[p * (CHUNK + 1) + g + 1]
        at_start = -phi(rules, before) - phi(rules, total - before)
        bound += min(at_start, slope * (after - before) - phi(rules, after) - phi(rules, total - after))
    return bound


@step
def _gini_bound(search: Search, g: int, weight: int, least: int) -> float:
    """A cut with weight l on its left gains (1/l + 1/(n - l)) times the sum of (L - l T/n)^2 over the classes.

    Each factor is largest at an extreme of the group.
    """
    rules, first, last = search.rules, search.passed_weight[g], search.passed_weight[g + 1]
    squares, terms = 0.0, 0.0
    for p in range(search.n_present):
        total = search.left[search.present[p]] + search.right[search.present[p]]
        before, after = search.passed[p * (CHUNK + 1) + g], search.passed[p * (CHUNK + 1) + g + 1]
        share, own = total / weight, after - before
        squares += max(abs(after - share * (first + own)), abs(before - share * (last - own))) ** 2
        terms += term(rules, total)
    nearest_end = min(max(first, least), max(weight - last, least))
    return cost_of(rules, weight, terms) - squares * (1 / nearest_end + 1 / (weight - nearest_end)) * rules.scale  # type: ignore[no-any-return]


@step
def _keep_interval(search: Search, g: int, in_bin: int, low: int, high: int, bound: float) -> None:
    at, classes = search.n_open, search.n_present
    search.open_column[at], search.open_bin[at], search.open_bound[at] = search.column, in_bin, bound
    search.open_low[at], search.open_high[at] = low, high
    search.open_side[at], search.open_extra[at] = search.side, search.extra
    search.open_weight[at] = search.passed_weight[g + 1] - search.passed_weight[g]
    for p in range(classes):
        label, left = search.present[p], search.passed[p * (CHUNK + 1) + g]
        search.open_counts[2 * at * classes + p] = left
        search.open_counts[(2 * at + 1) * classes + p] = search.left[label] + search.right[label] - left
    search.n_open = at + 1


@step
def resume(search: Search, interval: int) -> None:
    """Set up a scan of what lies inside an interval."""
    classes = search.n_present
    search.column, search.side, search.extra = (
        search.open_column[interval],
        search.open_side[interval],
        search.open_extra[interval],
    )
    for p in range(classes):
        search.left[search.present[p]] = search.open_counts[2 * interval * classes + p]
        search.right[search.present[p]] = search.open_counts[(2 * interval + 1) * classes + p]
