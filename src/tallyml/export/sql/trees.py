"""A tree in SQL: one CASE that finds the rule, and for C4.5 one sum a class that shares rows among branches."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyml.data.vocabulary import spell
from tallyml.export.branches import Branch, branches, spell_threshold
from tallyml.export.sql.dialects import remark
from tallyml.export.sql.inputs import Inputs
from tallyml.export.sql.query import CASE_DEPTH, Term, brief, case, combined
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
        found, gap = branches(self.model, node), int(self.tree.gap_branch[node])
        column = found[0].column
        x, literals = self.inputs.names[column.name], self.inputs.literals.get(column.name, {})
        if gap == ALL_BRANCHES:
            x = self.inputs.known.get(column.name, x)
        arms = [(self._test(x, branch, literals), branch.child) for branch in found]
        shared, stops = f"{x} IS NULL" * (gap == ALL_BRANCHES), [f"{x} IS NULL"] * (gap == NO_BRANCH)
        routed = [name for branch in found for name in branch.categories]
        if routed and (len(routed) < len(column.categories) or x != self.inputs.known.get(column.name)):
            others = ", ".join(literals[name] for name in routed if name in literals)
            stops.append(f"{x} NOT IN ({others})" if others else f"{x} IS NOT NULL")
        return Split(arms + [(" OR ".join(stops), node)] * bool(stops), shared)

    def _test(self, x: str, branch: Branch, literals: dict[str, str]) -> str:
        threshold, tests = branch.threshold, [f"{x} IS NULL"] * branch.gaps
        if branch.operator == "in":
            names = [literals[name] for name in branch.categories if name in literals] or ["NULL"]
            tests.insert(0, f"{x} = {names[0]}" if len(names) == 1 else f"{x} IN ({', '.join(names)})")
        elif branch.operator == "present":
            tests.insert(0, f"{x} IS NOT NULL")
        elif isinstance(threshold, np.datetime64):
            tests.insert(0, f"{x} {branch.operator} {threshold.astype(np.int64)} /* {spell_threshold(threshold)} */")
        elif branch.operator:
            number = str(threshold) if isinstance(threshold, int) else self.dialect.bound(threshold)
            tests.insert(0, f"{x} {branch.operator} {number}")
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
            for test, child in reversed(arms):
                if child in pending:
                    own, term = pending.pop(child)
                    parts.append(self.query.shallow(term._replace(sql=case(reversed(own))), CASE_DEPTH))
                    value = parts[-1].sql
                    parts[-1] = Term("", parts[-1].step, parts[-1].depth + CASE_DEPTH)
                else:
                    value = str(numbers[child]) + ("" if classes is None else labels[classes[child]])
                    value += " (no branch takes the row)" * (classes is not None and child == node)
                lines.append(f"WHEN {test} THEN {value}" if lines else f"ELSE {value}")
            if shared:
                lines.append(f"WHEN {shared} THEN {numbers[node]}  -- shared among the branches")
            pending[node] = lines, combined("", parts)
        lines, term = pending.get(0, ([], Term("", step)))
        note = (
            "Each tree: the rule that a row meets."
            if classes is None
            else "The tree: each rule's number, and its class."
        )
        return self.query.column(name, term._replace(sql=case(reversed(lines)) if lines else "1"), note)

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
                usual = usual if count > 1 or len(nodes) == 1 else values[nodes[-1]]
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
        order, pending = adding_order(tree).tolist(), dict[int, Term]()
        roomy = self.dialect.name != "sqlite" or len(tree.levels) <= 2 * GUARDED_LEVELS - 1
        guarded = len(tree) if roomy else tree.levels[GUARDED_LEVELS].start
        # What adds nothing is left out: a leaf that never gives the class, and a branch of such leaves.
        for node, (arms, shared) in reversed(self.splits.items()):
            tests, leaves, terms = {child: test for test, child in arms}, 0.0, []
            ends = [child for child in tests if (child == node or child not in self.splits) and answers[child]]
            lines = [f"WHEN {tests[child]} THEN {number(answers[child])}" for child in ends]
            for child in (order[place] for place in tree.children(node)):
                if child not in pending:
                    leaves += shares[child] * answers[child] * (child not in self.splits)
                    continue
                weight = f"WHEN {shared} THEN {number(shares[child])} " * bool(shared)
                depth = CASE_DEPTH + 2 if node < guarded else 2
                value = self.query.shallow(pending.pop(child), depth + 3)
                if node >= guarded:
                    sql = f"CASE {weight}WHEN {tests[child]} THEN 1 ELSE 0 END * {value.sql}"
                elif shared:
                    sql = f"CASE WHEN {tests[child]} OR {shared} THEN CASE {weight}ELSE 1 END * {value.sql} ELSE 0 END"
                else:
                    sql = f"CASE WHEN {tests[child]} THEN {value.sql} ELSE 0 END"
                terms.append(combined(sql, [value], depth))
            if lines := lines + [f"WHEN {shared} THEN {number(leaves)}"] * bool(shared and leaves):
                terms.insert(0, Term(brief([*lines, "ELSE 0"]), step, CASE_DEPTH))
            if terms:
                pending[node] = self.query.total(terms)
        return pending.get(0, Term(number(0.0), step))
