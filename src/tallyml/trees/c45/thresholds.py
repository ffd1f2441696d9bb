"""C4.5 puts each threshold on a value that occurs: the largest in all the input that is not above the midpoint."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from tallyml.data.block import Block, only_columns
from tallyml.data.keys import HIGHEST, LOWEST, take
from tallyml.engines.base import Blocks
from tallyml.trees.bins import NUMERIC, sorted_keys
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.draft import LEAF, Draft

Integers = NDArray[np.int64]


def on_values(data: Binned, draft: Draft, midpoints: Integers, unlabelled: Blocks[Block] | None) -> Integers:
    bins, thresholds = data.bins, draft.below.copy()
    nodes = np.flatnonzero((draft.column != LEAF) & (bins.kind[draft.column] == NUMERIC) & (midpoints != HIGHEST))
    nodes = nodes[np.argsort(draft.column[nodes], kind="stable")]
    columns, starts = np.unique(draft.column[nodes], return_index=True)
    asked = {}
    for column, own in zip(columns.tolist(), np.split(nodes, starts[1:]), strict=False):
        # Only a bin that reaches above the lower neighbour, and begins by the midpoint, can hold a better value.
        low, high = (ends[bins.start[column] : bins.start[column + 1]] for ends in (bins.low, bins.high))
        used = low <= high
        reach = np.concatenate([[LOWEST], high[used]])[np.searchsorted(low[used], midpoints[own], "right")]
        if unlabelled or len(own := own[reach > draft.below[own]]):
            asked[column] = own
    if asked:
        search = _Search(list(asked), [midpoints[own] for own in asked.values()])
        nodes = np.concatenate(list(asked.values()))
        for blocks in filter(None, [data.blocks.map(attrgetter("block")), unlabelled]):
            found = blocks.reduce(search, np.maximum, "Placing thresholds")
            assert found is not None
            thresholds[nodes] = np.maximum(thresholds[nodes], found)
    return thresholds


def _largest_up_to(keys: Integers, limits: Integers) -> Integers:
    return np.concatenate([[LOWEST], keys])[keys.searchsorted(limits, "right")]


def _keys_by_column(block: Block) -> list[Integers]:
    keys, offsets = sorted_keys(block)
    # A sparse column that stores fewer entries than there are rows also has a zero.
    columns = (keys[first:end] for first, end in pairwise(offsets.tolist()))
    return [own if len(own) == block.rows else np.insert(own, own.searchsorted(0), 0) for own in columns]


@dataclass
class _Search:
    columns: list[int]
    limits: list[Integers]

    def __call__(self, block: Block) -> Integers:
        block = only_columns(block, self.columns)
        if block.weights is not None and not block.weights.all():
            block = take(block, np.flatnonzero(block.weights).astype(np.int32))
        return np.concatenate([_largest_up_to(*pair) for pair in zip(_keys_by_column(block), self.limits, strict=True)])
