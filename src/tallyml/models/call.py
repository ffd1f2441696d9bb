"""The class that a user looks for, and the probability from which it is predicted."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from tallyml.base.errors import TallyError
from tallyml.data.model import Scores
from tallyml.data.schema import Schema
from tallyml.data.vocabulary import plain
from tallyml.models.calls import at_threshold, class_named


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
        return cls(None if positive is None else class_named(schema, plain(positive)), threshold)  # type: ignore[arg-type]

    def __call__(self, scores: Scores) -> Scores:
        if self.positive is None or self.threshold is None:
            return scores
        return at_threshold(scores, self.positive, self.threshold)
