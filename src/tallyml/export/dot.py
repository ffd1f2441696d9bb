"""Trees in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator

from tallyml.export.lettering import wrapped
from tallyml.export.pictures import Picture, down_to
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

LINE_EMS, NOTE_EMS = 20, 50
PIECE = 1000
"""Graphviz reads no quoted string of over 16,384 bytes, but it joins shorter ones."""
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def as_dot(
    fitted: Fitted,
    max_depth: int | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    full: bool = False,
) -> str:
    """`full` shortens no list of values."""
    picture = Picture(fitted, positive, threshold, full)
    lines = [
        f'graph [fontname="Helvetica", fontsize=10, label={_label([" ", *picture.notes], NOTE_EMS)}]',
        'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11, color="#9aa3ad", fillcolor=white]',
        'edge [fontname="Helvetica", fontsize=10, color="#9aa3ad"]',
    ]
    for number, tree in enumerate(picture.trees, 1):
        if len(picture.trees) == 1:
            lines += _lines(picture, tree, max_depth, "n")
        else:
            own = [f'label="Tree {number}"', *_lines(picture, tree, max_depth, f"t{number}n")]
            lines += [f"subgraph cluster_{number} {{", *(f"  {line}" for line in own), "}"]
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _lines(picture: Picture, tree: TreeModel, max_depth: int | None, prefix: str) -> Iterator[str]:
    for box in picture.boxes(tree, down_to(tree, max_depth)):
        colour = picture.colour(box.label)
        style = ', style="rounded,dashed"' if box.hidden else ""
        style += "" if box.branches else f', color="{colour}", fillcolor="{colour}30"'
        yield f"{prefix}{box.node} [label={_label([picture.answer(box), *picture.details(box)])}{style}]"
        if box.parent >= 0:
            yield f"{prefix}{box.parent} -> {prefix}{box.node} [label={_label([box.condition], margin='  ')}]"


def _label(paragraphs: Iterable[str], ems: float = LINE_EMS, margin: str = "") -> str:
    text = "\n".join(margin + line + margin for paragraph in paragraphs for line in wrapped(paragraph, ems))
    pieces = (text[start : start + PIECE] for start in range(0, len(text) or 1, PIECE))
    return " + ".join('"' + piece.translate(ESCAPES).replace("\n", "\\n") + '"' for piece in pieces)
