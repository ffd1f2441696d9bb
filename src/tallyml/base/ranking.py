"""For each row, the few items that weigh most, whatever their sign."""

import numpy as np

from tallyml.base.intrinsics import offset
from tallyml.base.jit import inline
from tallyml.base.struct import F64, I64, Struct

EMPTY = -1


class Ranking(Struct):
    places: int
    items: I64  # Rows by places: the heaviest first, and of equals the lowest. An item of weight 0 takes no place.
    weights: F64


def empty_ranking(rows: int, places: int) -> Ranking:
    return Ranking(places=places, items=np.full(rows * places, EMPTY), weights=np.zeros(rows * places))


@inline
def rank(ranking: Ranking, row: int, item: int, weight: float) -> None:
    at, size = ranking.places - 1, abs(weight)
    items, weights = offset(ranking.items, row * ranking.places), offset(ranking.weights, row * ranking.places)
    if size > abs(weights[at]) or (size == abs(weights[at]) and item < items[at]):
        while at and (size > abs(weights[at - 1]) or (size == abs(weights[at - 1]) and item < items[at - 1])):
            items[at], weights[at], at = items[at - 1], weights[at - 1], at - 1
        items[at], weights[at] = item, weight
