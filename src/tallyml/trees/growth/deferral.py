"""Shared rows multiply at each split. Where they could pass a bound, the children are *deferred* to later jobs."""

import numpy as np
from numpy.typing import NDArray

from tallyml.trees.growth.placement import MOST_COPIES


class Deferral:
    def __init__(self, rows: int) -> None:
        self.children: list[int] = []
        self._unsettled: list[tuple[int, range]] = []
        """Each parent's rows, and its children."""
        self._room, self._may_copy = (MOST_COPIES - 1) * rows, 0

    def defers(self, parent_rows: int, family: range) -> bool:
        """Whether the children of a split that shares rows must wait."""
        at_worst = len(family) * parent_rows
        if self._may_copy + at_worst > self._room:
            self.children += family
            self._unsettled.append((parent_rows, family))
            return True
        self._may_copy += at_worst
        return False

    def settle(self, rows: NDArray[np.int64], first_new: int) -> None:
        """After a counting pass. Deferred nodes were counted without the rows that they share; others got copies."""
        copied = int(rows[first_new:].sum())
        for parent_rows, family in self._unsettled:
            own = rows[family.start : family.stop]
            copied -= int(own.sum())
            own += parent_rows - own.sum()
        self._room -= copied if self._may_copy else 0
        self._unsettled, self._may_copy = [], 0
