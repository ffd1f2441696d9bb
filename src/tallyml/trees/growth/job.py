"""Everything about a job of growing but its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tallyml.trees.growth.tuning import Tuning
from tallyml.trees.rules import Policy


@dataclass(frozen=True)
class Job:
    policy: Policy
    tuning: Tuning
    categories: NDArray[np.int64]
    """How many each column has; 0 for a numeric one."""
    sparse: bool
    cells_a_row: float
    bytes_a_row: float
    most_nodes: int
    depths: NDArray[np.int64]
    sizes: NDArray[np.int64]
    seeds: NDArray[np.int64]
    """The depth, the rows and the seed of each root. A task may grow many subtrees at once."""

    @cached_property
    def rows(self) -> int:
        return int(self.sizes.sum())
