"""Picking the winner among a node's cuts, and spelling it out as a split."""

from tallyml.base.jit import as_int, inline, step
from tallyml.base.struct import I64
from tallyml.data.keys import HIGHEST
from tallyml.trees.bins import NUMERIC
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH, Split
from tallyml.trees.rules import C45, GAP_SHARED, GAP_SIDE, TIE, phi
from tallyml.trees.search.c45 import c45_winner
from tallyml.trees.search.columns import list_bins
from tallyml.trees.search.state import NO_CUT, NO_SIDE, Search, bin_weight, cost_to_beat
from tallyml.trees.search.subsets import best_subset


@inline
def _comes_first(search: Search, a: int, b: int) -> bool:
    """The tie rule: the first column, then the lowest threshold, then gaps on the left."""
    if b == NO_CUT:
        return True
    if search.cut_column[a] != search.cut_column[b]:
        return bool(search.cut_column[a] < search.cut_column[b])
    if search.cut_fence[a] != search.cut_fence[b]:
        return bool(search.cut_fence[a] < search.cut_fence[b])
    return bool(search.cut_side[a] < search.cut_side[b])


@step
def choose(search: Search) -> int:
    """The winning cut, once no interval is within reach; NO_CUT; or UNSURE."""
    for cut in range(search.n_cuts):
        search.column_cut[search.cut_column[cut]] = NO_CUT
    winner = NO_CUT
    for cut in range(search.n_cuts):
        column = search.cut_column[cut]
        if search.cut_cost[cut] <= cost_to_beat(search, column) + search.slack:
            if _comes_first(search, cut, search.column_cut[column]):
                search.column_cut[column] = cut
            if _comes_first(search, cut, winner):
                winner = cut
    if search.rules.criterion == C45:
        return c45_winner(search)
    return _best_ratio(search) if search.by_column else winner


@inline
def _ratio(search: Search, cut: int) -> float:
    """The gain ratio of a column's own best cut; -1 for its other cuts."""
    if search.column_cut[search.cut_column[cut]] != cut:
        return -1.0
    gain = search.own_cost - search.cut_cost[cut]
    spread = phi(search.rules, search.weight) - search.cut_spread[cut]
    return gain / spread if gain > search.slack and spread > 0 else 0.0


@step
def _best_ratio(search: Search) -> int:
    highest, winner = 0.0, NO_CUT
    for cut in range(search.n_cuts):
        highest = max(highest, _ratio(search, cut))
    for cut in range(search.n_cuts):
        if _ratio(search, cut) >= highest - TIE and _comes_first(search, cut, winner):
            winner = cut
    return winner


@step
def spell_out(search: Search, cut: int, counts: I64, mask: I64, masked: bool, split: Split) -> int:
    """Fill in `split`. For a categorical column it leaves the bins that have a branch in `search.groups`.

    Returns how many they are.
    """
    bins, column, routes, policy = search.bins, search.cut_column[cut], 0, search.rules.gaps
    split.column, split.fence = column, search.cut_fence[cut]
    split.gap_branch = ALL_BRANCHES if policy == GAP_SHARED else NO_BRANCH
    gaps, gap_side = bin_weight(search, counts, bins.start[column + 1] - 1), as_int(search.cut_side[cut])
    if bins.kind[column] == NUMERIC:
        split.weight[0], split.weight[1] = search.cut_left[cut], search.cut_right[cut]
        branches = 1 + int(split.fence != HIGHEST)
    else:
        branches = routes = list_bins(search, counts, mask, masked, column)
        if policy == GAP_SIDE:
            search.column = column
            best_subset(search, counts, routes, gaps)
            branches, gap_side = 2, as_int(search.side_of[routes]) if gaps else NO_SIDE
        for branch in range(branches):
            split.weight[branch] = gaps * (branch == gap_side)
        for g in range(routes):
            branch = as_int(search.side_of[g]) if policy == GAP_SIDE else g
            split.branch_of[search.groups[g] - bins.start[column]] = branch
            split.weight[branch] += bin_weight(search, counts, search.groups[g])
    if gap_side != NO_SIDE:
        split.gap_branch = gap_side
    elif gaps and policy != GAP_SHARED:
        split.gap_branch, split.weight[branches] = branches, gaps
        branches += 1
    split.n_branches = branches
    return routes
