"""Growing whole subtrees of a sparse block from its entries (`search/entries.py`), with no table of counts."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import as_int, kernel, step
from tallyml.base.progress import stop_if_abandoned
from tallyml.base.struct import I64, Struct
from tallyml.data.block import Block
from tallyml.trees.growth.draft import Draft, check_size
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.nodes import Nodes, begin_as_leaf, draft_of, has_room_for, make_room_for, record_test
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH, Members, Split, lend_scratch, partition
from tallyml.trees.rules import GAP_SHARED, rules_of
from tallyml.trees.search.choice import choose
from tallyml.trees.search.draws import Deck, deal, mix, new_deck
from tallyml.trees.search.entries import Entries, divide, entries_of, first_of, look_at, take_up
from tallyml.trees.search.state import NO_CUT, Search, begin, forget_cuts, make_room, new_search
from tallyml.trees.stack import Stack, has_room

WORK_A_CALL = 2**23
"""The kernel returns after about so many entries, so that Ctrl-C is heard."""


class Pending(Stack):
    depth: I64
    seed: I64
    first_entry: I64
    end_entry: I64


class Grower(Struct):
    members: Members
    entries: Entries
    search: Search
    nodes: Nodes
    pending: Pending
    split: Split
    deck: Deck


def suits(block: Block, members: Members, job: Job) -> bool:
    if block.sparse is None or job.categories.any() or np.isnan(block.sparse.data).any():
        return False
    # With more entries than cells, a child's counts come cheaper by subtraction.
    pays = len(members.bins.upper) * members.n_classes > block.sparse.nnz
    return pays if job.tuning.by_entries is None else job.tuning.by_entries


def grow_subtrees(block: Block, members: Members, edges: NDArray[np.int64], job: Job) -> Draft:
    """Grow a tree from each range of members between two `edges`."""
    roots, rules = len(job.depths), rules_of(job.policy, job.rows)
    entries, firsts = entries_of(block, members.row, edges, rules.n_classes)
    search, nodes, pending = new_search(rules, members.bins), Nodes(n_classes=rules.n_classes, size=roots), Pending()
    make_room(search, members.bins.n_columns, intervals=False)
    lend_scratch(members, int(np.diff(edges).max()))
    split = Split(n_branches=2, gap_branch=ALL_BRANCHES if rules.gaps == GAP_SHARED else NO_BRANCH)
    grower = Grower(members=members, entries=entries, search=search, nodes=nodes, pending=pending, split=split)
    grower.deck = new_deck(members.bins.n_columns)
    pending.make_room(members, roots)
    pending.start_with(
        roots, node=np.arange(roots), start=edges[:-1], stop=edges[1:], depth=job.depths, seed=job.seeds,
        first_entry=firsts[:-1], end_entry=firsts[1:],
    )  # fmt: skip
    while pending.size:
        stop_if_abandoned()
        make_room_for(nodes, 2)
        pending.make_room(members, 2)
        _grow(grower)
        check_size(nodes.size, job.most_nodes)
    return draft_of(nodes)


@kernel
def _grow(grower: Grower) -> None:
    members, search, nodes, pending, split = grower.members, grower.search, grower.nodes, grower.pending, grower.split
    work, two = 0, as_int(2)
    while pending.size and work < WORK_A_CALL and has_room(pending, two) and has_room_for(nodes, two):
        pending.size = at = pending.size - 1
        node, start, stop, depth = pending.node[at], pending.start[at], pending.stop[at], pending.depth[at]
        seed, first, end = pending.seed[at], pending.first_entry[at], pending.end_entry[at]
        begin_as_leaf(nodes, node, members, start, stop, search.totals)
        work += end - first + stop - start + members.n_classes + search.rules.max_features * 64
        cut = _find_cut(grower, first, end, seed) if begin(search, stop - start, depth) else NO_CUT
        if cut == NO_CUT:
            continue
        split.column, split.fence = search.cut_column[cut], search.cut_fence[cut]
        partition(members, start, stop, split)
        record_test(nodes, node, split, members)
        middle = divide(grower.entries, members, first, end)
        for branch in range(2):
            to = at + branch
            pending.node[to], pending.depth[to], pending.seed[to] = nodes.size + branch, depth + 1, mix(seed, branch)
            pending.start[to], pending.stop[to] = members.edge[branch], members.edge[branch + 1]
            pending.first_entry[to], pending.end_entry[to] = (middle, end) if branch else (first, middle)
            pending.shared_start[to] = pending.shared_stop[to] = 0
        pending.size, nodes.size = at + 2, nodes.size + 2


@step
def _find_cut(grower: Grower, first: int, end: int, seed: int) -> int:
    search, entries, deck, drawing = grower.search, grower.entries, grower.deck, grower.search.rules.max_features
    take_up(search, entries)
    if not drawing:
        while first < end:
            first = look_at(search, entries, as_int(entries.column[first]), first, end)
        return choose(search)
    cut, dealt = NO_CUT, as_int(0)
    while cut == NO_CUT and dealt < deck.size:
        forget_cuts(search)
        size = deal(deck, seed, dealt, drawing)
        for card in range(size):
            column = as_int(deck.hand[card])
            look_at(search, entries, column, first_of(entries, column, first, end), end)
        cut, dealt = choose(search), dealt + size
    return cut
