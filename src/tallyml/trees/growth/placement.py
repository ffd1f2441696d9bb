"""Which node each row of a block has reached.

A block knows only where its rows stood when it was made. A pass brings the splits found so far and
replays them. A block that stays in memory remembers the outcome, and so applies each split once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel
from tallyml.base.struct import I32, I64, U8, Struct
from tallyml.data.block import Block, concat, joined, spread
from tallyml.data.keys import HIGHEST, LOWEST, Values, take
from tallyml.trees.bins import Bins, Ranges
from tallyml.trees.members import Members, Split, lend_scratch, members_of, partition, with_shared

Integers = NDArray[np.int64]
MOST_COPIES = 6
"""Shared rows are copied to every branch. A placement holds at most about so many times its block's rows."""
NO_NEIGHBOURS = np.array([[LOWEST, HIGHEST]])


@dataclass
class TreeBlock:
    """Here a row's weight may be 0, as in a bootstrap sample. Such a row is in no node."""

    block: Block
    nodes: NDArray[np.int32] | None = None
    """The node of each row when the block was made; None if it is node 0 for all."""
    splits_done: int = 0
    codes: NDArray[np.uint8] | None = None
    ranges: Ranges | None = None
    placement: Placement | None = field(default=None, init=False)

    @property
    def nbytes(self) -> int:
        placing = 16 if self.block.weights is None else 12 * MOST_COPIES
        return self.block.nbytes + (0 if self.codes is None else self.codes.nbytes) + placing * self.block.rows

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "placement": None}


def merged(parts: Sequence[TreeBlock]) -> TreeBlock:
    nodes, codes = joined([part.nodes for part in parts]), joined([part.codes for part in parts])
    return TreeBlock(concat([part.block for part in parts]), nodes, codes=codes)


class Step(NamedTuple):
    node: int
    first_child: int
    split: Split


class Steps(Struct):
    """The steps of a route, as a kernel reads them."""

    size: int
    node: I64
    first_child: I64
    column: I64
    fence: I64
    n_branches: I64
    gap_branch: I64
    first_code: I64
    branch_of: I32
    wanted: U8


class Route:
    """The tree so far, as tasks need it. Rows take only the steps on the way to the `wanted` nodes, or all."""

    def __init__(
        self,
        bins: Bins,
        n_classes: int,
        n_nodes: int,
        steps: Sequence[Step],
        wanted: Iterable[int] | None = None,
        bare: Sequence[int] = (),
    ) -> None:
        """`bare` nodes get their own rows, and no pieces of shared ones."""
        self.bins, self.n_classes, self.n_nodes, self.steps = bins, n_classes, n_nodes, tuple(steps)
        splits = [step.split for step in steps]
        self.flat = Steps(
            size=len(steps), node=[step.node for step in steps], first_child=[step.first_child for step in steps]
        )
        for name in ("column", "fence", "n_branches", "gap_branch"):
            setattr(self.flat, name, [getattr(split, name) for split in splits])
        self.flat.first_code = np.cumsum([0, *(len(split.branch_of) for split in splits)])
        self.flat.branch_of = np.concatenate([[], *(split.branch_of for split in splits)])
        on_the_way = np.full(n_nodes, wanted is None)
        on_the_way[list(wanted or ())] = True
        self.flat.wanted = np.zeros(len(steps), np.uint8)
        for index, (node, first, split) in reversed(list(enumerate(steps))):
            self.flat.wanted[index] = on_the_way[first : first + split.n_branches].any()
            on_the_way[node] |= self.flat.wanted[index] > 0
        self.gets_pieces = on_the_way
        self.gets_pieces[list(bare)] = False

    def place(self, rows: TreeBlock) -> Placement:
        placement = rows.placement or Placement(rows, self.bins, self.n_classes)
        rows.placement = None  # If this is interrupted, the next pass starts afresh.
        placement.advance(self)
        rows.placement = placement
        return placement


class Placement:
    def __init__(self, rows: TreeBlock, bins: Bins, n_classes: int) -> None:
        assert rows.codes is not None
        self.block, self.codes = rows.block, rows.codes
        if rows.nodes is not None:
            order, sizes = np.argsort(rows.nodes, kind="stable").astype(np.int32), np.bincount(rows.nodes)
        else:
            weights = rows.block.weights
            order = (np.arange(rows.block.rows) if weights is None else np.flatnonzero(weights)).astype(np.int32)
            sizes = np.array([len(order)])
        self.members = members_of(rows.block, rows.codes, bins, n_classes, order)
        self.stop = sizes.cumsum()
        self.start = self.stop - sizes
        self.used = len(order)
        self.taken = np.ones(rows.splits_done, np.bool_)
        self.neighbours = NO_NEIGHBOURS.repeat(rows.splits_done, axis=0)
        """By step: whether the rows have taken it, and the keys on either side of its fence in this block."""

    def advance(self, route: Route) -> None:
        if missing := route.n_nodes - len(self.start):
            self.start, self.stop = (np.append(edge, np.zeros(missing, np.int64)) for edge in (self.start, self.stop))
        if missing := len(route.steps) - len(self.taken):
            self.taken = np.append(self.taken, np.zeros(missing, np.bool_))
            self.neighbours = np.vstack([self.neighbours, NO_NEIGHBOURS.repeat(missing, axis=0)])
        lend_scratch(self.members, self.block.rows)
        scratch = Split()
        while (
            index := _advance(self.members, route.flat, scratch, self.start, self.stop, self.taken, self.neighbours)
        ) >= 0:
            _, first, split = route.steps[index]
            self._share(first, split, route.gets_pieces, *self.members.edge[split.n_branches : split.n_branches + 2])
        lend_scratch(self.members, 0)

    def partition(self, node: int, split: Split) -> NDArray[np.int64]:
        """Where each branch begins, then where the shared rows begin and end."""
        lend_scratch(self.members, self.stop[node] - self.start[node])
        _partition(self.members, self.start[node], self.stop[node], split)
        lend_scratch(self.members, 0)
        return self.members.edge[: split.n_branches + 2]

    def _share(
        self, first: int, split: Split, gets_pieces: NDArray[np.bool_], shared_start: int, shared_stop: int
    ) -> None:
        passed = np.concatenate([[0], np.cumsum(split.weight[: split.n_branches])])
        fractions, branches = passed / passed[-1], np.flatnonzero(gets_pieces[first : first + split.n_branches])
        known = shared_start - self.start[first]
        self.members.enlarge(self.used + known + len(branches) * (shared_stop - shared_start), "row", "weight")
        for branch, child in zip(branches.tolist(), (first + branches).tolist(), strict=True):
            start, stop, before, upto = self.start[child], self.stop[child], fractions[branch], fractions[branch + 1]
            end = _with_shared(self.members, start, stop, shared_start, shared_stop, before, upto, self.used)
            self.start[child], self.stop[child], self.used = self.used, end, end

    def pick_groups(self, groups: Sequence[NDArray[np.int64]]) -> Iterator[tuple[int, Picked]]:
        """For each group of nodes that has rows here: its position, and those rows by their node's place in it."""
        for key, nodes in enumerate(groups):
            picked = self.pick(nodes, np.arange(len(nodes)) if len(nodes) > 1 else None)
            if len(picked.rows):
                yield key, picked

    def pick(self, nodes: NDArray[np.int64], names: NDArray[Any] | None) -> Picked:
        """The rows of some nodes, to be known from now on by `names`."""
        sizes = self.stop[nodes] - self.start[nodes]
        at: Any = slice(self.start[nodes[0]], self.stop[nodes[0]])
        if len(nodes) > 1:
            at = spread(self.start[nodes], sizes)
        weights = self.members.weight[at] if self.members.weighted else None
        renamed = None if names is None else np.repeat(names.astype(np.int32), sizes)
        return Picked(self.block, self.members.values, self.codes, self.members.row[at], weights, renamed)


class Picked(NamedTuple):
    """Some rows of a block, not yet copied."""

    block: Block
    values: Values
    codes: NDArray[np.uint8]
    rows: NDArray[np.int32]
    weights: NDArray[np.int64] | None
    nodes: NDArray[np.int32] | None

    def copy(self, coded: bool, needed: NDArray[np.bool_] | None = None) -> TreeBlock:
        block = replace(take(replace(self.block, weights=None), self.rows, needed, self.values), weights=self.weights)
        if not coded:
            return TreeBlock(block, self.nodes)
        if block.sparse is None:
            return TreeBlock(block, self.nodes, codes=self.codes.take(self.rows, axis=0))
        entries = spread(self.block.sparse.indptr[self.rows], np.diff(block.sparse.indptr))
        return TreeBlock(block, self.nodes, codes=self.codes[entries])


@kernel
def _advance(
    members: Members,
    steps: Steps,
    split: Split,
    start: Integers,
    stop: Integers,
    taken: NDArray[np.bool_],
    neighbours: Integers,
) -> int:
    """Take the wanted steps. Stops after one that leaves rows to be shared, and returns it; else returns -1."""
    for index in range(steps.size):
        node, first, edge = steps.node[index], steps.first_child[index], members.edge
        if taken[index] or not steps.wanted[index]:
            continue
        taken[index] = True
        if start[node] < stop[node]:
            split.column, split.fence, split.gap_branch = (
                steps.column[index],
                steps.fence[index],
                steps.gap_branch[index],
            )
            split.n_branches, split.branch_of = (
                steps.n_branches[index],
                offset(steps.branch_of, steps.first_code[index]),
            )
            partition(members, start[node], stop[node], split)
            neighbours[index, 0], neighbours[index, 1] = members.below, members.above
            for branch in range(split.n_branches):
                start[first + branch], stop[first + branch] = edge[branch], edge[branch + 1]
            if edge[split.n_branches + 1] > edge[split.n_branches]:
                return index
    return -1


@kernel
def _partition(members: Members, start: int, stop: int, split: Split) -> None:
    partition(members, start, stop, split)


@kernel
def _with_shared(
    members: Members,
    start: int,
    stop: int,
    shared_start: int,
    shared_stop: int,
    before: float,
    upto: float,
    to: int,
) -> int:
    return with_shared(members, start, stop, shared_start, shared_stop, before, upto, to)


@dataclass
class RowsOf:
    """Makes a block of just the rows of some nodes, by which they are then known as `names`."""

    route: Route
    nodes: Integers
    names: Integers | None
    splits_done: int = 0

    def __call__(self, rows: TreeBlock) -> TreeBlock:
        picked = self.route.place(replace(rows)).pick(self.nodes, self.names).copy(coded=True)
        picked.splits_done = self.splits_done
        return picked


def in_batches(sizes: Sequence[int], most: int) -> list[slice]:
    """Runs of items whose sizes add up to no more than `most`, or of one item."""
    batches, first, held = [], 0, 0
    for index, size in enumerate(sizes):
        if index > first and held + size > most:
            batches.append(slice(first, index))
            first, held = index, 0
        held += size
    return batches + [slice(first, len(sizes))] * (first < len(sizes))
