"""From binned blocks to a draft tree: grow the top level by level, and finish each node in a task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from tallyml.engines.base import Blocks
from tallyml.trees.bins import inexact_columns
from tallyml.trees.growth import sparse_subtree
from tallyml.trees.growth.binned import Binned, in_larger_blocks, rows_that_fit, task_engine, within_task
from tallyml.trees.growth.draft import Draft, check_size, graft
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.levels import Levels
from tallyml.trees.growth.placement import Picked, Placement, Route, RowsOf, TreeBlock, in_batches, merged
from tallyml.trees.growth.subtree import grow_subtrees, large_rows

Integers = NDArray[np.int64]
CACHE_ROWS = 2**15
"""A node of up to so many rows stays in the processor's cache while it is grown."""
FEWEST_TASK_CELLS = 2**18
MOST_TASKS = 64
"""Steering costs blocks times nodes. So with many rows, tasks are larger and steer their own levels."""


def grow(data: Binned) -> Draft:
    blocks, job, engine = data.blocks, data.job, data.blocks.engine
    task_rows = _rows_to_share(data) if blocks.resident else rows_that_fit(engine, job)
    if blocks.resident and job.rows <= task_rows:
        placed = Placement(merged(list(blocks.stream("Growing"))), data.bins, job.policy.n_classes)
        edges = np.concatenate([[0], placed.stop])
        if sparse_subtree.suits(placed.block, placed.members, job):
            return sparse_subtree.grow_subtrees(placed.block, placed.members, edges, job)
        return grow_subtrees(placed.members, edges, job)
    # A pass over a task's own disk costs a fraction of one over a cluster, as long as every worker gets a node.
    disk_rows = int(min(engine.task_disk / job.bytes_a_row, job.rows / (1.5 * engine.workers)))
    if on_disk := disk_rows > 2 * task_rows and not job.tuning.task_rows:
        task_rows = disk_rows
    levels = Levels(blocks, data.bins, job, task_rows)
    top = levels.grow()
    roots = levels.nodes
    groups = packed(np.array(levels.small, np.int64), roots["rows"], task_rows, engine.workers)

    def job_at(nodes: Integers) -> Job:
        return replace(job, depths=roots["depth"][nodes], sizes=roots["rows"][nodes], seeds=roots["seed"][nodes])

    finish = _Finish(
        levels.route_to(levels.small),
        groups,
        list(map(job_at, groups)),
        inexact_columns(data.bins) if blocks.resident else None,
    )
    subtrees, nodes = [], len(top.column)
    for key, draft in (finish.on_disk if on_disk else finish.in_memory)(levels.blocks) if groups else ():
        subtrees.append((groups[key], draft))
        check_size(nodes := nodes + len(draft.column), job.most_nodes)
    deferred = np.array(levels.deferral.children, np.int64)
    for batch in in_batches(roots["rows"][deferred].tolist(), job.rows):
        at = deferred[batch]
        own = levels.blocks.map(RowsOf(levels.route_to(at), at, np.arange(len(at)))).cache()
        own.reduce(attrgetter("nbytes"), max, "Sharing rows")  # Only a full cache knows whether it is resident.
        subtrees.append((at, grow(Binned(own, data.bins, job_at(at)))))
        own.release()
        check_size(nodes := nodes + len(subtrees[-1][1].column), job.most_nodes)
    levels.remaining.release()
    return graft(top, subtrees)


def _rows_to_share(data: Binned) -> int:
    """In memory, tasks are small: enough of them to keep each thread busy, and each within the cache."""
    job, workers = data.job, data.blocks.engine.workers
    cells = len(data.bins.upper) * job.policy.n_classes
    fewest = max(FEWEST_TASK_CELLS / job.cells_a_row, large_rows(cells, job.cells_a_row))
    # Nodes that draw their columns touch few of them, and so more rows fit.
    rows = min(CACHE_ROWS * (4 if job.policy.max_features else 1), job.rows / (4 * workers - 3))
    return job.tuning.task_rows or int(max(fewest, rows, job.rows / max(MOST_TASKS, 4 * workers)))


def packed(nodes: Integers, sizes: Integers, most_rows: int, workers: int) -> list[Integers]:
    """Groups of nodes for tasks, the largest first, and enough of them to share out."""
    rows = min(most_rows, int(sizes[nodes].sum()) // (2 * workers - 1))
    nodes = nodes[np.argsort(-sizes[nodes], kind="stable")]
    return [nodes[batch] for batch in in_batches(sizes[nodes].tolist(), rows)]


@dataclass
class _Finish:
    """Sends each group of small nodes its rows, once, and grows their subtrees there."""

    route: Route
    groups: list[Integers]
    jobs: list[Job]
    needed: NDArray[np.bool_] | None
    """For resident blocks, the columns to copy beside the codes. Other tasks get values, and bin them anew."""

    def in_memory(self, blocks: Blocks[TreeBlock]) -> Iterator[tuple[int, Draft]]:
        return blocks.regroup(self._split, self._grow, "Growing subtrees")

    def on_disk(self, blocks: Blocks[TreeBlock]) -> Iterator[tuple[int, Draft]]:
        return blocks.regroup_on_disk(
            lambda rows: (
                (key, picked.copy(coded=True)) for key, picked in self.route.place(rows).pick_groups(self.groups)
            ),
            lambda key, own: (key, grow(Binned(own, self.route.bins, self.jobs[key]))),
            "Growing subtrees",
        )

    def _split(self, rows: TreeBlock) -> Iterator[tuple[int, Picked | TreeBlock]]:
        for key, picked in self.route.place(rows).pick_groups(self.groups):
            yield key, picked.copy(coded=False) if self.needed is None else picked

    def _grow(self, key: int, pieces: list[Picked | TreeBlock]) -> tuple[int, Draft]:
        parts = [piece.copy(True, self.needed) if isinstance(piece, Picked) else piece for piece in pieces]
        pieces.clear()
        if self.needed is None:
            return key, within_task(parts, self.jobs[key], grow)
        with task_engine() as engine:
            return key, grow(Binned(engine.hold(in_larger_blocks(parts)), self.route.bins, self.jobs[key]))
