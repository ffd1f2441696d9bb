"""Trees as indented lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from tallyml.base.text import printable
from tallyml.data.vocabulary import spell
from tallyml.export.branches import Branch, branches, spell_threshold, trees_of
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

DEEPEST_INDENT = 40
"""Below this, lines give their depth as a number, so that the text grows only as the tree does."""
LONG_LIST, LONGEST_LIST = 8, 30


def as_text(fitted: Fitted, max_depth: int | None = None, full: bool = False, fit_lines: int | None = None) -> str:
    """`full` merges no branches and shortens no list. `fit_lines` keeps the levels that fit in so many lines."""
    trees, lines = trees_of(fitted.model), []
    for number, tree in enumerate(trees, 1):
        if len(trees) > 1:
            lines += [""] * (number > 1) + [f"Tree {number} of {len(trees)}"]
        lines += _lines(tree, max_depth if fit_lines is None else _depth_that_fits(tree, full, fit_lines), full)
        if fit_lines is not None and len(lines) > fit_lines:
            break
    return "".join(printable(line) + "\n" for line in lines)


def _depth_that_fits(model: TreeModel, full: bool, lines: int) -> int:
    depth = 1
    while depth < len(model.tree.levels) and next(islice(_lines(model, depth + 1, full), lines, None), None) is None:
        depth += 1
    return depth


@dataclass
class Line:
    """One branch, or several that end in leaves of one class."""

    test: Branch
    nodes: list[int]
    otherwise: bool = False


def _lines(model: TreeModel, max_depth: int | None, full: bool) -> Iterator[str]:
    stack = [(line, 1) for line in reversed(_lines_at(model, 0, full))]
    if not stack or max_depth == 0:
        yield f"all rows: {outcome(model, [0])}" + " ..." * bool(stack)
        return
    while stack:
        line, depth = stack.pop()
        text = "|   " * (depth - 1) if depth <= DEEPEST_INDENT else "|   " * (DEEPEST_INDENT - 1) + f"[{depth}] "
        text += condition(line.test, line.otherwise, None if full else LONGEST_LIST)
        inner = bool(model.tree.n_children[line.nodes[0]])
        if inner and (max_depth is None or depth < max_depth):
            stack += [(deeper, depth + 1) for deeper in reversed(_lines_at(model, line.nodes[0], full))]
            yield text
        else:
            yield f"{text}: {outcome(model, line.nodes)}" + " ..." * inner


def _lines_at(model: TreeModel, node: int, full: bool) -> list[Line]:
    found = branches(model, node)
    if full:
        return [Line(branch, [branch.child]) for branch in found]
    lines: list[Line] = []
    by_class: dict[int, Line] = {}
    for branch in found:
        # The two sides of a two-way split stay apart: their rates differ, even where their class does not.
        merges = len(found) > 2 and not model.tree.n_children[branch.child]
        same = by_class.get(model.node_classes[branch.child]) if merges else None
        if same and branch.operator != ">":
            same.test.categories += branch.categories
            same.test.gaps |= branch.gaps
            same.nodes.append(branch.child)
        else:
            lines.append(Line(branch, [branch.child]))
            if merges:
                by_class[model.node_classes[branch.child]] = lines[-1]
    longest = max(lines, key=lambda line: len(line.test.categories), default=None)
    if longest and len(lines) > 1 and len(longest.test.categories) > LONG_LIST:
        lines = [line for line in lines if line is not longest] + [replace(longest, otherwise=True)]
    return lines


def condition(branch: Branch, otherwise: bool = False, most: int | None = None) -> str:
    name = branch.column.name.strip()
    if not branch.operator:
        return f"{name} is missing"
    if otherwise:
        test = f"otherwise ({len(branch.categories):,} values seen here)"
    elif branch.operator == "present":
        test = "is present"
    elif branch.operator != "in":
        test = f"{branch.operator} {spell_threshold(branch.threshold)}"
    elif len(branch.categories) == 1:
        test = f"= {branch.categories[0]}"
    else:
        values = [repr(value) if "," in value else value for value in branch.categories[:most]]
        more = len(branch.categories) - len(values)
        test = "in {" + ", ".join(values + [f"and {more:,} more"] * bool(more)) + "}"
    return f"{name} {test}" + " or missing" * branch.gaps


def outcome(model: TreeModel, nodes: list[int]) -> str:
    """The class, its share of the training rows, and how many those are."""
    weights, label = model.tree.counts[nodes].sum(axis=0) / model.tree.unit, model.node_classes[nodes[0]]
    rows = f"{weights.sum():,.2f}".rstrip("0").removesuffix(".")
    return f"{spell(model.schema.classes[label])} ({weights[label] / weights.sum():.0%} of {rows})"
