"""A data set with its columns binned, on the engine that suits its size. Every tree learner starts here."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallyml.data.block import Block
from tallyml.data.dataset import Dataset
from tallyml.engines.base import Blocks, Engine
from tallyml.engines.local import LocalEngine
from tallyml.trees.bins import Bins, Ranges, bins_for, code_block, make_bins, sample_of, sample_step
from tallyml.trees.growth.draft import most_nodes
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.placement import TreeBlock, merged
from tallyml.trees.growth.tuning import tuning
from tallyml.trees.rules import Policy

BLOCK_ROWS = 2**17


@dataclass
class Binned:
    blocks: Blocks[TreeBlock]
    bins: Bins
    job: Job


def job_for(data: Dataset, policy: Policy) -> Job:
    return Job(
        policy=policy,
        tuning=tuning.get(),
        categories=data.schema.features.n_categories,
        sparse=data.sparse,
        cells_a_row=data.cells_a_row,
        bytes_a_row=data.bytes_a_row + data.cells_a_row + 16,
        most_nodes=most_nodes(data.blocks.engine.memory, policy.n_classes),
        depths=np.zeros(1, np.int64),
        sizes=np.array([data.rows]),
        seeds=np.zeros(1, np.int64),
    )


def rows_that_fit(engine: Engine, job: Job) -> int:
    # A task holds its rows twice: as they arrive, and joined.
    return job.tuning.task_rows or max(1024, int(engine.task_memory / (2 * job.bytes_a_row)))


def with_bins[R](blocks: Blocks[Block], job: Job, learn: Callable[[Binned], R], in_one_task: bool = True) -> R:
    """`learn` from the binned blocks. Where passes are dear and one task can hold all rows, it may run there."""
    rows, engine = blocks.map(TreeBlock), blocks.engine
    if in_one_task and not engine.holds(job.rows * job.bytes_a_row) and job.rows <= rows_that_fit(engine, job):
        return rows.gather(partial(within_task, job=job, learn=learn, threads=engine.lone_threads), "Growing")
    return _learn_binned(rows, job, learn)


def task_engine(threads: int = 1) -> LocalEngine:
    """For work inside a task, on rows that were sized to fit it."""
    return LocalEngine(threads, memory=2**30, spill=False)


def within_task[R](parts: list[TreeBlock], job: Job, learn: Callable[[Binned], R], threads: int = 1) -> R:
    """Bin and learn inside a task that holds all of a job's rows."""
    with task_engine(threads) as engine:
        return _learn_binned(engine.hold(in_larger_blocks(parts)), job, learn)


def in_larger_blocks(parts: list[TreeBlock]) -> list[TreeBlock]:
    """Empties `parts`, so that the rows are not held twice."""
    parts.sort(key=lambda part: part.block.first_row)  # Sampling goes by position.
    blocks = []
    while parts:
        count = 1 + int(np.searchsorted(np.cumsum([part.block.rows for part in parts]), BLOCK_ROWS))
        blocks.append(merged(parts[:count]))
        del parts[:count]
    return blocks


def _learn_binned[R](blocks: Blocks[TreeBlock], job: Job, learn: Callable[[Binned], R]) -> R:
    every = sample_step(job.rows, job.cells_a_row)
    samples: list[Block] | None = blocks.reduce(lambda rows: sample_of(rows.block, every), operator.add, "Sampling")
    assert samples
    bins = make_bins(samples, job.categories, job.policy.n_classes, job.tuning.most_bins or bins_for(job.rows))
    del samples
    coded = blocks.map(partial(_coded, bins)).cache()
    ranges = coded.fold(partial(Ranges, len(bins.upper)), _add_ranges, Ranges.add, "Binning")
    bins.low, bins.high = ranges.low, ranges.high
    learned = learn(Binned(coded, bins, job))
    coded.release()
    return learned


def _coded(bins: Bins, rows: TreeBlock) -> TreeBlock:
    codes, ranges = code_block(rows.block, bins)
    return replace(rows, codes=codes, ranges=ranges)


def _add_ranges(total: Ranges, rows: TreeBlock) -> Ranges:
    assert rows.ranges
    return total.add(rows.ranges)
