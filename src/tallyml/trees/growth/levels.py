"""Growing the top of a tree level by level, with passes over all blocks, until every open node fits a task.

Each level takes a counting pass, and usually one more to look inside the bins that could hold a better
threshold. A counting pass also tells the size of each new node, which decides whether it is a leaf,
*small* (left for a task), or *large* (grown further here).

Shared rows multiply at each split. Where they could pass a bound, the children are *deferred*: left for
later jobs, a few at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tallyml.engines.base import Blocks
from tallyml.trees.bins import CATEGORICAL, Bins
from tallyml.trees.growth.draft import Draft, check_size, leaves
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.passes import Census, CountPass, Lookahead, OpenPass, Wanted
from tallyml.trees.growth.placement import MOST_COPIES, Route, RowsOf, Step, TreeBlock
from tallyml.trees.growth.question import Question, child_seed, is_to_split
from tallyml.trees.members import ALL_BRANCHES, Split
from tallyml.trees.rules import GAP_BRANCH, rules_of
from tallyml.trees.search.state import new_search

Integers = NDArray[np.int64]
NARROW_TABLE = 8
"""Up to so many columns, a pass's fixed cost outweighs counting once more under each of them."""


@dataclass
class Node:
    depth: int
    seed: int
    rows: int = 0
    """A guess until `counts` are known."""
    counts: Integers | None = None
    large: bool = False


@dataclass
class Open:
    """A node that is known or thought to be large."""

    node: int
    active: NDArray[np.int32]
    inheritance: tuple[Integers, range] | None = None
    """Its parent's table and children, if its own table is to be had by subtraction."""
    table: Integers | None = None
    ahead: dict[int, tuple[Integers, Integers]] = field(default_factory=dict)
    """By column: the class counts and the tables of the children that a split on it would have."""


class Levels:
    def __init__(self, blocks: Blocks[TreeBlock], bins: Bins, job: Job, task_rows: int) -> None:
        self.blocks, self.bins, self.job, self.task_rows = blocks, bins, job, task_rows
        self._given = blocks
        self.rules = rules_of(job.policy, job.rows)
        self.nodes = [
            Node(*root) for root in zip(job.depths.tolist(), job.seeds.tolist(), job.sizes.tolist(), strict=True)
        ]
        self.steps: list[Step] = []
        self.small: list[int] = []
        self.deferred: dict[int, tuple[Node, range]] = {}
        """By child: its parent, and all its parent's children."""
        self._copied_rows = self._may_copy = 0
        self._routes: list[NDArray[np.int32]] = []
        self._neighbours: list[tuple[int, int]] = []
        self._counted = 0
        self._stored_rows = job.rows
        self._stale: list[Blocks[TreeBlock]] = []
        self._every_column = np.arange(bins.n_columns, dtype=np.int32)
        self._judge = new_search(self.rules, bins)
        engine = blocks.engine
        self._memory = min(engine.task_memory, engine.memory // 4) // 2
        self._most_tables = max(1, self._memory // (8 * len(bins.upper) * job.policy.n_classes))

    def route_to(self, nodes: Iterable[int], bare: Sequence[int] = ()) -> Route:
        return Route(self.bins, self.rules.n_classes, len(self.nodes), self.steps, list(nodes), bare)

    def grow(self) -> Draft:
        """The top of the tree. Its leaves that are `small` or `deferred` have yet to be grown."""
        waiting = [Open(i, self._every_column) for i, node in enumerate(self.nodes) if node.rows > self.task_rows]
        while waiting or self._counted < len(self.nodes):
            waiting = self._count(waiting)
            if waiting:
                self._drop_finished_rows(waiting)
            while ready := [node for node in waiting if node.table is not None]:
                waiting = [node for node in waiting if node.table is None] + self._split(ready)
        return self._draft()

    def release(self) -> None:
        """Drop the blocks that were made here."""
        if self.blocks is not self._given:
            self.blocks.release()

    def _count(self, waiting: list[Open]) -> list[Open]:
        """A counting pass, for as many waiting nodes as there is memory for. Returns those that are large."""
        batch = waiting[: self._most_tables]
        wanted, slot_of = self._tables_wanted(batch)
        lookaheads = self._lookaheads(batch, self._most_tables - len(wanted))
        route = self.route_to(
            [*range(self._counted, len(self.nodes)), *(node for own in wanted for node in own.nodes), *slot_of],
            list(self.deferred),
        )
        sparse = self.job.tuning.sparse_counts
        count = CountPass(route, self._counted, len(self._neighbours), wanted, lookaheads, sparse)
        census = self.blocks.fold(count.start, count.add, Census.merge, self._activity)
        while self._stale:
            self._stale.pop().release()
        self._neighbours += zip(census.below.tolist(), census.above.tolist(), strict=True)
        tables = census.tables.array
        for node in batch:
            node.table = tables[slot_of[node.node]]
        for node in batch:
            if node.inheritance:
                parent, family = node.inheritance
                node.table = parent - sum(tables[slot_of[other]] for other in slot_of if other in family)
        self._keep_lookaheads(batch, lookaheads, census)
        for node in waiting:
            node.inheritance = None

        by_id = {node.node: node for node in waiting}
        for index, row in enumerate(census.classes[: len(self.nodes) - self._counted], self._counted):
            if index in self.deferred:
                self.nodes[index].counts, self.nodes[index].rows = row[:-1], int(row[-1])
            elif self.nodes[index].counts is None and self._classify(index, row):
                by_id.setdefault(index, Open(index, self._every_column))
        self._count_shared_rows()
        self._counted = len(self.nodes)
        return [node for index, node in by_id.items() if self.nodes[index].large]

    def _count_shared_rows(self) -> None:
        """Deferred nodes were counted without the rows that they share. The others' rows were copied."""
        shared: dict[range, int] = {}
        for index in range(self._counted, len(self.nodes)):
            if index in self.deferred:
                parent, family = self.deferred[index]
                if family not in shared:
                    shared[family] = parent.rows - sum(self.nodes[child].rows for child in family)
                self.nodes[index].rows += shared[family]
            elif self._may_copy:
                self._copied_rows += self.nodes[index].rows
        self._may_copy = 0

    def _tables_wanted(self, batch: list[Open]) -> tuple[list[Wanted], dict[int, int]]:
        """A table for each node. An heir's is that of its siblings that have none of their own."""
        slot_of = {node.node: slot for slot, node in enumerate(batch)}
        wanted = []
        for node in batch:
            counted = (
                [other for other in node.inheritance[1] if other not in slot_of] if node.inheritance else [node.node]
            )
            wanted.append(Wanted(np.array(counted, np.int64), node.active))
        return wanted, slot_of

    def _classify(self, index: int, counts_and_rows: Integers) -> bool:
        node = self.nodes[index]
        node.counts, node.rows = counts_and_rows[:-1], int(counts_and_rows[-1])
        if is_to_split(self._judge, node.counts, node.rows, node.depth):
            node.large = node.rows > self.task_rows
            if not node.large:
                self.small.append(index)
        return node.large

    def _lookaheads(self, batch: list[Open], room: int) -> list[Lookahead]:
        """Two levels in one pass: count the children that each categorical column would give."""
        lookaheads, forced = [], self.job.tuning.two_levels
        if self.rules.gaps != GAP_BRANCH or forced is False:
            return []
        for node in batch:
            pays = (
                not self.blocks.resident
                and len(node.active) <= NARROW_TABLE
                and self.nodes[node.node].rows > 2 * self.task_rows
            )
            for column in node.active[self.bins.kind[node.active] == CATEGORICAL].tolist() if pays or forced else ():
                size = self.bins.start[column + 1] - self.bins.start[column]
                if size <= room:
                    split = Split(column=column, n_branches=size, gap_branch=size - 1, branch_of=np.arange(size))
                    lookaheads.append(Lookahead(node.node, split, node.active))
                    room -= size
        return lookaheads

    def _keep_lookaheads(self, batch: list[Open], lookaheads: list[Lookahead], census: Census) -> None:
        by_id = {node.node: node for node in batch}
        classes, tables = census.classes[len(self.nodes) - self._counted :], census.tables.array[len(batch) :]
        for node, split, _ in lookaheads:
            used = np.flatnonzero(classes[: split.n_branches, -1])
            by_id[node].ahead[split.column] = (classes[used], tables[used])
            classes, tables = classes[split.n_branches :], tables[split.n_branches :]

    def _split(self, ready: list[Open]) -> list[Open]:
        """Find the split of each node that has its table. Returns the children that seem large."""
        questions = []
        for node in ready:
            facts = self.nodes[node.node]
            assert facts.counts is not None
            assert node.table is not None
            questions.append(Question(self.rules, self.bins, node.node, facts.counts, facts.rows, facts.depth))
            questions[-1].start(node.table, node.active, self.job.sparse, facts.seed)
        self._answer(questions)
        return [
            child for node, question in zip(ready, questions, strict=True) for child in self._branch(node, question)
        ]

    def _answer(self, questions: list[Question]) -> None:
        # Fetching costs the steering process a sort, and counting finer parts costs a further pass.
        share = 16 if self.blocks.resident else 2
        while questions:
            asks, memory = [], self._memory // len(questions)
            for question in questions:
                fetch_rows = self.job.tuning.fetch_rows or question.search.rows // share + 4096
                if asked := question.next_request(fetch_rows, memory):
                    asks.append((question, asked))
            questions = [question for question, _ in asks]
            if asks:
                work = OpenPass(self.route_to(question.node for question in questions), [asked for _, asked in asks])
                answers = self.blocks.fold(work.start, work.add, work.merge, self._activity)
                for question, answer in zip(questions, answers, strict=True):
                    question.learn(answer)

    def _branch(self, parent: Open, question: Question) -> list[Open]:
        if not (decided := question.decide()):
            return []
        split, routes = decided
        facts, family = self.nodes[parent.node], range(len(self.nodes), len(self.nodes) + split.n_branches)
        self.steps.append(Step(parent.node, family.start, split))
        self._routes.append(routes)
        weights = split.weight[: split.n_branches]
        for branch, rows in enumerate((weights / weights.sum() * facts.rows).tolist()):
            seed = child_seed(facts.seed, branch) if self.rules.max_features else 0
            self.nodes.append(Node(facts.depth + 1, seed, int(rows)))
        check_size(len(self.nodes), self.job.most_nodes)
        if split.gap_branch == ALL_BRANCHES and weights.sum() < question.search.weight:
            at_worst = split.n_branches * facts.rows
            if self._copied_rows + self._may_copy + at_worst > (MOST_COPIES - 1) * self.job.rows:
                self.deferred |= dict.fromkeys(family, (facts, family))
                return []
            self._may_copy += at_worst
        if split.column in parent.ahead:
            counted = zip(family, *parent.ahead[split.column], strict=True)
            return [
                Open(child, question.active, table=table) for child, row, table in counted if self._classify(child, row)
            ]
        if facts.depth + 1 >= self.rules.max_depth:
            return []
        children = [Open(child, question.active) for child in family if self.nodes[child].rows > self.task_rows]
        for child in children:
            if 2 * self.nodes[child.node].rows >= facts.rows and self.job.tuning.subtraction:
                child.inheritance = (question.table, family)
                break
        return children

    def _drop_finished_rows(self, waiting: list[Open]) -> None:
        """Rewrite the blocks without the rows that have reached leaves, once those are most of them."""
        live = np.array([node.node for node in waiting] + self.small)
        rows = sum(self.nodes[node].rows for node in live)
        forced = self.job.tuning.drop_rows
        pays = not self.blocks.resident and 2 * rows < self._stored_rows
        if (pays if forced is None else forced) and not self.deferred:
            self._stale += [self.blocks] * (self.blocks is not self._given)
            self.blocks = self.blocks.map(RowsOf(self.route_to(live), live, live, len(self.steps))).cache()
            self._stored_rows = rows

    @property
    def _activity(self) -> str:
        return f"Growing level {self.nodes[-1].depth + 1}"

    def _draft(self) -> Draft:
        top, routes = leaves(len(self.nodes), self.rules.n_classes), 0
        top.counts = np.array([node.counts for node in self.nodes])
        codes, branches = [top.route_code], [top.route_branch]
        for (node, first, split), own, neighbours in zip(self.steps, self._routes, self._neighbours, strict=True):
            top.column[node], top.gap_branch[node] = split.column, split.gap_branch
            top.first_child[node], top.n_children[node] = first, split.n_branches
            top.below[node], top.above[node] = neighbours
            top.first_route[node], top.n_routes[node], routes = routes, len(own), routes + len(own)
            codes.append(own)
            branches.append(split.branch_of[own])
        top.route_code, top.route_branch = np.concatenate(codes), np.concatenate(branches)
        return top
