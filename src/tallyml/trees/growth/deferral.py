"""Shared rows multiply at each split. Where they could pass a bound, the children are *deferred* to later jobs."""

from __future__ import annotations

from tallyml.trees.growth.placement import MOST_COPIES
from tallyml.trees.growth.top import Node


class Deferral:
    def __init__(self, rows: int) -> None:
        self.children: dict[int, tuple[Node, range]] = {}
        """By deferred child: its parent, and all its parent's children."""
        self._room, self._may_copy = (MOST_COPIES - 1) * rows, 0

    def defers(self, parent: Node, family: range) -> bool:
        """Whether the children of a split that shares rows must wait."""
        at_worst = len(family) * parent.rows
        if self._may_copy + at_worst > self._room:
            self.children |= dict.fromkeys(family, (parent, family))
            return True
        self._may_copy += at_worst
        return False

    def settle(self, nodes: list[Node], first_new: int) -> None:
        """After a counting pass. Deferred nodes were counted without the rows that they share; others got copies."""
        shared: dict[range, int] = {}
        for index in range(first_new, len(nodes)):
            if index in self.children:
                parent, family = self.children[index]
                if family not in shared:
                    shared[family] = parent.rows - sum(nodes[child].rows for child in family)
                nodes[index].rows += shared[family]
            elif self._may_copy:
                self._room -= nodes[index].rows
        self._may_copy = 0
