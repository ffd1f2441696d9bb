"""Growing the top of a tree level by level, with passes over all blocks, until every open node fits a task.

Each level takes a counting pass, and usually one more to look inside the bins that could hold a better
threshold. A counting pass also tells the size of each new node, which decides whether it is a leaf,
*small* (left for a task), or *large* (grown further here).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.engines.base import Blocks
from tallyml.trees.bins import Bins
from tallyml.trees.growth import lookahead
from tallyml.trees.growth.deferral import Deferral
from tallyml.trees.growth.draft import Draft
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.passes import Census, CountPass, OpenPass, Wanted
from tallyml.trees.growth.placement import Route, RowsOf, TreeBlock
from tallyml.trees.growth.question import Question, are_to_split
from tallyml.trees.growth.remaining import Remaining
from tallyml.trees.growth.top import Top
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.rules import GAP_BRANCH, rules_of
from tallyml.trees.search.state import new_search

Integers = NDArray[np.int64]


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
        self.bins, self.job, self.task_rows = bins, job, task_rows
        self.rules = rules_of(job.policy, job.rows)
        self.top, self.remaining, self.deferral = Top(job), Remaining(blocks, job), Deferral(job.rows)
        self.small: list[int] = []
        self._counted = 0
        self._every_column = np.arange(bins.n_columns, dtype=np.int32)
        self._judge = new_search(self.rules, bins)
        engine = blocks.engine
        self._memory = min(engine.task_memory, engine.memory // 4) // 2
        self._most_tables = max(1, self._memory // (8 * len(bins.upper) * job.policy.n_classes))

    @property
    def blocks(self) -> Blocks[TreeBlock]:
        return self.remaining.blocks

    @property
    def nodes(self) -> NDArray[Any]:
        return self.top.nodes

    def route_to(self, nodes: Iterable[int], bare: Sequence[int] = ()) -> Route:
        return Route(self.bins, self.rules.n_classes, len(self.nodes), self.top.steps, list(nodes), bare)

    def grow(self) -> Draft:
        """The top of the tree. Its leaves that are `small` or deferred have yet to be grown."""
        waiting = [Open(node, self._every_column) for node in self._seeming_large(range(len(self.nodes)))]
        while waiting or self._counted < len(self.nodes):
            waiting = self._count(waiting)
            if waiting:
                self._drop_finished_rows(waiting)
            while ready := [node for node in waiting if node.table is not None]:
                waiting = [node for node in waiting if node.table is None] + self._split(ready)
        return self.top.draft()

    def _count(self, waiting: list[Open]) -> list[Open]:
        """A counting pass, for as many waiting nodes as there is memory for. Returns those that are large."""
        batch = waiting[: self._most_tables]
        wanted, slot_of = self._tables_wanted(batch)
        ahead = [(node.node, node.active) for node in batch if self._looks_ahead(node)]
        lookaheads = lookahead.planned(self.bins, ahead, self._most_tables - len(wanted))
        route = self.route_to(
            [*range(self._counted, len(self.nodes)), *(node for own in wanted for node in own.nodes), *slot_of],
            self.deferral.children,
        )
        sparse = self.job.tuning.sparse_counts
        count = CountPass(route, self._counted, len(self.top.neighbours), wanted, lookaheads, sparse)
        census = self.blocks.fold(count.start, count.add, Census.merge, self._activity)
        self.remaining.release(keep=1)
        self.top.neighbours += zip(census.below.tolist(), census.above.tolist(), strict=True)
        tables = census.tables.array
        for node in batch:
            node.table = tables[slot_of[node.node]]
        for node in batch:
            if node.inheritance:
                parent, family = node.inheritance
                node.table = parent - sum(tables[slot_of[other]] for other in slot_of if other in family)
        for node in waiting:
            node.inheritance = None

        by_id, new = {node.node: node for node in waiting}, len(self.nodes) - self._counted
        counted = lookahead.children(lookaheads, census.classes[new:], tables[len(batch) :])
        for own, children in zip(lookaheads, counted, strict=True):
            by_id[own.node].ahead[own.split.column] = children
        fresh = np.flatnonzero(~self.nodes["counted"][self._counted :]) + self._counted
        self.top.count(fresh, census.classes[fresh - self._counted])
        for index in self._classify(fresh[~np.isin(fresh, self.deferral.children)]):
            by_id.setdefault(index, Open(index, self._every_column))
        self.deferral.settle(self.nodes["rows"], self._counted)
        self._counted = len(self.nodes)
        return [node for index, node in by_id.items() if self.nodes["large"][index]]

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

    def _classify(self, counted: Integers) -> list[int]:
        """Note which of these nodes are small, and return those that are large."""
        facts = self.nodes[counted]
        to_split = are_to_split(self._judge, facts["counts"], facts["rows"], facts["depth"])
        self.nodes["large"][counted] = large = to_split & (facts["rows"] > self.task_rows)
        self.small += counted[to_split & ~large].tolist()
        return counted[large].tolist()  # type: ignore[no-any-return]

    def _seeming_large(self, nodes: range) -> list[int]:
        return [nodes[at] for at in np.flatnonzero(self.nodes["rows"][nodes.start : nodes.stop] > self.task_rows)]

    def _looks_ahead(self, node: Open) -> bool:
        forced, narrow = self.job.tuning.two_levels, len(node.active) <= lookahead.NARROW_TABLE
        pays = narrow and not self.blocks.resident and bool(self.nodes["rows"][node.node] > 2 * self.task_rows)
        return self.rules.gaps == GAP_BRANCH and (pays if forced is None else forced)

    def _split(self, ready: list[Open]) -> list[Open]:
        """Find the split of each node that has its table. Returns the children that seem large."""
        questions = []
        for node in ready:
            facts = self.nodes[node.node]
            assert node.table is not None
            questions.append(Question(self.rules, self.bins, node.node, facts["counts"], facts["rows"], facts["depth"]))
            questions[-1].start(node.table, node.active, self.job.sparse, facts["seed"])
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
        facts, family = self.nodes[parent.node], self.top.split(parent.node, split, routes)
        shares = split.gap_branch == ALL_BRANCHES and split.weight[: split.n_branches].sum() < question.search.weight
        if shares and self.deferral.defers(int(facts["rows"]), family):
            return []
        if split.column in parent.ahead:
            counts, tables = parent.ahead[split.column]
            self.top.count(counted := np.array(family), counts)
            return [
                Open(child, question.active, table=tables[child - family.start]) for child in self._classify(counted)
            ]
        if facts["depth"] + 1 >= self.rules.max_depth:
            return []
        children = [Open(child, question.active) for child in self._seeming_large(family)]
        for child in children:
            if 2 * self.nodes["rows"][child.node] >= facts["rows"] and self.job.tuning.subtraction:
                child.inheritance = (question.table, family)
                break
        return children

    def _drop_finished_rows(self, waiting: list[Open]) -> None:
        live = np.array([node.node for node in waiting] + self.small)
        rows = int(self.nodes["rows"][live].sum())
        if self.remaining.worth_dropping(rows) and not self.deferral.children:
            self.remaining.keep_only(RowsOf(self.route_to(live), live, live, len(self.top.steps)), rows)

    @property
    def _activity(self) -> str:
        return f"Growing level {self.nodes['depth'][-1] + 1}"
