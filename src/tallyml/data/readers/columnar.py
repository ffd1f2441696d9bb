"""Parquet and Arrow IPC: files whose columns come typed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from tallyml.base.errors import TallyError
from tallyml.data.batch import Batch, Kind
from tallyml.data.readers.chunks import BLOCKS_A_SPAN
from tallyml.data.readers.files import File
from tallyml.data.readers.names import check_width, matched_names, with_partitions
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import BATCH_ROWS
from tallyml.data.series import cells_of
from tallyml.data.table import PANDAS_INDEX, Table
from tallyml.engines.base import Blocks, Engine

# A guess at the bytes of a cell in memory, taken before reading it.
CELL_BYTES = 8


@dataclass
class Stored:
    """One file."""

    file: File
    parquet: bool
    spelling: dict[str, str]
    """The file's own name for each of the table's columns that it holds."""
    partition: pl.DataFrame
    """One row: the values that its folders give."""


class Part(NamedTuple):
    number: int
    stored: Stored
    groups: range | None
    """Row groups or record batches; None for the whole file."""
    rows: int | None
    """The rows to a batch; None for a file that is small enough to be one."""


@dataclass(kw_only=True, eq=False)
class ColumnarTable(Table):
    files: list[Stored]
    schema: dict[str, pl.DataType]
    options: Options

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        schema = {name: self.schema[name] for name in [*wanted, *keep]}
        parts = [
            part
            for number, stored in enumerate(self.files)
            for part in _parts(number, stored, len(schema), engine.block_bytes)
        ]
        frames = engine.read(parts, partial(_frames, list(schema)))
        batches = frames.map(partial(_batch, schema, list(wanted), list(keep), self.options))
        # Decoding a local file again costs less than spilling it would.
        fits = engine.holds(6 * sum(stored.file.size for stored in self.files))
        costly = fits or self.files[0].file.store is not None
        return batches.cache() if costly and None in wanted.values() else batches


def read_columnar(files: list[File], parquet: bool, options: Options) -> ColumnarTable:
    schemas = [_schema(file, parquet) for file in files]
    check_width(files[0], len(schemas[0]))
    partitions = _partitions(files)
    stored = []
    found: dict[str, dict[pl.DataType, File]] = {}
    for number, (file, own) in enumerate(zip(files, schemas, strict=True)):
        names = matched_names(file, list(own), files[0], list(schemas[0]))
        partition = partitions.slice(number, 1).drop(names, strict=False)
        stored.append(Stored(file, parquet, dict(zip(names, own, strict=True)), partition))
        for name, dtype in [*zip(names, own.values(), strict=True), *partition.schema.items()]:
            found.setdefault(name, {}).setdefault(dtype, file)
    schema = {name: _common_type(name, found[name]) for name in with_partitions(files[0], list(schemas[0]))}
    ignored = [name for name in schema if name.startswith(PANDAS_INDEX)]
    return ColumnarTable(
        names=list(schema),
        partitions=list(schema)[len(schemas[0]) :],
        ignored=ignored,
        files=stored,
        schema=schema,
        options=options,
    )


@contextmanager
def _decoding(file: File, parquet: bool) -> Iterator[None]:
    try:
        yield
    except TallyError:
        raise
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        NotImplementedError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise TallyError(f"Cannot read {file} as {'Parquet' if parquet else 'Arrow IPC'}: {reason}") from error


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)


@contextmanager
def _reader(file: File, parquet: bool) -> Iterator[Any]:
    """PyArrow's reader, which can take a file a piece at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with (
        _decoding(file, parquet),
        file.store.open_input_file(file.path) if file.store else pa.OSFile(file.path) as stream,
    ):
        if parquet:
            # With a buffer, a row group is streamed and need not fit in memory.
            yield pq.ParquetFile(stream, buffer_size=2**16 if file.store is None else 2**19, pre_buffer=False)
        else:
            indexed = stream.read(6) == b"ARROW1"
            stream.seek(0)
            yield pa.ipc.open_file(stream) if indexed else pa.ipc.open_stream(stream)


def _schema(file: File, parquet: bool) -> dict[str, pl.DataType]:
    if parquet and file.store is None:
        with _decoding(file, parquet):
            return dict(_scan(file).collect_schema())
    with _reader(file, parquet) as reader:
        return dict(pl.Schema(reader.schema_arrow if parquet else reader.schema))


def _partitions(files: list[File]) -> pl.DataFrame:
    """A row a file, typed as Spark and Hive would."""
    text = pl.DataFrame([dict(file.partition) for file in files], infer_schema_length=None).cast(pl.String)
    columns = []
    for column in text:
        typed = [column.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
        typed.append(column.str.to_date("%Y-%m-%d", strict=False))
        columns.append(next((one for one in typed if one.null_count() == column.null_count()), column))
    return pl.DataFrame(columns)


def _common_type(name: str, found: dict[pl.DataType, File]) -> pl.DataType:
    types = [dtype for dtype in found if dtype != pl.Null] or list(found)
    if len(types) == 1:
        return types[0]
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in types):
        return pl.String()
    if all(dtype.is_numeric() for dtype in types):
        return pl.concat([pl.DataFrame(schema={name: dtype}) for dtype in types], how="vertical_relaxed").dtypes[0]
    if all(dtype in (pl.Date, pl.Datetime) for dtype in types):
        return pl.Datetime("ns" if any(getattr(dtype, "time_unit", "") == "ns" for dtype in types) else "us")
    other = next((dtype for dtype in types[1:] if dtype.is_numeric() != types[0].is_numeric()), types[1])
    raise TallyError(f"Column {name!r} is {types[0]} in {found[types[0]]} but {other} in {found[other]}.")


def _parts(number: int, stored: Stored, width: int, size: int) -> list[Part]:
    file = stored.file
    rows = max(1, min(BATCH_ROWS, 2 * size // (CELL_BYTES * max(width, 1))))
    if stored.parquet and file.store is None and file.size <= size // 2:
        with _decoding(file, True):
            if _scan(file).select(pl.len()).collect().item() <= rows:
                return [Part(number, stored, None, None)]
    with _reader(file, stored.parquet) as reader:
        if stored.parquet:
            sizes = [reader.metadata.row_group(group).total_byte_size for group in range(reader.num_row_groups)]
            # Long text takes more room than the guess.
            rows = max(1, min(rows, 2 * size * reader.metadata.num_rows // max(sum(sizes), 1)))
        elif hasattr(reader, "num_record_batches"):
            sizes = [file.size // reader.num_record_batches for _ in range(reader.num_record_batches)]
        else:
            return [Part(number, stored, None, rows)]
    parts, first, held = [], 0, 0
    for group, own in enumerate(sizes, 1):
        held += own
        if held >= size * BLOCKS_A_SPAN or group == len(sizes):
            parts.append(Part(number, stored, range(first, group), rows))
            first, held = group, 0
    return parts


def _frames(names: list[str], part: Part) -> Iterator[tuple[tuple[int, ...], Stored, Any]]:
    stored, groups = part.stored, part.groups
    # With no column at all, a frame would not know its height.
    columns = [stored.spelling[name] for name in names if name in stored.spelling]
    columns = columns or list(stored.spelling.values())[:1]
    if part.rows is None:
        yield (part.number, 0, 0), stored, _scan(stored.file).select(pl.selectors.by_name(columns))
        return
    with _reader(stored.file, stored.parquet) as reader:
        if stored.parquet:
            pieces = reader.iter_batches(part.rows, row_groups=groups, columns=columns)
        else:
            pieces = _resized(reader if groups is None else map(reader.get_batch, groups), columns, part.rows)
        for index, piece in enumerate(pieces):
            yield (part.number, groups.start if groups else 0, index), stored, piece


def _resized(batches: Iterator[Any], columns: list[str], rows: int) -> Iterator[Any]:
    import pyarrow as pa

    held: list[Any] = []
    count = 0
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            held.append(batch.select(columns).slice(start, rows))
            count += held[-1].num_rows
            if 2 * count >= rows:
                yield pa.Table.from_batches(held)
                held, count = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _batch(
    schema: dict[str, pl.DataType],
    wanted: list[str],
    keep: list[str],
    options: Options,
    piece: tuple[tuple[int, ...], Stored, Any],
) -> Batch:
    place, stored, content = piece
    with _decoding(stored.file, stored.parquet):
        frame = content.collect() if isinstance(content, pl.LazyFrame) else pl.DataFrame(content)
        columns = {}
        for name, dtype in schema.items():
            if name in stored.spelling:
                column = frame[stored.spelling[name]].alias(name)
            else:
                column = stored.partition[name].new_from_index(0, frame.height)
            columns[name] = column if column.dtype == dtype else column.cast(dtype)
    # Floats that fill their buffers would gain nothing by a copy.
    tight = not isinstance(content, pl.LazyFrame) and content.get_total_buffer_size() <= 1.1 * frame.estimated_size()
    cells = {
        name: cells_of(options.with_gaps(columns[name]), shrink=not (tight and schema[name].is_float()))
        for name in wanted
    }
    return Batch(frame.height, place, cells, kept=pl.DataFrame([columns[name] for name in keep]) if keep else None)
