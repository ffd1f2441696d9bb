"""What a picture of a tree says, whether it is then drawn as DOT, as SVG or on a page.

Each node is a box that holds the test that leads to it, and the answer for the rows that stop there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.text import counted
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import Branch, branches, node_calls, spell_threshold, trees_of
from tallyml.export.lettering import legible, percent
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.model import TreeModel

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800", "#8064c8")
"""After Okabe and Ito: people with any common kind of colour blindness can tell them apart."""
MOST_VALUES, LONGEST_TARGET = 30, 16


@dataclass
class Box:
    node: int
    parent: int
    """-1 for the root."""
    depth: int
    column: str
    test: str
    """With `column`, what a row must meet to come here from the parent."""
    label: int
    weights: NDArray[np.float64]
    """The training rows by class."""
    probabilities: NDArray[np.float64]
    rule: int
    branches: int
    hidden: int
    """How many of its branches are not drawn."""

    @property
    def condition(self) -> str:
        return f"{self.column} {self.test}".strip()

    @cached_property
    def rows(self) -> float:
        return float(self.weights.sum())

    @property
    def amount(self) -> str:
        """Weighted and shared rows come in fractions."""
        return f"{self.rows:,.0f}" if self.rows >= 100 else f"{self.rows:.3g}"

    @property
    def share(self) -> float:
        return float(self.weights[self.label]) / self.rows

    @property
    def cut(self) -> str:
        return counted(self.hidden, "more branch", "more branches") + " not shown"


class Picture:
    def __init__(
        self, fitted: Fitted, positive: str | None = None, threshold: float | None = None, full: bool = False
    ) -> None:
        self.model, self.trees, self.full = fitted.model, trees_of(fitted.model), full
        self.call = Call.of(self.model.schema, positive, threshold)
        self.positive, self.threshold = self.call.positive, self.call.threshold
        self.classes = [legible(spell(label)) for label in self.model.schema.classes]
        self.coloured = len(self.classes) <= len(COLOURS)
        """Whether each class has a colour of its own."""

    def colour(self, label: int) -> str:
        return COLOURS[label if self.coloured else 0]

    def mix(self, box: Box) -> Iterator[tuple[int, float, float]]:
        """The parts of a bar of its rows: a class, and where its part starts and ends, from 0 to 1."""
        if not self.coloured:
            yield box.label, 0.0, box.share
            return
        start = 0.0
        for label, weight in enumerate(box.weights.tolist()):
            if weight:
                yield label, start, (start := start + weight / box.rows)

    def answer(self, box: Box) -> str:
        """A class such as 1 or "no" says little without the target's name."""
        name, target = self.classes[box.label], legible(self.model.schema.target.strip())
        return f"{target}: {name}" if 0 < len(target) <= LONGEST_TARGET else name

    def details(self, box: Box) -> list[str]:
        """The lines under its class."""
        lines = [f"{percent(box.share)} of {box.amount} row{'s' * (box.amount != '1')} · rule {box.rule}"]
        if self.positive is not None:
            lines.append(f"P({self.classes[self.positive]}) = {self.chance(box)}")
        return lines + [box.cut] * bool(box.hidden)

    def chance(self, box: Box) -> str:
        """Of the positive class, with the digits that it takes to see on which side of the threshold it lies."""
        value, least = float(box.probabilities[self.positive or 0]), self.threshold or 0
        return f"{value:.3f}" if (round(value, 3) >= least) == (value >= least) else repr(value)

    def boxes(self, model: TreeModel, shown: NDArray[np.bool_]) -> Iterator[Box]:
        """Those of the shown nodes that the root leads to, each before its branches."""
        tree, labels = model.tree, self._labels(model)
        stack = [(0, -1, 0, "", "All rows")]
        while stack:
            node, parent, depth, column, test = stack.pop()
            size = int(tree.n_children[node])
            reached = size and shown[tree.first_child[node] :][:size].any()
            drawn = [branch for branch in branches(model, node) if shown[branch.child]] if reached else []
            answer = int(labels[node]), tree.counts[node] / tree.unit, model.node_probabilities[node]
            yield Box(node, parent, depth, column, test, *answer, int(tree.rule_numbers[node]), size, size - len(drawn))
            stack += [(own.child, node, depth + 1, _name(own), self._test(own)) for own in reversed(drawn)]

    def _labels(self, model: TreeModel) -> NDArray[np.int32]:
        """In an ensemble the threshold applies to the sum, and to no single tree."""
        return model.node_classes if isinstance(self.model, BaggedModel) else node_calls(model, self.call)

    def _test(self, branch: Branch) -> str:
        if not branch.operator:
            return "is missing"
        if branch.operator == "present":
            test = "is present"
        elif branch.operator != "in":
            test = f"{'≤' if branch.operator == '<=' else '>'} {spell_threshold(branch.threshold)}"
        else:
            values = [_value(value) for value in branch.categories[: None if self.full else MOST_VALUES]]
            more = len(branch.categories) - len(values)
            values += [f"and {more:,} more"] * bool(more)
            test = f"= {values[0]}" if len(values) == 1 else "in {" + ", ".join(values) + "}"
        return test + " or missing" * branch.gaps

    @property
    def notes(self) -> list[str]:
        """All else that one must know to find `predict`'s answer in the picture."""
        notes = []
        if any((own.tree.gap_branch == ALL_BRANCHES).any() for own in self.trees):
            notes.append(
                "A row whose value is missing, or was never seen in training, goes down all branches of that test, "
                "and their probabilities are averaged by their rows. "
                "A row with a known value that no branch names stops at that test, and takes the answer there."
            )
        elif any(len(own.tree) > 1 for own in self.trees):
            notes.append(
                "A row that fits no branch of a test, because its value is missing or was not seen there in training, "
                "stops at that test, and takes the answer there."
            )
        if isinstance(self.model, BaggedModel):
            notes.append(
                "Each tree votes for its class, and a class's probability is its share of the votes."
                if self.model.voting
                else "The trees' probabilities are averaged."
            )
        if self.positive is not None and self.threshold is not None:
            notes.append(
                f"The answer is {self.classes[self.positive]} where its probability is at least {self.threshold}, "
                "and the likeliest other class elsewhere."
            )
        return notes


def down_to(model: TreeModel, max_depth: int | None) -> NDArray[np.bool_]:
    """By node, whether it lies that near the root."""
    if max_depth is not None and max_depth < 0:
        raise TallyError(f"max_depth must be 0 or more, not {max_depth}.")
    return np.arange(len(model.tree)) < model.tree.levels[: None if max_depth is None else max_depth + 1][-1].stop  # type: ignore[no-any-return]


def _name(branch: Branch) -> str:
    return legible(branch.column.name.strip())


def _value(value: str) -> str:
    """In quotes where it could be taken for several values, for another, or for a part of the test."""
    plain = value and value == value.strip() and not value.endswith("missing") and not set(value) & set(',{}"<=>')
    return legible(value if plain else '"' + value.replace('"', '""') + '"')
