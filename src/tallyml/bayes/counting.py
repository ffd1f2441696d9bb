"""Fitting: one pass adds each block to counts of categories, moments of numbers and sums of words."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.intrinsics import offset, read_f32_at, read_i8
from tallyml.base.jit import as_int, kernel
from tallyml.base.struct import F64, I32, I64, Struct
from tallyml.base.sums import DIGIT_BITS, Sums
from tallyml.bayes.learners import CATEGORICAL, DISTRIBUTIONS, GAUSSIAN, MULTINOMIAL, NaiveBayes
from tallyml.bayes.model import BayesModel, Plan, negative
from tallyml.bayes.moments import Moments, ratio, two_sum
from tallyml.data.batch import GAP, Kind
from tallyml.data.block import Block, Domain
from tallyml.data.dataset import Dataset
from tallyml.data.keys import FLOAT32, INT8, Values, values_of
from tallyml.data.numbers import infinite, load
from tallyml.data.table import find_names

TILE_CELLS = 2048
VECTOR = 8
"""Rows of moments are padded to a multiple of this, so that no column is left to a scalar loop."""
CODE_TILE = 1024


def fit(learner: NaiveBayes, data: Dataset) -> BayesModel:
    plan = Plan(data.schema, _distributions(learner, data))
    total = data.blocks.fold(partial(Tally, plan, data.unit), Tally.add, Tally.merge, "Counting")
    sums = total.sums.totals().reshape(len(data.schema.classes), -1)
    return BayesModel(plan, learner.alpha, data.class_weights, total.counts / data.unit, total.moments, sums)


def _distributions(learner: NaiveBayes, data: Dataset) -> NDArray[np.int8]:
    features, given = data.schema.features, learner.distributions
    categorical = features.of_kind(Kind.CATEGORICAL)
    chosen = np.where(data.word_counts, MULTINOMIAL, GAUSSIAN).astype(np.int8)
    if isinstance(given, str):
        chosen[features.of_kind(Kind.NUMERIC)] = DISTRIBUTIONS.index(given)
    chosen[categorical] = CATEGORICAL
    if isinstance(given, dict):
        names = find_names(data.schema.names, given)
        by_name = dict(zip(names, given.values(), strict=True))
        for index, column in enumerate(features):
            if wanted := by_name.get(column.name):
                if categorical[index] != (wanted == "categorical"):
                    raise TallyError(f"Column {column.name!r} is {column.kind}, so it cannot be {wanted}. Convert it.")
                chosen[index] = DISTRIBUTIONS.index(wanted)
    return chosen


class Tally:
    def __init__(self, plan: Plan, unit: int) -> None:
        self.plan, self.unit, self.n_classes = plan, unit, len(plan.schema.classes)
        self.counts = np.zeros((self.n_classes, plan.first_category[-1]), np.int64)
        self.moments = Moments.none(self.n_classes, len(plan.gaussian))
        self.sums = Sums(self.n_classes * len(plan.multinomial))

    def merge(self, other: Tally) -> Tally:
        self.counts += other.counts
        self.moments = self.moments.merge(other.moments)
        self.sums.merge(other.sums)
        return self

    def add(self, block: Block) -> Tally:
        assert block.labels is not None
        weights = np.ones(block.rows, np.int64) if block.weights is None else block.weights
        if block.rows:
            (self._add_dense if block.sparse is None else self._add_sparse)(block, block.labels, weights)
        return self

    def _add_dense(self, block: Block, labels: NDArray[Any], weights: NDArray[Any]) -> None:
        plan, values = self.plan, values_of(block)
        rows = Rows(count=block.rows, labels=labels, weights=weights, unit=self.unit)
        if len(plan.categorical):
            _count(values, rows, plan.categorical, plan.first_category, self.counts.ravel(), np.empty(CODE_TILE))
        if len(plan.gaussian):
            self.moments = self.moments.merge(self._measured(block, values, rows))
        for place, column in enumerate(plan.multinomial.tolist()):
            _load_column(values, column, numbers := np.empty(block.rows))
            self._add_words(labels, np.full(block.rows, place), numbers, weights)

    def _measured(self, block: Block, values: Values, rows: Rows) -> Moments:
        columns, width = self.plan.gaussian, len(self.plan.gaussian)
        # Integers past 2^53 become floats only as distances from one of them.
        base, padded = np.zeros(width), width + -width % VECTOR
        for place in np.flatnonzero(block.domains[columns] == Domain.WIDE_INTEGER).tolist():
            known = (whole := block.columns[columns[place]])[whole != GAP]
            base[place] = known[abs(known).argmin()] if len(known) else 0
        found, (seen, started) = Moments.none(self.n_classes, padded), np.zeros((2, self.n_classes), np.int64)
        _measure(values, rows, columns, base, *found, seen, started, np.zeros(max(TILE_CELLS, 8 * padded)))
        found = Moments(*(table[:, :width] for table in found))
        origin, lost = two_sum(found.origin, base)
        return found._replace(origin=origin, mean=found.mean + lost)

    def _add_words(self, labels: NDArray[Any], places: NDArray[Any], numbers: NDArray[Any], weights: Any) -> None:
        with np.errstate(over="ignore"):
            amounts = numbers * (weights / self.unit)
        if not (amounts.min(initial=0) >= 0 and amounts.max(initial=0) < np.inf):
            amounts = np.where(np.isnan(amounts), 0, amounts)
            for wrong in np.flatnonzero((amounts < 0) | np.isinf(amounts))[:1]:
                name = self.plan.schema.features[self.plan.multinomial[places[wrong]]].name
                raise infinite(name) if np.isinf(amounts[wrong]) else negative(name)
        self.sums.add(labels.astype(np.int64) * len(self.plan.multinomial) + places, amounts)

    def _add_plain_text(self, block: Block, labels: NDArray[Any]) -> bool:
        """Add the digits of counts or frequencies as `Sums` would, with no copy. False if some value is neither."""
        data, width = np.require(block.sparse.data, np.float64, ["C", "W"]), len(self.plan.multinomial)
        if not (data.min(initial=0) >= 0 and data.max(initial=0) < 2**DIGIT_BITS):
            return False
        rows, values = Rows(count=block.rows, labels=labels), values_of(block)
        for place in range(0, -1075 - DIGIT_BITS, -DIGIT_BITS):
            if not _add_digits(values, rows, data, 2.0 ** (-place // 2), width, self.sums._at(place)):
                break
        return True

    def _add_sparse(self, block: Block, labels: NDArray[Any], weights: NDArray[Any]) -> None:
        """Stored entries are added one by one, and the zeros are what is left of each class's weight."""
        plan, matrix = self.plan, block.sparse
        lengths = np.diff(matrix.indptr)
        if len(plan.multinomial) == len(plan.distributions):  # Text: no entry needs sorting out, and no zero counts.
            if block.weights is not None or not self._add_plain_text(block, labels):
                self._add_words(np.repeat(labels, lengths), matrix.indices, matrix.data, np.repeat(weights, lengths))
            return
        totals = np.zeros((self.n_classes, 1), np.int64)
        np.add.at(totals[:, 0], labels, weights)
        row = np.repeat(np.arange(block.rows), lengths)
        kinds = plan.distributions[matrix.indices]

        def entries(kind: int) -> tuple[NDArray[Any], ...]:
            mine = kinds == kind
            rows = row[mine]
            return labels[rows], plan.place[matrix.indices[mine]], matrix.data[mine].astype(np.float64), weights[rows]

        def zeros(width: int, classes: NDArray[Any], places: NDArray[Any], stored: NDArray[Any]) -> NDArray[np.int64]:
            left = np.repeat(totals, width, axis=1)
            np.subtract.at(left, (classes, places), stored)
            return left

        self._add_words(*entries(MULTINOMIAL))
        if width := len(plan.categorical):
            classes, places, codes, stored = entries(CATEGORICAL)
            self.counts[:, plan.first_category[:-1]] += zeros(width, classes, places, stored)
            known = codes >= 0
            slots = plan.first_category[places[known]] + codes[known].astype(np.int64)
            np.add.at(self.counts, (classes[known], slots), stored[known])
        if width := len(plan.gaussian):
            classes, places, numbers, stored = entries(GAUSSIAN)
            unstored = Moments.none(self.n_classes, width)
            unstored.weight[:] = zeros(width, classes, places, stored) / self.unit
            known = ~np.isnan(numbers)
            found = _moments(self.n_classes, width, *(a[known] for a in (classes, places, numbers, stored / self.unit)))
            self.moments = self.moments.merge(found.merge(unstored))


@np.errstate(all="ignore")
def _moments(n_classes: int, width: int, *entries: NDArray[Any]) -> Moments:
    classes, places, numbers, weights = entries
    cells = classes.astype(np.int64) * width + places

    def total(terms: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(cells, terms, n_classes * width).astype(np.float64)

    origin, weight = np.zeros(n_classes * width), total(weights)
    origin[cells] = numbers
    origin += ratio(total(weights * (numbers - origin[cells])), weight)
    numbers = numbers - origin[cells]
    mean = ratio(total(weights * numbers), weight)
    found = origin, weight, mean, total(weights * (numbers - mean[cells]) ** 2)
    return Moments(*(table.reshape(n_classes, width) for table in found))


class Rows(Struct):
    count: int
    labels: I32
    weights: I64
    unit: float


@kernel
def _load_column(values: Values, column: int, out: F64) -> None:
    load(values, column, as_int(0), len(out), 0.0, offset(out, 0), as_int(1))


@kernel
def _add_digits(values: Values, rows: Rows, data: F64, root: float, width: int, digits: I64) -> bool:
    """Add each entry's digit at the place that `root` squared brings to 1. Returns whether any has digits below."""
    more = False
    for row in range(rows.count):
        own = offset(digits, rows.labels[row] * width)
        for entry in range(values.row_start[row], values.row_start[row + 1]):
            scaled = data[entry] * root * root
            if scaled < 2.0**80:  # Beyond, a float has no bit left in this digit.
                whole = np.floor(scaled)
                own[values.entry_column[entry]] += int(whole - np.floor(whole / 2**DIGIT_BITS) * 2**DIGIT_BITS)
                more |= whole != scaled
    return more


@kernel
def _count(values: Values, rows: Rows, columns: I64, first_category: I64, counts: I64, tile: F64) -> None:
    codes, width = offset(tile, 0), first_category[len(columns)]
    for first in range(0, rows.count, CODE_TILE):
        size = min(CODE_TILE, rows.count - first)
        labels, weights = offset(rows.labels, first), offset(rows.weights, first)
        for place in range(len(columns)):
            column, own = columns[place], offset(counts, first_category[place])
            if values.storage[column] == INT8:  # The usual case, with no detour through floats.
                start, stride = values.address[column], values.stride[column]
                for i in range(size):
                    code = read_i8(start + (first + i) * stride)
                    if code >= 0:
                        own[labels[i] * width + code] += weights[i]
                continue
            load(values, column, first, size, 0.0, codes, as_int(1))
            for i in range(size):
                if codes[i] >= 0:
                    own[labels[i] * width + int(codes[i])] += weights[i]


@kernel
def _measure(
    values: Values,
    rows: Rows,
    columns: I64,
    base: F64,
    origin: F64,
    weight: F64,
    mean: F64,
    squares: F64,
    seen: I64,
    started: I64,
    tile: F64,
) -> None:
    """West's weighted form of Welford's update, on all of a row's columns at once.

    An origin starts as its class's first value, and moves to the mean whenever the rows `seen` of it have doubled.
    `started` counts the origins that a class has so far.
    """
    width, padded = len(columns), origin.shape[1]
    height = len(tile) // padded
    # A row-major float32 matrix, the commonest input, is read as it lies.
    start, stride, by_row = values.address[columns[0]], values.stride[columns[0]], True
    for j in range(width):
        by_row &= values.storage[columns[j]] == FLOAT32 and values.stride[columns[j]] == stride
        by_row &= values.address[columns[j]] == start + 4 * j
    for first in range(0, rows.count, height):
        size = min(height, rows.count - first)
        for i in range(size if by_row else 0):
            out, at = offset(tile, i * padded), start + (first + i) * stride
            for j in range(width):
                out[j] = read_f32_at(at, j)
        for j in range(0 if by_row else width):
            load(values, columns[j], first, size, base[j], offset(tile, j), padded)
        for i in range(size):
            label, added, row = rows.labels[first + i], rows.weights[first + i] / rows.unit, offset(tile, i * padded)
            origins, weights = offset(origin[label], 0), offset(weight[label], 0)
            means, sums = offset(mean[label], 0), offset(squares[label], 0)
            for j in range(width if started[label] < width else 0):
                if weights[j] == 0 and row[j] == row[j]:
                    origins[j], started[label] = row[j], started[label] + 1
            for j in range(padded):
                known, before = row[j] == row[j], weights[j]
                apart = (row[j] - origins[j]) - means[j]
                apart = apart if known else 0.0
                move = apart * (added / (before + added))
                weights[j] = before + (added if known else 0.0)
                means[j] += move
                sums[j] += before * apart * move
            seen[label] += 1
            for j in range(0 if seen[label] & (seen[label] - 1) else padded):
                moved = origins[j] + means[j]
                origins[j], means[j] = moved, (origins[j] - moved) + means[j]
