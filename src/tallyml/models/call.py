"""The class that a user looks for, and the probability from which it is predicted."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError, listed
from tallyml.data.model import Scores
from tallyml.data.schema import Schema
from tallyml.data.vocabulary import Vocabulary, plain


@dataclass(frozen=True)
class Call:
    positive: int | None = None
    threshold: float | None = None

    @classmethod
    def of(cls, schema: Schema, positive: Any, threshold: float | None) -> Call:
        if threshold is not None:
            if positive is None:
                raise TallyError("A threshold needs positive, the class to look for.")
            if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
                raise TallyError(f"The threshold must be a number between 0 and 1, not {threshold!r}.")
            threshold = float(threshold)
        return cls(None if positive is None else _class_named(schema, plain(positive)), threshold)  # type: ignore[arg-type]

    def __call__(self, scores: Scores) -> Scores:
        if self.positive is None or self.threshold is None:
            return scores
        return _at_threshold(scores, self.positive, self.threshold)


def _class_named(schema: Schema, name: str) -> int:
    if (code := Vocabulary(schema.classes).code(name)) < 0:
        raise TallyError(f"The model has no class {name!r}. Its classes are {listed(schema.classes, 10)}.")
    return code


def _at_threshold(scores: Scores, positive: int, threshold: float) -> Scores:
    """The positive class where its probability reaches the threshold, and the likeliest other one elsewhere."""
    assert scores.probabilities is not None
    if scores.classes.ndim == 2:  # Of several labels, only this one changes.
        marks = scores.classes.copy()
        marks[:, positive] = scores.probabilities[:, positive] >= threshold
        return Scores(marks, scores.probabilities)
    others = scores.probabilities.copy()
    others[:, positive] = -1
    called = scores.probabilities[:, positive] >= threshold
    return Scores(np.where(called, positive, others.argmax(axis=1)).astype(np.int32), scores.probabilities)
