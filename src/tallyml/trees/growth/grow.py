"""From blocks to a draft tree: bin the columns, grow the top level by level, and finish each node in a task."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallyml.data.block import Block
from tallyml.data.dataset import Dataset
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.local import LocalEngine
from tallyml.trees.bins import Bins, Ranges, code_block, inexact_columns, make_bins, sample_of, sample_step
from tallyml.trees.growth.draft import Draft, check_size, graft, most_nodes
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.levels import Levels
from tallyml.trees.growth.placement import Picked, Placement, Route, TreeBlock, merged
from tallyml.trees.growth.subtree import grow_subtrees, large_rows
from tallyml.trees.growth.tuning import tuning
from tallyml.trees.rules import Policy, rules_of

Integers = NDArray[np.int64]
CACHE_ROWS = 2**15
"""A node of up to so many rows stays in the processor's cache while it is grown."""
FEWEST_TASK_CELLS = 2**18
BLOCK_ROWS = 2**17


def grow(data: Dataset, policy: Policy) -> Draft:
    job = Job(
        policy=policy,
        tuning=tuning.get(),
        categories=np.array([len(column.categories) for column in data.schema.features], np.int64),
        sparse=data.sparse,
        cells_a_row=data.cells_a_row,
        bytes_a_row=data.bytes_a_row + data.cells_a_row + 16,
        most_nodes=most_nodes(data.blocks.engine.memory, policy.n_classes),
        depths=np.zeros(1, np.int64),
        sizes=np.array([data.rows]),
    )
    blocks, engine = data.blocks.map(TreeBlock), data.blocks.engine
    if not engine.holds(job.rows * job.bytes_a_row) and job.rows <= _rows_that_fit(engine, job):
        return blocks.gather(partial(_grow_here, job=job, threads=engine.lone_threads), "Growing")
    return _grow(blocks, job)


def _rows_that_fit(engine: Engine, job: Job) -> int:
    # A task holds its rows twice: as they arrive, and joined.
    return job.tuning.task_rows or max(1024, int(engine.task_memory / (2 * job.bytes_a_row)))


def _rows_to_share(engine: Engine, job: Job, bins: Bins) -> int:
    """In memory, tasks are small: enough of them to keep each thread busy, and each within the cache."""
    fewest = max(
        FEWEST_TASK_CELLS / job.cells_a_row,
        large_rows(len(bins.upper) * job.policy.n_classes, job.cells_a_row),
    )
    return job.tuning.task_rows or int(max(fewest, min(CACHE_ROWS, job.rows / (4 * engine.workers - 3))))


def _grow(uncoded: Blocks[TreeBlock], job: Job) -> Draft:
    engine = uncoded.engine
    blocks, bins = _binned(uncoded, job)
    resident = blocks.resident
    task_rows = _rows_to_share(engine, job, bins) if resident else _rows_that_fit(engine, job)
    if resident and job.rows <= task_rows:
        draft = _grow_coded(merged(list(blocks.stream("Growing"))), bins, job)
        blocks.release()
        return draft
    levels = Levels(blocks, bins, job, task_rows)
    top = levels.grow()
    small = np.array(levels.small, np.int64)
    depths, sizes = (np.array([getattr(node, name) for node in levels.nodes]) for name in ("depth", "rows"))
    groups = _packed(small, sizes, min(task_rows, int(sizes[small].sum()) // (2 * engine.workers)))
    finish = _Finish(levels.route, job, groups, depths, sizes, inexact_columns(bins) if resident else None)
    subtrees, nodes = [], len(top.column)
    for key, draft in levels.blocks.regroup(finish.split, finish.grow, "Growing subtrees") if groups else ():
        subtrees.append((groups[key], draft))
        check_size(nodes := nodes + len(draft.column), job.most_nodes)
    levels.blocks.release()
    return graft(top, subtrees)


def _binned(blocks: Blocks[TreeBlock], job: Job) -> tuple[Blocks[TreeBlock], Bins]:
    every = sample_step(job.rows, job.cells_a_row)
    samples: list[Block] | None = blocks.reduce(lambda rows: sample_of(rows.block, every), operator.add, "Sampling")
    assert samples
    bins = make_bins(samples, job.categories, job.policy.n_classes, job.tuning.most_bins)
    del samples
    coded = blocks.map(partial(_coded, bins)).cache()
    ranges = coded.fold(partial(Ranges, len(bins.upper)), _add_ranges, Ranges.add, "Binning")
    bins.low, bins.high = ranges.low, ranges.high
    return coded, bins


def _coded(bins: Bins, rows: TreeBlock) -> TreeBlock:
    codes, ranges = code_block(rows.block, bins)
    return replace(rows, codes=codes, ranges=ranges)


def _add_ranges(total: Ranges, rows: TreeBlock) -> Ranges:
    assert rows.ranges
    return total.add(rows.ranges)


def _packed(nodes: Integers, sizes: Integers, rows: int) -> list[Integers]:
    """Groups of nodes with about so many rows in all, the largest first."""
    groups: list[list[int]] = []
    held = 0
    for node in nodes[np.argsort(-sizes[nodes], kind="stable")].tolist():
        if not groups or held + sizes[node] > rows:
            groups.append([])
            held = 0
        groups[-1].append(node)
        held += sizes[node]
    return [np.array(group) for group in groups]


@dataclass
class _Finish:
    """Sends each group of small nodes its rows, once, and grows their subtrees there."""

    route: Route
    job: Job
    groups: list[Integers]
    depths: Integers
    sizes: Integers
    needed: NDArray[np.bool_] | None
    """For resident blocks, the columns to copy beside the codes. Other tasks get values, and bin them anew."""

    def split(self, rows: TreeBlock) -> Iterator[tuple[int, Picked | TreeBlock]]:
        placed = self.route.place(rows)
        for key, nodes in enumerate(self.groups):
            picked = placed.pick(nodes, np.arange(len(nodes)) if len(nodes) > 1 else None)
            if len(picked.rows):
                yield key, picked.copy(coded=False) if self.needed is None else picked

    def grow(self, key: int, pieces: list[Picked | TreeBlock]) -> tuple[int, Draft]:
        job = replace(self.job, depths=self.depths[self.groups[key]], sizes=self.sizes[self.groups[key]])
        parts = [piece.copy(True, self.needed) if isinstance(piece, Picked) else piece for piece in pieces]
        pieces.clear()
        if self.needed is None:
            return key, _grow_here(parts, job)
        rows = merged(parts)
        parts.clear()
        return key, _grow_coded(rows, self.route.bins, job)


def _grow_here(parts: list[TreeBlock], job: Job, threads: int = 1) -> Draft:
    """Within a task that holds all of a job's rows."""
    blocks = []
    while parts:
        count = 1 + int(np.searchsorted(np.cumsum([part.block.rows for part in parts]), BLOCK_ROWS))
        blocks.append(merged(parts[:count]))
        del parts[:count]
    with LocalEngine(threads, memory=2**30, spill=False) as engine:
        return _grow(engine.hold(blocks), job)


def _grow_coded(rows: TreeBlock, bins: Bins, job: Job) -> Draft:
    placed = Placement(rows, Route(bins, job.policy.n_classes, len(job.depths), ()))
    edges = np.concatenate([[0], placed.stop])
    return grow_subtrees(placed.members, rules_of(job.policy, job.rows), edges, job.depths, job.most_nodes)
