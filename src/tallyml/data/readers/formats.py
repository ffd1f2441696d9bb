"""Telling a file's format, and handing it to that format's reader."""

from __future__ import annotations

import re
from dataclasses import replace

from tallyml.base.errors import TallyError
from tallyml.data.readers.chunks import TextFile
from tallyml.data.readers.delimited import Delimited
from tallyml.data.readers.files import File
from tallyml.data.readers.names import matched_names, with_partitions
from tallyml.data.readers.options import Options
from tallyml.data.readers.sheets import Sheet, SheetTable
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
    kind = format_of(files[0], options)
    for file in files[1:]:
        if (other := format_of(file, options)) != kind:
            raise TallyError(f"{files[0]} is {kind} but {file} is {other}. Name files of one format.")
    if kind in ("parquet", "ipc"):
        from tallyml.data.readers.columnar import read_columnar

        return read_columnar(files, kind == "parquet", options)
    return _sheet_table(files, kind, options)


def _sheet(file: File, kind: str, options: Options) -> Sheet:
    return Delimited.of(TextFile.of(file, options.encoding), options)


def _sheet_table(files: list[File], kind: str, options: Options) -> SheetTable:
    first = _sheet(files[0], kind, options)
    sheets = [first]
    for file in files[1:]:
        sheet = _sheet(file, kind, replace(options, header=first.named))
        sheets.append(replace(sheet, names=matched_names(file, sheet.names, first.file, first.names)))
    names = with_partitions(first.file, first.names)
    return SheetTable(names=names, named=first.named, sheets=sheets, options=options)
