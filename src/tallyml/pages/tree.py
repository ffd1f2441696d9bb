"""A tree that folds, as a flat list of lines, so that no template recurses."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tallyml.export.pictures import Box, Picture, down_to
from tallyml.trees.model import TreeModel

PAGE_NODES, NOTEBOOK_NODES = 10_000, 101
OPEN_NODES = 23
DEEPEST = 200
"""Browsers flatten elements that nest more than 512 deep."""


@dataclass
class Line:
    box: Box
    folds: bool
    unfolded: bool
    closes: int
    """How many folds end after it."""
    bar: str
    """The stops of a CSS gradient."""


@dataclass
class Folding:
    picture: Picture
    lines: list[Line]
    nodes: int
    """Of the whole tree."""


def folding(picture: Picture, model: TreeModel, most: int, max_depth: int | None = None) -> Folding:
    """A tree of more than `most` nodes keeps the tests that the most rows reach."""
    tree = model.tree
    allowed = np.flatnonzero(down_to(model, max_depth) & down_to(model, DEEPEST))
    # A node ranks by its parent's rows, so that siblings come and go together.
    weights = np.append(np.inf, tree.counts.sum(axis=1, dtype=np.float64)[tree.parent])
    ranked = allowed[np.argsort(-weights[allowed], kind="stable")]
    boxes = list(picture.boxes(model, _marked(len(tree), ranked[:most])))
    first = _marked(len(tree), ranked[:OPEN_NODES])
    lines = []
    for box, (depth, following) in zip(boxes, pairwise([*(box.depth for box in boxes), 0]), strict=True):
        folds = following > depth
        unfolded = folds and (not depth or bool(first[tree.children(box.node)[-1]]))
        lines.append(Line(box, folds, unfolded, max(0, depth - following), _bar(picture, box)))
    return Folding(picture, lines, len(tree))


def _marked(size: int, nodes: NDArray[np.intp]) -> NDArray[np.bool_]:
    marks = np.zeros(size, bool)
    marks[nodes] = True
    return marks


def _bar(picture: Picture, box: Box) -> str:
    stops = [f"{picture.colour(label)} 0 {stop:.0%}" for label, _, stop in picture.mix(box)]
    return ",".join([*stops, "#0000 0"])
