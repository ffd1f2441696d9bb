"""C4.5's files: `.data` and `.test`, with the `.names` file that declares their columns."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from tallyml.base.errors import TallyError, notify
from tallyml.data.batch import Kind
from tallyml.data.readers.chunks import Chunk, TextFile
from tallyml.data.readers.delimited import Delimited
from tallyml.data.readers.dialect import records_of
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width, distinct_names, plain_name
from tallyml.data.readers.options import Options

COMMENT = re.compile(rb"\|(?<!\\\|)[^\n]*")
FULL_STOP = re.compile(rb"\.(?<!\\\.)[ \t\r]*\n")
# An entry ends at a full stop before a space, or with its line unless that ends in a comma or a colon.
ENTRY = re.compile(r"(?:\\.|[,:]\s*+|\.(?=\S)|[^\n.,:\\])++")
NAME = r"(?:\\.|[^,:\\])++"
TYPES = {
    "continuous": Kind.NUMERIC,
    "ignore": Kind.IGNORED,
    "label": Kind.IGNORED,
    "date": Kind.DATE,
    "timestamp": Kind.DATE,
}


class Attribute(NamedTuple):
    name: str
    kind: Kind
    values: list[str] | None = None


@dataclass(kw_only=True)
class Cases(Delimited):
    def prepared(self, chunk: Chunk) -> Chunk:
        return _bare(chunk)


def _bare(chunk: Chunk) -> Chunk:
    """Without comments, and without the full stop that may end a line."""
    return replace(chunk, data=FULL_STOP.sub(b"\n", COMMENT.sub(b"", chunk.data)))


def read_cases(file: File, options: Options) -> Delimited:
    source = TextFile.of(file, options.encoding)
    try:
        return _cases(source, options)
    except NotDeclared as reason:
        if options.format == "c45":
            raise TallyError(f"{reason}.") from None
        # Many `.names` files are a description in prose.
        notify(f"{reason}, so {file} is read as plain delimited text.")
        return Delimited.of(source, options)


class NotDeclared(Exception):
    """The file beside the data does not declare its columns."""


def _cases(source: TextFile, options: Options) -> Cases:
    file, beside = source.file, source.file.beside(".names")
    if beside is None:
        raise NotDeclared(f"There is no .names file beside {file}")
    attributes, target = _attributes(TextFile.of(beside, options.encoding))
    check_width(beside, len(attributes))
    names = distinct_names(beside, [attribute.name for attribute in attributes])
    head = source.head()
    separator = options.separator or ","
    first = next(records_of(_bare(head), separator, False, "\\"), None)
    if first is None:
        raise TallyError(f"{file} is empty.")
    if len(first.cells) < len(names) or "".join(first.cells[len(names) :]).strip():
        raise NotDeclared(f"{beside} declares {len(names)} columns but {head.where(first.line)} has {len(first.cells)}")
    repeats_names = [cell.strip() for cell in first.cells[:-1]] == names[:-1]
    lines = head.data.splitlines(keepends=True)
    by_name = dict(zip(names, attributes, strict=True))
    return Cases(
        file=file,
        names=names,
        source=source,
        separator=separator,
        quoted=False,
        escape="\\",
        start=head.start + (sum(map(len, lines[: first.end])) if options.header or repeats_names else 0),
        line_bytes=len(head.data) // len(lines),
        target=names[target],
        kinds={name: own.kind for name, own in by_name.items() if own.kind != Kind.IGNORED},
        declared={name: own.values for name, own in by_name.items() if own.values},
        ignored=[name for name, own in by_name.items() if own.kind == Kind.IGNORED],
    )


def _attributes(source: TextFile) -> tuple[list[Attribute], int]:
    """The columns, and which of them is the class."""
    whole = Chunk(source, 0, COMMENT.sub(b"", b"".join(source.blocks(0, 2**20))))
    try:
        text = whole.text().removeprefix("\N{BYTE ORDER MARK}")
    except TallyError as error:
        raise NotDeclared(str(error).rstrip(".")) from None
    entries = [entry for entry in ENTRY.finditer(text) if entry[0].strip()]
    if len(entries) < 2:
        raise NotDeclared(f"{source.file} declares no columns")
    attributes = []
    for entry in entries[1:]:
        parts = re.fullmatch(f"({NAME}):({NAME}(?:,{NAME})*+)", entry[0])
        if parts is None:
            place = whole.where(text.count("\n", 0, entry.start()))
            raise NotDeclared(f"{place} is not a C4.5 declaration")
        [name], values = _values(parts[1]), _values(parts[2])
        word = values[0].lower() if len(values) == 1 else ""
        if re.fullmatch("discrete [0-9]+", word):
            attributes.append(Attribute(name, Kind.CATEGORICAL))
        else:
            attributes.append(
                Attribute(name, TYPES[word]) if word in TYPES else Attribute(name, Kind.CATEGORICAL, values)
            )
    classes = _values(entries[0][0])
    names = [attribute.name for attribute in attributes]
    if len(classes) == 1 and classes[0] in names:  # C5.0 names the class column in place of the classes.
        return attributes, names.index(classes[0])
    return [*attributes, Attribute("class", Kind.CATEGORICAL, classes)], len(attributes)


def _values(text: str) -> list[str]:
    return list(dict.fromkeys(plain_name(re.sub(r"\\(.)", r"\1", value)) for value in re.findall(NAME, text)))
