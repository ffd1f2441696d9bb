"""A table made ready to learn from: one pass for its schema, then blocks encoded as they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, listed, notify
from tallyml.base.text import counted
from tallyml.data import inference
from tallyml.data.batch import MISSING, Batch, Labels
from tallyml.data.block import Block
from tallyml.data.columns import Columns
from tallyml.data.encoding import Encoder
from tallyml.data.names import ABSENT, Names
from tallyml.data.profile import Profile
from tallyml.data.schema import Schema
from tallyml.data.selection import Layout, Usable, rows_of
from tallyml.data.survey import Survey
from tallyml.data.table import Table
from tallyml.data.vocabulary import NUMBER, Vocabulary, plain, spell
from tallyml.data.weights import ClassWeight, Exact, Weighting, check_class_weight, class_factors, finest_unit
from tallyml.engines.base import Blocks, Engine


@dataclass
class Roles:
    """What the user says that the columns are for."""

    target: str
    columns: Sequence[str] | None = None
    categorical: Sequence[str] = ()
    weight: str | None = None
    class_weight: ClassWeight = None
    unlabelled: str = ""
    """What the notice says of rows without a target, if not the usual."""
    needs_features: bool = True


class NoRows(TallyError):
    """No row counts."""


@dataclass
class Dataset:
    schema: Schema
    blocks: Blocks[Block]
    """Lazy: each pass encodes them anew, unless the learner caches them."""
    rows: int
    sparse: bool
    cells_a_row: float
    bytes_a_row: float
    """What an encoded row stores, on average."""
    unit: int
    """The weight that stands for one row."""
    class_weights: NDArray[np.float64]
    """Each class's weight, in rows."""
    evidence: NDArray[np.float64]
    """By class: how many independent rows a row's worth of its weight stands for."""
    mean_weight: float
    """What row weights were divided by, to average 1."""
    has_gaps: NDArray[np.bool_]
    """By feature."""
    batches: Blocks[Batch]
    encode: TrainingEncoder
    """What makes the blocks, for work that needs only some of the rows."""
    table: Table
    roles: Roles
    """What it was prepared from."""
    row_weights: bool
    """Whether any row was given a weight other than 0 or 1."""
    word_counts: NDArray[np.bool_]
    """By feature: whether it comes from a sparse matrix in which no feature is ever negative."""
    unlabelled: Blocks[Block]
    unlabelled_rows: int
    """The rows that have no class, and so are not in `blocks`."""
    left_out_rows: int
    """Those, and the rows of weight zero."""

    def in_fixed_point(self) -> Dataset:
        """The same rows, with weights fine enough to be cut into pieces."""
        if self.unit > 1:
            return self
        unit = finest_unit(round(self.class_weights.sum()))
        return replace(self, unit=unit, blocks=self.blocks.map(partial(_weighed_in, unit)))


def _weighed_in(unit: int, block: Block) -> Block:
    return replace(block, weights=np.full(block.rows, unit) if block.weights is None else block.weights * unit)


def _unlabelled(usable: Usable, features: Columns, batch: Batch) -> Block:
    rows = rows_of(batch, np.flatnonzero(usable.unlabelled(batch)))
    for name, cells in rows.columns.items():
        # These rows had no say in the schema, and may have words where all others have numbers.
        if isinstance(cells, Labels) and name in features.names and features[features.names.position(name)].plain:
            numbers = np.array([*(NUMBER.fullmatch(spell(own).strip()) is not None for own in cells.listed()), False])
            rows.columns[name] = replace(cells, codes=np.where(numbers[cells.codes], cells.codes, MISSING))
    return Encoder(features, features.names, usable.layout)(rows)


def prepare(table: Table, roles: Roles, engine: Engine) -> Dataset:
    check_class_weight(roles.class_weight)
    [target] = table.find([roles.target], "target column")
    weight = table.find([roles.weight], "weight column")[0] if roles.weight else None
    given = roles.class_weight if isinstance(roles.class_weight, Mapping) else {}
    usable = Usable(Layout(table), target, weight, Vocabulary([plain(label) for label in given if given[label] == 0]))
    survey = Survey(table, engine, roles.columns, roles.categorical, usable)
    profile = survey.profile
    _require_rows(profile, target)
    classes = inference.infer_classes(target, profile, table, target in survey.categorical)
    schema = Schema(
        survey.columns,
        target,
        classes,
        table.named,
        Names.of(table.names).position(target),
        survey.conventions,
    )
    _report_left_out(survey, roles.unlabelled or f"no value for the target {target!r}")
    features = schema.features
    if not features and roles.needs_features:
        raise TallyError(
            "No column is left to learn from: each is the target, empty, an identifier or ignored. "
            "Name a column in columns or categorical to keep it."
        )
    vocabulary = Vocabulary(schema.classes)
    sums: list[Exact] = [0] * len(schema.classes)
    squares = sums.copy()
    for label, total in profile.class_weights.items():
        sums[code := vocabulary.code(label)] += total
        squares[code] += profile.class_squares[label]
    factors = class_factors(roles.class_weight, schema.classes, sums)
    weighting = Weighting.of(sums, factors, survey.rows, profile.whole_weights)
    weighted = [weight * factor for weight, factor in zip(sums, factors, strict=True)]
    all_weight = sum(weighted)

    matrix, positions = profile.matrix, usable.layout.matrix_names.positions(features.names)
    has_gaps, storage = _gaps_and_storage(survey, positions)
    encoder = Encoder(features, features.names, usable.layout, storage)
    places = sorted(profile.rows)
    starts = dict(zip(places, accumulate((profile.rows[place] for place in places), initial=0), strict=False))
    sparse = bool(matrix and matrix.sparse) and not features.wide_integer.any()
    cells = max(1, matrix.entries / survey.rows) if matrix and sparse else len(features)
    sizes = [dtype.itemsize * (len(features) + 1 - len(storage) if at is None else 1) for at, dtype in storage.items()]
    word_counts = np.zeros(len(features), bool)
    if matrix and matrix.sparse:
        word_counts = (positions != ABSENT) & ~matrix.negative[positions[positions != ABSENT]].any()
    encode = TrainingEncoder(usable, encoder, vocabulary, weighting, starts)
    return Dataset(
        schema=schema,
        blocks=survey.batches.map(encode),
        batches=survey.batches,
        encode=encode,
        rows=survey.rows,
        sparse=sparse,
        cells_a_row=cells,
        bytes_a_row=12 + (12 * cells if sparse else sum(sizes)),
        unit=weighting.unit,
        class_weights=np.array([float(weight * weighting.total / all_weight) for weight in weighted]),
        unlabelled=survey.batches.map(partial(_unlabelled, usable, features)),
        unlabelled_rows=profile.unlabelled,
        left_out_rows=profile.input_rows - survey.rows,
        evidence=weighting.evidence(sums, squares),
        mean_weight=float(sum(sums) / weighting.total),
        has_gaps=has_gaps,
        table=table,
        roles=roles,
        row_weights=not profile.whole_weights or sum(sums) != survey.rows,
        word_counts=word_counts,
    )


def _gaps_and_storage(
    survey: Survey, positions: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], dict[int | None, np.dtype[Any]]]:
    """By feature, whether it has gaps; and the types for an `Encoder`. `positions` are the features' in the matrix."""
    matrix, left_out = survey.profile.matrix, 0
    has_gaps = matrix.missing[positions] > 0 if matrix else np.zeros(len(positions), bool)
    storage: dict[int | None, np.dtype[Any]] = {None: matrix.dtype if matrix else np.dtype(np.float64)}
    for at, finding in survey.found.items():
        if finding.storage is None:
            left_out += 1
        else:
            has_gaps[at - left_out], storage[at - left_out] = bool(finding.missing), finding.storage
    return has_gaps, storage


@dataclass
class TrainingEncoder:
    usable: Usable
    features: Encoder
    classes: Vocabulary
    weighting: Weighting
    first_rows: dict[tuple[int, ...], int]

    def __call__(self, read: Batch) -> Block:
        batch, labels, _ = self.usable(read)
        block = self.features(batch)
        block.labels = self.classes.codes(labels, np.int32)
        # Kernels index by these codes, so a value that the first pass did not see must not reach them.
        unseen = block.labels.min(initial=0) < 0 or any(self.features.unseen(block).values())
        if unseen or batch.place not in self.first_rows:
            raise TallyError("The data changed while it was being read. Train on a copy that stays as it is.")
        block.weights = self.weighting(block.labels, batch.weights)
        block.first_row = self.first_rows[batch.place]
        return block


def _report_left_out(survey: Survey, unlabelled: str) -> None:
    if count := survey.profile.unlabelled:
        notify(f"Left out {counted(count, 'row')} with {unlabelled}.")
    for reason, what in [
        (inference.ALL_GAPS, "Left out for having no values: {}."),
        (
            inference.IDENTIFIER,
            "Left out as identifiers: {}. To keep one, name it in columns or categorical.",
        ),
    ]:
        if names := [finding.column.name for finding in survey.found.values() if finding.left_out == reason]:
            notify(what.format(listed(names, 20)))


def _require_rows(profile: Profile, target: str) -> None:
    if not profile.input_rows:
        raise NoRows("The data has no rows. Give a table with at least one.")
    if profile.unlabelled == profile.input_rows:
        raise NoRows(f"No row has a value for the target {target!r}. Choose another target column.")
    if not any(profile.rows.values()):
        raise NoRows("Every row has a weight of zero. At least one weight must be above zero.")
