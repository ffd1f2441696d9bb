"""What a row must be like to reach a node: the tests on its path, merged into one condition for each column."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tallyml.data.schema import Schema
from tallyml.export.branches import Branch, Threshold, branches, spell_threshold
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.model import TreeModel

PLAIN = re.compile(r"\w[\w ./()'%+&#-]*(?<! )")
KEYWORD = re.compile(r"(?:^|[ (])(?:and|or|in|is|not|missing)(?:$|[ )])")


def quoted(text: str) -> str:
    """As it is, unless it could be taken for a part of the rule. Then it is a Python string."""
    return text if PLAIN.fullmatch(text) and not KEYWORD.search(text) else repr(text)


def feature_names(schema: Schema) -> list[str]:
    """Without their outer spaces, unless only those tell two columns apart."""
    names = [column.name for column in schema.features]
    stripped = [name.strip() for name in names]
    return [quoted(name) for name in (stripped if len(set(stripped)) == len(names) else names)]


def spell_set(values: Iterable[str], more: int = 0) -> str:
    return "{" + ", ".join([*map(quoted, values), *[f"and {more:,} more"] * bool(more)]) + "}"


class Condition(NamedTuple):
    """On one column. A value meets it if it is above `low`, at most `high`, `among` some and `outside` others."""

    low: Threshold | None = None
    high: Threshold | None = None
    among: tuple[str, ...] | None = None
    """Empty if no value meets it, whatever the column's kind."""
    outside: tuple[str, ...] = ()
    gap: float = 0.0
    """The share of a row with a gap that meets it."""

    @property
    def possible(self) -> bool:
        return self.among != () or self.gap > 0

    def merged(self, later: Condition) -> Condition:
        low = self.low if later.low is None else later.low if self.low is None else max(self.low, later.low)
        high = self.high if later.high is None else later.high if self.high is None else min(self.high, later.high)
        among = self.among if later.among is None else later.among
        if among and self.among is not None:
            kept = set(self.among).difference(later.outside)
            among = tuple(value for value in among if value in kept)
        if low is not None and high is not None and not low < high:
            among = ()
        return Condition(low, high, among, later.outside if among is None else (), self.gap * later.gap)

    def spell(self, name: str, most: int | None = None) -> str:
        """`most` cuts a list of values short. A share of a gap is left out."""
        if self.among == ():
            return f"{name} is missing" if self.gap == 1 else f"{name} in {{}}"
        if values := self.among or self.outside:
            if len(values) == 1:
                test = f"{name} {'=' if self.among else '!='} {quoted(values[0])}"
            else:
                shown = values[:most]
                test = f"{name} {'in' if self.among else 'not in'} {spell_set(shown, len(values) - len(shown))}"
        elif self.high is not None:
            test = f"{name} <= {spell_threshold(self.high)}"
            test = test if self.low is None else f"{spell_threshold(self.low)} < {test}"
        else:
            test = f"{name} is present" if self.low is None else f"{name} > {spell_threshold(self.low)}"
        return test + " or missing" * (self.gap == 1)


MISSING = Condition(among=(), gap=1.0)

Path = dict[int, Condition]
"""By feature, in the order in which they are first tested."""


class Paths:
    """The paths of one tree. Each is worked out when it is first asked for."""

    def __init__(self, model: TreeModel) -> None:
        self.model, self.tree = model, model.tree
        self._found: dict[int, Path] = {0: {}}

    def to(self, node: int) -> Path:
        above, at = [], node
        while at not in self._found:
            above.append(at := self.tree.parent.item(at - 1))
        for parent in reversed(above):
            shared = self.tree.gap_branch.item(parent) == ALL_BRANCHES
            for branch in branches(self.model, parent):
                gap = self.model.shares.item(branch.child) if shared else float(branch.gaps)
                self._found[branch.child] = self._then(parent, _condition(branch, gap))
        return self._found[node]

    def stopping_at(self, node: int) -> Path | None:
        """For the rows that go no further than a node; None if there can be none."""
        if not self.tree.n_children[node]:
            return self.to(node)
        self.to(node)
        gap = float(self.tree.gap_branch[node] == NO_BRANCH)
        codes = self.tree.route_code[self.tree.routes(node)].tolist()
        categories = self.model.schema.features[self.tree.column[node]].categories
        # Where gaps are shared, a category that training never saw is one.
        if not codes or (self.model.sharing and len(codes) == len(categories)):
            return self._if_possible(node, Condition(among=(), gap=gap))
        return self._if_possible(node, Condition(outside=tuple(categories[code] for code in codes), gap=gap))

    def shared_at(self, node: int) -> Path | None:
        """For the rows that are first shared among branches at a node; None if there can be none."""
        if self.tree.gap_branch[node] != ALL_BRANCHES:
            return None
        path = self.to(node)
        if self.tree.column.item(node) in path:
            return None
        return {column: own._replace(gap=0.0) for column, own in path.items()} | {self.tree.column.item(node): MISSING}

    def _if_possible(self, node: int, condition: Condition) -> Path | None:
        path = self._then(node, condition)
        return path if path[self.tree.column.item(node)].possible else None

    def _then(self, node: int, condition: Condition) -> Path:
        path, column = self._found[node], self.tree.column.item(node)
        return path | {column: path[column].merged(condition) if column in path else condition}


def _condition(branch: Branch, gap: float) -> Condition:
    if branch.operator == "<=":
        return Condition(high=branch.threshold, gap=gap)
    if branch.operator == ">":
        return Condition(low=branch.threshold, gap=gap)
    return Condition(among=None if branch.operator == "present" else tuple(branch.categories), gap=gap)
