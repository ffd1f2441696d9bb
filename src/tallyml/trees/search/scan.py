"""Scoring the thresholds of a numeric column, and bounding those that its groups hide.

One scan serves bins, the finer parts of a bin, and single values. It walks ordered *groups* of
values, each a row of class counts, moving them from the right of the threshold to the left.
"""

import math

import numpy as np

from tallyml.base.intrinsics import lower, offset
from tallyml.base.jit import inline, step
from tallyml.base.struct import I64
from tallyml.trees.rules import C45, GINI, cost_of, least_side, phi, term
from tallyml.trees.search.state import Search, cost_to_beat, offer, reach


@step
def scan(search: Search, table: I64, size: int, low: I64, high: I64, parent_bin: int) -> None:
    """Scan the rows `search.groups[:size]` of `table`, whose keys range from `low` to `high`.

    `parent_bin` is the bin that they are parts of, or -1 if they are bins themselves.
    """
    rules, groups, weight, extra = search.rules, search.groups, 0, search.extra
    for p in range(search.n_present):
        label = search.present[p]
        search.passed[p], search.whole[p] = search.left[label], search.left[label] + search.right[label]
        weight += search.whole[p]
    # One loop, compiled twice: most nodes can take every term from the table, with no test.
    if weight < rules.phi_size and rules.unit_bits == 0 and rules.criterion != GINI:
        _score_boundaries(search, table, size, weight, True)
    else:
        _score_boundaries(search, table, size, weight, False)
    passed, below, above = search.passed_weight, search.cost_below, search.cost_above
    least = least_side(rules, weight)
    first, last = 1, size - 1
    while first <= last and passed[first] < least:
        first += 1
    while first <= last and weight - passed[last] < least:
        last -= 1
    lowest = np.inf
    for g in range(first, last + 1):
        lowest = lower(lowest, below[g] + above[g])
    lowest += extra
    if lowest < np.inf and lowest <= cost_to_beat(search, search.column) + search.slack:
        # The lowest threshold wins a tie, so a later one matters only if it is strictly better.
        record, gaps = np.inf, phi(rules, search.weight - weight)
        for g in range(first, last + 1):
            cost, left, right = below[g] + above[g] + extra, passed[g], weight - passed[g]
            if cost <= lowest + search.slack and cost < record:
                record = cost
                offer(search, cost, high[groups[g - 1]], left, right, phi(rules, left) + phi(rules, right) + gaps)
    if rules.criterion == C45:
        search.cuts_seen[search.column] += last - first + 1
        for g in range(first - 1, last + 1):
            if _may_hide_a_cut(search, g, weight, least, low, high):
                search.hidden[search.column] += passed[g + 1] - passed[g]
    limit = reach(search, search.column) - extra
    for g in range(first - 1, last + 1):
        # Leaving a group out cannot raise a cost: a first, cheap bound.
        if below[g] + above[g + 1] <= limit and _may_hide_a_cut(search, g, weight, least, low, high):
            gini, group = rules.criterion == GINI, groups[g]
            bound = _gini_bound(search, g, weight, least) if gini else _entropy_bound(search, g, weight)
            if bound <= limit:
                in_bin = group if parent_bin < 0 else parent_bin
                _keep_interval(search, g, in_bin, low[group], high[group], bound + extra)


@inline
def _may_hide_a_cut(search: Search, g: int, weight: int, least: int, low: I64, high: I64) -> bool:
    before, after, group = search.passed_weight[g], search.passed_weight[g + 1], search.groups[g]
    return bool((after - before > 1) & (low[group] < high[group]) & (after > least) & (weight - before > least))


@inline
def _score_boundaries(search: Search, table: I64, size: int, weight: int, tabled: bool) -> None:
    """The weight that has passed, by class and in all, and the cost of either side, at each boundary 0 to `size`."""
    rules, groups, present, passed, whole = search.rules, search.groups, search.present, search.passed, search.whole
    weights, below, above = search.passed_weight, search.cost_below, search.cost_above
    n_classes, classes, phis = rules.n_classes, search.n_present, rules.phi
    groups[size] = groups[0]  # Read, and not used, after the last boundary.
    if tabled and classes == 2:  # The commonest case by far, and it fits in registers.
        a, b, all_a, all_b = passed[0], passed[1], whole[0], whole[1]
        counts_a, counts_b = offset(table, present[0]), offset(table, present[1])
        for g in range(size + 1):
            passed[2 * g], passed[2 * g + 1], weights[g] = a, b, a + b
            below[g] = phis[a + b] - (phis[a] + phis[b])
            above[g] = phis[weight - a - b] - (phis[all_a - a] + phis[all_b - b])
            a, b = a + counts_a[groups[g] * n_classes], b + counts_b[groups[g] * n_classes]
        return
    for g in range(size + 1):
        left_weight, left_terms, right_terms, row = 0, 0.0, 0.0, groups[g] * n_classes
        for p in range(classes):
            left = passed[g * classes + p]
            passed[(g + 1) * classes + p] = left + table[row + present[p]]
            left_weight += left
            left_terms += phis[left] if tabled else term(rules, left)
            right_terms += phis[whole[p] - left] if tabled else term(rules, whole[p] - left)
        weights[g], right_weight = left_weight, weight - left_weight
        below[g] = phis[left_weight] - left_terms if tabled else cost_of(rules, left_weight, left_terms)
        above[g] = phis[right_weight] - right_terms if tabled else cost_of(rules, right_weight, right_terms)


@inline
def _ends(search: Search, g: int, p: int) -> tuple[int, int, int]:
    """A class's weight before a group, after it, and in all."""
    return search.passed[g * search.n_present + p], search.passed[(g + 1) * search.n_present + p], search.whole[p]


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
        before, after, total = _ends(search, g, p)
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
        before, after, total = _ends(search, g, p)
        share, own = total / weight, after - before
        squares += max(abs(after - share * (first + own)), abs(before - share * (last - own))) ** 2
        terms += term(rules, total)
    nearest_end = min(max(first, least), max(weight - last, least))
    return cost_of(rules, weight, terms) - squares * (1 / nearest_end + 1 / (weight - nearest_end)) * rules.scale


@step
def _keep_interval(search: Search, g: int, in_bin: int, low: int, high: int, bound: float) -> None:
    at, classes = search.n_open, search.n_present
    search.open_column[at], search.open_bin[at], search.open_bound[at] = search.column, in_bin, bound
    search.open_low[at], search.open_high[at] = low, high
    search.open_side[at], search.open_extra[at] = search.side, search.extra
    search.open_weight[at] = search.passed_weight[g + 1] - search.passed_weight[g]
    for p in range(classes):
        before, _, total = _ends(search, g, p)
        search.open_counts[2 * at * classes + p] = before
        search.open_counts[(2 * at + 1) * classes + p] = total - before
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
    search.hidden[search.column] -= search.open_weight[interval]
    for p in range(classes):
        search.left[search.present[p]] = search.open_counts[2 * interval * classes + p]
        search.right[search.present[p]] = search.open_counts[(2 * interval + 1) * classes + p]
