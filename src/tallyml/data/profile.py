"""The first pass: what the schema needs to know of each column. Profiles of batches add up in any order."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.limits import MAX_CLASSES
from tallyml.data.batch import GAP, Batch, Cells, Dates, Kind, Labels
from tallyml.data.selection import Layout, Usable
from tallyml.data.tally import SAMPLED_VALUES, Tally
from tallyml.data.weights import exact_sums

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
IDENTIFIER_WORDS = {"id", "ids", "idx", "index", "row", "rowid", "rownum", "rownames", "unnamed"}


def words_of(name: str) -> set[str]:
    return {word.lower() for word in WORD.findall(name)}


def named_as_identifier(name: str) -> bool:
    return not name.strip() or bool(words_of(name) & IDENTIFIER_WORDS)


@dataclass
class ColumnProfile:
    missing: int
    kind: Kind | None = None
    """None while only gaps have been seen."""
    tally: Tally | None = None
    dtypes: set[np.dtype[Any]] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    low: int = 2**63
    high: int = -(2**63)
    """The range of the values that are stored as integers."""
    powers: tuple[int, int] | None = (0, 0)
    """The sums of the values and of their squares, modulo 2^64, while they could be consecutive."""

    def add(self, other: ColumnProfile, name: str) -> None:
        if self.kind and other.kind and self.kind != other.kind:
            raise TallyError(
                f"Column {name!r} is {self.kind} in some rows and {other.kind} in others. Give it one type."
            )
        self.kind = self.kind or other.kind
        self.missing += other.missing
        self.tally = self.tally.add(other.tally) if self.tally and other.tally else self.tally or other.tally
        self.dtypes |= other.dtypes
        self.units |= other.units
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        mine, theirs = self.powers, other.powers
        self.powers = mine and theirs and ((mine[0] + theirs[0]) % 2**64, (mine[1] + theirs[1]) % 2**64)

    @property
    def whole(self) -> bool:
        return all(dtype.kind != "f" for dtype in self.dtypes)

    def consecutive(self, rows: int) -> bool:
        """Whether the values are a run of whole numbers, each once, to judge by their range and two sums."""
        low, high = self.low, self.high
        squares = (high * (high + 1) * (2 * high + 1) - (low - 1) * low * (2 * low - 1)) // 6
        return high - low + 1 == rows and self.powers == ((low + high) * rows // 2 % 2**64, squares % 2**64)


def profile_column(cells: Cells, categorical: bool, tallied: bool, most_values: int) -> ColumnProfile:
    gaps = cells.gaps()
    profile = ColumnProfile(int(np.count_nonzero(gaps)))
    if profile.missing == len(gaps):
        return profile
    if categorical or isinstance(cells, Labels):
        profile.kind, profile.tally = Kind.CATEGORICAL, Tally(cells, most_values)
        return profile
    profile.kind, profile.dtypes, profile.powers = Kind.NUMERIC, {cells.values.dtype}, None
    if isinstance(cells, Dates):
        profile.kind, profile.units = Kind.DATE, {cells.unit}
    elif profile.whole:
        known = cells.values[~gaps] if profile.missing else cells.values
        profile.low, profile.high = int(known.min()), int(known.max())
        if profile.high - profile.low + 1 >= len(gaps):
            wrapped = known.astype(np.uint64)
            profile.powers = (int(wrapped.sum()), int((wrapped * wrapped).sum()))
        if tallied:
            profile.tally = Tally(cells)
    return profile


@dataclass
class MatrixProfile:
    """The columns of a matrix, all at once: there may be a million."""

    dtype: np.dtype[Any]
    sparse: bool
    entries: int
    missing: NDArray[np.int64]
    magnitude: NDArray[np.int64]
    """The largest absolute value, where the type is int64."""
    negative: NDArray[np.bool_]
    """Whether a column has a value below zero, where the matrix is sparse."""

    @classmethod
    def of(cls, matrix: Any) -> MatrixProfile:
        sparse = not isinstance(matrix, np.ndarray)
        missing, magnitude = np.zeros((2, matrix.shape[1]), np.int64)
        negative = np.zeros(matrix.shape[1], bool)
        if sparse:
            negative[matrix.indices[matrix.data < 0]] = True
            missing = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
        elif matrix.dtype.kind == "f" and np.isnan(matrix.min(initial=0)):
            missing = np.count_nonzero(np.isnan(matrix), axis=0)
        elif matrix.dtype == np.int64 and (matrix.min(initial=0) < -(2**31) or matrix.max(initial=0) >= 2**31):
            missing, magnitude = (
                np.count_nonzero(matrix == GAP, axis=0),
                np.abs(matrix).max(axis=0, initial=0),
            )
        return cls(matrix.dtype, sparse, matrix.size, missing, magnitude, negative)

    def add(self, other: MatrixProfile) -> MatrixProfile:
        dtype = np.result_type(self.dtype, other.dtype)
        return MatrixProfile(
            dtype,
            self.sparse,
            self.entries + other.entries,
            self.missing + other.missing,
            np.maximum(self.magnitude, other.magnitude),
            self.negative | other.negative,
        )


@dataclass
class Profile:
    rows: dict[tuple[int, ...], int] = field(default_factory=dict)
    """The rows that count, by the place of their batch."""
    input_rows: int = 0
    unlabelled: int = 0
    classes: Tally = field(default_factory=Tally)
    class_weights: Counter[Any] = field(default_factory=Counter)
    class_squares: Counter[Any] = field(default_factory=Counter)
    whole_weights: bool = True
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    matrix: MatrixProfile | None = None

    def add(self, other: Profile) -> Profile:
        self.rows |= other.rows
        self.input_rows += other.input_rows
        self.unlabelled += other.unlabelled
        self.classes.add(other.classes)
        self.class_weights.update(other.class_weights)
        self.class_squares.update(other.class_squares)
        if len(self.class_weights) > MOST_WEIGHED_CLASSES:
            self.class_weights.clear()
            self.class_squares.clear()
        self.whole_weights &= other.whole_weights
        for name, column in self.columns.items():
            column.add(other.columns[name], name)
        self.matrix = self.matrix and other.matrix and self.matrix.add(other.matrix)
        return self


# A target with more values is refused, so its sums need not fill the memory first.
MOST_WEIGHED_CLASSES = 10 * MAX_CLASSES


@dataclass
class Profiler:
    layout: Layout
    usable: Usable | None
    names: list[str]
    """The columns to profile one by one."""
    categorical: set[str]
    tallied: set[str]
    counted: str | None
    """Without `usable`, the column whose values to count as the classes."""
    most_values: int = SAMPLED_VALUES

    def __call__(self, batch: Batch) -> Profile:
        profile = Profile(input_rows=batch.rows)
        if self.usable:
            batch, labels, profile.unlabelled = self.usable(batch)
            profile.classes = Tally(labels)
            if len(labels.values) <= MOST_WEIGHED_CLASSES:
                profile.class_weights = exact_sums(labels, batch.weights)
                unweighted = batch.weights is None
                profile.class_squares = (
                    profile.class_weights.copy() if unweighted else exact_sums(labels, batch.weights, 2)
                )
            profile.whole_weights = batch.weights is None or bool((batch.weights == np.floor(batch.weights)).all())
        elif self.counted is not None:
            profile.classes = Tally(self.layout.cells(batch, self.counted))
        profile.rows[batch.place] = batch.rows
        for name in self.names:
            cells = self.layout.cells(batch, name)
            profile.columns[name] = profile_column(
                cells, name in self.categorical, name in self.tallied, self.most_values
            )
        if batch.matrix is not None:
            profile.matrix = MatrixProfile.of(batch.matrix)
        return profile
