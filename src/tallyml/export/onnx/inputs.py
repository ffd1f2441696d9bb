"""The start of a graph: raw columns are read as `predict` reads them."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tallyml.data.batch import GAP, MISSING, UNSEEN, Kind
from tallyml.data.schema import Column
from tallyml.data.vocabulary import NUMBER
from tallyml.export.onnx.graph import DOUBLE, INT, TEXT, Graph
from tallyml.export.spellings import NUMBER_PATTERN, SPACES, Spellings

LONGEST_PATTERN = 100_000
"""RE2 compiles this much within its memory."""


def type_of(column: Column) -> int:
    if column.kind == Kind.CATEGORICAL:
        return int(TEXT)
    return int(INT if column.wide_integer or column.kind == Kind.DATE else DOUBLE)


def read(graph: Graph, column: Column, missing: list[str]) -> tuple[str, str]:
    """The column as doubles, where NaN is a gap, and as integers. The one that does not hold its values is zero."""
    x, kind = column.name, type_of(column)
    marks = [float(text) for text in missing if NUMBER.fullmatch(text) and column.kind == Kind.NUMERIC]
    if kind == TEXT:
        x = _codes(graph, x, column, missing)
    doubles = graph("Cast", x, to=DOUBLE)
    gaps = graph("IsNaN", x) if kind == DOUBLE else graph("Equal", x, MISSING if kind == TEXT else GAP)
    for mark in marks:
        gaps = graph("Or", gaps, graph("Equal", doubles, mark))
    if kind == DOUBLE:
        return graph("Where", gaps, np.nan, x), graph("Expand", 0, graph("Shape", x))
    return graph("Where", gaps, np.nan, 0.0), x


def _codes(graph: Graph, x: str, column: Column, missing: list[str]) -> str:
    """Values that are not just a category are matched loosely, each distinct one once."""
    spellings = Spellings(column.categories, missing)
    exact = {name: code for code, name in enumerate(column.categories) if name.strip() not in missing}
    codes = graph.encoded(x, exact, UNSEEN)
    rows = graph("Reshape", graph("NonZero", graph("Equal", codes, UNSEEN)), [-1])
    # With one more value, so that no operator meets an empty tensor.
    others = graph("Concat", graph("Gather", x, rows), np.array([""], object), axis=0)
    values, _, places = graph.several(3, "Unique", others)
    found = graph("Expand", UNSEEN, graph("Shape", values))
    if spellings.numbers:
        is_number = graph("RegexFullMatch", values, pattern=rf"(?i)\s*{NUMBER_PATTERN}\s*")
        numbers = graph("Cast", graph("Where", is_number, values, np.array("NaN", object)), to=DOUBLE)
        equal = graph("Equal", graph("Unsqueeze", numbers, [1]), list(spellings.numbers))
        found = graph("ReduceMax", graph("Where", equal, list(spellings.numbers.values()), UNSEEN), [1], keepdims=0)
    # A pattern for each bit of the code, so that there are few however many the categories.
    forms = defaultdict(list)
    for written, fold in (spellings.folds | spellings.accents | {"\N{NO-BREAK SPACE}": " "}).items():
        forms[fold].append(written)
    patterns = {_pattern(key, forms): code + 1 for key, code in spellings.keys.items()}
    keyed = graph("Expand", -1, graph("Shape", values))
    for bit in (1 << place for place in range(len(column.categories).bit_length())):
        if having := [pattern for pattern, number in patterns.items() if number & bit]:
            keyed = graph("Add", keyed, graph("Where", _matching(graph, values, having), bit, 0))
    found = graph("Where", graph("Less", keyed, 0), found, keyed)
    if spellings.gaps:
        gaps = [f"(?-i:{_literal(text)})" for text in spellings.gaps]
        found = graph("Where", _matching(graph, values, gaps), MISSING, found)
    return graph("ScatterElements", codes, rows, graph("Gather", found, graph("Slice", places, [0], [-1])))


def _literal(text: Iterable[str]) -> str:
    return "".join(letter if letter.isascii() and letter.isalnum() else f"\\x{{{ord(letter):x}}}" for letter in text)


def _pattern(key: str, forms: dict[str, list[str]]) -> str:
    """RE2 folds the case of one letter to one letter. The other ways to write a part of the key are spelled out."""
    longer = sorted((fold for fold in forms if len(fold) > 1 and fold in key), key=len, reverse=True)
    parts = re.findall("|".join([*map(re.escape, longer), "(?s:.)"]), key)
    ways = ([part, *(written for written in forms.get(part, ()) if written.lower() != part)] for part in parts)
    return "".join(f"(?:{'|'.join(map(_literal, own))})" if len(own) > 1 else _literal(own[0]) for own in ways)


def _matching(graph: Graph, values: str, patterns: list[str]) -> str:
    groups, size, spaces = [list[str]()], 0, f"[{_literal(SPACES)}]*"
    for pattern in patterns:
        if size > LONGEST_PATTERN:
            groups, size = [*groups, []], 0
        groups[-1].append(pattern)
        size += len(pattern)
    first, *rest = (
        graph("RegexFullMatch", values, pattern=f"(?i){spaces}(?:{'|'.join(own)}){spaces}") for own in groups
    )
    for other in rest:
        first = graph("Or", first, other)
    return first
