"""What each column of a row adds to the log of the odds of one class against another."""

from tallyml.base.intrinsics import lower, offset
from tallyml.base.jit import as_int, inline, kernel
from tallyml.base.ranking import Ranking, rank
from tallyml.base.struct import F64, I64
from tallyml.bayes.learners import CATEGORICAL, GAUSSIAN
from tallyml.bayes.scoring import TILE, WORST, Terms, gaussian
from tallyml.data.keys import Values, find_entry
from tallyml.data.numbers import load


@inline
def _weight(terms: Terms, column: int, value: float, ours: int, other: int) -> float:
    """`value` counts from the column's origin."""
    n, distribution = terms.n_classes, terms.distribution[column]
    slots = offset(terms.slots, terms.first_slot[column] * n)
    if distribution == GAUSSIAN and value == value:
        own = gaussian(value, slots[ours], slots[n + ours], slots[2 * n + ours])
        return own - gaussian(value, slots[other], slots[n + other], slots[2 * n + other])
    if not value >= 0:
        return 0.0
    if distribution == CATEGORICAL:
        return slots[int(value) * n + ours] - slots[int(value) * n + other]  # type: ignore[no-any-return]
    return lower(value, WORST) * (slots[ours] - slots[other])  # type: ignore[no-any-return]


@kernel
def rank_dense(terms: Terms, values: Values, ours: I64, others: I64, ranking: Ranking, scratch: F64) -> None:
    tile = offset(scratch, 0)
    for first in range(0, len(ours), TILE):
        size = min(TILE, len(ours) - first)
        for column in range(values.n_columns):
            load(values, column, first, size, terms.origin[column], tile, as_int(1))
            for row in range(first, first + size):
                rank(ranking, row, column, _weight(terms, column, tile[row - first], ours[row], others[row]))


@kernel
def rank_sparse(
    terms: Terms, values: Values, ours: I64, others: I64, ranking: Ranking, data: F64, telling: I64
) -> None:
    """`telling` are the columns in which a zero says something."""
    for row in range(len(ours)):
        for entry in range(values.row_start[row], values.row_start[row + 1]):
            column = as_int(values.entry_column[entry])
            value = data[entry] - terms.origin[column]
            rank(ranking, row, column, _weight(terms, column, value, ours[row], others[row]))
        for column in telling:
            if find_entry(values, row, column) < 0:
                rank(ranking, row, column, _weight(terms, column, -terms.origin[column], ours[row], others[row]))
