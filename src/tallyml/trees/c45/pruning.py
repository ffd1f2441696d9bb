"""Error-based pruning, for rows in any number of blocks.

Without raising, the counts are enough. With it, subtrees whose rows fit a task are pruned there
(`raising.py`). The nodes above them are then decided a level at a time from the bottom: their rows are sent
down each one's largest branch, by passes at first and then again in tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallyml.base.intrinsics import offset
from tallyml.base.jit import kernel
from tallyml.trees.bins import NUMERIC, inexact_columns
from tallyml.trees.c45.errors import CUT, RAISE, Pessimism, estimate, largest_branch, verdict
from tallyml.trees.c45.raising import Subtrees
from tallyml.trees.growth.binned import Binned, rows_that_fit
from tallyml.trees.growth.draft import LEAF, TEST_FIELDS, Draft, graft, leaves, subtrees_of
from tallyml.trees.growth.grow import packed
from tallyml.trees.growth.passes import tally_ranges
from tallyml.trees.growth.placement import Placement, Route, Step, TreeBlock, in_batches, merged
from tallyml.trees.members import ALL_BRANCHES, Split

Integers = NDArray[np.int64]


def pruned_by_counts(draft: Draft, pessimism: Pessimism) -> Draft:
    """`draft` must be in breadth-first order."""
    _prune_by_counts(
        pessimism, draft.column, draft.first_child, draft.n_children, draft.counts, np.empty(len(draft.column))
    )
    return draft


@kernel
def _prune_by_counts(
    pessimism: Pessimism,
    column: NDArray[np.int32],
    first: NDArray[np.int32],
    sizes: NDArray[np.int32],
    counts: Integers,
    errors: NDArray[np.float64],
) -> None:
    for node in range(len(column) - 1, -1, -1):
        errors[node], as_it_is = estimate(pessimism, offset(counts[node], 0)), 0.0
        for child in range(first[node], first[node] + sizes[node]):
            as_it_is += errors[child]
        if column[node] == LEAF or verdict(errors[node], as_it_is, np.inf) == CUT:
            column[node] = LEAF
        else:
            errors[node] = as_it_is


def pruned_with_raising(data: Binned, draft: Draft, pessimism: Pessimism, sharing: bool) -> Draft:
    if not data.blocks.resident or data.job.rows > (data.job.tuning.task_rows or data.job.rows):
        return Raiser(data, draft, pessimism, sharing).pruned()
    members = Placement(merged(list(data.blocks.stream("Pruning"))), data.bins, pessimism.n_classes).members
    subtrees = Subtrees(draft, members, pessimism, sharing)
    subtrees.prune(0, 0, len(members.row))
    return subtrees.draft


@dataclass
class Visit:
    """The rows at a node of the route, sent down a node of the tree."""

    at: int
    node: int
    rows: int
    counts: Integers
    children: list[Visit] = field(default_factory=list)
    errors: float = 0.0


class Raiser:
    def __init__(self, data: Binned, draft: Draft, pessimism: Pessimism, sharing: bool) -> None:
        self.data, self.draft, self.pessimism, self.sharing = data, draft, pessimism, sharing
        # Fresh wrappers, as a block's memory of where its rows are holds for one route only.
        self.blocks = data.blocks.map(replace)
        self.task_rows = rows_that_fit(data.blocks.engine, data.job)

    def pruned(self) -> Draft:
        root = Visit(0, 0, self.data.job.rows, self.draft.counts[0])
        self._prune(Route(self.data.bins, self.pessimism.n_classes, 1, ()), [root])
        return self.draft

    def _prune(self, route: Route, visits: list[Visit]) -> None:
        for above, level in reversed(self._send(route, visits, pruning=True)):
            trials = [replace(visit, node=self._largest(visit), children=[]) for visit in level]
            kept = self.draft
            self._send(above, trials, pruning=False)
            self.draft, raised = kept, []
            for visit, trial in zip(level, trials, strict=True):
                as_leaf, visit.errors = (
                    _estimate(self.pessimism, visit.counts),
                    sum(child.errors for child in visit.children),
                )
                decided = _verdict(as_leaf, visit.errors, trial.errors)
                if decided == CUT:
                    kept.column[visit.node], visit.errors = LEAF, as_leaf
                elif decided == RAISE:
                    for name in TEST_FIELDS:
                        getattr(kept, name)[visit.node] = getattr(kept, name)[trial.node]
                    visit.children = []
                    raised.append(visit)
            if raised:
                self._prune(above, raised)

    def _largest(self, visit: Visit) -> int:
        return visit.children[_largest(self.pessimism, np.array([child.counts for child in visit.children]))].node

    def _send(self, route: Route, visits: list[Visit], pruning: bool) -> list[tuple[Route, list[Visit]]]:
        """Send rows down, to a new `draft`. Returns the levels that were too large for tasks, each with its route."""
        levels = []
        small: list[Visit] = []
        self.draft = graft(self.draft, [])
        while visits:
            large: list[Visit] = []
            for visit in visits:
                self.draft.counts[visit.node] = visit.counts
                if self.draft.column[visit.node] == LEAF or not visit.rows:
                    visit.errors = _estimate(self.pessimism, visit.counts)
                else:
                    (large if visit.rows > self.task_rows else small).append(visit)
            if large:
                levels.append((route, large))
                route = self._step(route, large)
            visits = [child for visit in large for child in visit.children]
        for own, batch in self._batches(route, small):
            self._finish(own, small[batch], pruning)
        for _, level in reversed(levels):
            for visit in level:
                visit.errors = sum(child.errors for child in visit.children)
        return levels

    def _step(self, route: Route, visits: list[Visit]) -> Route:
        """Take the route one level further, with a branch for each value that comes."""
        splits = [self._by_value(visit.node) for visit in visits]
        found = self._tallied(route, visits, splits)
        steps, size = list(route.steps), route.n_nodes
        for visit, split, table in zip(visits, splits, found, strict=True):
            split.weight = table[:, :-1].sum(axis=1)
            children = self._children(visit.node, split)
            if not split.weight.any():
                split.weight[list(children)] = 1
            visit.children = [Visit(size + b, node, table[b, -1], table[b, :-1]) for b, node in children.items()]
            steps.append(Step(visit.at, size, split))
            size += split.n_branches
        route = Route(route.bins, route.n_classes, size, steps)
        if self.sharing:  # Only now that the shares are known can the children be counted.
            for visit in visits:
                shared = visit.rows - sum(child.rows for child in visit.children)
                for child in visit.children:
                    child.rows += shared
            below = [child for visit in visits for child in visit.children]
            for child, [row] in zip(below, self._tallied(route, below, [None] * len(below)), strict=True):
                child.rows, child.counts = row[-1], row[:-1]
        return route

    def _batches(self, route: Route, visits: list[Visit]) -> Iterator[tuple[Route, slice]]:
        """Shared rows multiply, so a pass serves only as many visits as have twice the input's rows."""
        for batch in in_batches([visit.rows for visit in visits], 2 * self.data.job.rows):
            yield (
                Route(route.bins, route.n_classes, route.n_nodes, route.steps, [visit.at for visit in visits[batch]]),
                batch,
            )

    def _tallied(self, route: Route, visits: list[Visit], splits: Sequence[Split | None]) -> list[Integers]:
        """For each visit, the class counts and the rows of each branch of its split, or of itself."""
        tables = []
        for own, batch in self._batches(route, visits):
            tests = [(visit.at, split) for visit, split in zip(visits[batch], splits[batch], strict=True)]
            tables += self.blocks.reduce(partial(_tally_branches, own, tests), _added, "Pruning") or []
        return tables

    def _by_value(self, node: int) -> Split:
        """A node's test, with a branch for every category, and one for gaps unless they are shared."""
        bins, column = self.data.bins, self.draft.column[node]
        values = 2 if bins.kind[column] == NUMERIC else bins.start[column + 1] - bins.start[column] - 1
        shared = self.draft.gap_branch[node] == ALL_BRANCHES
        split = Split(column=column, fence=self.draft.below[node], branch_of=np.arange(values))
        split.n_branches, split.gap_branch = (values, ALL_BRANCHES) if shared else (values + 1, values)
        return split

    def _children(self, node: int, split: Split) -> dict[int, int]:
        """A node's child for each branch of `split`. Branches that got rows and have none get a new leaf."""
        draft = self.draft
        first, gap, size = int(draft.first_child[node]), int(draft.gap_branch[node]), int(draft.n_children[node])
        codes = draft.route_code[draft.first_route[node] :][: draft.n_routes[node]].tolist()
        own = (codes or list(range(size - (gap >= 0)))) + [split.gap_branch] * (gap >= 0)
        branches = sorted({*own, *np.flatnonzero(split.weight).tolist()})
        if len(branches) > size:
            routes = [branch for branch in branches if branch != split.gap_branch] if codes else []
            more = leaves(len(branches), draft.counts.shape[1])
            more.route_code, more.route_branch = np.array(routes, np.int32), np.arange(len(routes), dtype=np.int32)
            self.draft = grown = graft(draft, [(np.zeros(0, np.int64), more)])
            for name in TEST_FIELDS:
                getattr(grown, name)[len(draft.column) + np.searchsorted(branches, own)] = getattr(draft, name)[
                    first : first + size
                ]
            first = len(draft.column)
            grown.first_child[node], grown.n_children[node] = first, len(branches)
            grown.first_route[node], grown.n_routes[node] = len(draft.route_code), len(routes)
            grown.gap_branch[node] = len(branches) - 1 if split.gap_branch in branches else gap
        return {branch: first + index for index, branch in enumerate(branches)}

    def _finish(self, route: Route, visits: list[Visit], pruning: bool) -> None:
        sizes = np.array([visit.rows for visit in visits])
        groups = packed(np.arange(len(visits)), sizes, self.task_rows, self.blocks.engine.workers)
        at, nodes = np.array([visit.at for visit in visits]), np.array([visit.node for visit in visits])
        drafts = [subtrees_of(self.draft, nodes[group]) for group in groups]
        task = _Task(route, [at[group] for group in groups], drafts, self.pessimism, self.sharing, pruning)
        results = list(self.blocks.regroup(task.split, task.finish, "Pruning"))
        for key, errors, _ in results:
            for index, error in zip(groups[key], errors, strict=True):
                visits[index].errors = error
        self.draft = graft(self.draft, [(nodes[groups[key]], draft) for key, _, draft in results if draft])


@dataclass
class _Task:
    route: Route
    groups: list[Integers]
    drafts: list[Draft]
    pessimism: Pessimism
    sharing: bool
    pruning: bool

    def split(self, rows: TreeBlock) -> Iterator[tuple[int, TreeBlock]]:
        needed = inexact_columns(self.route.bins)
        for key, picked in self.route.place(rows).pick_groups(self.groups):
            yield key, picked.copy(True, needed)

    def finish(self, key: int, pieces: list[TreeBlock]) -> tuple[int, list[float], Draft | None]:
        placed, roots = Placement(merged(pieces), self.route.bins, self.route.n_classes), range(len(self.groups[key]))
        subtrees = Subtrees(self.drafts[key], placed.members, self.pessimism, self.sharing)
        work = subtrees.prune if self.pruning else subtrees.try_out
        errors = [work(root, placed.start[root], placed.stop[root]) for root in roots]
        return key, errors, subtrees_of(subtrees.draft, np.array(roots)) if self.pruning else None


def _tally_branches(route: Route, tests: list[tuple[int, Split | None]], rows: TreeBlock) -> list[Integers]:
    placed, tables = route.place(rows), []
    for node, split in tests:
        edge = (
            np.array([placed.start[node], placed.stop[node]]) if split is None else placed.partition(node, split)[:-1]
        )
        tables.append(np.zeros((len(edge) - 1, route.n_classes + 1), np.int64))
        tally_ranges(placed.members, edge[:-1], edge[1:], tables[-1])
    return tables


def _added(tables: list[Integers], others: list[Integers]) -> list[Integers]:
    return [table + other for table, other in zip(tables, others, strict=True)]


@kernel
def _estimate(pessimism: Pessimism, counts: Integers) -> float:
    return estimate(pessimism, offset(counts, 0))


@kernel
def _verdict(as_leaf: float, as_it_is: float, as_largest_branch: float) -> int:
    return verdict(as_leaf, as_it_is, as_largest_branch)


@kernel
def _largest(pessimism: Pessimism, counts: Integers) -> int:
    return largest_branch(pessimism, offset(counts, 0), len(counts))
