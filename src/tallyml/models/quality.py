"""The job of judging multi-label data: MLdQM alone, or with all that is needed to read it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, notify
from tallyml.base.hashing import scramble
from tallyml.base.reporting import Reported
from tallyml.data.block import Block, concat
from tallyml.data.frames import MemoryTable
from tallyml.data.schema import Label
from tallyml.data.table import names_in
from tallyml.engines.base import Engine
from tallyml.engines.local import LocalEngine
from tallyml.models.labels import label_source
from tallyml.models.multilabel import searched
from tallyml.models.sources import as_table, engine_for
from tallyml.multilabel.labelled import Labelled, prepare_labelled
from tallyml.multilabel.mldqm import MLdQM, measure, shuffling_changes
from tallyml.multilabel.options import Measuring
from tallyml.multilabel.pairs import Comparison
from tallyml.multilabel.search import LabelSearch
from tallyml.multilabel.similarity import hashed, stored
from tallyml.multilabel.skill import Learnability, learnability, misfits
from tallyml.multilabel.statistics import LabelStatistics, label_statistics
from tallyml.neighbors.found import Neighbours
from tallyml.neighbors.learners import KNN
from tallyml.neighbors.rows import Rows, rows_of
from tallyml.neighbors.summary import row_hashes

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 2**24
"""Bounds the sample's features, and its rows times the labels."""
NEIGHBORS = 20
MOSTLY_ZERO = 0.2
"""With a smaller share of values that are not zero, as in text, angles may find better neighbours than distances."""
FEWEST_MEASUREMENTS = 50

RowScores = Callable[[Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]], object]


@dataclass(frozen=True)
class Suspect:
    row: int
    """Its position in the input, from 0."""
    misfit: float
    labels: list[Label]
    neighbors: list[Label]
    """The labels that are commonest among its neighbours."""


@dataclass(frozen=True)
class Quality(Reported):
    _pages = "tallyml.pages.quality"

    rows: int
    labels: list[Label]
    learnability: Learnability
    mldqm: MLdQM
    baseline: float
    """MLdQM with the rows' labels shuffled."""
    statistics: LabelStatistics
    scored_rows: NDArray[np.int64]
    misfits: NDArray[np.float64]
    """For each row of the sample, its position in the input and how badly its labels fit its features."""
    suspects: list[Suspect]

    def by_label(self) -> list[dict[str, Any]]:
        """A row for each label, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        skill, statistics = self.learnability, self.statistics
        columns = {
            "name": self.labels,
            "rows": statistics.counts.tolist(),
            "irlbl": [None if math.isnan(value) else value for value in statistics.irlbl.tolist()],
            "skill": [None if math.isnan(value) else value for value in skill.label_skill.tolist()],
            "learnable": skill.label_learnable.tolist(),
        }
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def mldqm(
    X: Any,
    Y: Any = None,
    *,
    columns: Any = None,
    categorical: Any = None,
    n_jobs: int | None = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> MLdQM:
    """How well the similarities of rows' features agree with those of their labels.

    It does not say whether the labels can be learned, and does not compare data sets: see `quality`.

    Args:
        X: A frame, an array, a sparse matrix, files, a table from `read_table`, or a Spark frame.
        Y: The labels as a 0/1 matrix or as each row's tags; or the names of their columns, of one column of tags,
            or of a MULAN XML file. Default: those that the table names.
        columns, categorical, n_jobs, memory_limit: As for the estimators.
        options: `method`, `feature_similarity`, `label_similarity`, `scale`, `precision`, `confidence`,
            `threshold` and `random_state`.
    """
    measuring, table = _measuring(options), as_table(X)
    with engine_for(table, n_jobs, memory_limit) as engine:
        data = _prepared(table, Y, engine, columns, categorical)
        return measure(data, measuring, Comparison.of(data, measuring))


def quality(
    X: Any,
    Y: Any = None,
    *,
    worst: int = 10,
    row_scores: RowScores | None = None,
    columns: Any = None,
    categorical: Any = None,
    n_jobs: int | None = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Quality:
    """Which labels can be learned, which rows look wrong, MLdQM with its baseline, and the label statistics.

    The arguments are those of `mldqm`, and:
        worst: How many `suspects` to list.
        row_scores: Is called with an iterator over the positions and misfits of all rows, and not just of the sample.
    """
    measuring, table = _measuring(options), as_table(X)
    if worst < 0:
        raise TallyError(f"worst must be 0 or more, not {worst}.")
    with engine_for(table, n_jobs, memory_limit) as engine, LocalEngine(n_jobs) as here:
        data = _prepared(table, Y, engine, columns, categorical)
        comparison = Comparison.of(data, measuring)
        value, statistics = measure(data, measuring, comparison), label_statistics(data)
        positions, sample = _sample(data, measuring.random_state)
        change = shuffling_changes(comparison, sample, data.rows, measuring.random_state, here)
        if len(kept := _without_copies(sample)) < sample.rows:
            notify(
                f"{sample.rows - len(kept):,} sampled rows repeat others exactly. Skill and misfits count each once."
            )
            positions, sample = positions[kept], _rows_at(data, positions[kept])
        skill, model, shares = _best_neighbours(data, sample, here)
        marks, numbering = sample.marks.toarray(), data.numbering()
        rows, scores = numbering(positions), misfits(marks, shares)
        if row_scores is not None:
            row_scores((numbering(own), found) for own, found in _all_misfits(data, model, positions, scores))
    labels = data.schema.classes
    suspects = [
        Suspect(int(rows[i]), float(scores[i]), _named(labels, marks[i], 1), _named(labels, shares[i], 0.3))
        for i in np.argsort(-scores, kind="stable")[:worst]
        if scores[i] > 0
    ]
    return Quality(data.rows, labels, skill, value, value.value + change, statistics, rows, scores, suspects)


def _measuring(options: dict[str, Any]) -> Measuring:
    if unknown := set(options) - set(Measuring.__dataclass_fields__):
        raise TallyError(f"There is no option {min(unknown)!r}. There are {', '.join(Measuring.__dataclass_fields__)}.")
    return Measuring(**options)


def _prepared(table: Any, labels: Any, engine: Engine, columns: Any, categorical: Any) -> Labelled:
    chosen = None if columns is None else names_in(table, columns, "columns")
    codes = [] if categorical is None else names_in(table, categorical, "categorical")
    return prepare_labelled(table, label_source(table, labels), engine, chosen, codes)


def _sample(data: Labelled, seed: int) -> tuple[NDArray[np.int64], Block]:
    widest = max(data.features.cells_a_row, len(data.marker.names))
    size = min(data.rows, SAMPLE_ROWS, max(100, int(SAMPLE_CELLS / widest)))
    # One row from each of so many runs: no row comes twice, and no list of all rows is needed.
    edges = np.arange(size + 1) * data.rows // size
    positions = edges[:-1] + (hashed(seed, np.arange(size)) % np.diff(edges).astype(np.uint64)).astype(np.int64)
    return positions, _rows_at(data, positions)


def _rows_at(data: Labelled, positions: NDArray[np.int64]) -> Block:
    blocks = [block for _, block in data.features.batches.map(data.taker(positions)).stream("Sampling") if block.rows]
    return replace(concat(blocks), first_row=0)


def _without_copies(sample: Block) -> NDArray[np.int64]:
    """The first of each run of equal rows, where measurements make it plain that they are copies.

    A copy would predict its own labels. Rows of categories and counts repeat by chance, and all of them stay.
    """
    rows = rows_of(sample)
    hashes = row_hashes(rows) + scramble(row_hashes(Rows(sample.marks.astype(np.float64))))
    first, values = np.sort(np.unique(hashes, return_index=True)[1]), stored(rows.matrix).ravel()
    if len(first) < sample.rows and len(np.unique(values[values % 1 > 0])) >= max(len(first), FEWEST_MEASUREMENTS):
        return first
    return np.arange(sample.rows)


def _shares(found: Neighbours) -> NDArray[np.float32]:
    return np.asarray(found.shared(np.ones(found.rows.shape)) / found.rows.shape[1], np.float32)


def _best_neighbours(
    data: Labelled, sample: Block, engine: Engine
) -> tuple[Learnability, LabelSearch, NDArray[np.float32]]:
    matrix, marks, found = rows_of(sample).matrix, sample.marks.toarray(), []
    few = np.count_nonzero(stored(matrix)) < MOSTLY_ZERO * matrix.shape[0] * matrix.shape[1]
    for metric in ["euclidean"] + ["cosine"] * bool(few):
        model, shares = _neighbours(data, sample, metric, engine)
        found.append((learnability(marks, shares, model.voting.k, metric), model, shares))
    return max(found, key=lambda own: own[0].skill)


def _neighbours(data: Labelled, sample: Block, metric: str, engine: Engine) -> tuple[LabelSearch, NDArray[np.float32]]:
    """A search of the sample, and each label's share among each of its rows' nearest other rows."""
    learner, blocks = KNN(max(1, min(NEIGHBORS, sample.rows // 5)), metric=metric), engine.hold([sample])
    features = replace(data.features, blocks=blocks, rows=sample.rows, table=MemoryTable(names=[], rows=sample.rows))
    model = LabelSearch.of(learner, replace(data, features=features))
    return model, np.concatenate(list(searched(model, blocks, True, lambda found, _: _shares(found))))


def _all_misfits(
    data: Labelled, model: LabelSearch, sampled: NDArray[np.int64], known: NDArray[np.float64]
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]:
    if len(sampled) == data.rows:
        yield sampled, known
        return
    first = 0
    for scores in searched(model, data.blocks, False, lambda found, marks: misfits(marks.toarray(), _shares(found))):
        some = slice(*np.searchsorted(sampled, [first, first + len(scores)]))
        scores[sampled[some] - first] = known[some]  # Just now, these rows found themselves.
        yield first + np.arange(len(scores)), scores
        first += len(scores)


def _named(labels: Sequence[Label], shares: NDArray[Any], least: float) -> list[Label]:
    return [labels[index] for index in np.argsort(-shares, kind="stable") if shares[index] >= least]
