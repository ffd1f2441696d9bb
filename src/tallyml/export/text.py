"""Trees as indented lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from tallyml.base.text import printable
from tallyml.data.schema import Schema
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import Branch, branches, node_calls, spell_threshold, trees_of
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

DEEPEST_INDENT = 40
"""Below this, lines give their depth as a number, so that the text grows only as the tree does."""
LONG_LIST, LONGEST_LIST = 8, 30


def as_text(
    fitted: Fitted,
    max_depth: int | None = None,
    full: bool = False,
    fit_lines: int | None = None,
    positive: Any = None,
    threshold: float | None = None,
) -> str:
    """`full` merges no branches and shortens no list. `fit_lines` keeps the levels that fit in so many lines."""
    trees, call = trees_of(fitted.model), Call.of(fitted.model.schema, positive, threshold)
    lines = [] if call.threshold is None else [spell_call(fitted.model.schema, call), ""]
    # A threshold is for the trees together.
    own_call = Call(call.positive) if isinstance(fitted.model, BaggedModel) else call
    for number, tree in enumerate(trees, 1):
        if len(trees) > 1:
            lines += [""] * (number > 1) + [f"Tree {number} of {len(trees)}"]
        outline = Outline(tree, full, own_call)
        lines += outline.lines(max_depth if fit_lines is None else outline.depth_that_fits(fit_lines))
        if fit_lines is not None and len(lines) > fit_lines:
            break
    return "".join(printable(line) + "\n" for line in lines)


def spell_call(schema: Schema, call: Call, quote: Callable[[str], str] = str) -> str:
    assert call.positive is not None
    return (
        f"The prediction is {quote(spell(schema.classes[call.positive]))} if its probability is at least "
        f"{call.threshold!r}, and else the likeliest other class."
    )


def spell_rows(weight: float) -> str:
    return f"{weight:,.2f}".rstrip("0").removesuffix(".")


@dataclass
class Line:
    """One branch, or several that end in leaves of one class."""

    test: Branch
    nodes: list[int]
    otherwise: bool = False


class Outline:
    """The lines of one tree."""

    def __init__(self, model: TreeModel, full: bool, call: Call) -> None:
        self.model, self.full, self.positive, self.classes = (
            model,
            full,
            call.positive,
            node_calls(model, call).tolist(),
        )
        self.names = [spell(label) for label in model.schema.classes]
        self.rows = model.tree.counts.sum(axis=1).tolist()

    def depth_that_fits(self, lines: int) -> int:
        depth = 1
        while depth < len(self.model.tree.levels) and next(islice(self.lines(depth + 1), lines, None), None) is None:
            depth += 1
        return depth

    def lines(self, max_depth: int | None) -> Iterator[str]:
        stack = [(line, 1) for line in reversed(self._lines_at(0))]
        if not stack or max_depth == 0:
            yield f"all rows: {self._outcome([0])}" + " ..." * bool(stack)
            return
        while stack:
            line, depth = stack.pop()
            text = "|   " * (depth - 1) if depth <= DEEPEST_INDENT else "|   " * (DEEPEST_INDENT - 1) + f"[{depth}] "
            text += condition(line.test, line.otherwise, None if self.full else LONGEST_LIST)
            inner = self.model.tree.n_children.item(line.nodes[0]) > 0
            if inner and (max_depth is None or depth < max_depth):
                stack += [(deeper, depth + 1) for deeper in reversed(self._lines_at(line.nodes[0]))]
                yield text
            else:
                yield f"{text}: {self._outcome(line.nodes)}" + " ..." * inner

    def _lines_at(self, node: int) -> list[Line]:
        found = branches(self.model, node)
        if self.full or (len(found) == 2 and found[0].operator != "in"):
            return [Line(branch, [branch.child]) for branch in found]
        lines: list[Line] = []
        by_class: dict[int, Line] = {}
        for branch in found:
            # The two sides of a two-way split stay apart: their rates differ, even where their class does not.
            merges = len(found) > 2 and self.positive is None and not self.model.tree.n_children[branch.child]
            same = by_class.get(self.classes[branch.child]) if merges else None
            if same and branch.operator != ">":
                same.test.categories += branch.categories
                same.test.gaps |= branch.gaps
                same.nodes.append(branch.child)
            else:
                lines.append(Line(branch, [branch.child]))
                if merges:
                    by_class[self.classes[branch.child]] = lines[-1]
        longest = max(lines, key=lambda line: len(line.test.categories), default=None)
        if longest and len(lines) > 1 and len(longest.test.categories) > LONG_LIST:
            lines = [line for line in lines if line is not longest] + [replace(longest, otherwise=True)]
        return lines

    def _outcome(self, nodes: list[int]) -> str:
        """The class, its share of the training rows, how many those are, and the positive class's probability."""
        model, label = self.model, self.classes[nodes[0]]
        own = rows = 0
        for node in nodes:
            own, rows = own + model.tree.counts.item(node, label), rows + self.rows[node]
        text = f"{self.names[label]} ({own / rows:.0%} of {spell_rows(rows / model.tree.unit)})"
        if self.positive is None:
            return text
        return f"{text}, p_{self.names[self.positive]} {model.node_probabilities[nodes[0], self.positive]:.4g}"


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
