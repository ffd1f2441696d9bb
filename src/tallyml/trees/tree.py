"""A finished tree, as flat arrays."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.data.keys import HIGHEST, keys_of, numbers_of
from tallyml.trees.growth.draft import LEAF, ROOT, ROUTE_FIELDS, Draft, subtrees_of
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH

Integers = NDArray[np.int64]


@dataclass(eq=False)
class Tree:
    """Nodes are in breadth-first order, so equal trees have equal arrays.

    A numeric split sends keys up to its threshold to branch 0 and the others to branch 1; if the threshold
    is HIGHEST, it only parts values from gaps. A row for which a node has no branch stops there.
    """

    column: NDArray[np.int32]
    """LEAF for a leaf."""
    threshold: Integers
    n_children: NDArray[np.int32]
    gap_branch: NDArray[np.int32]
    """A branch, NO_BRANCH or ALL_BRANCHES."""
    n_routes: NDArray[np.int32]
    route_code: NDArray[np.int32]
    route_branch: NDArray[np.int32]
    """Node after node, the categories of a categorical split in order, and the branch of each."""
    counts: Integers
    """By node and class, in units."""
    unit: int

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def first_child(self) -> Integers:
        return np.cumsum(self.n_children, dtype=np.int64) - self.n_children + 1

    @cached_property
    def first_route(self) -> Integers:
        return np.cumsum(self.n_routes, dtype=np.int64) - self.n_routes

    @cached_property
    def threshold_numbers(self) -> NDArray[np.float64]:
        """What the thresholds stand for, where their columns are compared as floats."""
        return numbers_of(self.threshold)

    @cached_property
    def parent(self) -> Integers:
        """Of each node but the root."""
        return np.repeat(np.arange(len(self)), self.n_children)

    @cached_property
    def levels(self) -> list[slice]:
        levels, level = [], slice(0, 1)
        while level.stop > level.start:
            levels.append(level)
            level = slice(level.stop, int(self.first_child[level.stop - 1] + self.n_children[level.stop - 1]))
        return levels

    @cached_property
    def depth_first(self) -> Integers:
        """The nodes in the order in which they are read: each before its branches, from first to last."""
        size = np.ones(len(self), np.int64)
        for level in reversed(self.levels[1:]):
            np.add.at(size, self.parent[level.start - 1 : level.stop - 1], size[level])
        # Siblings are adjacent, so a difference of running totals is the size of a node's elder siblings.
        before = np.cumsum(size) - size
        place = np.zeros(len(self), np.int64)
        for level in self.levels[1:]:
            parent = self.parent[level.start - 1 : level.stop - 1]
            place[level] = place[parent] + 1 + before[level] - before[self.first_child[parent]]
        return np.argsort(place)

    @cached_property
    def rule_numbers(self) -> Integers:
        """By node: the leaves from 1, depth first, and then the inner nodes, depth first too.

        A row has the number of the node where it stops, or at which it is first shared among branches.
        """
        inner = self.n_children[self.depth_first] > 0
        numbers = np.empty(len(self), np.int64)
        numbers[self.depth_first[np.argsort(inner, kind="stable")]] = np.arange(1, len(self) + 1)
        return numbers

    @cached_property
    def gains(self) -> NDArray[np.float64]:
        """The entropy that each node's split removes, in nats times rows."""
        weights = self.counts / self.unit
        totals = weights.sum(axis=1, keepdims=True)
        costs = -(weights * np.log(weights / totals, out=np.zeros_like(weights), where=weights > 0)).sum(axis=1)
        gains = np.maximum(costs - np.bincount(self.parent, costs[1:], len(self)), 0)
        return np.where(self.column == LEAF, 0, gains)

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def routes(self, node: int) -> slice:
        return slice(self.first_route[node], self.first_route[node] + self.n_routes[node])

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "unit"}

    def check(self, categories: Integers, n_classes: int) -> None:
        """Raise ValueError unless kernels can walk the tree without leaving its arrays."""
        size, inner = len(self), self.column != LEAF
        shapes = dict.fromkeys(self.arrays(), (size,)) | {"counts": (size, n_classes)}
        shapes |= dict.fromkeys(("route_code", "route_branch"), (int(self.n_routes.sum(dtype=np.int64)),))
        for name, array in self.arrays().items():
            if array.shape != shapes[name] or array.dtype != (
                np.int64 if name in ("threshold", "counts") else np.int32
            ):
                raise ValueError(f"the array {name} has the wrong shape or type")
        if not size or self.column.min() < LEAF or self.column.max() >= len(categories) or self.n_routes.min() < 0:
            raise ValueError("a node tests no known column")
        owner = np.repeat(np.arange(size), self.n_routes)
        sound = [
            isinstance(self.unit, int) and 0 < self.unit < 2**63,
            np.array_equal(inner, self.n_children != 0) and self.n_children.min() >= 0,
            self.n_children.sum(dtype=np.int64) == size - 1 and (self.first_child > np.arange(size))[inner].all(),
            (self.threshold[~inner] == HIGHEST).all() and (self.gap_branch[~inner] == NO_BRANCH).all(),
            (self.n_children >= 2)[inner & (self.n_routes == 0)].all(),
            ((self.gap_branch >= ALL_BRANCHES) & (self.gap_branch < np.maximum(self.n_children, 0))).all(),
            np.array_equal(self.n_routes > 0, inner & (categories[self.column] > 0)),
            ((self.route_branch >= 0) & (self.route_branch < self.n_children[owner])).all(),
            ((self.route_code >= 0) & (self.route_code < categories[self.column[owner]])).all(),
            (np.diff(self.route_code) > 0)[np.diff(owner) == 0].all(),
            self.counts.min() >= 0 and self.counts.any(axis=1).all(),
        ]
        if not all(sound):
            raise ValueError("its nodes do not form a tree")


def midpoints(draft: Draft, wide_integer: NDArray[np.bool_], beyond: float = 0.0) -> Integers:
    """Each threshold midway between its neighbours; the lower one where that is not finite or not below the upper.

    `beyond` moves it up by that share of the way between them.
    """
    inner, thresholds = np.flatnonzero(draft.column != LEAF), np.full(len(draft.column), HIGHEST)
    below, above = draft.below[inner], draft.above[inner]
    with np.errstate(all="ignore"):
        lower, upper = numbers_of(below), numbers_of(above)
        middle = (lower + upper) / 2 + (beyond * upper - beyond * lower)
        floats = np.where(np.isfinite(middle) & (middle < upper), keys_of(middle), below)
    integers = (below >> 1) + (above >> 1) + (below & above & 1)
    thresholds[inner] = np.where(
        below == HIGHEST, HIGHEST, np.where(wide_integer[draft.column[inner]], integers, floats)
    )
    return thresholds


def finished(draft: Draft, thresholds: Integers, unit: int) -> Tree:
    """The nodes that the draft's first one reaches, in breadth-first order. It uses the draft up."""
    draft.below = thresholds
    kept = subtrees_of(draft, ROOT, consume=True)
    threshold = np.where((kept.column == LEAF) | (kept.n_routes > 0), HIGHEST, kept.below)
    # Shared rows' pieces can all round to nothing far down a tree, and a node must have some weight.
    kept.counts[~kept.counts.any(axis=1), 0] = 1
    # The coarsest unit that loses nothing, so that equal weights give the tree of no weights.
    bits = int(np.bitwise_or.reduce(kept.counts, axis=None)) | unit
    common = bits & -bits
    kept.counts //= common
    arrays = {name: getattr(kept, name) for name in ("n_children", "gap_branch", "n_routes", "counts", *ROUTE_FIELDS)}
    return Tree(kept.column, threshold, **arrays, unit=unit // common)
