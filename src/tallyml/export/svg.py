"""Trees as SVG, from left to right, so that long names cost width only once for each level.

Each subtree has a band of the height to itself, and each level a column of the width, so no two cards overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

from tallyml.base.errors import TallyError
from tallyml.export.lettering import FONTS, legible, width, wrapped
from tallyml.export.pictures import Box, Picture, down_to
from tallyml.models.fitted import Fitted

MOST_NODES = 20_000
"""Viewers give up on a larger picture."""
SIZE, LINE, BOLD = 12, 16, 1.08
"""The size of the type, the height of its lines, and how much wider it is in bold."""
MARGIN, PADDING, BAR, ACROSS, BETWEEN, WIDEST_TEXT, NARROWEST = 20, 10, 4, 44, 10, 260, 520
INK, MUTED, RULE = "#1b2430", "#566170", "#cfd5dd"
TEST, CLASS, DETAIL, TITLE = ' font-weight="bold"', "", f' fill="{MUTED}"', ' font-weight="bold" font-size="15"'


@dataclass
class Card:
    box: Box
    lines: list[tuple[str, str]]
    """Each with its style."""
    children: list[Card] = field(default_factory=list)
    band: float = 0
    """The height that its subtree takes."""
    top: float = 0
    """Of the band."""
    x: float = 0
    middle: float = 0
    width: float = 0

    @property
    def height(self) -> int:
        return len(self.lines) * LINE + BAR + 2 * PADDING


def as_svg(
    fitted: Fitted,
    max_depth: int | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    full: bool = False,
) -> str:
    """`full` shortens no list of values."""
    picture = Picture(fitted, positive, threshold, full)
    shown = [down_to(tree, max_depth) for tree in picture.trees]
    if (nodes := sum(int(own.sum()) for own in shown)) > MOST_NODES:
        raise TallyError(
            f"A picture holds at most {MOST_NODES:,} nodes, and this one would have {nodes:,}. "
            "Draw the top levels with --max-depth (max_depth in Python), or use the format html, whose tree folds."
        )
    title = f"How {legible(fitted.model.schema.target.strip()) or 'the class'} is predicted"
    parts, right, y = [], float(NARROWEST), float(MARGIN)
    for line in wrapped(title, NARROWEST / 18):
        parts.append(_text(MARGIN, y, line, TITLE))
        y += LINE + 4
    if picture.coloured:
        keys, y = _legend(picture, y)
        parts += keys
    for number, (tree, own) in enumerate(zip(picture.trees, shown, strict=True), 1):
        if len(shown) > 1:
            parts.append(_text(MARGIN, y + BETWEEN, f"Tree {number} of {len(shown)}", TEST))
            y += LINE + BETWEEN
        cards = _laid_out([_card(picture, box) for box in picture.boxes(tree, own)], y + BETWEEN)
        parts += [_link(card, child, cards[0].box.rows) for card in cards for child in card.children]
        parts += ["".join(_drawn(picture, card)) for card in cards]
        right, y = max(right, *(card.x + card.width for card in cards)), y + cards[0].band + 2 * BETWEEN
    for line in wrapped(" ".join(picture.notes), min(right - MARGIN, 1.5 * NARROWEST) / SIZE):
        parts.append(_text(MARGIN, y, line, DETAIL))
        y += LINE
    across, down = round(right + MARGIN), round(y + MARGIN)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{across}" height="{down}" viewBox="0 0 {across} {down}" '
        f'font-family="{FONTS}" font-size="{SIZE}" fill="{INK}">'
        f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def _legend(picture: Picture, y: float) -> tuple[list[str], float]:
    """The classes' colours, and where they end."""
    parts, x = [], 0.0
    for label, name in enumerate(picture.classes):
        lines = wrapped(name, (NARROWEST - MARGIN - LINE) / SIZE)
        needed = LINE + max(map(width, lines)) * SIZE
        if x and (len(lines) > 1 or MARGIN + x + needed > NARROWEST):
            x, y = 0, y + LINE
        fill = picture.colour(label)
        parts.append(f'<rect x="{MARGIN + x:.0f}" y="{y + 3:.0f}" width="10" height="10" rx="2" fill="{fill}"/>')
        parts += [_text(MARGIN + x + LINE, y + row * LINE, line, DETAIL) for row, line in enumerate(lines)]
        x, y = x + needed + LINE, y + (len(lines) - 1) * LINE
    return parts, y + LINE


def _card(picture: Picture, box: Box) -> Card:
    paragraphs = [(box.condition, TEST), (picture.answer(box), CLASS)]
    paragraphs += [(line, DETAIL) for line in picture.details(box)]
    return Card(box, [(line, style) for text, style in paragraphs for line in wrapped(text, WIDEST_TEXT / SIZE)])


def _laid_out(cards: list[Card], top: float) -> list[Card]:
    """Each card comes before its children."""
    by_node, widths = {card.box.node: card for card in cards}, [0.0] * (max(card.box.depth for card in cards) + 1)
    for card in cards:
        if card.box.parent >= 0:
            by_node[card.box.parent].children.append(card)
        needed = max(width(text.rstrip()) * (BOLD if style == TEST else 1) for text, style in card.lines)
        widths[card.box.depth] = max(widths[card.box.depth], round(needed * SIZE) + 2 * PADDING)
    for card in reversed(cards):
        card.band = max(card.height + BETWEEN, sum(child.band for child in card.children))
    cards[0].top, cards[0].x = top, MARGIN
    for card in cards:
        card.width = widths[card.box.depth]
        y = card.top + (card.band - sum(child.band for child in card.children)) / 2
        for child in card.children:
            child.top, child.x, y = y, card.x + card.width + ACROSS, y + child.band
    for card in reversed(cards):
        ends = (
            (card.children[0].middle, card.children[-1].middle) if card.children else (card.top, card.top + card.band)
        )
        half = (card.height + BETWEEN) / 2
        card.middle = min(max(sum(ends) / 2, card.top + half), card.top + card.band - half)
    return cards


def _link(parent: Card, child: Card, rows: float) -> str:
    """The more rows take it, the thicker it is."""
    start, bend, thickness = parent.x + parent.width, child.x - ACROSS / 2, 1.25 + 12 * child.box.rows / rows
    path = f"M{start:.0f} {parent.middle:.0f}C{bend:.0f} {parent.middle:.0f} {bend:.0f} {child.middle:.0f}"
    return (
        f'<path d="{path} {child.x:.0f} {child.middle:.0f}" fill="none" stroke="{RULE}" '
        f'stroke-width="{thickness:.1f}"/>'
    )


def _drawn(picture: Picture, card: Card) -> Iterator[str]:
    box, colour, inside = card.box, picture.colour(card.box.label), card.width - 2 * PADDING
    style = f'fill="#fff" stroke="{RULE}"' if box.branches else f'fill="{colour}" fill-opacity=".1" stroke="{colour}"'
    style += ' stroke-dasharray="4 3"' * bool(box.hidden)
    yield f'<g id="rule-{box.rule}"' if len(picture.trees) == 1 else "<g"
    yield f' transform="translate({card.x:.0f} {card.middle - card.height / 2:.0f})">'
    yield f'<rect width="{card.width:.0f}" height="{card.height}" rx="6" {style}/>'
    yield from (_text(PADDING, PADDING - 3 + row * LINE, *line) for row, line in enumerate(card.lines))
    parts = [(picture.colour(label), start, stop) for label, start, stop in picture.mix(box)]
    for fill, start, stop in [(RULE, 0.0, 1.0), *parts]:
        yield (
            f'<rect x="{PADDING + start * inside:.1f}" y="{card.height - PADDING - BAR + 1}" '
            f'width="{(stop - start) * inside:.1f}" height="{BAR}" fill="{fill}"/>'
        )
    yield "</g>"


def _text(x: float, top: float, text: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{top + SIZE:.0f}"{style}>{escape(text, quote=False)}</text>'
