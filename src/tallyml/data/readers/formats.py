"""Telling a file's format, and handing it to that format's reader."""

import re
from dataclasses import replace

from tallyml.base.errors import TallyError
from tallyml.data.readers.c45 import read_cases
from tallyml.data.readers.chunks import TextFile
from tallyml.data.readers.columnar import read_columnar
from tallyml.data.readers.delimited import Delimited
from tallyml.data.readers.files import File
from tallyml.data.readers.json_rows import read_json
from tallyml.data.readers.names import check_patterns, matched_names, with_partitions
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheet_table import SheetTable
from tallyml.data.readers.sheets import Sheet
from tallyml.data.table import Table

FORMATS = ("csv", "tsv", "excel", "json", "parquet", "ipc", "arff", "c45", "libsvm")
ALIASES = {"xlsx": "excel", "jsonl": "json", "ndjson": "json", "arrow": "ipc", "feather": "ipc"}
SUFFIXES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".ipc", ".feather"), "ipc"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".arff": "arff",
}
# What the first bytes look like, for files whose names do not tell.
SIGNS = {
    "parquet": rb"PAR1\x15",
    "ipc": rb"ARROW1\0|\xff\xff\xff\xff",
    "excel": rb"(?s)PK\x03\x04.*(?:xl/|\[Content_Types\])|\xd0\xcf\x11\xe0",
    "zip": rb"PK\x03\x04",
    "arff": rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s",
    "json": rb'\s*+(?:\[\s*+)?\{\s*+"',
    "libsvm": rb"(?:\s*+#.*+)*+(?:\s*+[-+0-9.e]++[ \t]*+\r?\n)*+\s*+[-+0-9.,e]++[ \t]++(?:qid|[0-9]++):[-+0-9.]",
}


def format_of(file: File, options: Options) -> str:
    if options.format is not None:
        return options.format
    if file.suffix in SUFFIXES:
        return SUFFIXES[file.suffix]
    if file.suffix in (".data", ".test") and file.beside(".names"):
        return "c45"
    with file.unpacked() as stream:
        start = stream.read(2**14).removeprefix(b"\xef\xbb\xbf")
    found = next((name for name, sign in SIGNS.items() if re.match(sign, start)), "csv")
    if found == "zip":
        raise TallyError(f"{file} is a zip archive. Unpack it first.")
    # `5 10:30` is a row of LIBSVM, but also a number and a time.
    if found == "libsvm" and (options.separator or file.suffix in (".csv", ".tsv")):
        return "csv"
    return found


def open_table(files: list[File], options: Options) -> Table:
    if options.format is not None:
        options = replace(options, format=ALIASES.get(options.format.lower(), options.format.lower()))
        if options.format not in FORMATS:
            raise TallyError(f"--format is {options.format!r}. Give one of {', '.join(FORMATS)}.")
    files = [(file.suffix == ".names" and file.beside(".data")) or file for file in files]
    files = list({file.path: file for file in files}.values())
    kind = format_of(files[0], options)
    for file in files[1:]:
        if (other := format_of(file, options)) != kind:
            raise TallyError(f"{files[0]} is {kind} but {file} is {other}. Name files of one format.")
    # These two load Numba.
    if kind == "arff":
        from tallyml.data.readers.arff import read_arff

        return read_arff(files, options)
    if kind == "libsvm":
        from tallyml.data.readers.libsvm import read_libsvm

        return read_libsvm(files, options)
    columnar = kind in ("parquet", "ipc")
    table = read_columnar(files, kind == "parquet", options) if columnar else _sheet_table(files, kind, options)
    check_patterns(files[0], table.names)
    return table


def _sheet(file: File, kind: str, options: Options) -> Sheet:
    if kind == "excel":
        from tallyml.data.readers.excel import read_workbook

        return read_workbook(file, options)
    if kind == "c45":
        return read_cases(file, options)
    source = TextFile.of(file, options.encoding)
    return read_json(source) if kind == "json" else Delimited.of(source, options)


def _sheet_table(files: list[File], kind: str, options: Options) -> SheetTable:
    first = _sheet(files[0], kind, options)
    sheets = [first]
    for file in files[1:]:
        sheet = _sheet(file, kind, replace(options, header=options.header if kind == "c45" else first.named))
        sheets.append(replace(sheet, names=matched_names(file, sheet.names, first.file, first.names)))
    names = with_partitions(first.file, first.names)
    return SheetTable(
        names=names,
        named=first.named,
        partitions=names[len(first.names) :],
        declared=first.declared,
        ignored=first.ignored,
        target=first.target,
        sheets=sheets,
        options=options,
    )
