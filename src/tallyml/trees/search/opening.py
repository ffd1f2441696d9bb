"""Looking inside intervals: fetching their values, or first counting them in finer parts."""

import numpy as np

from tallyml.base.jit import inline, step
from tallyml.base.struct import I32, I64, Struct
from tallyml.data.keys import stored_key
from tallyml.trees.bins import Bins
from tallyml.trees.members import Members, weight_at
from tallyml.trees.search.scan import resume, scan
from tallyml.trees.search.sorting import Sorter, new_sorter, sort
from tallyml.trees.search.state import CHUNK, Search, within_reach

FETCH = -1
TILE = 2048


class Request(Struct):
    """The ranges of keys that a node's search wants to see. Intervals with the same keys share one."""

    n_columns: int
    columns: I32
    first_in_bin: I32  # By bin; -1 if it has no range.
    size: int
    next_in_bin: I32
    bin: I64
    low: I64
    high: I64
    part_at: I64  # Where its finer parts begin, or FETCH.
    shift: I64  # A key's part is (key >> shift) - (low >> shift).


class Found(Struct):
    """What was seen in the ranges: fetched values (*items*), and the counts of finer parts."""

    size: int  # May pass the capacity; then the items past it were lost.
    capacity: int
    range: I32
    key: I64
    label: I32
    weight: I64
    part_counts: I64
    part_low: I64
    part_high: I64


class Workbench(Struct):
    """Scratch for scanning items."""

    sorter: Sorter
    first_item: I32
    next_item: I32
    table: I64
    keys: I64


def new_request(bins: Bins, intervals: int) -> Request:
    request = Request(columns=np.empty(bins.n_columns, np.int32), first_in_bin=np.full(len(bins.upper), -1, np.int32))
    request.enlarge(intervals, "next_in_bin", "bin", "low", "high", "part_at", "shift")
    return request


def new_found(capacity: int) -> Found:
    found = Found(capacity=capacity)
    found.enlarge(capacity, "range", "key", "label", "weight")
    return found


def new_workbench(items: int, ranges: int, n_classes: int) -> Workbench:
    return Workbench(
        sorter=new_sorter(items),
        first_item=np.empty(ranges, np.int32),
        next_item=np.empty(items, np.int32),
        table=np.empty(CHUNK * n_classes, np.int64),
        keys=np.empty(CHUNK, np.int64),
    )


@inline
def _range_with(request: Request, first: int, key: int) -> int:
    while first >= 0 and not (request.low[first] <= key and key <= request.high[first]):
        first = request.next_in_bin[first]
    return first


@step
def ask(search: Search, request: Request, start: int, most_columns: int) -> int:
    """Request the intervals from `start` on that still matter, of up to so many columns.

    A column's intervals must lie together. Returns where it stopped.
    """
    for r in range(request.size):
        request.first_in_bin[request.bin[r]] = -1
    request.size = request.n_columns = 0
    for i in range(start, search.n_open):
        column, index, r = search.open_column[i], search.open_bin[i], -1
        if within_reach(search, column, search.open_bound[i]):
            if request.n_columns == 0 or request.columns[request.n_columns - 1] != column:
                if request.n_columns == most_columns:
                    return i
                request.columns[request.n_columns] = column
                request.n_columns += 1
            r = _range_with(request, request.first_in_bin[index], search.open_low[i])
            if r < 0:
                r = request.size
                request.bin[r], request.low[r], request.high[r] = (
                    index,
                    search.open_low[i],
                    search.open_high[i],
                )
                request.part_at[r], request.next_in_bin[r] = FETCH, request.first_in_bin[index]
                request.first_in_bin[index], request.size = r, r + 1
        search.open_range[i] = r
    return search.n_open


@step
def sift(members: Members, start: int, stop: int, request: Request, found: Found) -> None:
    """Add the members' values that lie in a requested range to `found`."""
    values, bins, rows, codes, first_in_bin = (
        members.values,
        members.bins,
        members.row,
        members.codes,
        request.first_in_bin,
    )
    if values.sparse:
        for i in range(start, stop):
            for entry in range(values.row_start[rows[i]], values.row_start[rows[i] + 1]):
                first = first_in_bin[bins.start[values.entry_column[entry]] + codes[entry]]
                if first >= 0:
                    _note(members, i, request, first, stored_key(values, entry, 0), found)
        return
    width = bins.n_columns
    for tile in range(start, stop, TILE):
        for c in range(request.n_columns):
            column = request.columns[c]
            base = bins.start[column]
            for i in range(tile, min(tile + TILE, stop)):
                first = first_in_bin[base + codes[rows[i] * width + column]]
                if first >= 0:
                    _note(members, i, request, first, stored_key(values, rows[i], column), found)


@inline
def _note(members: Members, at: int, request: Request, first: int, key: int, found: Found) -> None:
    r = _range_with(request, first, key)
    if r < 0:
        return
    label, weight = members.label[members.row[at]], weight_at(members, at)
    if request.part_at[r] == FETCH:
        item = found.size
        found.size = item + 1
        if item < found.capacity:
            found.range[item], found.key[item], found.label[item], found.weight[item] = r, key, label, weight
    else:
        part = request.part_at[r] + (key >> request.shift[r]) - (request.low[r] >> request.shift[r])
        found.part_counts[part * members.n_classes + label] += weight
        found.part_low[part], found.part_high[part] = (
            min(found.part_low[part], key),
            max(found.part_high[part], key),
        )


@step
def scan_items(search: Search, start: int, stop: int, request: Request, found: Found, bench: Workbench) -> None:
    """Score every threshold inside those of the intervals from `start` to `stop` that were fetched."""
    for r in range(request.size):
        bench.first_item[r] = -1
    for item in range(found.size):
        bench.next_item[item], bench.first_item[found.range[item]] = bench.first_item[found.range[item]], item
    for i in range(start, stop):
        r = search.open_range[i]
        if r >= 0 and within_reach(search, search.open_column[i], search.open_bound[i]):
            size, item = 0, bench.first_item[r]
            while item >= 0:
                bench.sorter.key[size], bench.sorter.index[size] = found.key[item], item
                size, item = size + 1, bench.next_item[item]
            sort(bench.sorter, size)
            if size and bench.sorter.key[0] < bench.sorter.key[size - 1]:
                resume(search, i)
                _scan_sorted(search, found, bench, size)


@step
def _scan_sorted(search: Search, found: Found, bench: Workbench, size: int) -> None:
    """Scan sorted items as groups of equal keys, a chunk at a time. Chunks overlap by a group."""
    keys, table, n_classes, at = bench.sorter.key, bench.table, search.rules.n_classes, 0
    while at < size:
        groups, last_start = 0, at
        while at < size and groups < CHUNK:
            last_start, bench.keys[groups], search.groups[groups] = at, keys[at], groups
            for p in range(search.n_present):
                table[groups * n_classes + search.present[p]] = 0
            while at < size and keys[at] == bench.keys[groups]:
                item = bench.sorter.index[at]
                table[groups * n_classes + found.label[item]] += found.weight[item]
                at += 1
            groups += 1
        scan(search, table, groups, bench.keys, bench.keys, np.int64(-1))
        if at < size:
            at = last_start
            for p in range(search.n_present):
                label, left = search.present[p], search.passed[p * (CHUNK + 1) + groups - 1]
                search.right[label] -= left - search.left[label]
                search.left[label] = left
