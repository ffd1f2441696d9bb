"""Prediction: a class's score is its log prior plus a term for each known value.

A feature's terms come from a few *slots*, each a number for every class:

    categorical    a slot for each category: the log of its probability
    multinomial    one: the log of the word's probability
    Gaussian       three: the mean, 1 / (deviation * sqrt 2), and -log deviation
"""

import math
from typing import Any

import numpy as np

from tallyml.base.intrinsics import lower, offset, read_i8
from tallyml.base.jit import as_int, inline, kernel, step
from tallyml.base.struct import F64, I32, I64, U8, Struct
from tallyml.bayes.learners import CATEGORICAL, GAUSSIAN, MULTINOMIAL
from tallyml.data.keys import INT8, Values, find_entry
from tallyml.data.numbers import load

TILE = 128
WORST = 1e290
"""No term costs more, so that a sum of them is finite."""
FINE = -1
FEW_CLASSES = 8


class Terms(Struct):
    n_classes: int
    distribution: U8
    origin: F64
    first_slot: I64
    slots: F64
    prior: F64
    # A sparse row starts from the score of a row of zeros, and each entry replaces its zero's term. Where
    # that term is huge, taking it out again would wipe out the others, so such *far* columns are left apart.
    zeros: F64
    is_far: U8
    far: I64
    n_far: int
    only_words: int  # Whether every column is multinomial, so that column and slot are one.
    in_logs: int  # Whether to give each class's score in place of its probability.


@inline
def gaussian(value: float, mean: float, sharpness: float, height: float) -> float:
    distance = (value - mean) * sharpness
    return height - lower(distance * distance, WORST)


@step
def _add_term(terms: Terms, column: int, value: float, sign: float, scores: Any) -> None:
    n, distribution = terms.n_classes, terms.distribution[column]
    slots = offset(terms.slots, terms.first_slot[column] * n)
    if distribution == GAUSSIAN:
        if value == value:
            for k in range(n):
                scores[k] += sign * gaussian(value - terms.origin[column], slots[k], slots[n + k], slots[2 * n + k])
    elif value >= 0:
        for k in range(n):
            term = slots[int(value) * n + k] if distribution == CATEGORICAL else lower(value, WORST) * slots[k]
            scores[k] += sign * term


@inline
def _unusable(value: float, distribution: int) -> bool:
    return (abs(value) == np.inf) | ((distribution > GAUSSIAN) & (value < 0))


@step
def _finish(terms: Terms, scores: Any, spacing: int, row: int, classes: I32, probabilities: F64) -> None:
    n, best, top = terms.n_classes, 0, scores[0]
    for k in range(1, n):
        score = scores[k * spacing]
        best, top = best + (k - best) * (score > top), max(top, score)
    classes[row] = best
    if terms.in_logs:
        for k in range(n):
            probabilities[row * n + k] = scores[k * spacing]
    elif len(probabilities):
        out, total = offset(probabilities, row * n), 0.0
        for k in range(n):
            out[k] = math.exp(scores[k * spacing] - top)
            total += out[k]
        for k in range(n):
            out[k] /= total


@kernel
def score_dense(terms: Terms, values: Values, classes: I32, probabilities: F64, scratch: F64) -> tuple[int, float]:
    """Returns `FINE`, or a column and its value that cannot be scored. `scratch` has a tile more than classes."""
    n, tile, scores = terms.n_classes, offset(scratch, 0), offset(scratch, TILE)
    for first in range(0, len(classes), TILE):
        size = min(TILE, len(classes) - first)
        for k in range(n):
            for i in range(size):
                scores[k * TILE + i] = terms.prior[k]
        for column in range(values.n_columns):
            distribution, slots = terms.distribution[column], offset(terms.slots, terms.first_slot[column] * n)
            if distribution == CATEGORICAL and values.storage[column] == INT8:  # With no detour through floats.
                start, stride = values.address[column], values.stride[column]
                for k in range(n):
                    own, by_code = offset(scores, k * TILE), offset(slots, k)
                    for i in range(size):
                        code = read_i8(start + (first + i) * stride)
                        if code >= 0:
                            own[i] += by_code[code * n]
                continue
            load(values, column, first, size, terms.origin[column], tile, as_int(1))
            wrong = 0
            for i in range(size):
                wrong += _unusable(tile[i], distribution)
            for i in range(size if wrong else 0):
                if _unusable(tile[i], distribution):
                    return column, tile[i]
            for k in range(n):
                own = offset(scores, k * TILE)
                if distribution == GAUSSIAN:
                    mean, sharpness, height = slots[k], slots[n + k], slots[2 * n + k]
                    for i in range(size):
                        term = gaussian(tile[i], mean, sharpness, height)
                        own[i] += term if tile[i] == tile[i] else 0.0
                elif distribution == CATEGORICAL:
                    for i in range(size):
                        if tile[i] >= 0:
                            own[i] += slots[int(tile[i]) * n + k]
                else:
                    for i in range(size):
                        own[i] += lower(tile[i], WORST) * slots[k] if tile[i] > 0 else 0.0
        for i in range(size):
            _finish(terms, offset(scores, i), as_int(TILE), first + i, classes, probabilities)
    return FINE, 0.0


@inline
def _add_words(terms: Terms, values: Values, counts: F64, first: int, end: int, scores: F64) -> bool:
    """Two classes at a time, so that their sums stay in registers. Returns whether all counts were in range."""
    n, columns, fine = terms.n_classes, values.entry_column, True
    for pair in range(0, n, 2):
        k = min(pair, n - 2)
        slots, one, other = offset(terms.slots, k), terms.zeros[k], terms.zeros[k + 1]
        for entry in range(first, end):
            count, at = counts[entry], as_int(columns[entry]) * n
            one, other = one + count * slots[at], other + count * slots[at + 1]
            fine &= (count >= 0) & (count < WORST)
        scores[k], scores[k + 1] = one, other
    return fine


@kernel
def score_sparse(
    terms: Terms, values: Values, data: F64, classes: I32, probabilities: F64, scratch: F64
) -> tuple[int, float]:
    n, scores, counts = terms.n_classes, offset(scratch, 0), offset(data, 0)
    for row in range(len(classes)):
        first, end = values.row_start[row], values.row_start[row + 1]
        done = terms.only_words and 2 <= n <= FEW_CLASSES and _add_words(terms, values, counts, first, end, scores)
        for k in range(0 if done else n):
            scores[k] = terms.zeros[k]
        for entry in range(end if done else first, end):
            column = as_int(values.entry_column[entry])
            if terms.distribution[column] == MULTINOMIAL and 0 <= data[entry] < WORST:  # Text, with no detour.
                slots = offset(terms.slots, terms.first_slot[column] * n)
                for k in range(n):
                    scores[k] += data[entry] * slots[k]
                continue
            if _unusable(data[entry], terms.distribution[column]):
                return column, data[entry]
            _add_term(terms, column, data[entry], 1.0, scores)
            if terms.distribution[column] <= GAUSSIAN and not terms.is_far[column]:
                _add_term(terms, column, 0.0, -1.0, scores)
        for place in range(terms.n_far):
            if find_entry(values, row, terms.far[place]) < 0:
                _add_term(terms, terms.far[place], 0.0, 1.0, scores)
        _finish(terms, scores, as_int(1), row, classes, probabilities)
    return FINE, 0.0
