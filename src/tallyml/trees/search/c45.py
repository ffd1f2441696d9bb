"""C4.5's choice: the best gain ratio among the columns whose gain is at least the average.

A numeric column's gain is lessened by log2 of its number of admissible cuts. Bins only bracket that
number, and so the gain. Where the brackets leave the winner open, the search counts the cuts in full.
"""

import math

from tallyml.base.jit import inline, step
from tallyml.trees.bins import NUMERIC
from tallyml.trees.rules import EPSILON, TIE, phi
from tallyml.trees.search.state import NO_CUT, UNSURE, Search

AVERAGE_SLACK = 1e-3
BITS = 1 / math.log(2)


@step
def _gains(search: Search, cut: int) -> tuple[float, float]:
    """The least and the most that a cut gains, in bits a row. Negative where it is no candidate."""
    column, rows = search.cut_column[cut], search.weight * search.rules.scale
    if search.column_cut[column] != cut:
        return -1.0, -1.0
    gain = (search.own_cost - search.cut_cost[cut]) * BITS
    if search.bins.kind[column] != NUMERIC:
        gain = gain / rows if gain * search.cut_left[cut] / search.weight >= EPSILON else 0.0
        return gain, gain
    fewest = search.cuts_seen[column]
    most = max(fewest, min(fewest + search.hidden[column], search.rows))
    low, high = (gain - math.log(most) * BITS) / rows, (gain - math.log(fewest) * BITS) / rows
    return low if low >= EPSILON else -1.0, high if high >= EPSILON else -1.0


@inline
def _ratio(search: Search, cut: int, gain: float) -> float:
    spread = (phi(search.rules, search.weight) - search.cut_spread[cut]) * BITS
    return gain * search.weight * search.rules.scale / spread if spread >= EPSILON else 0.0


@step
def c45_winner(search: Search) -> int:
    bins, sure, possible, low_sum, high_sum = search.bins, 0, 0, 0.0, 0.0
    search.n_unsure = 0
    for cut in range(search.n_cuts):
        low, high = _gains(search, cut)
        column = search.cut_column[cut]
        if low != high:
            search.unsure[search.n_unsure] = column
            search.n_unsure += 1
        if bins.kind[column] == NUMERIC or bins.start[column + 1] - bins.start[column] - 1 < search.rules.many_values:
            sure, possible = sure + (low >= 0), possible + (high >= 0)
            low_sum, high_sum = low_sum + max(low, 0.0), high_sum + max(high, 0.0)
    if not sure:
        return UNSURE if possible else NO_CUT
    lowest_bar, highest_bar = max(0.0, low_sum / possible - AVERAGE_SLACK), max(0.0, high_sum / sure - AVERAGE_SLACK)
    record = 0.0
    for cut in range(search.n_cuts):
        low, _ = _gains(search, cut)
        if low >= highest_bar:
            record = max(record, _ratio(search, cut, low))
    winner, contenders = NO_CUT, 0
    for cut in range(search.n_cuts):
        _, high = _gains(search, cut)
        if high >= lowest_bar and _ratio(search, cut, high) >= max(record - TIE, EPSILON):
            contenders += 1
            if winner == NO_CUT or search.cut_column[cut] < search.cut_column[winner]:
                winner = cut
    # With one contender, it is the one that set the record, wherever the true gains lie in their brackets.
    return UNSURE if search.n_unsure and contenders > (record >= EPSILON) else winner
