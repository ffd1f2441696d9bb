"""What tasks do to a block in a pass, and how their results merge: the thesis' map and reduce."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import as_bool, as_int, kernel
from tallyml.data.keys import HIGHEST, LOWEST
from tallyml.trees.growth.lookahead import Lookahead
from tallyml.trees.growth.placement import Route, TreeBlock
from tallyml.trees.members import Members, count, tally
from tallyml.trees.search.opening import Found, Request, new_found, sift

Integers = NDArray[np.int64]


class Counts:
    """An array of counts that travels as its non-zero cells where most are zero."""

    def __init__(self, shape: tuple[int, ...], sparse: bool | None, cells: Any = None, values: Any = None) -> None:
        self.array, self.sparse = np.zeros(shape, np.int64), sparse
        if values is not None:
            self.array.reshape(-1)[cells] = values

    def __reduce__(self) -> Any:
        flat = self.array.reshape(-1)
        sparse = 3 * np.count_nonzero(flat) < len(flat) if self.sparse is None else self.sparse
        cells = np.flatnonzero(flat) if sparse else slice(None)
        return Counts, (self.array.shape, self.sparse, cells, flat[cells])


class Wanted(NamedTuple):
    """One table of counts, of the rows of some nodes together."""

    nodes: Integers
    active: NDArray[np.int32]


@dataclass
class Census:
    classes: Integers
    """For each new node, then for each branch of each lookahead: its class counts, and last its rows."""
    below: Integers
    above: Integers
    """For each new step, the keys on either side of its fence."""
    tables: Counts
    """The wanted tables, then those of the lookaheads' branches."""

    def merge(self, other: Census) -> Census:
        self.classes += other.classes
        np.maximum(self.below, other.below, out=self.below)
        np.minimum(self.above, other.above, out=self.above)
        self.tables.array += other.tables.array
        return self


@dataclass
class CountPass:
    route: Route
    first_new_node: int
    first_new_step: int
    wanted: Sequence[Wanted]
    lookaheads: Sequence[Lookahead]
    sparse_counts: bool | None

    def start(self) -> Census:
        route, branches = self.route, sum(ahead.split.n_branches for ahead in self.lookaheads)
        classes = np.zeros((route.n_nodes - self.first_new_node + branches, route.n_classes + 1), np.int64)
        steps = len(route.steps) - self.first_new_step
        tables = Counts((len(self.wanted) + branches, len(route.bins.upper) * route.n_classes), self.sparse_counts)
        return Census(classes, np.full(steps, LOWEST), np.full(steps, HIGHEST), tables)

    def add(self, census: Census, rows: TreeBlock) -> Census:
        placed = self.route.place(rows)
        members, tables = placed.members, iter(census.tables.array)
        np.maximum(census.below, placed.neighbours[self.first_new_step :, 0], out=census.below)
        np.minimum(census.above, placed.neighbours[self.first_new_step :, 1], out=census.above)
        tally_ranges(members, placed.start[self.first_new_node :], placed.stop[self.first_new_node :], census.classes)
        for nodes, active in self.wanted:
            _count(members, placed.start[nodes], placed.stop[nodes], active, next(tables))
        at = self.route.n_nodes - self.first_new_node
        for node, split, active in self.lookaheads:
            edge = placed.partition(node, split)
            tally_ranges(members, edge[:-2], edge[1:-1], census.classes[at:])
            for branch in range(split.n_branches):
                _count(members, edge[branch : branch + 1], edge[branch + 1 : branch + 2], active, next(tables))
            at += split.n_branches
        return census


@kernel
def tally_ranges(members: Members, starts: Integers, stops: Integers, classes: Integers) -> None:
    for i in range(len(starts)):
        tally(members, starts[i], stops[i], offset(classes[i], 0), as_int(0))
        classes[i, -1] += stops[i] - starts[i]


@kernel
def _count(members: Members, starts: Integers, stops: Integers, active: NDArray[np.int32], table: Integers) -> None:
    counts = offset(table, 0)
    for i in range(len(starts)):
        count(
            members,
            starts[i],
            stops[i],
            offset(active, 0),
            len(active),
            counts,
            as_int(1),
            counts,
            as_bool(False),
        )


ITEM_FIELDS = ("range", "key", "label", "weight")


@dataclass
class Answer:
    """What a request found: the counts of finer parts, and lists of items."""

    parts: Integers
    extremes: int
    items: list[list[NDArray[Any]]] = field(default_factory=list)
    n_items: int = 0
    most_items: int = 0

    @property
    def overflowed(self) -> bool:
        """Weights only estimate rows, so a request may find more than there is room for."""
        return self.n_items > self.most_items

    def take(self, items: list[list[NDArray[Any]]], n_items: int) -> None:
        self.n_items += n_items
        self.items = [] if self.overflowed else self.items + items

    def merge(self, other: Answer) -> Answer:
        if self.extremes:
            np.minimum(self.parts[:, 0], other.parts[:, 0], out=self.parts[:, 0])
            np.maximum(self.parts[:, 1], other.parts[:, 1], out=self.parts[:, 1])
        self.parts[:, self.extremes :] += other.parts[:, self.extremes :]
        self.take(other.items, other.n_items)
        return self


class Asked(NamedTuple):
    node: int
    request: Request
    n_parts: int
    most_items: int


@dataclass
class OpenPass:
    route: Route
    asked: Sequence[Asked]

    def start(self) -> list[Answer]:
        answers = []
        for _, request, n_parts, most_items in self.asked:
            parts = np.zeros((n_parts, request.extremes + self.route.n_classes), np.int64)
            parts[:, : request.extremes] = [HIGHEST, LOWEST][: request.extremes]
            answers.append(Answer(parts, request.extremes, most_items=most_items))
        return answers

    def add(self, answers: list[Answer], rows: TreeBlock) -> list[Answer]:
        placed = self.route.place(rows)
        found = new_found(max(asked.most_items for asked in self.asked))
        for asked, answer in zip(self.asked, answers, strict=True):
            found.size, found.parts = 0, answer.parts
            _sift(placed.members, placed.start[asked.node], placed.stop[asked.node], asked.request, found)
            if size := found.size:
                answer.take([[getattr(found, name)[:size].copy() for name in ITEM_FIELDS]], size)
        return answers

    @staticmethod
    def merge(answers: list[Answer], others: list[Answer]) -> list[Answer]:
        return [answer.merge(other) for answer, other in zip(answers, others, strict=True)]


@kernel
def _sift(members: Members, start: int, stop: int, request: Request, found: Found) -> None:
    sift(members, start, stop, request, found)
