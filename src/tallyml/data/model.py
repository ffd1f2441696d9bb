"""What every fitted model offers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallyml.data.block import Block
from tallyml.data.schema import Schema


class Scores(NamedTuple):
    classes: NDArray[Any]
    """Each row's predicted class, as a position among the schema's. For multi-label data, 0 or 1 for each label."""
    probabilities: NDArray[np.float64] | None


class State(NamedTuple):
    """All that was learned, as plain values and arrays."""

    values: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class Model(ABC):
    schema: Schema
    measures = False
    """Whether it does arithmetic on values, where a tree only compares them."""
    searches = False
    """Whether it predicts by searching its training rows, which is a job of its own."""

    @property
    @abstractmethod
    def used(self) -> NDArray[np.int64]:
        """The features that it reads, in order. The blocks that it scores hold just these."""

    @property
    def effort(self) -> int:
        """Roughly what a row costs to score, in walks down a tree."""
        return 1

    @abstractmethod
    def score(self, block: Block, probabilities: bool) -> Scores: ...

    @abstractmethod
    def state(self) -> State: ...

    def learned(self) -> State:
        """What its fingerprint is taken from, if the state also depends on how it was trained."""
        return self.state()

    @classmethod
    @abstractmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        """Raises ValueError, KeyError or TypeError for a state that no training could have left."""

    def sizes(self) -> dict[str, int]:
        """A few counts that tell how large it is."""
        return {}
