"""A tree as indented lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tallyml.base.text import printable
from tallyml.data.vocabulary import spell
from tallyml.export.branches import Branch, branches, spell_threshold
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

PREVIEW_LINES = 40
DEEPEST_INDENT = 40
"""Below this, lines give their depth as a number, so that the text grows only as the tree does."""


def as_text(fitted: Fitted, max_depth: int | None = None) -> str:
    assert isinstance(fitted.model, TreeModel)
    return "".join(printable(line) + "\n" for line in tree_lines(fitted.model, max_depth))


def preview(fitted: Fitted) -> Iterator[str]:
    """As many of a tree's top levels as fit on a screen."""
    model = fitted.model
    assert isinstance(model, TreeModel)
    depth = max(1, sum(level.stop <= PREVIEW_LINES for level in model.tree.levels) - 1)
    lines = list(islice(tree_lines(model, depth), PREVIEW_LINES))
    yield from lines
    if len(lines) < len(model.tree) - 1:
        yield ""
        yield "This is the top of the tree. `tallyml show MODEL` prints all of it."


def tree_lines(model: TreeModel, max_depth: int | None) -> Iterator[str]:
    stack = [(branch, 1) for branch in reversed(branches(model, 0))]
    if not stack:
        yield f"all rows: {outcome(model, 0)}"
    while stack:
        branch, depth = stack.pop()
        line = "|   " * (depth - 1) if depth <= DEEPEST_INDENT else "|   " * (DEEPEST_INDENT - 1) + f"[{depth}] "
        line += condition(branch)
        below = branches(model, branch.child)
        if below and (max_depth is None or depth < max_depth):
            stack += [(deeper, depth + 1) for deeper in reversed(below)]
            yield line
        else:
            yield f"{line}: {outcome(model, branch.child)}" + " ..." * bool(below)


def condition(branch: Branch) -> str:
    name = branch.column.name.strip()
    if not branch.operator:
        return f"{name} is missing"
    if branch.operator == "present":
        test = "is present"
    elif branch.operator != "in":
        test = f"{branch.operator} {spell_threshold(branch.threshold)}"
    elif len(branch.categories) == 1:
        test = f"= {branch.categories[0]}"
    else:
        test = "in {" + ", ".join(f'"{value}"' if "," in value else value for value in branch.categories) + "}"
    return f"{name} {test}" + " or missing" * branch.gaps


def outcome(model: TreeModel, node: int) -> str:
    """The class, its share of the node's training rows, and how many those are."""
    weights, label = model.tree.counts[node] / model.tree.unit, model.node_classes[node]
    rows = f"{weights.sum():,.2f}".rstrip("0").removesuffix(".")
    return f"{spell(model.schema.classes[label])} ({weights[label] / weights.sum():.0%} of {rows})"
