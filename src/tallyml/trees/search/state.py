"""The state of the search at one node.

A *cut* is a split that may turn out the best. An *interval* is a range of one column's keys that holds
several values and may hide a better cut; its *bound* is a cost that no cut inside it can beat. The search
scores every boundary between bins, then opens the intervals whose bound reaches the best cost so far.
"""

import numpy as np

from tallyml.base.jit import inline, step
from tallyml.base.struct import F64, I32, I64, U8, Struct
from tallyml.trees.bins import Bins
from tallyml.trees.description import N_PRIORS, label_length
from tallyml.trees.rules import C45, EPSILON, GAIN_RATIO, GAP_SIDE, TIE, Rules, cost_of, term
from tallyml.trees.search.sorting import Sorter, new_sorter

CHUNK = 256
"""The most groups of values that one scan takes."""
NO_SIDE = -1
NO_CUT, UNSURE = -1, -2
"""Outcomes of a search besides a cut. UNSURE asks for another look at the `unsure` columns."""
SPARE_CUTS = 2**13
"""For scans of single values, which leave a cut only where they reach the best so far."""

CUT_FIELDS = ("cut_column", "cut_cost", "cut_fence", "cut_side", "cut_left", "cut_right", "cut_spread")
OPEN_FIELDS = (
    "open_column",
    "open_bin",
    "open_low",
    "open_high",
    "open_bound",
    "open_side",
    "open_extra",
    "open_weight",
    "open_range",
)


class Search(Struct):
    rules: Rules
    bins: Bins
    # The node.
    totals: I64
    weight: int
    rows: int
    present: I32  # The classes that it has; all loops over classes go through these.
    n_present: int
    own_cost: float
    slack: float
    # The lowest cost so far: of all, and by column for criteria that compare each column's best.
    best: float
    by_column: int
    column_best: F64
    column_cut: I64
    # For C4.5, by column: the admissible cuts seen, and the weight in groups that may hide more.
    cuts_seen: I64
    hidden: I64
    # The columns whose cuts must all be counted, and whether that is under way.
    n_unsure: int
    unsure: I32
    exhaustive: int
    # The cuts.
    n_cuts: int
    cut_capacity: int
    cut_column: I32
    cut_cost: F64
    cut_fence: I64
    cut_side: I32  # The side that gaps take, if they take one.
    cut_left: I64
    cut_right: I64
    cut_spread: F64  # The sum of phi over the branches' weights.
    # The intervals.
    n_open: int
    open_column: I32
    open_bin: I64
    open_low: I64
    open_high: I64
    open_bound: F64
    open_side: I32
    open_extra: F64
    open_weight: I64
    open_range: I32
    open_counts: I64  # By class: the weight below it, then that within and above it.
    # The scan under way: its column, where gaps go, what it adds to each cost, and the weight on either side.
    column: int
    side: int
    extra: float
    left: I64
    right: I64
    # Scratch.
    groups: I32
    whole: I64
    passed: I64
    passed_weight: I64
    cost_below: F64
    cost_above: F64
    sorter: Sorter
    side_of: U8


def new_search(rules: Rules, bins: Bins) -> Search:
    classes = rules.n_classes
    search = Search(rules=rules, bins=bins, by_column=rules.criterion in (GAIN_RATIO, C45))
    search.totals, search.left, search.right, search.whole = np.zeros((4, classes), np.int64)
    groups = max(CHUNK, np.diff(bins.start).max()) + 2
    search.enlarge(classes, "present")
    search.enlarge(bins.n_columns, "column_best", "column_cut", "cuts_seen", "hidden", "unsure")
    search.enlarge(groups, "groups", "side_of")
    search.enlarge((CHUNK + 2) * classes, "passed")
    search.enlarge(CHUNK + 1, "passed_weight", "cost_below", "cost_above")
    if rules.gaps == GAP_SIDE:
        search.sorter = new_sorter(groups)
    return search


def make_room(search: Search, groups: int, intervals: bool = True) -> None:
    """Room for what scans of so many more groups could record."""
    lanes = 2  # Gaps may be tried on both sides.
    search.cut_capacity = search.n_cuts + lanes * groups + SPARE_CUTS
    search.enlarge(search.cut_capacity, *CUT_FIELDS)
    if intervals:
        search.enlarge(search.n_open + lanes * groups, *OPEN_FIELDS)
        search.enlarge((search.n_open + lanes * groups) * 2 * search.rules.n_classes, "open_counts")


@step
def begin(search: Search, rows: int, depth: int) -> bool:
    """Start on a node whose `totals` are set. Returns whether it is to be split at all."""
    rules, weight, most, present, terms = search.rules, 0, 0, 0, 0.0
    for label in range(rules.n_classes):
        total = search.totals[label]
        if total:
            search.present[present] = label
            weight, most, present, terms = (
                weight + total,
                max(most, total),
                present + 1,
                terms + term(rules, total),
            )
    search.weight, search.rows, search.n_present = weight, rows, present
    search.own_cost, search.slack = cost_of(rules, weight, terms), TIE * weight * rules.scale
    forget_cuts(search)
    if present < 2 or depth >= rules.max_depth or weight >> 1 < rules.min_leaf:
        return False
    if rules.criterion == C45 and (weight - most) * rules.scale < EPSILON:
        return False
    if search.own_cost < rules.least_subtree:  # A code is hardly ever shorter than the cost.
        longest = 0.0
        for prior in range(N_PRIORS):
            longest = max(longest, label_length(search.totals, rules.n_classes, rules.evidence, prior))
        if longest <= rules.least_subtree:
            return False
    return depth == 0 or rules.purity >= 1 or most < (rules.purity - TIE) * weight


@inline
def forget_cuts(search: Search) -> None:
    search.best, search.n_cuts, search.n_open, search.exhaustive = np.inf, 0, 0, 0


@inline
def cost_to_beat(search: Search, column: int) -> float:
    return search.column_best[column] if search.by_column else search.best


@inline
def reach(search: Search, column: int) -> float:
    """The highest bound of an interval that could hold a winner or a tie. The second slack covers its rounding."""
    return np.inf if search.exhaustive else cost_to_beat(search, column) + 2 * search.slack


@step
def offer(search: Search, cost: float, fence: int, left: int, right: int, spread: float) -> None:
    """Remember a cut of the current column, if it is or ties with the best so far."""
    column, at = search.column, search.n_cuts
    if cost > cost_to_beat(search, column) + search.slack:
        return
    if at == search.cut_capacity:  # Full of ties. One can give way, so long as the lowest cost stays listed.
        if cost >= cost_to_beat(search, column):
            return
        at -= 1
    search.best, search.column_best[column] = min(search.best, cost), min(search.column_best[column], cost)
    search.cut_column[at], search.cut_cost[at], search.cut_fence[at] = column, cost, fence
    search.cut_side[at], search.cut_left[at], search.cut_right[at] = search.side, left, right
    search.cut_spread[at] = spread
    search.n_cuts = at + 1


@inline
def bin_weight(search: Search, counts: I64, index: int) -> int:
    weight = 0
    for p in range(search.n_present):
        weight += counts[index * search.rules.n_classes + search.present[p]]
    return weight
