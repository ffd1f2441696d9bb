"""Each tree's sample, as weights. They are a hash of the seed and the row's position, so no engine changes them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallyml.base.jit import kernel
from tallyml.data.block import Block
from tallyml.trees.search.draws import mix

DRAW_BITS = 4
"""A row is drawn fewer than 2^4 times. Poisson(1) would exceed that once in 10^13 rows."""
POISSON_LIMITS = np.cumsum([math.exp(-1) / math.factorial(k) for k in range(2**DRAW_BITS - 1)]) * 2.0**62


@dataclass(frozen=True)
class Sampler:
    seed: int
    trees: int
    partition: bool

    def draws(self, tree: int, block: Block) -> NDArray[np.int64]:
        """How often each row is in a tree's sample."""
        draws = np.empty(block.rows, np.int64)
        if self.partition:
            _share(self.seed, block.first_row, self.trees, tree, draws)
        else:
            _bootstrap(self.seed_of(tree), block.first_row, POISSON_LIMITS.astype(np.int64), draws)
        return draws

    def seed_of(self, tree: int) -> int:
        return _mix(self.seed, -1 - tree)


@kernel
def _mix(seed: int, number: int) -> int:
    return mix(seed, number & (2**63 - 1))


@kernel
def _bootstrap(seed: int, first_row: int, limits: NDArray[np.int64], draws: NDArray[np.int64]) -> None:
    for row in range(len(draws)):
        luck, drawn = mix(seed, 2**48 + first_row + row), 0
        for k in range(len(limits)):
            drawn += luck >= limits[k]
        draws[row] = drawn


@kernel
def _share(seed: int, first_row: int, trees: int, tree: int, draws: NDArray[np.int64]) -> None:
    for row in range(len(draws)):
        draws[row] = mix(seed, first_row + row) % trees == tree
