"""Pruning with subtree raising, for subtrees whose rows are all in one block.

Raising asks what a node's largest branch would make of all the node's rows, so the rows go down the tree
again and again. One loop over one stack does it all. A frame visits a node with some rows:

    PRUNE    send them down, rewriting the counts; once the children are pruned, go on to WEIGH
    WEIGH    put a TRY of the largest branch on the stack, then go on to DECIDE
    TRY      send them down and add up the leaves' estimates; change nothing that is used later
    DECIDE   keep the node, cut it, or raise the branch and PRUNE again

A value may reach a node that has no branch for it. That is one of J48's empty leaves, made only now.
"""

import numpy as np

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_bool, as_int, inline, kernel, step
from tallyml.base.progress import stop_if_abandoned
from tallyml.base.struct import F64, I32, I64, Struct
from tallyml.trees.bins import NUMERIC
from tallyml.trees.c45.errors import CUT, RAISE, Pessimism, estimate, largest_branch, verdict
from tallyml.trees.growth.draft import LEAF, Draft
from tallyml.trees.growth.nodes import Nodes, draft_of, has_room_for, make_leaf, make_room_for, nodes_of
from tallyml.trees.members import (
    ALL_BRANCHES,
    Members,
    Split,
    lend_scratch,
    most_branches,
    partition,
    read_codes,
    tally,
    weight_at,
)
from tallyml.trees.search.sorting import Sorter, new_sorter, sort
from tallyml.trees.stack import Stack, has_room, take_shared

PRUNE, WEIGH, TRY, DECIDE = range(4)
ROWS_A_CALL = 2**23
EMPTY = -1
"""Stands for the node of a branch that has none."""


class Frames(Stack):
    action: I32


class Pruner(Struct):
    members: Members
    nodes: Nodes
    frames: Frames
    pessimism: Pessimism
    split: Split
    sorter: Sorter
    child_of: I32  # By branch of the split in hand.
    totals: I64
    errors: F64  # By node: the estimate of its pruned subtree.
    tried: float  # The sum of the TRY under way.
    adding: int  # Whether a TRY may add rows to the counts that are there: true if no row is ever shared.
    most_branches: int


class Subtrees:
    """Works on a copy of a draft whose `below` holds the thresholds."""

    def __init__(self, draft: Draft, members: Members, pessimism: Pessimism, sharing: bool) -> None:
        branches = most_branches(members.bins)
        lend_scratch(members, len(members.label))
        self._pruner = Pruner(
            members=members,
            nodes=nodes_of(draft),
            frames=Frames(),
            pessimism=pessimism,
            split=Split(branch_of=np.full(branches, EMPTY), weight=np.empty(branches + 1, np.int64)),
            sorter=new_sorter(branches),
            child_of=np.empty(branches + 1, np.int32),
            totals=np.empty(members.n_classes, np.int64),
            most_branches=branches + 1,
        )
        self._sharing, self._free = sharing, len(members.row)

    def prune(self, node: int, start: int, stop: int) -> float:
        """Prune a subtree for the members in a range. Returns its estimated errors."""
        self._pruner.adding = not self._sharing
        self._run(PRUNE, node, start, stop)
        return float(self._pruner.errors[node])

    def try_out(self, node: int, start: int, stop: int) -> float:
        """The estimated errors of a subtree, as it is, for the members in a range."""
        self._pruner.adding, self._pruner.tried = False, 0.0
        self._run(TRY, node, start, stop)
        return self._pruner.tried

    @property
    def draft(self) -> Draft:
        return draft_of(self._pruner.nodes)

    def _run(self, action: int, node: int, start: int, stop: int) -> None:
        pruner, frames = self._pruner, self._pruner.frames
        self._make_room()
        frames.start_with(1, action=action, node=node, start=start, stop=stop, free=self._free)
        while frames.size:
            stop_if_abandoned()
            self._make_room()
            _work(pruner)

    def _make_room(self) -> None:
        pruner, frames = self._pruner, self._pruner.frames
        make_room_for(pruner.nodes, pruner.most_branches)
        pruner.enlarge(pruner.nodes.capacity, "errors")
        frames.make_room(pruner.members, pruner.most_branches)


@kernel
def _work(pruner: Pruner) -> None:
    frames, more, done = pruner.frames, pruner.most_branches, 0
    while frames.size and done < ROWS_A_CALL and has_room(frames, more) and has_room_for(pruner.nodes, more):
        at = frames.size - 1
        take_shared(frames, at, pruner.members)
        done += frames.stop[at] - frames.start[at] + 8
        if frames.action[at] == WEIGH:
            _weigh(pruner, at)
        elif frames.action[at] == DECIDE:
            _decide(pruner, at)
        else:
            _visit(pruner, at)


@step
def _visit(pruner: Pruner, at: int) -> None:
    frames, nodes, members, n_classes = pruner.frames, pruner.nodes, pruner.members, pruner.members.n_classes
    node, start, stop, trying = frames.node[at], frames.start[at], frames.stop[at], frames.action[at] == TRY
    leaf = node == EMPTY or nodes.column[node] == LEAF
    frames.size -= leaf or trying
    if leaf or not trying:
        totals = pruner.totals if trying else offset(nodes.counts, node * n_classes)
        for label in range(n_classes):
            totals[label] = nodes.counts[node * n_classes + label] if trying and pruner.adding and node != EMPTY else 0
        tally(members, start, stop, totals, as_int(0))
        if trying:
            pruner.tried += estimate(pruner.pessimism, totals)
        else:
            pruner.errors[node], frames.action[at] = estimate(pruner.pessimism, totals), WEIGH
    if not leaf:
        _divide(pruner, as_int(node), start, stop, not trying)
        _push_branches(pruner, trying, frames.free[at])


@step
def _divide(pruner: Pruner, node: int, start: int, stop: int, lasting: bool) -> None:
    """Partition members by a node's test, with a branch for each value. If `lasting`, each gets a node."""
    nodes, members, split, child_of, bins = (
        pruner.nodes,
        pruner.members,
        pruner.split,
        pruner.child_of,
        pruner.members.bins,
    )
    column, first, own_gap = nodes.column[node], nodes.first_child[node], nodes.gap_branch[node]
    split.column, split.fence, split.gap_branch = column, nodes.below[node], own_gap
    branches = as_int(nodes.n_children[node] - (own_gap >= 0))
    for branch in range(branches):
        child_of[branch] = first + branch
    routes, codes = 0, pruner.sorter.key
    if bins.kind[column] != NUMERIC:
        gap_code = bins.start[column + 1] - 1 - bins.start[column]
        for routes in range(branches):
            codes[routes], pruner.sorter.index[routes] = (
                nodes.route_code[nodes.first_route[node] + routes],
                first + routes,
            )
            split.branch_of[codes[routes]] = routes
        routes = branches
        read_codes(members, start, stop, split.column)
        for i in range(stop - start):
            code = members.branch[i]
            if code != gap_code and split.branch_of[code] == EMPTY:
                codes[routes], pruner.sorter.index[routes], split.branch_of[code] = code, EMPTY, routes
                routes += 1
        sort(pruner.sorter, routes)
        for branch in range(routes):
            split.branch_of[codes[branch]], child_of[branch] = branch, pruner.sorter.index[branch]
        branches = routes
    if own_gap != ALL_BRANCHES:
        split.gap_branch, child_of[branches] = branches, first + own_gap if own_gap >= 0 else EMPTY
        branches += 1
    split.n_branches = branches
    partition(members, start, stop, split)
    for branch in range(routes):
        split.branch_of[codes[branch]] = EMPTY
    if own_gap != ALL_BRANCHES and own_gap < 0 and members.edge[branches] == members.edge[branches - 1]:
        split.n_branches -= 1  # No gap came, so the rows to be shared are still none.
    if lasting and split.n_branches > nodes.n_children[node]:
        _add_children(pruner, node, routes)


@step
def _add_children(pruner: Pruner, node: int, routes: int) -> None:
    """Move a node's children to the end, with new leaves among them."""
    nodes, split = pruner.nodes, pruner.split
    for branch in range(split.n_branches):
        _take_test(nodes, nodes.size + branch, as_int(pruner.child_of[branch]))
        pruner.child_of[branch] = nodes.size + branch
    for branch in range(routes):
        nodes.route_code[nodes.routes + branch], nodes.route_branch[nodes.routes + branch] = (
            pruner.sorter.key[branch],
            branch,
        )
    nodes.first_child[node], nodes.n_children[node] = nodes.size, split.n_branches
    nodes.first_route[node], nodes.n_routes[node] = nodes.routes, routes
    if 0 <= split.gap_branch < split.n_branches:
        nodes.gap_branch[node] = split.gap_branch
    nodes.size += split.n_branches
    nodes.routes += routes


@step
def _take_test(nodes: Nodes, node: int, source: int) -> None:
    if source == EMPTY:
        make_leaf(nodes, node)
        return
    nodes.column[node], nodes.gap_branch[node], nodes.below[node] = (
        nodes.column[source],
        nodes.gap_branch[source],
        nodes.below[source],
    )
    nodes.first_child[node], nodes.n_children[node] = nodes.first_child[source], nodes.n_children[source]
    nodes.first_route[node], nodes.n_routes[node] = nodes.first_route[source], nodes.n_routes[source]


@step
def _push_branches(pruner: Pruner, trying: bool, free: int) -> None:
    frames, members, edge, branches = pruner.frames, pruner.members, pruner.members.edge, pruner.split.n_branches
    shared_start, shared_stop, known, passed = edge[branches], edge[branches + 1], 0, 0
    sharing = shared_stop > shared_start
    for i in range(edge[0], shared_start if sharing else edge[0]):
        known += weight_at(members, i)
    for branch in range(branches):
        child, start, stop, before = pruner.child_of[branch], edge[branch], edge[branch + 1], passed
        for i in range(start, stop if sharing else start):
            passed += weight_at(members, i)
        if trying and start == stop and (known or not sharing):
            pruner.tried += pruner.errors[child] if pruner.adding and child != EMPTY else 0.0
            continue
        to = _push(frames, TRY if trying else PRUNE, as_int(child), start, stop, free)
        frames.shared_start[to], frames.shared_stop[to] = shared_start, shared_stop
        frames.before[to] = before / known if known else branch / branches
        frames.upto[to] = passed / known if known else (branch + 1) / branches


@inline
def _push(frames: Frames, action: int, node: int, start: int, stop: int, free: int) -> int:
    to = frames.size
    frames.action[to], frames.node[to], frames.start[to], frames.stop[to], frames.free[to] = (
        action,
        node,
        start,
        stop,
        free,
    )
    frames.shared_start[to] = frames.shared_stop[to] = 0
    frames.size = to + 1
    return to


@inline
def _largest(pruner: Pruner, node: int) -> int:
    nodes = pruner.nodes
    counts = offset(nodes.counts, nodes.first_child[node] * nodes.n_classes)
    return largest_branch(pruner.pessimism, counts, as_int(nodes.n_children[node]))


@step
def _weigh(pruner: Pruner, at: int) -> None:
    frames, nodes, edge = pruner.frames, pruner.nodes, pruner.members.edge
    node, start, stop, free = as_int(frames.node[at]), frames.start[at], frames.stop[at], frames.free[at]
    branch = _largest(pruner, node)
    child = nodes.first_child[node] + branch
    frames.action[at], pruner.tried = DECIDE, 0.0
    if nodes.column[child] == LEAF:
        pruner.tried = pruner.errors[node]
        return
    if pruner.adding:
        # The branch has counted its own rows. Put the others together after them, and send only those.
        _divide(pruner, node, start, stop, as_bool(False))
        first, last, members = edge[branch], edge[branch + 1], pruner.members
        for i in range(min(first - start, last - first)):
            a, b = start + i, last - 1 - i
            members.row[a], members.row[b] = members.row[b], members.row[a]
            if members.weighted:
                members.weight[a], members.weight[b] = members.weight[b], members.weight[a]
        start += last - first
    _push(frames, as_int(TRY), child, start, stop, free)


@step
def _decide(pruner: Pruner, at: int) -> None:
    frames, nodes, node, as_it_is = pruner.frames, pruner.nodes, as_int(pruner.frames.node[at]), 0.0
    for child in range(nodes.first_child[node], nodes.first_child[node] + nodes.n_children[node]):
        as_it_is += pruner.errors[child]
    decided = verdict(pruner.errors[node], as_it_is, pruner.tried)
    if decided == RAISE:
        _take_test(nodes, node, nodes.first_child[node] + _largest(pruner, node))
        frames.action[at] = PRUNE
        return
    if decided == CUT:
        make_leaf(nodes, node)
    else:
        pruner.errors[node] = as_it_is
    frames.size -= 1
