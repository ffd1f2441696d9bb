"""The search in sparse numbers with no gaps, from each column's entries in order of value.

A table of counts has bins times classes cells, nearly all empty for text. Here a node costs its entries, whatever
the classes: moving an entry across a threshold changes the terms of one class only.

    a column:  -3 -1 -1 | unstored zeros | 2 2 5
               ------->                  <------    each run of entries moves out of the rest, from its end inwards
"""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import as_int, inline, kernel, step
from tallyml.base.struct import F64, I32, I64, U8, Struct
from tallyml.data.block import Block
from tallyml.data.keys import keys_of
from tallyml.trees.members import Members
from tallyml.trees.rules import Rules, cost_of, least_side, phi, term
from tallyml.trees.search.sorting import Sorter, new_sorter, sort
from tallyml.trees.search.state import NO_SIDE, Search, cost_to_beat, offer


class Entries(Struct):
    """A node's entries are a range of `column`, `key` and `row`, in that order. No key is zero's."""

    column: I32
    key: I64
    row: I32
    # By row.
    label: I32
    weight: I64
    branch: U8
    # The node in hand. Terms are added up in fixed point, so that taking one off again leaves no error.
    unit: float
    terms: int
    least: int
    # Scratch: each class's weight that has moved; by entry of a column, the cut on its inner side.
    moved: I64
    cost: F64
    left: I64
    spare_column: I32
    spare_key: I64
    spare_row: I32


def entries_of(
    block: Block, rows: NDArray[np.int32], edges: NDArray[np.int64], n_classes: int
) -> tuple[Entries, NDArray[np.int64]]:
    """Those of each range of `rows` between two `edges`, and where each range's begin."""
    by_column = block.sparse[rows].tocsc()
    by_column.eliminate_zeros()
    keys, at, starts = keys_of(by_column.data), by_column.indices.astype(np.int32), by_column.indptr.astype(np.int64)
    _sort_columns(new_sorter(len(rows)), starts, keys, at)
    columns, firsts = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts)), np.array([0, len(at)])
    if len(edges) > 2:
        ranges = np.arange(len(edges) - 1).repeat(np.diff(edges))[at]
        order, firsts = ranges.argsort(kind="stable"), np.append(0, np.bincount(ranges, None, len(edges) - 1).cumsum())
        columns, keys, at = columns[order], keys[order], at[order]
    entries = Entries(column=columns, key=keys, row=rows[at], label=block.labels, moved=np.zeros(n_classes, np.int64))
    entries.weight = np.ones(block.rows, np.int64) if block.weights is None else block.weights
    entries.enlarge(block.rows, "branch", "cost", "left")
    entries.enlarge(len(keys) + 1, "spare_column", "spare_key", "spare_row")
    return entries, firsts


@kernel
def _sort_columns(sorter: Sorter, starts: I64, keys: I64, rows: I32) -> None:
    for column in range(len(starts) - 1):
        first, size = starts[column], starts[column + 1] - starts[column]
        for i in range(size):
            sorter.key[i], sorter.index[i] = keys[first + i], rows[first + i]
        sort(sorter, size)
        for i in range(size):
            keys[first + i], rows[first + i] = sorter.key[i], sorter.index[i]


@inline
def _fixed(rules: Rules, count: int, unit: float) -> int:
    return int(term(rules, count) * unit)


@step
def take_up(search: Search, entries: Entries) -> None:
    """Get ready for the node that the search has begun."""
    rules = search.rules
    entries.unit, entries.terms = 2.0**61 / (abs(term(rules, search.weight)) + rules.n_classes), 0
    for p in range(search.n_present):
        entries.terms += _fixed(rules, search.totals[search.present[p]], entries.unit)
    entries.least = least_side(rules, search.weight)


@step
def first_of(entries: Entries, column: int, first: int, end: int) -> int:
    """Where a column's entries begin in a range, or would."""
    while first < end:
        middle = (first + end) >> 1
        first, end = (middle + 1, end) if entries.column[middle] < column else (first, middle)
    return first


@step
def look_at(search: Search, entries: Entries, column: int, first: int, end: int) -> int:
    """Offer the best thresholds of a column whose entries begin at `first`. Returns where they end."""
    stop, positive, stored = first, first, 0
    while stop < end and entries.column[stop] == column:
        stored += entries.weight[entries.row[stop]]
        positive += entries.key[stop] < 0
        stop += 1
    if stored < entries.least:
        return stop
    search.column, search.side, search.column_best[column] = column, NO_SIDE, np.inf
    search.cuts_seen[column] = search.hidden[column] = 0
    zeros = stored < search.weight
    lowest = _move_out(search, entries, first, first, positive, as_int(1), zeros or positive < stop)
    lowest = min(lowest, _move_out(search, entries, first, stop - 1, positive - 1, as_int(-1), zeros))
    if lowest < np.inf and lowest <= cost_to_beat(search, column) + search.slack:
        record = np.inf  # As in `scan`.
        for at in range(first, stop):
            cost, left = entries.cost[at - first], entries.left[at - first]
            if cost <= lowest + search.slack and cost < record:
                fence = entries.key[at] if at < positive else entries.key[at - 1] if at > positive else 0
                record, right = cost, search.weight - left
                offer(search, cost, fence, left, right, phi(search.rules, left) + phi(search.rules, right))
    return stop


@step
def _move_out(search: Search, entries: Entries, first: int, start: int, stop: int, way: int, last_cuts: bool) -> float:
    """Score the cuts of the entries from `start` towards `stop`; the last only if it cuts. Returns the lowest cost."""
    rules, totals, moved, keys, unit = search.rules, search.totals, entries.moved, entries.key, entries.unit
    weight, terms, rest_terms, lowest, cuts, at = 0, 0, entries.terms, np.inf, 0, start
    while at != stop:
        row = entries.row[at]
        label, own = entries.label[row], entries.weight[row]
        before, after, total = moved[label], moved[label] + own, totals[label]
        moved[label], weight, cost = after, weight + own, np.inf
        terms += _fixed(rules, after, unit) - _fixed(rules, before, unit)
        rest_terms += _fixed(rules, total - after, unit) - _fixed(rules, total - before, unit)
        rest = search.weight - weight
        if min(weight, rest) >= entries.least and (last_cuts if at + way == stop else keys[at + way] != keys[at]):
            cost = cost_of(rules, weight, terms / unit) + cost_of(rules, rest, rest_terms / unit)
            lowest, cuts = min(lowest, cost), cuts + 1
        entries.cost[at - first], entries.left[at - first] = cost, weight if way > 0 else rest
        at += way
    while at != start:
        at -= way
        moved[entries.label[entries.row[at]]] = 0
    search.cuts_seen[search.column] += cuts
    return lowest


@step
def divide(entries: Entries, members: Members, first: int, end: int) -> int:
    """Order a node's entries by the two branches that its members were just put in. Returns where the second begins."""
    columns, keys, rows, branch = entries.column, entries.key, entries.row, entries.branch
    spare_columns, spare_keys, spare_rows = entries.spare_column, entries.spare_key, entries.spare_row
    for i in range(members.edge[0], members.edge[2]):
        branch[members.row[i]] = i >= members.edge[1]
    kept, spared = first, 0
    for at in range(first, end):
        column, key, row = columns[at], keys[at], rows[at]
        columns[kept], keys[kept], rows[kept] = column, key, row
        spare_columns[spared], spare_keys[spared], spare_rows[spared] = column, key, row
        second = as_int(branch[row])
        kept, spared = kept + 1 - second, spared + second
    for at in range(spared):
        columns[kept + at], keys[kept + at], rows[kept + at] = spare_columns[at], spare_keys[at], spare_rows[at]
    return kept
