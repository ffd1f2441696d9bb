"""The job of predicting."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, notify
from tallyml.data.batch import Batch, Kind
from tallyml.data.block import Block
from tallyml.data.encoding import Encoder
from tallyml.data.few_rows import FEW_ROWS
from tallyml.data.frames import MemoryTable
from tallyml.data.matching import Features
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Schema
from tallyml.data.selection import Layout, Usable
from tallyml.data.table import Table
from tallyml.data.vocabulary import MISSING, Vocabulary
from tallyml.engines.base import Blocks
from tallyml.models.call import Call
from tallyml.models.output import Columns, as_polars, columns_of, probability_name
from tallyml.models.sources import engine_for
from tallyml.models.top import top_rows
from tallyml.trees.model import TreeModel

Explainer = Callable[[Any, Scores], Columns]
"""Takes a block, or for a model that searches its `Neighbours`, and the predictions to explain."""


@dataclass
class Scored:
    scores: Scores
    kept: pl.DataFrame | None = None
    unseen: dict[str, int] = field(default_factory=dict)
    reasons: Columns = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """What a user wants beyond the likeliest class."""

    call: Call = field(default_factory=Call)
    explainer: Explainer | None = None

    def answer(self, seen: Any, scores: Scores) -> Scored:
        scores = self.call(scores)
        return Scored(scores, reasons=self.explainer(seen, scores) if self.explainer else {})

    def columns(self, schema: Schema, scored: Scored, probabilities: bool) -> Columns:
        """Without all the `probabilities`, they have that of the positive class."""
        return columns_of(schema, scored.scores, None if probabilities else self.call.positive) | scored.reasons


PLAIN = Request()


Reading = tuple[Features, Encoder, dict[str, Kind]]
_LAST_READ: WeakKeyDictionary[Model, tuple[Any, Reading]] = WeakKeyDictionary()


def _reading(model: Model, table: Table) -> Reading:
    """How a model reads a table. The last is kept: for a few rows, working it out costs more than the rest."""
    form = table.names, table.named, table.target, table.matrix_names, table.declared
    if (last := _LAST_READ.get(model)) and last[0] == form:
        return last[1]
    features, used, missing = Features(model.schema, table), model.used, model.schema.conventions.missing
    encoder = Encoder(features.columns, features.names, Layout(table), None, missing, model.measures, used)
    reading = features, encoder, encoder.wanted
    if isinstance(table, MemoryTable):
        _LAST_READ[model] = form, reading
    return reading


class Scorer:
    """Scores the batches of one table."""

    def __init__(self, model: Model, table: Table, probabilities: bool, request: Request = PLAIN) -> None:
        self.model, self.request = model, request
        self.probabilities = probabilities or request.call.positive is not None
        self.features, self.encoder, self.wanted = _reading(model, table)

    def as_trained(self, table: Table) -> Table:
        """The table, set to be read as the model's own was."""
        if isinstance(table, MemoryTable):
            return replace(table, effort=self.model.effort)
        return table.for_prediction(self.features, self.model.schema.conventions)

    def __call__(self, batch: Batch) -> Scored:
        block = self.encoder(batch)
        if self.model.searches:
            from tallyml.models.joins import searched

            scored = searched(self.model, block, self.probabilities, self.request)
        else:
            if self.request.explainer and isinstance(self.model, TreeModel):
                block = self.model.walked(block)
            scored = self.request.answer(block, self.model.score(block, self.probabilities))
        scored.kept, scored.unseen = batch.kept, self.encoder.unseen(block)
        return scored

    def all_of(self, batches: Blocks[Batch]) -> Iterator[Scored]:
        if not self.model.searches:
            return batches.map(self).stream("Predicting")
        from tallyml.models.joins import votes

        return votes(self.model, batches, self.encoder, self.probabilities, self.request)

    def none(self) -> Scored:
        """For no rows. It has the columns and the types of any other result."""
        model, width = self.model, len(self.model.schema.classes)
        classes = np.zeros((0, width), np.int8) if model.schema.multilabel else np.zeros(0, np.int32)
        seen: Any = Block(0, self.encoder.domains, [np.zeros(0, np.int64)] * len(model.used))
        if model.searches:
            from tallyml.models.joins import none_found

            seen = none_found(model)
        return self.request.answer(seen, Scores(classes, np.zeros((0, width)) if self.probabilities else None))


def predict(
    model: Model,
    table: Table,
    probabilities: bool,
    keep: Sequence[str] = (),
    threads: int | None = None,
    memory: str | int | None = None,
    request: Request = PLAIN,
) -> Iterator[Scored]:
    """The table's rows in order, a batch at a time. A table with no rows still gives a batch, for its header."""
    scorer, scored = Scorer(model, table, probabilities, request), None
    if isinstance(table, MemoryTable) and 0 < table.rows <= FEW_ROWS and not getattr(model, "linked", False):
        yield (scored := scorer(table.whole(scorer.wanted)))
        _report_unseen(scored.unseen)
        return
    unseen: Counter[str] = Counter()
    with engine_for(table, threads, memory) as engine:
        for scored in scorer.all_of(scorer.as_trained(table).scan(engine, scorer.wanted, table.find(keep))):
            unseen.update(scored.unseen)
            yield scored
    if scored is None:
        yield replace(scorer.none(), kept=pl.DataFrame(schema=dict.fromkeys(keep, pl.String)) if keep else None)
    _report_unseen(unseen)


def _report_unseen(counts: Mapping[str, int]) -> None:
    if any(counts.values()):
        unseen = +Counter(counts)
        where = [f"{count:,} in {name!r}" for name, count in unseen.most_common(5)] + ["..."] * (len(unseen) > 5)
        notify(f"Values that training never saw: {', '.join(where)}. Their rows still got a prediction.")


def accuracy(
    scorer: Scorer, table: Table, target: str, weight: str | None, threads: int | None, memory: str | int | None
) -> float:
    classes = Vocabulary(scorer.model.schema.classes)
    [target], weights = table.find([target], "target column"), table.find([weight] if weight else [], "weight column")
    usable = Usable(Layout(table), target, weights[0] if weights else None, Vocabulary([]))

    def truth(batch: Batch) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        codes, own = classes.codes(usable.layout.cells(batch, target), np.int32), usable.weights(batch)
        return codes, np.where(codes == MISSING, 0.0, 1.0 if own is None else own)

    def tally(
        predicted: NDArray[np.int32], codes: NDArray[np.int32], counted: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return np.array([counted[predicted == codes].sum(), counted.sum()])

    wanted = scorer.wanted | {target: Kind.CATEGORICAL} | dict.fromkeys(weights, Kind.NUMERIC)
    with engine_for(table, threads, memory) as engine:
        batches = scorer.as_trained(table).scan(engine, wanted)
        if not scorer.model.searches:
            totals = batches.reduce(lambda batch: tally(scorer(batch).scores.classes, *truth(batch)), np.add, "Scoring")
        elif truths := list(batches.map(truth).stream("Scoring")):  # A search cuts the batches anew.
            predicted = np.concatenate([scored.scores.classes for scored in scorer.all_of(batches)])
            totals = tally(predicted, *map(np.concatenate, zip(*truths, strict=True)))
        else:
            totals = None
    if totals is None or not totals[1]:
        raise TallyError(f"No row has a value for the target {target!r}, so there is nothing to score.")
    return float(totals[0] / totals[1])


def as_frame(schema: Schema, scored: Scored, probabilities: bool = True, request: Request = PLAIN) -> pl.DataFrame:
    return as_polars(request.columns(schema, scored, probabilities), scored.kept)


def output_frames(
    model: Model,
    table: Table,
    probabilities: bool,
    request: Request,
    top: int | None,
    keep: Sequence[str],
    threads: int | None,
    memory: str | int | None,
) -> Iterator[pl.DataFrame]:
    """For files: the kept columns and the predictions, of all rows or of the `top` ones."""
    schema, batches = model.schema, predict(model, table, probabilities, keep, threads, memory, request)
    frames = (as_frame(schema, scored, probabilities, request) for scored in batches)
    if top is None or request.call.positive is None:
        return frames
    return top_rows(frames, probability_name(schema.classes[request.call.positive]), top, memory)


def predict_spark(model: Model, frame: Any, probabilities: bool, request: Request = PLAIN) -> Any:
    """For a Spark frame: a lazy Spark frame that keeps all its columns."""
    from tallyml.models.spark_prediction import predict_lazily

    return predict_lazily(model, frame, probabilities, request)
