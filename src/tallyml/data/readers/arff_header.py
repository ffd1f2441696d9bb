"""The declarations at the top of an ARFF file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

from tallyml.base.errors import TallyError
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.data.batch import Kind
from tallyml.data.readers.chunks import HEAD_BYTES, Chunk, TextFile
from tallyml.data.readers.names import check_width

QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}(?:\\u[0-9A-Fa-f]{4})*+|.)")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
ATTRIBUTE = re.compile(rf"""(?i)@attribute\s++({QUOTED}|[^\s{{'"][^\s{{]*+)\s*+(.*)""")
NOMINAL = re.compile(rf"""\{{((?:(?<=[{{,\s])(?:{QUOTED})|[^}}])*+)\}}\s*+(?:%.*)?""")
TYPE = re.compile(rf"""([A-Za-z]++)\s*+({QUOTED}|[^%]*+)\s*+(?:%.*)?""")
FILLED_LINE = re.compile(rb"\n([^\S\n]*+[^%\n][^\n]*+)")
MEKA_LABELS = re.compile(r"[:\s]-C\s+(-?[0-9]{1,20})")
# Java's SimpleDateFormat, in which ARFF writes the pattern of a date.
JAVA_FIELDS = {
    **{"yyyy": "%Y", "y": "%Y", "yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B"},
    **{"d": "%d", "dd": "%d", "H": "%H", "HH": "%H", "h": "%I", "hh": "%I", "a": "%p", "m": "%M", "mm": "%M"},
    **{"s": "%S", "ss": "%S", "SSS": "%3f", "E": "%a", "EEE": "%a", "EEEE": "%A", "DDD": "%j"},
    **dict.fromkeys(("z", "zzz", "Z", "X", "XX", "XXX"), "%#z"),
}


class Attribute(NamedTuple):
    kind: Kind
    values: tuple[str, ...] | None = None
    """Those of a nominal attribute. A string attribute is categorical without them."""
    date_format: str = ""


@dataclass
class Header:
    names: list[str]
    attributes: list[Attribute]
    label_count: int
    """MEKA's `-C`: so many of the first attributes are labels, or of the last if it is negative."""
    start: int
    """The offset of the line after `@data`."""
    first_row: bytes


def unquoted(token: str) -> str:
    """A name or a value as it is meant. A backslash escapes only within quotes."""
    if not token.startswith(("'", '"')):
        return token
    quote, text = token[0], token[1:-1]
    if token.find(quote, 1) == len(token) - 1 and "\\" not in token:
        return text
    parts = ESCAPE.split(text)
    plain = "".join(parts[::2])
    if len(token) < 2 or token[-1] != quote or quote in plain or "\\" in plain:
        raise ValueError(f"the quotes of {token[:60]} do not pair up")
    parts[1::2] = map(_unescaped, parts[1::2])
    return "".join(parts)


@lru_cache(maxsize=256)
def _unescaped(code: str) -> str:
    if len(code) == 1:
        return ESCAPES.get(code, code)
    # Java writes an emoji as two halves.
    return bytes.fromhex(code.replace("\\", "").replace("u", "")).decode("utf-16-be", "replace")


def _lines(source: TextFile) -> Iterator[tuple[int, bytes]]:
    """The lines that are neither blank nor comments, with their offsets."""
    for chunk in source.chunks(0, HEAD_BYTES // 4):
        for found in FILLED_LINE.finditer(b"\n" + chunk.data):
            yield chunk.start + found.start(), found[1]


def read_header(source: TextFile) -> Header:
    header = Header([], [], 0, 0, b"")
    lines = _lines(source)
    attribute = cache(_attribute)  # Wide files repeat a few declarations.
    for start, raw in lines:
        line = (raw.decode() if raw.isascii() else Chunk(source, start, raw).text()).strip()
        try:
            if found := ATTRIBUTE.match(line):
                header.names.append(unquoted(found[1]))
                header.attributes.append(attribute(found[2]))
                check_width(source.file, len(header.names), MAX_SPARSE_COLUMNS)
            elif line[:9].lower() == "@relation":
                header.label_count = int(meka[1]) if (meka := MEKA_LABELS.search(line)) else 0
            elif re.fullmatch(r"(?i)@data\s*(%.*)?", line) and header.names:
                return replace(header, start=start + len(raw) + 1, first_row=next(lines, (0, b""))[1].strip())
            else:
                raise ValueError(f"{line[:60]!r} stands where @attribute, or after those @data, must")
        except TallyError:
            raise
        except ValueError as error:
            column = f", column {header.names[-1]!r}" if len(header.names) > len(header.attributes) else ""
            raise TallyError(f"{source.where(start)}{column}: {error}.") from None
    raise TallyError(f"{source.file} has no @data line, so it is not a whole ARFF file.")


def _attribute(declaration: str) -> Attribute:
    if nominal := NOMINAL.fullmatch(declaration):
        # Commas separate values; where there are none, spaces do.
        bare = r"[^,\s][^,]*" if "," in nominal[1] else r"\S+"
        tokens = re.findall(rf"(?:{QUOTED})(?![^,\s])|{bare}", nominal[1])
        values = (unquoted(token.strip()) for token in tokens if token.strip() != "?")
        return Attribute(Kind.CATEGORICAL, tuple(dict.fromkeys(values)))
    found = TYPE.fullmatch(declaration)
    word, rest = (found[1].lower(), found[2].strip()) if found else ("", "")
    if word in ("numeric", "real", "integer") and rest[:1] in "[(":  # A range may follow.
        return Attribute(Kind.NUMERIC)
    if word == "string" and not rest:
        return Attribute(Kind.CATEGORICAL)
    if word == "date":
        return Attribute(Kind.DATE, date_format=_date_format(unquoted(rest) or "yyyy-MM-dd'T'HH:mm:ss"))
    if word == "relational":
        raise ValueError("relational attributes hold a table in each cell, and cannot be learned from")
    raise ValueError(f"{declaration[:60]!r} is not an ARFF type: numeric, string, date or {{values}}")


def _date_format(java: str) -> str:
    def translated(part: re.Match[str]) -> str:
        if part[1] is not None:
            return part[1].replace("%", "%%") or "'"
        if part[0] != "%" and part[0] not in JAVA_FIELDS:
            raise ValueError(f"{part[0]!r} in the date pattern {java!r} is not supported")
        return JAVA_FIELDS.get(part[0], "%%")

    return re.sub(r"'([^']*)'|([A-Za-z])\2*|%", translated, java)
