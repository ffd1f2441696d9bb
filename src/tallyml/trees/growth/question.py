"""The search at a large node, whose rows lie in many blocks: it asks, and a pass answers."""

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_bool, as_int, kernel
from tallyml.trees.bins import NUMERIC, Bins
from tallyml.trees.growth.passes import ITEM_FIELDS, Answer, Asked
from tallyml.trees.members import Split
from tallyml.trees.rules import Rules
from tallyml.trees.search.choice import choose, spell_out
from tallyml.trees.search.columns import look
from tallyml.trees.search.draws import Deck, deal, mix, new_deck
from tallyml.trees.search.opening import (
    FETCH,
    Found,
    Request,
    Workbench,
    ask,
    new_found,
    new_request,
    new_workbench,
    scan_items,
)
from tallyml.trees.search.scan import resume, scan
from tallyml.trees.search.sorting import shift_for
from tallyml.trees.search.state import (
    CHUNK,
    NO_CUT,
    OPEN_FIELDS,
    UNSURE,
    Search,
    begin,
    bin_weight,
    forget_cuts,
    make_room,
    new_search,
)

Integers = NDArray[np.int64]
ROWS_A_PART = 256
MOST_PARTS_WITH_EXTREMES = 2**12
ITEM_BYTES = 96
"""For a fetched value: itself, its copy when merged, and the scratch to sort it."""


def are_to_split(search: Search, counts: Integers, rows: Integers, depths: Integers) -> NDArray[np.bool_]:
    """By node. The search is left at the start of the last."""
    answers = np.empty(len(rows), np.bool_)
    _begin(search, np.array(counts, order="C"), np.array(rows), np.array(depths), answers)
    return answers


class Question:
    def __init__(self, rules: Rules, bins: Bins, node: int, counts: Integers, rows: int, depth: int) -> None:
        self.node, self.search = node, new_search(rules, bins)
        are_to_split(self.search, counts[None], np.array([rows]), np.array([depth]))
        self.cut = NO_CUT
        self._caution, self._dealt, self._rounds = 1, 0, 0

    def start(self, table: Integers, active: NDArray[np.int32], sparse: bool, seed: int) -> None:
        self.table, self.active, self._sparse, self._seed = table, active, sparse, seed
        if self.search.rules.max_features:
            self._draw()
        else:
            self.active = self._look(active)

    def _look(self, columns: NDArray[np.int32]) -> NDArray[np.int32]:
        columns, self.search.n_open = columns.copy(), 0
        make_room(self.search, len(self.search.bins.upper))
        return columns[: _look(self.search, self.table, columns, self._sparse)]

    def _draw(self) -> None:
        deck = new_deck(self.search.bins.n_columns)
        size = _deal(self.search, deck, self._seed, self._dealt)
        self._dealt += size
        self._look(deck.hand[:size])

    def next_request(self, fetch_rows: int, memory: int) -> Asked | None:
        """What to look at next, within so many bytes; None once `cut` is certain."""
        search = self.search
        while not (asked := self._ask(fetch_rows, memory)):
            self.cut = _choose(search)
            if self.cut == UNSURE:
                search.exhaustive = 1
                self._look(search.unsure[: search.n_unsure])
            elif self.cut == NO_CUT and 0 < self._dealt < search.bins.n_columns:
                self._draw()
            else:
                return None
        return asked

    def _ask(self, fetch_rows: int, memory: int) -> Asked | None:
        search = self.search
        self._request = request = new_request(search.bins, search.n_open)
        _ask(search, request)
        if not request.size:
            return None
        range_of = search.open_range[: search.n_open]
        rows = np.zeros(request.size)
        rows[range_of[range_of >= 0]] = search.open_weight[: search.n_open][range_of >= 0]
        rows *= self._caution * search.rows / search.weight
        # Counting cuts takes every value, so then finer parts help only to divide the work.
        largest_fetch = memory / ITEM_BYTES if search.exhaustive else min(ROWS_A_PART / 2, fetch_rows)
        refined = (rows > largest_fetch) & (rows.sum() > min(fetch_rows, memory / ITEM_BYTES))
        bits = np.clip(np.ceil(np.log2(rows / ROWS_A_PART)), 3, 8).astype(np.int64) * refined
        sizes = np.where(refined, 2**bits * 8 * (search.rules.n_classes + 2), rows * ITEM_BYTES)
        # What does not fit waits for a later pass, as a range that holds no key.
        self._deferred = np.cumsum(sizes) - sizes > memory
        request.high[: request.size][self._deferred] = request.low[: request.size][self._deferred] - 1
        parts = 2**bits * (refined & ~self._deferred)
        request.part_at[: request.size] = np.where(parts, np.cumsum(parts) - parts, FETCH)
        _set_shifts(request, bits)
        # Extremes reveal a part that repeats one value. At first, with many parts, a smaller table is worth more.
        request.extremes = 2 * (self._rounds > 0 or parts.sum() <= MOST_PARTS_WITH_EXTREMES)
        self._rounds += 1
        expected = int(rows[~refined & ~self._deferred].sum())
        return Asked(self.node, request, int(parts.sum()), 2 * expected + 1024)

    def learn(self, answer: Answer) -> None:
        search, old = self.search, self.search.n_open
        if answer.overflowed:
            self._caution *= 4
            return
        found = new_found(0)
        found.size = answer.n_items
        for name, pieces in zip(ITEM_FIELDS, zip(*answer.items, strict=True), strict=False):
            setattr(found, name, np.concatenate(pieces))
        make_room(search, len(answer.parts) + self._request.size + answer.n_items // CHUNK)
        bench = new_workbench(answer.n_items, self._request.size, search.rules.n_classes)
        counts = answer.parts[:, answer.extremes :].flatten()
        low, high = answer.parts[:, :2].T.copy() if answer.extremes else np.empty((2, len(answer.parts)), np.int64)
        _learn(search, self._request, found, bench, low, high, counts)
        range_of = search.open_range[:old]
        left = np.append(np.flatnonzero((range_of >= 0) & self._deferred[range_of]), np.arange(old, search.n_open))
        left = left[np.argsort(search.open_column[left], kind="stable")]
        for name in OPEN_FIELDS:
            setattr(search, name, getattr(search, name)[left])
        width = 2 * search.n_present
        search.open_counts = search.open_counts[: search.n_open * width].reshape(-1, width)[left]
        search.n_open = len(left)

    def decide(self) -> tuple[Split, NDArray[np.int32]] | None:
        """The split and the categories that it has routes for; None for a leaf."""
        search, bins, cut = self.search, self.search.bins, self.cut
        if cut == NO_CUT:
            return None
        column = search.cut_column[cut]
        size = 3 if bins.kind[column] == NUMERIC else bins.start[column + 1] - bins.start[column]
        split = Split(branch_of=np.zeros(size, np.int32), weight=np.zeros(size + 1, np.int64))
        routes = _spell_out(search, cut, self.table, split)
        return split, (search.groups[:routes] - bins.start[column]).astype(np.int32)


@kernel
def _begin(search: Search, counts: Integers, rows: Integers, depths: Integers, answers: NDArray[np.bool_]) -> None:
    for node in range(len(answers)):
        for label in range(counts.shape[1]):
            search.totals[label] = counts[node, label]
        answers[node] = begin(search, rows[node], depths[node])


@kernel
def _look(search: Search, table: Integers, active: NDArray[np.int32], sparse: bool) -> int:
    counts = offset(table, 0)
    return look(search, counts, counts, as_bool(False), offset(active, 0), len(active), sparse)


@kernel
def _deal(search: Search, deck: Deck, seed: int, dealt: int) -> int:
    forget_cuts(search)
    return deal(deck, seed, dealt, search.rules.max_features)


@kernel
def child_seed(seed: int, branch: int) -> int:
    return mix(seed, branch)


@kernel
def _ask(search: Search, request: Request) -> None:
    ask(search, request, as_int(0), search.bins.n_columns)


@kernel
def _set_shifts(request: Request, bits: Integers) -> None:
    for r in range(request.size):
        if request.part_at[r] != FETCH:
            request.shift[r] = shift_for(request.low[r], request.high[r], bits[r])


@kernel
def _learn(
    search: Search, request: Request, found: Found, bench: Workbench, low: Integers, high: Integers, counts: Integers
) -> None:
    intervals = search.n_open
    scan_items(search, as_int(0), intervals, request, found, bench)
    for i in range(intervals):
        r = search.open_range[i]
        if r >= 0 and request.part_at[r] != FETCH:
            size, parts = 0, (request.high[r] >> request.shift[r]) - (request.low[r] >> request.shift[r]) + 1
            for part in range(request.part_at[r], request.part_at[r] + parts):
                if not request.extremes:
                    first = (request.low[r] >> request.shift[r]) + part - request.part_at[r] << request.shift[r]
                    low[part], high[part] = (
                        max(first, request.low[r]),
                        min(first + ((1 << request.shift[r]) - 1), request.high[r]),
                    )
                search.groups[size] = part
                size += bin_weight(search, offset(counts, 0), part) > 0
            resume(search, i)
            scan(search, offset(counts, 0), size, offset(low, 0), offset(high, 0), request.bin[r])


@kernel
def _choose(search: Search) -> int:
    return choose(search)


@kernel
def _spell_out(search: Search, cut: int, table: Integers, split: Split) -> int:
    counts = offset(table, 0)
    return spell_out(search, cut, counts, counts, as_bool(False), split)
