"""The first look at a node: every column, from its counts by bin."""

import numpy as np

from tallyml.base.intrinsics import lowest_bit, without_lowest_bit
from tallyml.base.jit import as_int, step
from tallyml.base.struct import I32, I64
from tallyml.data.keys import HIGHEST
from tallyml.trees.bins import NUMERIC
from tallyml.trees.rules import GAP_BRANCH, GAP_SHARED, GAP_SIDE, cost_of, phi, term
from tallyml.trees.search.scan import scan
from tallyml.trees.search.state import NO_SIDE, Search, bin_weight, offer
from tallyml.trees.search.subsets import offer_subset


@step
def look(search: Search, counts: I64, mask: I64, masked: bool, active: I32, n_active: int, sparse: bool) -> int:
    """Score the active columns. Those that can split nothing below move behind the others, whose number is returned."""
    bins, j = search.bins, 0
    while j < n_active:
        column = active[j]
        stored = sparse and _fill_zero_bin(search, counts, mask, masked, column)
        size = 0 if sparse and not stored else list_bins(search, counts, mask, masked, column)
        search.column, search.column_best[column], search.side = column, np.inf, NO_SIDE
        search.cuts_seen[column] = search.hidden[column] = 0
        gaps = bin_weight(search, counts, bins.start[column + 1] - 1) if size else 0
        if size > 1 or (size and (gaps or bins.low[search.groups[0]] < bins.high[search.groups[0]])):
            _look_at_column(search, counts, size, gaps)
        elif not stored:  # Stored entries are counted whether their column is active or not.
            n_active -= 1
            active[j], active[n_active] = active[n_active], column
            continue
        j += 1
    return n_active


@step
def bin_cost(search: Search, counts: I64, index: int) -> float:
    weight, terms = 0, 0.0
    for p in range(search.n_present):
        count = counts[index * search.rules.n_classes + search.present[p]]
        weight, terms = weight + count, terms + term(search.rules, count)
    return cost_of(search.rules, weight, terms)


@step
def list_bins(search: Search, counts: I64, mask: I64, masked: bool, column: int) -> int:
    """Put a column's occupied bins, but for that of gaps, in `search.groups`. Returns how many they are."""
    bins, groups, size = search.bins, search.groups, 0
    first, gap_bin = bins.start[column], bins.start[column + 1] - 1
    if masked:
        for w in range(bins.word[column], bins.word[column + 1]):
            word = mask[w]
            while word:
                groups[size] = first + lowest_bit(word)
                size, word = size + 1, without_lowest_bit(word)
            first += 64
        return size - 1 if size and groups[size - 1] == gap_bin else size
    for index in range(first, gap_bin):
        groups[size] = index
        size += bin_weight(search, counts, index) > 0
    return size


@step
def _fill_zero_bin(search: Search, counts: I64, mask: I64, masked: bool, column: int) -> bool:
    """Give a sparse column's zero bin what its other bins leave. Returns whether they hold anything."""
    bins, n_classes, code = search.bins, search.rules.n_classes, search.bins.zero[column]
    zero, gap_bin = bins.start[column] + code, bins.start[column + 1] - 1
    size = list_bins(search, counts, mask, masked, column)
    if masked and size == 0 and mask[bins.word[column + 1] - 1] == 0:
        return False
    search.groups[size], zeros = gap_bin, 0
    for p in range(search.n_present):
        label = search.present[p]
        rest = search.totals[label]
        for g in range(size + 1):
            rest -= counts[search.groups[g] * n_classes + label] * (search.groups[g] != zero)
        counts[zero * n_classes + label], zeros = rest, zeros + rest
    if masked and zeros:
        mask[bins.word[column] + (code >> 6)] |= np.int64(1) << (code & 63)
    return zeros < search.weight


@step
def _look_at_column(search: Search, counts: I64, size: int, gaps: int) -> None:
    rules, bins = search.rules, search.bins
    gap_bin, known, terms = bins.start[search.column + 1] - 1, search.weight - gaps, 0.0
    for p in range(search.n_present):
        label = search.present[p]
        search.left[label], search.right[label] = (
            0,
            search.totals[label] - counts[gap_bin * rules.n_classes + label],
        )
    known_cost = search.extra = 0.0
    if gaps:
        for p in range(search.n_present):
            terms += term(rules, search.right[search.present[p]])
        known_cost = cost_of(rules, known, terms)
        # Shared rows gain nothing: the gain is that among the known rows.
        search.extra = search.own_cost - known_cost if rules.gaps == GAP_SHARED else bin_cost(search, counts, gap_bin)
    if bins.kind[search.column] != NUMERIC:
        if rules.gaps == GAP_SIDE:
            offer_subset(search, counts, size, gaps)
        else:
            _branch_per_category(search, counts, size, gaps)
        return
    if rules.gaps != GAP_SHARED and min(gaps, known) >= rules.min_leaf:
        search.cuts_seen[search.column] += 1
        offer(search, known_cost + search.extra, HIGHEST, known, 0, phi(rules, known) + phi(rules, gaps))
    for side in range(2 if gaps and rules.gaps == GAP_SIDE else 1):
        if gaps and rules.gaps == GAP_SIDE:
            search.side, search.extra = side, 0.0
            for p in range(search.n_present):
                label = search.present[p]
                search.left[label] = 0 if side else counts[gap_bin * rules.n_classes + label]
                search.right[label] = search.totals[label] - search.left[label]
        scan(search, counts, size, bins.low, bins.high, as_int(-1))


@step
def _branch_per_category(search: Search, counts: I64, size: int, gaps: int) -> None:
    rules, cost, spread = search.rules, search.extra, phi(search.rules, gaps)
    large = int(rules.gaps == GAP_BRANCH and gaps >= rules.min_leaf)
    for g in range(size):
        weight = bin_weight(search, counts, search.groups[g])
        cost, spread = cost + bin_cost(search, counts, search.groups[g]), spread + phi(rules, weight)
        large += weight >= rules.min_leaf
    if large >= 2:
        offer(search, cost, HIGHEST, search.weight - gaps, 0, spread)
