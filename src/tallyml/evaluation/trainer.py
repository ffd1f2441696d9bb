"""Fitting several models on the same rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tallyml.engines.base import Engine
from tallyml.evaluation.cases import View
from tallyml.evaluation.options import Candidate
from tallyml.evaluation.tasks import Task
from tallyml.models.fitted import Fitted


@dataclass
class Trainer:
    """Fits models on one view. Those that read it alike share the work of surveying it."""

    task: Task
    view: View
    engine: Engine
    whole: bool
    prepared: dict[str, tuple[Any, float]] = field(default_factory=dict)

    def data_for(self, model: Candidate) -> Any:
        return self._prepared(model)[0]

    def _prepared(self, model: Candidate) -> tuple[Any, float]:
        if (
            key := repr((model.columns, sorted(self.task.codes(model, self.view)), model.class_weight))
        ) not in self.prepared:
            started = perf_counter()
            self.prepared[key] = self.task.prepare(self.view, self.engine, model, self.whole), perf_counter() - started
        return self.prepared[key]

    def fit(self, model: Candidate) -> tuple[Fitted, float]:
        """And the seconds that it would have taken alone."""
        data, seconds = self._prepared(model)
        started = perf_counter()
        return self.task.fit(model, data), seconds + perf_counter() - started
