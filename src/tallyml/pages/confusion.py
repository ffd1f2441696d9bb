"""A confusion matrix in the form that suits its size: a table, a map, or only its largest mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array

MOST_NAMED, MOST_TABLED, MOST_MAPPED = 8, 30, 500
MOST_MISTAKES = 10
SHADES = 8
FAINTEST = 0.35


@dataclass
class Confusion:
    size: int
    named: bool
    """Whether its columns have room for the classes' names, and not just for their numbers."""
    cells: list[list[tuple[float, float]]]
    """By true and predicted class: the rows, and their share of the true class."""
    shades: list[tuple[float, str]]
    """For a map: an opacity, and the path of the cells that have it."""
    mistakes: list[tuple[int, int, float, float]]
    """The true class, the predicted one, the rows, and their share of the true class."""


def confusion_of(matrix: Any) -> Confusion:
    counts = coo_array(matrix)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    size, (true, said), rows = counts.shape[0], counts.coords, counts.data
    shares = rows / counts.sum(axis=1)[true]
    wrong = np.flatnonzero(true != said)
    worst = wrong[np.argsort(-rows[wrong], kind="stable")[:MOST_MISTAKES]]
    mistakes = list(zip(*(values[worst].tolist() for values in (true, said, rows, shares)), strict=True))
    found = Confusion(size, size <= MOST_NAMED, [], [], mistakes)
    if size <= MOST_TABLED:
        found.cells = [[(0.0, 0.0)] * size for _ in range(size)]
        for row, column, count, share in zip(true, said, rows.tolist(), shares.tolist(), strict=True):
            found.cells[row][column] = count, share
    elif size <= MOST_MAPPED:
        levels = np.ceil(shares * SHADES)
        for level in np.unique(levels).tolist():
            cells = zip(said[levels == level].tolist(), true[levels == level].tolist(), strict=True)
            opacity = round(FAINTEST + (1 - FAINTEST) * level / SHADES, 2)
            found.shades.append((opacity, "".join(f"M{x} {y}h1v1h-1z" for x, y in cells)))
    return found
