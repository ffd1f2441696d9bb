"""Growing whole subtrees of one block, depth first, in a single kernel.

A small node counts into a table that is kept clean, and marks its bins in a mask, so that its work is in
proportion to its rows. A large node has a *slot* of full counts, which its largest child (the *heir*)
inherits less its siblings. The heir goes last, so slots in use never outnumber log2 of the rows.
"""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import lowest_bit, offset, without_lowest_bit
from tallyml.base.jit import as_bool, as_int, inline, kernel, step
from tallyml.base.progress import stop_if_abandoned
from tallyml.base.struct import I32, I64, Struct
from tallyml.trees.growth.draft import Draft, check_size
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.nodes import Nodes, begin_as_leaf, draft_of, has_room_for, make_room_for, record_test
from tallyml.trees.members import (
    Members,
    Split,
    count,
    lend_scratch,
    most_branches,
    partition,
)
from tallyml.trees.rules import Rules, rules_of
from tallyml.trees.search.choice import choose, spell_out
from tallyml.trees.search.columns import look
from tallyml.trees.search.draws import Deck, deal, mix, new_deck
from tallyml.trees.search.opening import (
    Found,
    Request,
    Workbench,
    ask,
    new_found,
    new_request,
    new_workbench,
    scan_items,
    sift,
)
from tallyml.trees.search.state import NO_CUT, UNSURE, Search, begin, forget_cuts, make_room, new_search
from tallyml.trees.stack import Stack, has_room, take_shared

CELLS_A_CALL = 2**25
"""The kernel returns after about so much work, so that Ctrl-C is heard."""
SLOT_BYTES = 2**26
NO_SLOT = -1


class Pending(Stack):
    """The nodes still to be grown."""

    depth: I64
    seed: I64
    n_active: I64
    slot: I64  # The first that is free, or for an heir the one that it inherits.
    heir: I32
    owed_slot: I64  # The slot that it must take its own counts off.


class Grower(Struct):
    members: Members
    search: Search
    nodes: Nodes
    pending: Pending
    split: Split
    request: Request
    found: Found
    bench: Workbench
    active: I32
    n_active: int  # Of the node in hand, once it has been looked at.
    deck: Deck
    cells: int  # Of one table of counts.
    small_counts: I64
    mask: I64
    n_slots: int
    slots: I64
    large: int  # The rows from which a node uses a slot.
    most_branches: int


def large_rows(cells: int, cells_a_row: float) -> int:
    """From how many rows on it is cheaper to sweep a table of counts than to mark the bins in use."""
    return max(64, int(cells / cells_a_row))


def grow_subtrees(members: Members, edges: NDArray[np.int64], job: Job) -> Draft:
    """Grow a tree from each range of members between two `edges`."""
    roots = len(job.depths)
    grower = _new_grower(members, rules_of(job.policy, job.rows), int(np.diff(edges).max()))
    nodes, pending = grower.nodes, grower.pending
    nodes.size = roots
    _make_room(grower, roots)
    pending.start_with(
        roots, node=np.arange(roots), start=edges[:-1], stop=edges[1:], free=len(members.row), depth=job.depths,
        seed=job.seeds, n_active=members.bins.n_columns, owed_slot=NO_SLOT,
    )  # fmt: skip
    while pending.size:
        stop_if_abandoned()
        _make_room(grower, 0)
        _grow(grower)
        check_size(nodes.size, job.most_nodes)
    return draft_of(nodes)


def _new_grower(members: Members, rules: Rules, rows: int) -> Grower:
    bins, branches = members.bins, most_branches(members.bins)
    n_bins, cells = len(bins.upper), len(bins.upper) * rules.n_classes
    large = large_rows(cells, max(1, len(members.codes) / len(members.label)))
    n_slots = min((rows // large).bit_length() + 1, max(1, SLOT_BYTES // (8 * cells))) * (rows >= large)
    items = len(members.codes) if members.values.sparse else max(rows, min(rows * bins.n_columns, 2**15))
    search = new_search(rules, bins)
    make_room(search, min(n_bins, len(members.codes) + 2 * bins.n_columns))
    lend_scratch(members, rows)
    return Grower(
        members=members,
        search=search,
        nodes=Nodes(n_classes=rules.n_classes),
        deck=new_deck(bins.n_columns),
        pending=Pending(),
        split=Split(branch_of=np.empty(branches, np.int32), weight=np.empty(branches, np.int64)),
        request=new_request(bins, n_bins),
        found=new_found(items),
        bench=new_workbench(items, n_bins, rules.n_classes),
        active=np.arange(bins.n_columns),
        cells=cells,
        small_counts=np.zeros(cells, np.int64),
        mask=np.zeros(bins.word[-1], np.int64),
        n_slots=n_slots,
        slots=np.empty(n_slots * cells, np.int64),
        large=large,
        most_branches=branches,
    )


def _make_room(grower: Grower, roots: int) -> None:
    make_room_for(grower.nodes, grower.most_branches + roots)
    grower.pending.make_room(grower.members, grower.most_branches + roots)


@kernel
def _grow(grower: Grower) -> None:
    """Grow pending nodes until none is left, a buffer is full or it is time to return."""
    members, search, nodes, pending = grower.members, grower.search, grower.nodes, grower.pending
    more, work = grower.most_branches, 0
    while pending.size and work < CELLS_A_CALL and has_room(pending, more) and has_room_for(nodes, more):
        pending.size -= 1
        at = pending.size
        take_shared(pending, at, members)
        node, start, stop, free = pending.node[at], pending.start[at], pending.stop[at], pending.free[at]
        begin_as_leaf(nodes, node, members, start, stop, search.totals)
        work += (stop - start) * (pending.n_active[at] + 8) * search.n_present
        if not begin(search, stop - start, pending.depth[at]):
            _pay_heir(grower, at, start, stop)
            continue
        masked, was_active = not pending.heir[at] and stop - start < grower.large, pending.n_active[at]
        counts = grower.small_counts if masked else offset(grower.slots, pending.slot[at] * grower.cells)
        cut = _find_cut(grower, at, start, stop, counts, masked)
        if cut != NO_CUT:
            routes = spell_out(search, cut, counts, grower.mask, masked, grower.split)
            partition(members, start, stop, grower.split)
            _record_split(grower, node, routes)
            _push_children(grower, at, grower.n_active, masked, free)
        if masked:
            _clean_small_counts(grower, was_active)


@inline
def _find_cut(grower: Grower, at: int, start: int, stop: int, counts: I64, masked: bool) -> int:
    search, pending, sparse = grower.search, grower.pending, grower.members.values.sparse != 0
    hand, size, drawing, dealt = grower.active, pending.n_active[at], search.rules.max_features, 0
    grower.n_active = size
    if not pending.heir[at] and (sparse or not drawing):
        _count_columns(grower, start, stop, hand, size, counts, masked)
        if masked:
            _pay_heir(grower, at, start, stop)
        elif pending.owed_slot[at] != NO_SLOT:
            _subtract(grower, counts, offset(grower.slots, pending.owed_slot[at] * grower.cells), size)
    while True:
        if drawing and not search.exhaustive:
            hand, size = grower.deck.hand, deal(grower.deck, pending.seed[at], dealt, drawing)
            dealt += size
            if not sparse:
                _count_columns(grower, start, stop, hand, size, counts, masked)
        kept = look(search, counts, grower.mask, masked, hand, size, sparse)
        if not (drawing or search.exhaustive):
            grower.n_active = kept
        _open_intervals(grower, start, stop)
        cut = choose(search)
        if cut == UNSURE:
            hand, size, search.exhaustive, search.n_open = search.unsure, search.n_unsure, 1, 0
        elif cut == NO_CUT and 0 < dealt < grower.deck.size:
            forget_cuts(search)
        else:
            return cut


@step
def _count_columns(grower: Grower, start: int, stop: int, columns: I32, size: int, counts: I64, masked: bool) -> None:
    first, n_classes = grower.members.bins.start, grower.members.n_classes
    for j in range(0 if masked else size):
        for cell in range(first[columns[j]] * n_classes, first[columns[j] + 1] * n_classes):
            counts[cell] = 0
    count(grower.members, start, stop, columns, size, counts, as_int(1), grower.mask, masked)


@step
def _pay_heir(grower: Grower, at: int, start: int, stop: int) -> None:
    """Take a node that has no slot of its own off its heir sibling's counts, row by row."""
    if grower.pending.owed_slot[at] != NO_SLOT:
        owed, n_active = offset(grower.slots, grower.pending.owed_slot[at] * grower.cells), grower.pending.n_active[at]
        count(grower.members, start, stop, grower.active, n_active, owed, as_int(-1), grower.mask, as_bool(False))


@inline
def _subtract(grower: Grower, counts: I64, owed: I64, n_active: int) -> None:
    first, n_classes = grower.members.bins.start, grower.members.n_classes
    for j in range(n_active):
        for cell in range(first[grower.active[j]] * n_classes, first[grower.active[j] + 1] * n_classes):
            owed[cell] -= counts[cell]


@step
def _open_intervals(grower: Grower, start: int, stop: int) -> None:
    members, search, request, found = grower.members, grower.search, grower.request, grower.found
    most_columns = members.bins.n_columns if members.values.sparse else found.capacity // (stop - start)
    first = as_int(0)
    while first < search.n_open:
        last = ask(search, request, first, most_columns)
        if request.size:
            found.size = 0
            sift(members, start, stop, request, found)
            scan_items(search, first, last, request, found, grower.bench)
        first = last


@step
def _record_split(grower: Grower, node: int, routes: int) -> None:
    nodes, split, members = grower.nodes, grower.split, grower.members
    record_test(nodes, node, split, members)
    nodes.first_route[node], nodes.n_routes[node] = nodes.routes, routes
    for g in range(routes):
        code = grower.search.groups[g] - members.bins.start[split.column]
        nodes.route_code[nodes.routes + g], nodes.route_branch[nodes.routes + g] = code, split.branch_of[code]
    nodes.routes += routes


@step
def _push_children(grower: Grower, at: int, n_active: int, masked: bool, free: int) -> None:
    pending, split, edge, branches = (
        grower.pending,
        grower.split,
        grower.members.edge,
        grower.split.n_branches,
    )
    rules, seed = grower.search.rules, pending.seed[at]
    depth, slot, largest, known = pending.depth[at] + 1, pending.slot[at], 0, 0
    for branch in range(branches):
        known += split.weight[branch]
        if edge[branch + 1] - edge[branch] > edge[largest + 1] - edge[largest]:
            largest = branch
    rows = edge[largest + 1] - edge[largest]
    inherit = not masked and slot + 1 < grower.n_slots and depth < rules.max_depth and not rules.max_features
    inherit &= rows >= grower.large and 2 * rows >= edge[branches] - edge[0]
    passed = 0
    for branch in range(branches):
        # The largest child lies deepest in the stack.
        to, heir = (
            at + (0 if branch == largest else branch + (branch < largest)),
            inherit and branch == largest,
        )
        pending.node[to], pending.start[to], pending.stop[to] = (
            grower.nodes.size + branch,
            edge[branch],
            edge[branch + 1],
        )
        pending.depth[to], pending.n_active[to], pending.heir[to], pending.free[to] = (
            depth,
            n_active,
            heir,
            free,
        )
        pending.slot[to], pending.owed_slot[to] = (slot + 1, slot) if inherit and not heir else (slot, NO_SLOT)
        pending.shared_start[to], pending.shared_stop[to] = edge[branches], edge[branches + 1]
        pending.before[to], passed = passed / known, passed + split.weight[branch]
        pending.upto[to], pending.seed[to] = passed / known, mix(seed, branch) if rules.max_features else 0
    pending.size += branches
    grower.nodes.size += branches


@step
def _clean_small_counts(grower: Grower, n_active: int) -> None:
    search, bins, n_classes = grower.search, grower.members.bins, grower.members.n_classes
    counts, mask = grower.small_counts, grower.mask
    for j in range(n_active):
        column = grower.active[j]
        first = bins.start[column]
        for w in range(bins.word[column], bins.word[column + 1]):
            word, mask[w] = mask[w], 0
            while word:
                cell, word = (first + lowest_bit(word)) * n_classes, without_lowest_bit(word)
                for p in range(search.n_present):
                    counts[cell + search.present[p]] = 0
            first += 64
