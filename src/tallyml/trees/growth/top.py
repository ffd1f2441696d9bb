"""The top of a tree, as far as it has been grown level by level."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.trees.growth.draft import Draft, check_size, leaves
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.placement import Step
from tallyml.trees.growth.question import child_seed
from tallyml.trees.members import Split


class Top:
    def __init__(self, job: Job) -> None:
        self.job = job
        fields = [(name, np.int64) for name in ("depth", "seed", "rows")] + [("counted", bool), ("large", bool)]
        self._room = np.zeros(len(job.depths), [*fields, ("counts", np.int64, (job.policy.n_classes,))])
        self.nodes: NDArray[Any] = self._room
        """A record for each, as one split may make a million. A node's rows are a guess until it is counted."""
        self.nodes["depth"], self.nodes["seed"], self.nodes["rows"] = job.depths, job.seeds, job.sizes
        self.steps: list[Step] = []
        self.neighbours: list[tuple[int, int]] = []
        """By step, once rows have taken it: the keys on either side of its fence."""
        self._routes: list[NDArray[np.int32]] = []

    def count(self, nodes: NDArray[np.int64], counts_and_rows: NDArray[np.int64]) -> None:
        self.nodes["counts"][nodes], self.nodes["rows"][nodes] = counts_and_rows[:, :-1], counts_and_rows[:, -1]
        self.nodes["counted"][nodes] = True

    def split(self, node: int, split: Split, routes: NDArray[np.int32]) -> range:
        """Give a node its children, and return them."""
        parent, family = self.nodes[node], range(len(self.nodes), len(self.nodes) + split.n_branches)
        check_size(family.stop, self.job.most_nodes)
        if family.stop > len(self._room):
            self._room = np.zeros(family.stop + family.start, self.nodes.dtype)
            self._room[: family.start] = self.nodes
        self.nodes = self._room[: family.stop]
        self.steps.append(Step(node, family.start, split))
        self._routes.append(routes)
        children, weights = self.nodes[family.start :], split.weight[: split.n_branches]
        children["depth"], children["rows"] = parent["depth"] + 1, weights / weights.sum() * parent["rows"]
        if self.job.policy.max_features:
            children["seed"] = [child_seed(parent["seed"], branch) for branch in range(len(family))]
        return family

    def draft(self) -> Draft:
        top, routes = leaves(len(self.nodes), self.job.policy.n_classes), 0
        top.counts = self.nodes["counts"].copy()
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
