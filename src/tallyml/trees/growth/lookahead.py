"""Two levels in one pass: with a node, count the children that each of its categorical columns would give."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyml.trees.bins import CATEGORICAL, Bins
from tallyml.trees.members import Split

Integers = NDArray[np.int64]
NARROW_TABLE = 8
"""Up to so many columns, a pass's fixed cost outweighs counting once more under each of them."""


class Lookahead(NamedTuple):
    """A table for each branch of a split that a node may turn out to choose."""

    node: int
    split: Split
    active: NDArray[np.int32]


def planned(bins: Bins, nodes: Iterable[tuple[int, NDArray[np.int32]]], room: int) -> list[Lookahead]:
    """For some nodes with their active columns, as many as there is room for in so many tables."""
    lookaheads = []
    for node, active in nodes:
        for column in active[bins.kind[active] == CATEGORICAL].tolist():
            size = bins.start[column + 1] - bins.start[column]
            if size <= room:
                split = Split(column=column, n_branches=size, gap_branch=size - 1, branch_of=np.arange(size))
                lookaheads.append(Lookahead(node, split, active))
                room -= size
    return lookaheads


def children(
    lookaheads: Sequence[Lookahead], classes: Integers, tables: Integers
) -> Iterator[tuple[Integers, Integers]]:
    """For each, the class counts and the tables of its branches that got rows, out of those of all branches."""
    for _, split, _ in lookaheads:
        used = np.flatnonzero(classes[: split.n_branches, -1])
        yield classes[used], tables[used]
        classes, tables = classes[split.n_branches :], tables[split.n_branches :]
