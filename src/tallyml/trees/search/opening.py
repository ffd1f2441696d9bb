"""Looking inside intervals: fetching their values, or first counting them in finer parts."""

import numpy as np

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_int, inline, step
from tallyml.base.struct import I32, I64, Struct
from tallyml.data.keys import key_at, stored_key
from tallyml.trees.bins import Bins
from tallyml.trees.members import Members, weight_at
from tallyml.trees.search.scan import resume, scan
from tallyml.trees.search.sorting import Sorter, new_sorter, sort
from tallyml.trees.search.state import CHUNK, Search, reach

FETCH = -1
TILE = 4096


class Request(Struct):
    """The ranges of keys that a node's search wants to see. Intervals with the same keys share one."""

    extremes: int  # 2 if each part records its lowest and highest key, else 0.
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
    parts: I64  # For each: any extremes, then its class counts, together for the cache's sake.
    # Scratch: the members of a tile whose bin has a range, its first range, and their keys.
    hit_at: I64
    hit_first: I32
    hit_key: I64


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
    found.enlarge(TILE + 1, "hit_at", "hit_first", "hit_key")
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
        if search.open_bound[i] <= reach(search, column):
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
    values, bins, rows, codes = members.values, members.bins, members.row, members.codes
    first_in_bin, width = request.first_in_bin, bins.n_columns
    at, firsts, keys = found.hit_at, found.hit_first, found.hit_key
    if values.sparse:
        for i in range(start, stop):
            for entry in range(values.row_start[rows[i]], values.row_start[rows[i] + 1]):
                first = first_in_bin[bins.start[values.entry_column[entry]] + codes[entry]]
                if first >= 0:
                    at[0], firsts[0], keys[0] = i, first, stored_key(values, entry, 0)
                    _note_hits(members, as_int(1), request, found)
        return
    # Three short loops and no branch on the data, so that the waits for memory overlap.
    for tile in range(start, stop, TILE):
        for c in range(request.n_columns):
            column, hits = request.columns[c], 0
            first_of, code_of_row = offset(first_in_bin, bins.start[column]), offset(codes, column)
            for i in range(tile, min(tile + TILE, stop)):
                at[hits], firsts[hits] = i, first_of[code_of_row[rows[i] * width]]
                hits += firsts[hits] >= 0
            address, stride = values.address[column], values.stride[column]
            storage, gap = values.storage[column], values.gap[column]
            for hit in range(hits):
                keys[hit] = key_at(address + rows[at[hit]] * stride, storage, gap)
            _note_hits(members, hits, request, found)


@step
def _note_hits(members: Members, hits: int, request: Request, found: Found) -> None:
    """Fetch or count values that lie in a bin with a requested range."""
    labels, rows, width = members.label, members.row, members.n_classes + request.extremes
    part_at, shifts, lows, parts = request.part_at, request.shift, request.low, found.parts
    ats, cells, keys, counted = found.hit_at, found.hit_first, found.hit_key, 0
    for hit in range(hits):
        at, key = ats[hit], keys[hit]
        r = _range_with(request, cells[hit], key)
        if r >= 0 and part_at[r] != FETCH:
            ats[counted], keys[counted] = at, key
            cells[counted] = (part_at[r] + (key >> shifts[r]) - (lows[r] >> shifts[r])) * width
            counted += 1
        elif r >= 0:
            item = found.size
            found.size = item + 1
            if item < found.capacity:
                found.range[item], found.key[item] = r, key
                found.label[item], found.weight[item] = labels[rows[at]], weight_at(members, at)
    for hit in range(counted if request.extremes else 0):
        part, key = offset(parts, cells[hit]), keys[hit]
        part[0], part[1] = min(part[0], key), max(part[1], key)
    counts = offset(parts, request.extremes)
    for hit in range(counted):
        counts[cells[hit] + labels[rows[ats[hit]]]] += weight_at(members, ats[hit])


@step
def scan_items(search: Search, start: int, stop: int, request: Request, found: Found, bench: Workbench) -> None:
    """Score every threshold inside those of the intervals from `start` to `stop` that were fetched."""
    for r in range(request.size):
        bench.first_item[r] = -1
    for item in range(found.size):
        bench.next_item[item], bench.first_item[found.range[item]] = bench.first_item[found.range[item]], item
    for i in range(start, stop):
        r = search.open_range[i]
        if r >= 0 and search.open_bound[i] <= reach(search, search.open_column[i]):
            size, item = 0, bench.first_item[r]
            while item >= 0:
                bench.sorter.key[size], bench.sorter.index[size] = found.key[item], item
                size, item = size + 1, bench.next_item[item]
            sort(bench.sorter, size)
            if size:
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
        scan(search, table, groups, bench.keys, bench.keys, as_int(-1))
        if at < size:
            at = last_start
            for p in range(search.n_present):
                label, left = search.present[p], search.passed[(groups - 1) * search.n_present + p]
                search.right[label] -= left - search.left[label]
                search.left[label] = left
