"""The top of a tree, as far as it has been grown level by level."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallyml.trees.growth.draft import Draft, check_size, leaves
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.placement import Step
from tallyml.trees.growth.question import child_seed
from tallyml.trees.members import Split


@dataclass
class Node:
    depth: int
    seed: int
    rows: int = 0
    """A guess until `counts` are known."""
    counts: NDArray[np.int64] | None = None
    large: bool = False

    def count(self, counts_and_rows: NDArray[np.int64]) -> None:
        self.counts, self.rows = counts_and_rows[:-1], int(counts_and_rows[-1])


class Top:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.nodes = list(map(Node, job.depths.tolist(), job.seeds.tolist(), job.sizes.tolist()))
        self.steps: list[Step] = []
        self.neighbours: list[tuple[int, int]] = []
        """By step, once rows have taken it: the keys on either side of its fence."""
        self._routes: list[NDArray[np.int32]] = []

    def split(self, node: int, split: Split, routes: NDArray[np.int32]) -> range:
        """Give a node its children, and return them."""
        parent, family = self.nodes[node], range(len(self.nodes), len(self.nodes) + split.n_branches)
        self.steps.append(Step(node, family.start, split))
        self._routes.append(routes)
        weights, drawing = split.weight[: split.n_branches], self.job.policy.max_features
        for branch, rows in enumerate((weights / weights.sum() * parent.rows).tolist()):
            self.nodes.append(Node(parent.depth + 1, child_seed(parent.seed, branch) if drawing else 0, int(rows)))
        check_size(len(self.nodes), self.job.most_nodes)
        return family

    def draft(self) -> Draft:
        top, routes = leaves(len(self.nodes), self.job.policy.n_classes), 0
        top.counts = np.array([node.counts for node in self.nodes])
        codes, branches = [top.route_code], [top.route_branch]
        for (node, first, split), own, neighbours in zip(self.steps, self._routes, self.neighbours, strict=True):
            top.column[node], top.gap_branch[node] = split.column, split.gap_branch
            top.first_child[node], top.n_children[node] = first, split.n_branches
            top.below[node], top.above[node] = neighbours
            top.first_route[node], top.n_routes[node], routes = routes, len(own), routes + len(own)
            codes.append(own)
            branches.append(split.branch_of[own])
        top.route_code, top.route_branch = np.concatenate(codes), np.concatenate(branches)
        return top
