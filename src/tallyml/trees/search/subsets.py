"""Splitting a column's categories in two. Gaps take part as one more category.

For two classes, the best subset is a prefix of the categories in order of one class's share (Breiman et
al., 1984). For more, the search tries that order for each of the commonest classes, then moves single
categories across while that helps.
"""

import numpy as np

from tallyml.base.intrinsics import bits_of
from tallyml.base.jit import as_int, inline, step
from tallyml.base.struct import I64
from tallyml.data.keys import HIGHEST
from tallyml.trees.description import subset_price
from tallyml.trees.rules import phi
from tallyml.trees.search.sorting import sort
from tallyml.trees.search.state import Search, bin_weight, offer

MOST_ORDERS = 8
MOST_SWEEPS = 4


@step
def offer_subset(search: Search, counts: I64, size: int, gaps: int) -> None:
    cost = best_subset(search, counts, size, gaps)
    if cost < np.inf:
        offer(search, cost, HIGHEST, search.weight, size, 0.0)


@step
def best_subset(search: Search, counts: I64, size: int, gaps: int) -> float:
    """Set `side_of` for the bins in `search.groups`, then for gaps. The first is on side 0.

    Returns its cost with its price, which is more than luck can gain from the freedom to choose it.
    """
    search.groups[size] = search.bins.start[search.column + 1] - 1
    size += gaps > 0
    best, classes = np.inf, search.n_present
    for p in range(classes if classes > 2 else 1):
        commoner = 0
        for q in range(classes if classes > MOST_ORDERS else 0):
            mine, other = search.totals[search.present[p]], search.totals[search.present[q]]
            commoner += other > mine or (other == mine and q < p)
        if commoner < MOST_ORDERS:
            best = _best_prefix(search, counts, size, as_int(search.present[p]), best)
    if classes > 2 and size > 2 and best < np.inf:
        best = _improve(search, counts, size, best)
    flip = search.side_of[0]
    for g in range(size):
        search.side_of[g] ^= flip
    return best


@step
def _move(search: Search, counts: I64, g: int, sign: int) -> float:
    """Add a group to the left side, or take it off. Returns the cost, which is infinite if a side is too light."""
    rules, left, terms = search.rules, 0, 0.0
    for p in range(search.n_present):
        label = search.present[p]
        search.left[label] += sign * counts[search.groups[g] * rules.n_classes + label]
        left += search.left[label]
        terms += phi(rules, search.left[label]) + phi(rules, search.totals[label] - search.left[label])
    if min(left, search.weight - left) < rules.min_leaf:
        return np.inf
    return phi(rules, left) + phi(rules, search.weight - left) - terms


@inline
def _empty_left(search: Search) -> None:
    for p in range(search.n_present):
        search.left[search.present[p]] = 0


@step
def _best_prefix(search: Search, counts: I64, size: int, label: int, best: float) -> float:
    sorter, length = search.sorter, 0
    for g in range(size):
        share = counts[search.groups[g] * search.rules.n_classes + label] / bin_weight(search, counts, search.groups[g])
        sorter.key[g], sorter.index[g] = bits_of(share), g
    sort(sorter, size)
    _empty_left(search)
    for i in range(size - 1):
        cost = _move(search, counts, as_int(sorter.index[i]), as_int(1))
        if cost < best:
            cost += subset_price(size, i + 1)
        if cost < best - search.slack:
            best, length = cost, i + 1
    for i in range(size if length else 0):
        search.side_of[sorter.index[i]] = i >= length
    return best


@step
def _improve(search: Search, counts: I64, size: int, best: float) -> float:
    _empty_left(search)
    on_left = 0
    for g in range(size):
        _move(search, counts, g, 1 - as_int(search.side_of[g]))
        on_left += 1 - as_int(search.side_of[g])
    for _ in range(MOST_SWEEPS):
        before = best
        for g in range(size):
            sign = 1 if search.side_of[g] else -1
            cost = _move(search, counts, g, sign)
            if cost < best:
                cost += subset_price(size, on_left + sign)
            if cost < best - search.slack:
                best, search.side_of[g], on_left = cost, sign < 0, on_left + sign
            else:
                _move(search, counts, g, -sign)
        if best == before:
            break
    return best
