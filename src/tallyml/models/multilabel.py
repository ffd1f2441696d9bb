"""The job of training on multi-label data. Binary relevance is here because it may hold any learner's models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base import progress
from tallyml.base.errors import TallyError, listed
from tallyml.data.block import Block, only_columns, stacked
from tallyml.data.model import Model, Scores, State
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.engines.base import Blocks
from tallyml.models.fitted import Fitted
from tallyml.models.joins import Asked, join
from tallyml.models.prediction import Scorer
from tallyml.models.registry import DEFAULT, LEARNERS, learner_of
from tallyml.models.sources import engine_for
from tallyml.multilabel.labelled import Labelled, LabelSource, marker_for, prepare_labelled
from tallyml.multilabel.markers import marks_of
from tallyml.multilabel.options import BinaryRelevance, MLkNN, MultiLabelParams
from tallyml.multilabel.search import LabelSearch, histograms, posteriors
from tallyml.neighbors.found import Neighbours
from tallyml.neighbors.learners import KNN
from tallyml.neighbors.rows import rows_of


def train(
    params: MultiLabelParams,
    table: Table,
    source: LabelSource,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    threads: int | None = None,
    memory: str | int | None = None,
) -> Fitted:
    with engine_for(table, threads, memory) as engine:
        data = prepare_labelled(table, source, engine, columns, [*categorical, *params.categorical(table.names)])
        model = learner_of(params).fit(params, data)
    options = {"columns": None if columns is None else list(columns), "categorical": list(categorical) or None}
    return Fitted(params, model, data.rows, options, engine.passes)


def searched[R](
    model: LabelSearch, blocks: Blocks[Block], themselves: bool, finish: Callable[[Neighbours, Any], R]
) -> Iterator[R]:
    """`finish` of the neighbours and the marks of some rows at a time, in order."""
    k, queries = model.voting.k, blocks.map(lambda block: Asked(rows_of(block)))
    return join(
        model,
        blocks.engine,
        queries,
        lambda rows, index: index.search(rows, k, themselves),
        k,
        lambda some, found: finish(found, some.rows.marks),
    )


def fit_mlknn(params: MLkNN, data: Labelled) -> LabelSearch:
    k = max(1, min(params.n_neighbors, data.rows - 1))
    model = LabelSearch.of(KNN(k, "uniform", params.metric, params.scale), data)
    tallies = sum(searched(model, data.blocks, True, histograms))
    return replace(model, table=posteriors(np.asarray(tallies), params.smoothing))


def fit_relevance(params: BinaryRelevance, data: Labelled) -> Model:
    inner = params.estimator or LEARNERS[DEFAULT].params()
    blocks = data.blocks if isinstance(inner, KNN) else data.blocks.cache()
    counts = blocks.reduce(lambda block: block.marks.sum(axis=0, dtype=np.int64), np.add, "Counting labels")
    assert counts is not None
    if isinstance(inner, KNN):  # One copy of the rows, and one search, serve all labels.
        return replace(LabelSearch.of(inner, data), table=counts[:, None] / data.rows)
    learner, models = learner_of(inner), []
    for label, (schema, count) in enumerate(zip(_schemas(data.schema), counts.tolist(), strict=True)):
        progress.report("Learning labels", label, len(counts))
        own = replace(data.features, schema=schema, blocks=blocks.map(partial(_with_label, label)))
        own.class_weights, own.evidence = np.array([data.rows - count, count], np.float64), np.ones(2)
        models.append(learner.fit(inner, own))
    return RelevanceModel(data.schema, learner.name, models)


def _schemas(schema: Schema) -> Iterator[Schema]:
    return (replace(schema, target=str(label), classes=[0, 1], multilabel=False) for label in schema.classes)


def _with_label(label: int, block: Block) -> Block:
    return replace(block, marks=None, labels=block.marks[:, [label]].toarray().ravel().astype(np.int32))


@dataclass(eq=False)
class RelevanceModel(Model):
    schema: Schema
    learner: str
    models: list[Model]

    @cached_property
    def used(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([model.used for model in self.models]))

    def block_for(self, label: int, block: Block) -> Block:
        """With only the columns that a label's model reads."""
        own = self.models[label].used
        return block if len(own) == len(self.used) else only_columns(block, np.searchsorted(self.used, own))

    def score(self, block: Block, probabilities: bool) -> Scores:
        shape = (block.rows, len(self.models))
        called, shares = np.empty(shape, np.int8), np.empty(shape) if probabilities else None
        for label, model in enumerate(self.models):
            scores = model.score(self.block_for(label, block), probabilities)
            called[:, label] = scores.classes
            if shares is not None and scores.probabilities is not None:
                shares[:, label] = scores.probabilities[:, 1]
        return Scores(called, shares)

    def sizes(self) -> dict[str, int]:
        sizes = [model.sizes() for model in self.models]
        return {name: sum(own[name] for own in sizes) for name in ("trees", "leaves", "nodes") if name in sizes[0]}

    def state(self) -> State:
        return self._nested([model.state() for model in self.models])

    def learned(self) -> State:
        return self._nested([model.learned() for model in self.models])

    def _nested(self, states: list[State]) -> State:
        arrays = {f"{i}/{name}": array for i, own in enumerate(states) for name, array in own.arrays.items()}
        return State({"learner": self.learner, "models": [own.values for own in states]}, arrays)

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Any:
        if "models" not in state.values:
            return LabelSearch.restore(schema, state)
        learner = LEARNERS[state.values["learner"]]
        if not schema.multilabel or learner.multilabel or learner.model.searches:
            raise ValueError("it does not hold a model for each label")
        arrays: list[dict[str, NDArray[Any]]] = [{} for _ in schema.classes]
        for key, array in state.arrays.items():
            index, name = key.split("/")
            arrays[int(index)][name] = array
        parts = zip(_schemas(schema), state.values["models"], arrays, strict=True)
        return cls(schema, learner.name, [learner.model.restore(own, State(*saved)) for own, *saved in parts])


def subset_accuracy(
    model: Model, table: Table, source: LabelSource, threads: int | None, memory: str | int | None
) -> float:
    """The share of rows with known labels that get just those."""
    scorer, names, right, rows = Scorer(model, table, False), [str(label) for label in model.schema.classes], 0, 0
    with engine_for(table, threads, memory) as engine:
        marker, read = marker_for(table, source, names)
        batches = scorer.as_trained(table).scan(engine, scorer.wanted | read).cache()
        truths = batches.map(lambda batch: (marker(batch), marker.gaps(batch))).stream("Scoring")
        marks, gaps = zip(*truths, strict=True)
        truth, known, first = _in_order(stacked(marks), marker.names, names), ~np.concatenate(gaps), 0
        for scored in scorer.all_of(batches):
            some = slice(first, first := first + len(scored.scores.classes))
            same = (scored.scores.classes == truth[some].toarray()).all(axis=1)
            right, rows = right + int(same[known[some]].sum()), rows + int(known[some].sum())
    if not rows:
        raise TallyError("No row has all its labels, so there is nothing to score.")
    return right / rows


def _in_order(marks: Any, given: list[Any], names: list[str]) -> Any:
    """By name, or by position where either side has none. Tags that no row has are labels all the same."""
    numbered = [str(index) for index in range(len(given))]
    own = [str(label) for label in given]
    if len(own) == len(names) and numbered in (own, names):
        return marks
    if unknown := set(own) - set(names):
        raise TallyError(f"The model has no label {min(unknown)!r}. Its labels are {listed(names, 10)}.")
    return marks @ marks_of([[names.index(name)] for name in own], len(names))
