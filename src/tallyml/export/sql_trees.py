"""A tree in SQL: one CASE that finds the rule, and for C4.5 one sum a class that shares rows among branches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyml.data.vocabulary import spell
from tallyml.export.branches import Branch, branches, spell_threshold
from tallyml.export.sql_dialects import remark
from tallyml.export.sql_inputs import Inputs
from tallyml.export.sql_query import CASE_DEPTH, Term, case, combined
from tallyml.trees.blending import adding_order
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.model import TreeModel

LONGEST_LOOKUP = 64
GUARDED_LEVELS = 4
"""Where room is short, only these levels of a sum skip the branches that a row does not take."""


class Split(NamedTuple):
    """Conditions that exclude each other, and of which every row meets one."""

    arms: list[tuple[str, int]]
    """Each with its child, or with the node itself for the rows that stop there."""
    shared: str
    """For the rows that go down all branches, if any do."""


class TreeTerms:
    def __init__(self, model: TreeModel, inputs: Inputs) -> None:
        self.model, self.tree, self.inputs = model, model.tree, inputs
        self.query, self.dialect = inputs.query, inputs.dialect
        self.splits = {node: self._split(node) for node in np.flatnonzero(self.tree.n_children).tolist()}

    def _split(self, node: int) -> Split:
        found, gap = branches(self.model, node), self.tree.gap_branch[node]
        column = found[0].column
        x, unseen = self.inputs.names[column.name], self.inputs.unseen.get(column.name)
        arms = [(self._test(x, branch), branch.child) for branch in found]
        shared, stops = f"{x} IS NULL" * (int(gap) == ALL_BRANCHES), [f"{x} IS NULL"] * (int(gap) == NO_BRANCH)
        routed = [name for branch in found for name in branch.categories]
        if unseen and shared:
            shared, routed = f"{shared} OR {x} = {self.dialect.string(unseen)}", [*routed, unseen]
        if routed and len(routed) < len(column.categories) + bool(unseen):
            others = self.dialect.strings(routed)
            stops.append(f"{x} IS NOT NULL" if others == "NULL" else f"{x} NOT IN ({others})")
        return Split(arms + [(" OR ".join(stops), node)] * bool(stops), shared)

    def _test(self, x: str, branch: Branch) -> str:
        threshold, tests = branch.threshold, [f"{x} IS NULL"] * branch.gaps
        if branch.operator == "in":
            names = self.dialect.strings(branch.categories)
            tests.insert(0, f"{x} = {names}" if len(branch.categories) == 1 else f"{x} IN ({names})")
        elif branch.operator == "present":
            tests.insert(0, f"{x} IS NOT NULL")
        elif isinstance(threshold, np.datetime64):
            tests.insert(0, f"{x} {branch.operator} {threshold.astype(np.int64)} /* {spell_threshold(threshold)} */")
        elif branch.operator:
            number = str(threshold) if isinstance(threshold, int) else self.dialect.number(threshold)
            tests.insert(0, f"{x} {branch.operator} {number.removesuffix('::float8')}")
        return " OR ".join(tests) or "FALSE"

    def rule(self, name: str, classes: Sequence[int] | None = None) -> Term:
        """A column of rule numbers. Each has its class as a comment, if `classes` are given."""
        numbers, step = self.tree.rule_numbers.tolist(), self.inputs.step
        labels = [f"  -- {remark(spell(label))}" for label in self.model.schema.classes]
        plain = self.dialect.room - 3 * CASE_DEPTH
        # For each node whose parent is yet to come: the lines of its CASE, last first, and what they read and take.
        pending: dict[int, tuple[list[str], Term]] = {}
        for node, (arms, shared) in reversed(self.splits.items()):
            inner = [child for _, child in arms if child in pending]
            deepest = max(inner, key=lambda child: pending[child][1].depth, default=None)
            lines, parts = list[str](), [Term("", step, CASE_DEPTH)]
            if deepest is not None and pending[deepest][1].depth >= plain:
                # The deepest branch goes on as further WHENs, so that nesting grows with the log of the size.
                lines, rest = pending.pop(deepest)
                arms, parts = [arm for arm in arms if arm[1] != deepest], [rest]
            # Rows that stop come first, so that ELSE is left to a branch.
            ordered = sorted(arms, key=lambda arm: arm[1] != node)
            for test, child in reversed(ordered):
                if child in pending:
                    own, term = pending.pop(child)
                    parts.append(self.query.shallow(term._replace(sql=case(reversed(own))), CASE_DEPTH))
                    value = parts[-1].sql
                    parts[-1] = Term("", parts[-1].step, parts[-1].depth + CASE_DEPTH)
                else:
                    value = str(numbers[child]) + ("" if classes is None else labels[classes[child]])
                lines.append(f"WHEN {test} THEN {value}" if lines else f"ELSE {value}")
            if shared:
                lines.append(f"WHEN {shared} THEN {numbers[node]}  -- shared among the branches")
            pending[node] = lines, combined("", parts)
        lines, term = pending.get(0, ([], Term("", step)))
        return self.query.column(name, term._replace(sql=case(reversed(lines)) if lines else "1"))

    @cached_property
    def _ends(self) -> list[int]:
        """The nodes at which a row can stop, by rule."""
        passed = {node for node, split in self.splits.items() if split.arms[-1][1] != node}
        return [node for node in np.argsort(self.tree.rule_numbers).tolist() if node not in passed]

    def lookup(self, rule: Term, values: Sequence[str]) -> Term:
        """The value of each rule's node. A long list is searched by halves."""
        numbers = self.tree.rule_numbers.tolist()

        def among(nodes: list[int]) -> Term:
            [(usual, count)] = Counter(values[node] for node in nodes).most_common(1)
            if len(nodes) - count <= LONGEST_LOOKUP:
                lines = [f"WHEN {numbers[node]} THEN {values[node]}" for node in nodes if values[node] != usual]
                return Term(case([*lines, f"ELSE {usual}"], rule.sql) if lines else usual, rule.step, CASE_DEPTH)
            size = math.ceil(len(nodes) / min(16, math.ceil(len(nodes) / LONGEST_LOOKUP)))
            groups = [nodes[first : first + size] for first in range(0, len(nodes), size)]
            parts = [among(group) for group in groups]
            lines = [f"WHEN {rule.sql} <= {numbers[g[-1]]} THEN {p.sql}" for g, p in zip(groups, parts, strict=True)]
            return combined(case(lines), parts, CASE_DEPTH)

        return among(self._ends)

    def blended(self, label: int) -> Term:
        """A class's probability where rows may be shared, added up in the order of `trees/blending.py`."""
        number, step, tree = self.dialect.number, self.inputs.step, self.tree
        answers, shares = self.model.node_probabilities[:, label].tolist(), self.model.shares.tolist()
        order, zero, pending = adding_order(tree).tolist(), number(0.0), dict[int, Term]()
        roomy = self.dialect.name != "sqlite" or len(tree.levels) <= 2 * GUARDED_LEVELS - 1
        guarded = len(tree) if roomy else tree.levels[GUARDED_LEVELS].start
        for node, (arms, shared) in reversed(self.splits.items()):
            tests, leaves, terms = {child: test for test, child in arms}, 0.0, []
            lines = [f"WHEN {test} THEN {number(answers[child])}" for test, child in arms if child not in pending]
            for child in (order[place] for place in tree.children(node)):
                if child not in pending:
                    leaves += shares[child] * answers[child]
                    continue
                weight = f"WHEN {shared} THEN {number(shares[child])} " * bool(shared)
                depth = CASE_DEPTH + 2 if node < guarded else 2
                value = self.query.shallow(pending.pop(child), depth + 3)
                if node >= guarded:
                    sql = f"CASE {weight}WHEN {tests[child]} THEN 1 ELSE 0 END * {value.sql}"
                elif shared:
                    taken = f"WHEN {tests[child]} OR {shared} THEN CASE {weight}ELSE 1 END * {value.sql}"
                    sql = case([taken, f"ELSE {zero}"])
                else:
                    sql = case([f"WHEN {tests[child]} THEN {value.sql}", f"ELSE {zero}"])
                terms.append(combined(sql, [value], depth))
            if lines:
                lines = [f"WHEN {shared} THEN {number(leaves)}"] * bool(shared) + lines
                terms.insert(0, Term(case([*lines, f"ELSE {zero}"]), step, CASE_DEPTH))
            pending[node] = self.query.total(terms)
        return pending[0]
