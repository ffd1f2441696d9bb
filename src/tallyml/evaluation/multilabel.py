"""The task of predicting several labels a row."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import Batch
from tallyml.data.model import Scores
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.engines.base import Blocks
from tallyml.evaluation.cases import Answers, Positions, View, row_numbers
from tallyml.evaluation.options import Candidate
from tallyml.evaluation.tallies import Floats, LabelTally
from tallyml.evaluation.tasks import Task, Wanted
from tallyml.models.fitted import Fitted
from tallyml.models.registry import learner_of
from tallyml.multilabel.labelled import Labelled, LabelSource, marker_for, prepare_labelled
from tallyml.multilabel.markers import ColumnMarker, GivenMarker, Marker, TagMarker, check_count, joined_tags, marks_of


class _ByRow(GivenMarker):
    """Finds given labels wherever their rows have gone."""

    def __call__(self, batch: Batch, rows: NDArray[Any] | None = None) -> Any:
        return self.marks[row_numbers(batch)]


def _movable(source: LabelSource) -> LabelSource:
    return _ByRow(source.marks, source.names) if isinstance(source, GivenMarker) else source


class SeveralLabels(Task):
    tally = LabelTally

    def __init__(self, table: Table, source: LabelSource) -> None:
        self.source, self.known = _movable(source), list[str]()
        self.read = marker_for(table, self.source)[1]
        self.target = next(iter(self.read)) if len(self.read) == 1 else "labels"

    def prepare(self, view: View, model: Candidate, origin: Table | None) -> Labelled:
        data = prepare_labelled(
            view, self.source, view.batches.engine, model.columns, self.codes(model, view), self.known
        )
        return replace(data, features=replace(data.features, table=origin or view))

    def fit(self, model: Candidate, data: Labelled) -> Fitted:
        options = {"columns": model.columns and list(model.columns), "categorical": list(model.categorical) or None}
        return Fitted(model.params, learner_of(model.params).fit(model.params, data), data.rows, options)

    def survey(self, data: Labelled) -> Answers:
        self.classes = list(data.marker.names)
        self.known = self.classes if isinstance(data.marker, ColumnMarker) else []  # type: ignore[assignment]
        return partial(_answers, data.marker, None)

    def test_columns(self, test: Table, given: LabelSource) -> Wanted:
        self.in_test, read = marker_for(test, _movable(given), self.known)
        return read

    def survey_test(self, test: Table, batches: Blocks[Batch]) -> Answers:
        marker = self.in_test
        if isinstance(marker, TagMarker):
            marker = replace(marker, names=sorted(batches.reduce(marker.tags, joined_tags, "Reading") or ()))
        known, own = [str(label) for label in self.classes], [str(label) for label in marker.names]
        numbered = [str(index) for index in range(len(known))]
        if len(own) == len(known) and (numbered in (own, known) or isinstance(marker, ColumnMarker)):
            own = own if set(own) == set(known) else known
        if own and not set(own) & set(known):
            raise TallyError("The test data has none of the training data's labels. Check that they are spelled alike.")
        self.classes += sorted(set(own) - set(known))
        check_count(len(self.classes))
        return partial(_answers, marker, marks_of(self._positions(own)[:, None].tolist(), len(self.classes)))

    def _positions(self, labels: list[Any]) -> Positions:
        position = {str(label): index for index, label in enumerate(self.classes)}
        return np.array([position[str(label)] for label in labels], np.int64)

    def positions(self, schema: Schema) -> Positions:
        return self._positions(schema.classes)

    def prior(self, weights: Floats, total: float) -> Scores:
        return Scores((2 * weights > total)[None].astype(np.int8), weights[None] / total)


def _answers(marker: Marker, reordering: Any, batch: Batch) -> tuple[NDArray[np.bool_], Any, None]:
    marks = marker(batch)
    return ~marker.gaps(batch), marks if reordering is None else marks @ reordering, None
