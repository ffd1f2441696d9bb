"""The job of predicting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, notify
from tallyml.data.batch import Batch, Kind
from tallyml.data.encoding import Encoder
from tallyml.data.model import Model, Scores
from tallyml.data.schema import Label, Schema
from tallyml.data.selection import Layout, Usable
from tallyml.data.table import Table
from tallyml.data.vocabulary import MISSING, Vocabulary, spell
from tallyml.engines.base import Blocks
from tallyml.models.sources import engine_for


@dataclass
class Scored:
    scores: Scores
    kept: pl.DataFrame | None
    unseen: dict[str, int]


class Scorer:
    """Scores the batches of one table."""

    def __init__(self, model: Model, table: Table, probabilities: bool) -> None:
        self.model, self.probabilities = model, probabilities
        names, used = _feature_names(model.schema, table), model.used.tolist()
        features, trained = model.schema.features, model.schema.conventions
        self.features = dict(zip(names, features, strict=True))
        self.encoder = Encoder(
            [features[i] for i in used],
            [names[i] for i in used],
            Layout(table),
            missing=trained.missing,
            measuring=model.measures,
        )
        self.wanted = {name: column.kind for name, column in zip(self.encoder.names, self.encoder.columns, strict=True)}

    def as_trained(self, table: Table) -> Table:
        """The table, set to be read as the model's own was."""
        return table.for_prediction(self.features, self.model.schema.conventions)

    def __call__(self, batch: Batch) -> Scored:
        block = self.encoder(batch)
        return Scored(self.model.score(block, self.probabilities), batch.kept, self.encoder.unseen(block))

    def all_of(self, batches: Blocks[Batch]) -> Iterator[Scored]:
        if not self.model.searches:
            return batches.map(self).stream("Predicting")
        from tallyml.models.joins import votes

        return (Scored(*parts) for parts in votes(self.model, batches, self.encoder, self.probabilities))


def _feature_names(schema: Schema, table: Table) -> list[str]:
    """The table's name for each feature: by name where both sides have names, else by position."""
    names, expected = table.names, len(schema.columns)
    if schema.named and table.named:
        return table.find(column.name for column in schema.features)
    if len(names) == expected + 1 and schema.target_position is not None:
        names = names[: schema.target_position] + names[schema.target_position + 1 :]
    elif table.target is not None:
        names = [name for name in names if name != table.target]
    if len(names) != expected:
        raise TallyError(
            f"X has {len(names)} features, but tallyml is expecting {expected} features as input. The data or the "
            "model has no column names, so columns are matched by position: give the same ones as in training."
        )
    return [name for name, column in zip(names, schema.columns, strict=True) if column.kind != "ignored"]


def predict(
    model: Model,
    table: Table,
    probabilities: bool,
    keep: Sequence[str] = (),
    threads: int | None = None,
    memory: str | int | None = None,
) -> Iterator[Scored]:
    """The table's rows in order, a batch at a time."""
    scorer = Scorer(model, table, probabilities)
    unseen: Counter[str] = Counter()
    with engine_for(table, threads, memory) as engine:
        for scored in scorer.all_of(scorer.as_trained(table).scan(engine, scorer.wanted, table.find(keep))):
            unseen.update(scored.unseen)
            yield scored
    if unseen := +unseen:
        where = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.most_common(5)) + ", ..." * (
            len(unseen) > 5
        )
        notify(f"Values that training never saw: {where}. Their rows still got a prediction.")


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


def predict_or_none(
    model: Model,
    table: Table,
    probabilities: bool,
    keep: Sequence[str],
    threads: int | None,
    memory: str | int | None,
) -> Iterator[Scored]:
    """The same, but a table with no rows still gives a batch, for its header."""
    batches = predict(model, table, probabilities, keep, threads, memory)
    none = Scored(no_scores(model.schema, probabilities), pl.DataFrame(schema=dict.fromkeys(keep, pl.String)), {})
    return chain([next(batches, none)], batches)


def predict_spark(model: Model, frame: Any, probabilities: bool) -> Any:
    """The same for a Spark frame, as a lazy Spark frame that keeps all its columns."""
    from tallyml.models.spark_prediction import predict_lazily

    return predict_lazily(model, frame, probabilities)


def no_scores(schema: Schema, probabilities: bool) -> Scores:
    classes = np.zeros((0, len(schema.classes)), np.int8) if schema.multilabel else np.zeros(0, np.int32)
    return Scores(classes, np.zeros((0, len(schema.classes))) if probabilities else None)


def probability_name(label: Label) -> str:
    return f"p_{spell(label)}"


def _label_columns(schema: Schema, marks: NDArray[np.int8]) -> list[pl.Series]:
    """Each row's labels as tags, and a 0/1 column for each label."""
    names = np.array([spell(label) for label in schema.classes], object)
    packed = np.packbits(marks, axis=1)
    _, first, own = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    tags = pl.Series("prediction", [";".join(names[row > 0]) for row in marks[first]], pl.String).gather(own)
    return [tags, *(pl.Series(f"is_{name}", marks[:, index]) for index, name in enumerate(names))]


def as_frame(schema: Schema, scored: Scored, only: int | None = None) -> pl.DataFrame:
    """The kept columns, `prediction`, and if there are probabilities a column for each class, or for `only` one."""
    classes, probabilities = scored.scores
    columns = (
        _label_columns(schema, classes)
        if schema.multilabel
        else [pl.Series("prediction", schema.classes).gather(classes)]
    )
    if probabilities is not None:
        shown = range(len(schema.classes)) if only is None else [only]
        columns += [pl.Series(probability_name(schema.classes[k]), probabilities[:, k]) for k in shown]
    kept = [] if scored.kept is None else scored.kept.get_columns()
    if clash := {column.name for column in kept} & {column.name for column in columns}:
        raise TallyError(f"Cannot keep the column {min(clash)!r}: the output has one of that name. Rename it.")
    return pl.DataFrame([*kept, *columns])
