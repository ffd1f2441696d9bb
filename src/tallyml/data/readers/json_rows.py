"""JSON Lines, and JSON arrays of objects."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tallyml.base.errors import TallyError, listed, notify
from tallyml.data.readers.chunks import Chunk, TextFile
from tallyml.data.readers.names import check_width
from tallyml.data.readers.sheets import Held, Hint, Sheet, TextSheet

SCAN_BYTES = 2**21


def read_json(source: TextFile) -> Sheet:
    if next(source.blocks(0, 2**12), b"").lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        return _array(source)
    # A key may first appear on the last line, so knowing the columns takes a pass.
    found: dict[str, set[pl.DataType]] = {}
    rows = size = 0
    for chunk in source.chunks(0, SCAN_BYTES):
        try:
            schema = _schema(chunk.data)
        except pl.exceptions.PolarsError:
            schema = _schema(_tidied(chunk))
        for name, dtype in schema.items():
            found.setdefault(name, set()).add(dtype)
        check_width(source.file, len(found))
        rows, size = rows + chunk.data.count(b"\n"), size + len(chunk.data)
    nested = _nested(source, found)
    types = {name: _read_as(dtypes) for name, dtypes in found.items()}
    return JsonLines(
        file=source.file,
        names=list(types),
        ignored=nested,
        source=source,
        line_bytes=size // rows,
        types=types,
    )


def _schema(data: bytes) -> dict[str, pl.DataType]:
    return dict(pl.scan_ndjson(data, infer_schema_length=None).collect_schema()) if data.strip() else {}


def _nested(source: TextFile, found: Mapping[str, set[pl.DataType]]) -> list[str]:
    if not found:
        raise TallyError(f"{source.file} holds no JSON object with a key.")
    nested = [name for name, dtypes in found.items() if any(dtype.is_nested() for dtype in dtypes)]
    if nested:
        notify(f"Left out for holding lists or objects: {listed(nested)}.")
    return nested


def _read_as(dtypes: set[pl.DataType]) -> pl.DataType:
    """Numbers stay numbers. All else is read as text, like a cell of any other file."""
    known = dtypes - {pl.Null()}
    if known == {pl.Int64()}:
        return pl.Int64()
    return pl.Float64() if known and known <= {pl.Int64(), pl.Float64()} else pl.String()


def _loaded(chunk: Chunk, text: str, line: int) -> Any:
    try:
        # Python writes NaN and Infinity, which JSON lacks.
        return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
    except json.JSONDecodeError as error:
        place = chunk.where(line + error.lineno - 1)
        raise TallyError(
            f"{place}, character {error.colno}: {error.msg}. Write one JSON object a line, or one array of them."
        ) from None
    except (RecursionError, ValueError) as error:
        raise TallyError(f"{chunk.where(line)} cannot be read: {error}.") from None


def _line(record: dict[str, Any]) -> bytes:
    flat = {
        key: [json.dumps(value)] if isinstance(value, dict | list) else value for key, value in record.items()
    }
    return json.dumps(flat, ensure_ascii=False).encode(errors="replace") + b"\n"


def _tidied(chunk: Chunk) -> bytes:
    """Lines that Polars can read, or an error that names the line which is wrong."""
    lines = []
    for number, text in enumerate(chunk.text().split("\n")):
        if text.strip():
            record = _loaded(chunk, text, number)
            if not isinstance(record, dict):
                raise TallyError(f"{chunk.where(number)} is not a JSON object, as each line must be.")
            lines.append(_line(record))
    return b"".join(lines)


def _array(source: TextFile) -> Held:
    whole = Chunk(source, 0, b"".join(source.blocks(0, SCAN_BYTES)))
    records = _loaded(whole, whole.text().removeprefix("\N{BYTE ORDER MARK}"), 0)
    found: dict[str, set[pl.DataType]] = {}
    dtypes = {
        int: pl.Int64(),
        float: pl.Float64(),
        type(None): pl.Null(),
        list: pl.List(pl.Null),
        dict: pl.List(pl.Null),
    }
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise TallyError(f"{source.file}, record {number:,} is not a JSON object, as each must be.")
        for name, value in record.items():
            found.setdefault(name, set()).add(dtypes.get(type(value), pl.String()))
    check_width(source.file, len(found))
    nested = _nested(source, found)
    frame = _frame(b"".join(map(_line, records)), {name: _read_as(own) for name, own in found.items()})
    rows = pl.int_range(1, frame.height + 1, eager=True)
    return Held(
        file=source.file,
        names=frame.columns,
        ignored=nested,
        frame=frame,
        place=f"{source.file}, record",
        rows=rows,
    )


def _frame(data: bytes, types: dict[str, pl.DataType]) -> pl.DataFrame:
    return pl.read_ndjson(data, schema=types) if data.strip() else pl.DataFrame(schema=types)


@dataclass(kw_only=True)
class JsonLines(TextSheet):
    types: dict[str, pl.DataType]

    def cells(self, chunk: Chunk, hints: Mapping[str, Hint]) -> pl.DataFrame:
        try:
            frame = _frame(chunk.data, self.types)
        except pl.exceptions.PolarsError:
            frame = _frame(_tidied(chunk), self.types)
        frame.columns = self.names
        return frame

    def lines(self, chunk: Chunk) -> Iterator[int]:
        return (number for number, line in enumerate(chunk.data.split(b"\n")) if line.strip())
