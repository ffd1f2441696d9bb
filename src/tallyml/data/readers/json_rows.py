"""JSON Lines, and JSON arrays of objects. Polars parses; Python's `json` tidies and names faults."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.batch import FLOAT_EXACT
from tallyml.data.readers.chunks import Chunk, TextFile, count_of
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width
from tallyml.data.readers.sheets import Hint, Sheet, TextSheet
from tallyml.data.readers.spellings import STORED_NUMBER, marked

SCAN_BYTES = 2**21
NOTHING = type(None)
Record = dict[str, Any]


class Long:
    """Stands for the integers that a float cannot hold."""


def _type_of(value: Any) -> type:
    if isinstance(value, int) and abs(value) > FLOAT_EXACT:
        return Long if abs(value) < 2**63 else str
    return type(value)


class Keys:
    """The keys of a file's objects, with the Python types of their values."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.types: dict[str, set[type]] = defaultdict(set)

    def add_chunk(self, data: bytes) -> None:
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        for name, dtype in schema.items():
            self.types[name].add(str if dtype.is_integer() and dtype != pl.Int64 else dtype.to_python())
        check_width(self.file, len(self.types))
        # Among numbers Polars takes true for 1, but only within a chunk.
        numeric = {name: pl.Boolean for name, dtype in schema.items() if dtype.is_numeric()}
        if numeric and (b"true" in data or b"false" in data):
            for column in pl.read_ndjson(data, schema=numeric, ignore_errors=True):
                if column.count():
                    self.types[column.name].add(bool)

    def add_records(self, records: Iterable[Record]) -> None:
        for record in records:
            for name, value in record.items():
                self.types[name].add(_type_of(value))
        check_width(self.file, len(self.types))

    def schema(self) -> dict[str, type[pl.DataType]]:
        """Numbers stay numbers. All else is read as text, like a cell of any other file."""
        if not self.types:
            raise TallyError(f"{self.file} holds no JSON object with a key.")
        return {
            name: pl.Int64 if own <= {int, Long, NOTHING} else pl.Float64 if own <= {int, float, NOTHING} else pl.String
            for name, own in self.types.items()
        }

    def nested(self) -> list[str]:
        names = [name for name, own in self.types.items() if own & {list, dict}]
        if names:
            notify(f"Left out for holding lists or objects: {listed(names)}.")
        return names


def read_json(source: TextFile) -> Sheet:
    if next(source.blocks(0, 2**12), b"").lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        from tallyml.data.readers.json_array import ArrayFile  # It loads Numba.

        source = ArrayFile(source.file, source.encoding, False, source.mac)
    # A key may first appear on the last line, so knowing the columns takes a pass.
    keys = Keys(source.file)
    rows = size = 0
    for chunk in source.chunks(0, SCAN_BYTES):
        try:
            keys.add_chunk(chunk.data)
        except pl.exceptions.PolarsError:
            keys.add_records(_records(chunk))
        rows, size = rows + count_of(chunk.data, "\n"), size + len(chunk.data)
    schema = keys.schema()
    return JsonLines(
        file=source.file,
        names=list(schema),
        ignored=keys.nested(),
        source=source,
        line_bytes=size // rows,
        schema=schema,
    )


def _records(chunk: Chunk) -> Iterator[Record]:
    for line, text in enumerate(chunk.text().split("\n")):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
        except json.JSONDecodeError as error:
            raise TallyError(
                f"{chunk.where(line)}, character {error.colno}: {error.msg}. "
                "Write one JSON object a line, or one array of them."
            ) from None
        except (RecursionError, ValueError) as error:
            raise TallyError(f"{chunk.where(line)} cannot be read: {error}.") from None
        if not isinstance(record, dict):
            raise TallyError(f"{chunk.where(line)} is not a JSON object, as each {chunk.source.unit} must be.")
        yield record


def _frame(records: list[Record], schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    def text(value: Any) -> str | None:
        if value is None or value != value:
            return None
        if isinstance(value, float):
            return STORED_NUMBER + repr(value)
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return written.encode(errors="replace").decode()  # JSON can escape half a character.

    columns = []
    for name, dtype in schema.items():
        values = [record.get(name) for record in records]
        columns.append(pl.Series(name, list(map(text, values)) if dtype == pl.String else values, dtype, strict=False))
    return pl.DataFrame(columns)


def _with_marks(frame: pl.DataFrame, chunk: Chunk) -> pl.DataFrame:
    """Polars gives 1.234 and "1.234" as the same text. Read as floats, only the first has a value."""
    decimal = r"^-?[0-9]+\.[0-9]"
    unsure = [own.name for own in frame if own.dtype == pl.String and own.str.contains(decimal).any()]
    if not unsure:
        return frame
    floats = pl.read_ndjson(chunk.data, schema=dict.fromkeys(unsure, pl.Float64), ignore_errors=True)
    return frame.with_columns(marked(frame.get_column(own.name), own.is_not_null()) for own in floats)


@dataclass(kw_only=True)
class JsonLines(TextSheet):
    schema: dict[str, type[pl.DataType]]

    def cells(self, chunk: Chunk, hints: Mapping[str, Hint]) -> pl.DataFrame:
        texts = {name for name, hint in hints.items() if hint.dtype == pl.String}
        schema = {
            key: pl.String if name in texts and dtype == pl.Float64 else dtype
            for name, (key, dtype) in zip(self.names, self.schema.items(), strict=True)
        }
        try:
            frame = _with_marks(pl.read_ndjson(chunk.data, schema=schema), chunk)
        except pl.exceptions.PolarsError:
            frame = _frame(list(_records(chunk)), schema)
        frame.columns = self.names
        return frame

    def lines(self, chunk: Chunk) -> Iterator[int]:
        return (number for number, line in enumerate(chunk.data.split(b"\n")) if line.strip())
