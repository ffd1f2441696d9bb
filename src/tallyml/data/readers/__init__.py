"""Reading files as tables. `docs/files.md` says what is read, and how."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from typing import Any

from tallyml.base.errors import TallyError
from tallyml.data.readers.files import find_files, lasting_name, local_paths
from tallyml.data.readers.formats import open_table
from tallyml.data.readers.labels import find_labels
from tallyml.data.readers.options import Options
from tallyml.data.schema import Conventions
from tallyml.data.table import Table

Source = str | os.PathLike[str]


def read_table(
    source: Source | Iterable[Source],
    *,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    categorical: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    fold_case: bool = False,
    format: str | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    labels: Source | Iterable[str] | None = None,
    spark: Any = None,
) -> Table:
    """Open files as one table. Only as much is read as it takes to know the columns.

    Args:
        source: A path, an object store's URL, a folder or a pattern, or several. Files go in sorted order.
        separator: The character between cells, or "tab" or "space".
        header: Whether the first row holds names. By default its cells decide.
        encoding: The encoding of text that is not UTF-8.
        missing: Values that mark a gap, besides an empty cell and "?".
        categorical: Columns to read as categories, whatever they look like.
        ignore: Columns not to learn from.
        fold_case: Whether values that differ only in letter case are one category.
        format: "csv", "tsv", "excel", "json", "parquet", "ipc", "arff", "c45" or "libsvm".
        sheet: A workbook's sheet, by name or by position from 1.
        decimal: The decimal mark, "." or ",".
        date_format: How dates are written, as in "%d/%m/%Y".
        labels: The label columns of multi-label data, or the MULAN XML file that names them.
        spark: A Spark session, whose executors then read the files.
    """
    _refuse_after_fork()
    gaps = tuple(str(value).strip() for value in _several(missing))
    options = Options(separator, header, encoding, gaps, format, sheet, decimal, date_format)
    sources = [os.fspath(path) for path in _several(source)]
    files = find_files(sources)
    table = open_table(files, options)
    table.conventions = Conventions(list(gaps), date_format)
    table.paths = local_paths(files)
    table.reading = asdict(options) | {"source": [lasting_name(path) for path in sources], "fold_case": fold_case}
    table.categorical = list(dict.fromkeys(table.categorical + table.find(_several(categorical))))
    table.ignored = list(dict.fromkeys(table.ignored + table.find(_several(ignore))))
    if labels is not None:
        table.labels = find_labels(table, _several(labels))
    table.fold_case = fold_case
    table.spark = spark
    return table


@cache
def _first_reader() -> int:
    return os.getpid()


def _refuse_after_fork() -> None:
    if _first_reader() != os.getpid():
        raise TallyError(
            "This process is a fork of one that has read files, and the threads of Polars, which parses them, do not "
            "survive a fork: it would hang. Start processes with 'spawn', or pass a frame or an array."
        )


def _several(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
