"""The rows of a block, kept in order of the node that they have reached, and the loops over them."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import only_if
from tallyml.base.jit import inline, step
from tallyml.base.struct import I32, I64, U8, Struct
from tallyml.data.batch import GAP
from tallyml.data.block import Block
from tallyml.data.keys import HIGHEST, LOWEST, Values, cell_key, code_of, find_entry, stored_key, values_of
from tallyml.trees.bins import NUMERIC, WIDE_CATEGORICAL, Bins

NO_BRANCH, ALL_BRANCHES = -1, -2
"""Where a gap goes, if not to one branch."""


class Members(Struct):
    """A node's members are a range of `row` and `weight`."""

    bins: Bins
    values: Values
    codes: U8
    label: I32  # By row.
    n_classes: int
    weighted: int
    row: I32
    weight: I64
    # What `partition` found: where each branch begins, and the keys on either side of the fence.
    edge: I64
    below: int
    above: int
    # Scratch.
    branch: I32
    spare_row: I32
    spare_weight: I64
    counted_column: I32
    counted_at: I64


class Split(Struct):
    column: int
    fence: int  # For a numeric column: keys up to it take branch 0.
    n_branches: int
    gap_branch: int
    branch_of: I32  # For a categorical column, by code.
    weight: I64  # By branch; without the rows that are shared.


def members_of(block: Block, codes: NDArray[np.uint8], bins: Bins, n_classes: int, order: NDArray[np.int32]) -> Members:
    """The rows in the given order. Call `lend_scratch` before use."""
    return Members(
        bins=bins,
        values=values_of(block),
        codes=codes,
        label=block.labels,
        n_classes=n_classes,
        weighted=block.weights is not None,
        row=order,
        weight=() if block.weights is None else block.weights[order],
        edge=np.empty(most_branches(bins) + 3, np.int64),
        counted_column=np.empty(bins.n_columns, np.int32),
        counted_at=np.empty(bins.n_columns, np.int64),
    )


def lend_scratch(members: Members, rows: int) -> None:
    """Room for `partition` to work on up to so many rows."""
    members.branch, members.spare_row = np.empty((2, rows), np.int32)
    members.spare_weight = np.empty(rows * members.weighted, np.int64)


def most_branches(bins: Bins) -> int:
    return int((bins.start[1:] - bins.start[:-1]).max(initial=3, where=bins.kind != NUMERIC))


@inline
def weight_at(members: Members, at: int) -> int:
    return members.weight[at] if members.weighted else 1


@inline
def wide_code(bins: Bins, column: int, key: int) -> int:
    return bins.start[column + 1] - bins.start[column] - 1 if key == GAP else code_of(key)


@inline
def entry_code(members: Members, entry: int, column: int) -> int:
    if members.bins.kind[column] == WIDE_CATEGORICAL:
        return wide_code(members.bins, column, stored_key(members.values, entry, 0))
    return int(members.codes[entry])


@step
def tally(members: Members, start: int, stop: int, totals: I64, at: int) -> None:
    """Add each class's weight to `totals[at:]`."""
    for i in range(start, stop):
        totals[at + members.label[members.row[i]]] += weight_at(members, i)


@step
def count(
    members: Members,
    start: int,
    stop: int,
    active: I32,
    n_active: int,
    counts: I64,
    sign: int,
    mask: I64,
    marking: bool,
) -> None:
    """Add the members to the counts of the active columns, or with `sign` -1 take them off.

    While `marking`, set each touched bin's bit in `mask`. A sparse block counts its stored entries only.
    """
    bins, codes, n_classes, width = members.bins, members.codes, members.n_classes, members.bins.n_columns
    if members.values.sparse:
        _count_sparse(members, start, stop, counts, sign, mask, marking)
        return
    columns, offsets, narrow = members.counted_column, members.counted_at, 0
    for j in range(n_active):
        column = active[j]
        if bins.kind[column] == WIDE_CATEGORICAL:
            for i in range(start, stop):
                code = wide_code(bins, column, stored_key(members.values, members.row[i], column))
                _count_one(members, i, column, code, counts, sign, mask, marking)
        else:
            columns[narrow], offsets[narrow] = column, bins.start[column] * n_classes
            narrow += 1
    words = bins.word
    for i in range(start, stop):
        row = members.row[i]
        base, label, weight = row * width, members.label[row], sign * weight_at(members, i)
        if marking:
            for j in range(narrow):
                code = int(codes[base + columns[j]])
                counts[offsets[j] + code * n_classes + label] += weight
                mask[words[columns[j]] + (code >> 6)] |= np.int64(1) << (code & 63)
        else:
            for j in range(narrow):
                counts[offsets[j] + int(codes[base + columns[j]]) * n_classes + label] += weight


@inline
def _count_one(
    members: Members, at: int, column: int, code: int, counts: I64, sign: int, mask: I64, marking: bool
) -> None:
    cell = (members.bins.start[column] + code) * members.n_classes + members.label[members.row[at]]
    counts[cell] += sign * weight_at(members, at)
    if marking:
        mask[members.bins.word[column] + (code >> 6)] |= np.int64(1) << (code & 63)


@step
def _count_sparse(members: Members, start: int, stop: int, counts: I64, sign: int, mask: I64, marking: bool) -> None:
    values = members.values
    for i in range(start, stop):
        row = members.row[i]
        for entry in range(values.row_start[row], values.row_start[row + 1]):
            column = values.entry_column[entry]
            code = entry_code(members, entry, column)
            if code != members.bins.zero[column]:
                _count_one(members, i, column, code, counts, sign, mask, marking)


@step
def read_codes(members: Members, start: int, stop: int, column: int) -> None:
    """Put the members' codes in `members.branch`."""
    bins, values, rows, out = members.bins, members.values, members.row, members.branch
    if values.sparse:
        for i in range(start, stop):
            entry = find_entry(values, rows[i], column)
            out[i - start] = bins.zero[column] if entry < 0 else entry_code(members, entry, column)
    elif bins.kind[column] == WIDE_CATEGORICAL:
        for i in range(start, stop):
            out[i - start] = wide_code(bins, column, stored_key(values, rows[i], column))
    else:
        codes, width = members.codes, bins.n_columns
        for i in range(start, stop):
            out[i - start] = codes[rows[i] * width + column]


@step
def _branch_by_fence(members: Members, start: int, stop: int, split: Split, gap_branch: int) -> None:
    """Turn codes into branches. Only a value that could be the fence's neighbour is fetched."""
    bins, column, fence, branches = members.bins, split.column, split.fence, members.branch
    first = bins.start[column]
    gap_code, fence_code = bins.start[column + 1] - 1 - first, 0
    left = gap_code
    while left > 1:
        fence_code, left = (
            fence_code + only_if(bins.upper[first + fence_code + (left >> 1) - 1] < fence, left >> 1),
            left - (left >> 1),
        )
    fence_code -= bins.low[first + fence_code] > fence
    below, above, near_below, near_above = LOWEST, HIGHEST, 0, gap_code - 1
    for i in range(stop - start):
        code = branches[i]
        branch = gap_branch if code == gap_code else int(code > fence_code)
        if (code >= near_below) & (code <= near_above):
            key = bins.low[first + code]
            exact = key == bins.high[first + code]
            if not exact:
                key = cell_key(members.values, members.row[start + i], column)
            branch = int(key > fence)
            if branch:
                above, near_above = min(above, key), code - exact
            else:
                below, near_below = max(below, key), code + exact
        branches[i] = branch
    members.below, members.above = HIGHEST if fence == HIGHEST else below, above


@step
def partition(members: Members, start: int, stop: int, split: Split) -> None:
    """Order the members by branch, keeping their order within each. Rows to be shared come last."""
    bins, size, branches, edge = members.bins, stop - start, members.branch, members.edge
    gap_branch = split.gap_branch if split.gap_branch >= 0 else split.n_branches
    read_codes(members, start, stop, split.column)
    if bins.kind[split.column] == NUMERIC:
        _branch_by_fence(members, start, stop, split, gap_branch)
    else:
        gap_code = bins.start[split.column + 1] - 1 - bins.start[split.column]
        for i in range(size):
            branches[i] = gap_branch if branches[i] == gap_code else split.branch_of[branches[i]]
    for branch in range(split.n_branches + 3):
        edge[branch] = 0
    rows, spare = members.row, members.spare_row
    for i in range(size):
        edge[branches[i] + 2] += 1
        spare[i] = rows[start + i]
    for i in range(size * members.weighted):
        members.spare_weight[i] = members.weight[start + i]
    edge[0] = edge[1] = start
    for branch in range(split.n_branches + 1):
        edge[branch + 2] += edge[branch + 1]
    # Filling a branch moves its entry up from where it begins to where the next one does.
    for i in range(size):
        to = edge[branches[i] + 1]
        edge[branches[i] + 1] = to + 1
        rows[to] = spare[i]
        if members.weighted:
            members.weight[to] = members.spare_weight[i]


@inline
def portion(weight: int, fraction: float) -> int:
    """The first part of a weight. Pieces between such parts add up to the weight exactly."""
    return weight if fraction >= 1 else min(weight, int(weight * fraction))


@step
def with_shared(
    members: Members,
    start: int,
    stop: int,
    shared_start: int,
    shared_stop: int,
    before: float,
    upto: float,
    to: int,
) -> int:
    """Copy a branch's rows to `to`, followed by its piece of each shared row. Returns where they end."""
    for i in range(start, stop):
        members.row[to], members.weight[to] = members.row[i], members.weight[i]
        to += 1
    for i in range(shared_start, shared_stop):
        piece = portion(members.weight[i], upto) - portion(members.weight[i], before)
        members.row[to], members.weight[to] = members.row[i], piece
        to += piece > 0
    return to
