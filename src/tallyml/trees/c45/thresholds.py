"""C4.5 puts each threshold on a value that occurs: the largest in all the input that is not above the midpoint."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel
from tallyml.base.struct import I32, I64
from tallyml.data.block import Block, only_columns
from tallyml.data.keys import HIGHEST, LOWEST, take
from tallyml.engines.base import Blocks
from tallyml.trees.bins import NUMERIC, Bins, sorted_keys
from tallyml.trees.growth.binned import Binned
from tallyml.trees.growth.draft import LEAF, Draft

Integers = NDArray[np.int64]


def on_values(data: Binned, draft: Draft, midpoints: Integers, unlabelled: Blocks[Block] | None) -> Integers:
    thresholds, nodes = draft.below.copy(), np.empty(len(midpoints), np.int64)
    nodes = nodes[: _in_doubt(data.bins, draft.column, thresholds, midpoints, unlabelled is not None, nodes)]
    if len(nodes):
        columns = np.bincount(draft.column[nodes]).nonzero()[0]
        search = _Search(columns, columns.searchsorted(draft.column[nodes]), midpoints[nodes])
        for blocks in filter(None, [data.blocks.map(attrgetter("block")), unlabelled]):
            found = blocks.reduce(search, np.maximum, "Placing thresholds")
            assert found is not None
            thresholds[nodes] = np.maximum(thresholds[nodes], found)
    return thresholds


@kernel
def _in_doubt(bins: Bins, column: I32, below: I64, midpoints: I64, further_rows: bool, nodes: I64) -> int:
    """List the nodes for which some row may have a better value than the lower neighbour, and return their number."""
    size = 0
    for node in range(len(column)):
        if column[node] != LEAF and bins.kind[column[node]] == NUMERIC and midpoints[node] != HIGHEST:
            doubt = further_rows
            # Only a bin that reaches above the lower neighbour, and begins by the midpoint, can hold one.
            for at in range(bins.start[column[node]], bins.start[column[node] + 1]):
                doubt |= (bins.high[at] > below[node]) & (bins.low[at] <= midpoints[node])
            nodes[size] = node
            size += doubt
    return size


@dataclass
class _Search:
    columns: Integers
    places: Integers
    limits: Integers
    """By node: its column's place among the `columns`, and the key not to go above."""

    def __call__(self, block: Block) -> Integers:
        block, found = only_columns(block, self.columns), np.empty(len(self.limits), np.int64)
        if block.weights is not None and not block.weights.all():
            block = take(block, np.flatnonzero(block.weights).astype(np.int32))
        keys, offsets = sorted_keys(block)
        _largest_up_to(keys, offsets, block.rows, self.places, self.limits, found)
        return found


@kernel
def _largest_up_to(keys: I64, offsets: I64, rows: int, places: I64, limits: I64, found: I64) -> None:
    for node in range(len(found)):
        first, end = offsets[places[node]], offsets[places[node] + 1]
        low, high = first, end
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if keys[middle] <= limits[node] else (low, middle)
        found[node] = keys[low - 1] if low > first else LOWEST
        # A sparse column that stores fewer entries than there are rows also has a zero.
        if end - first < rows and found[node] < 0 <= limits[node]:
            found[node] = 0
