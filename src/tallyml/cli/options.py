"""The options that several commands share."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from tallyml.base.errors import TallyError, notify
from tallyml.base.files import check_writable
from tallyml.engines.spark.session import open_session
from tallyml.models.registry import LEARNERS

if TYPE_CHECKING:
    from tallyml.data.table import Table


def option(text: str, *names: str, **more: Any) -> Parameter:
    return Parameter(name=names or None, help=text, **more)


Data = Annotated[list[str], option("Files, folders, patterns or object-store URLs.")]
ModelFile = Annotated[Path, option("A file that `train -o` wrote.")]
Target = Annotated[str | None, option("The column to predict. Default: the last.")]
Labels = Annotated[
    list[str] | None,
    option("The label columns with commas between, one column of tags, or a MULAN XML file. Default: MEKA's header."),
]
Columns = Annotated[list[str] | None, option("The columns to learn from, with commas between. Default: all.")]
Weight = Annotated[str | None, option("A column of row weights.")]
ClassWeights = Annotated[list[str] | None, option("'balanced', or CLASS=WEIGHT; repeat it for more classes.")]
AsJson = Annotated[bool, option("Print one JSON object.", "--json")]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class Reading:
    format: Annotated[
        str | None,
        option("csv, tsv, excel, json, parquet, ipc, arff, c45 or libsvm. Default: by name and content."),
    ] = None
    separator: Annotated[str | None, option("The character between cells, or 'tab' or 'space'.")] = None
    header: Annotated[bool | None, option("Whether the first row holds names.", negative="--no-header")] = None
    encoding: Annotated[str | None, option("The encoding of text that is not UTF-8, such as cp1252.")] = None
    missing: Annotated[
        list[str] | None,
        option("A value that marks a gap; repeat it for more. For c45, 'branch' gives gaps a branch of their own."),
    ] = None
    decimal: Annotated[str | None, option("The decimal mark, '.' or ','.")] = None
    date_format: Annotated[str | None, option("How dates are written, such as %d/%m/%Y.")] = None
    sheet: Annotated[str | None, option("A workbook's sheet, by name or by position from 1.")] = None
    categorical: Annotated[list[str] | None, option("Columns to read as categories, with commas between.")] = None
    ignore: Annotated[list[str] | None, option("Columns not to learn from, with commas between.")] = None
    fold_case: Annotated[bool, option("Merge values that differ only in letter case.")] = False
    threads: Annotated[int | None, option("Default: all cores.", group="Running")] = None
    memory: Annotated[str | None, option("A limit such as 2GB. Default: most of what is free.", group="Running")] = None
    spark: Annotated[
        str | None,
        option("Run on Spark: a master such as local[4] or yarn, or a Spark Connect URL, sc://HOST.", group="Running"),
    ] = None

    def limit_threads(self) -> None:
        if self.threads is not None and self.threads > 0:
            os.environ.setdefault("POLARS_MAX_THREADS", str(self.threads))  # Polars reads it on import.

    def open(self, data: Sequence[str]) -> Table:
        self.limit_threads()
        from tallyml.data.readers import read_table

        passed = ("format", "separator", "header", "encoding", "decimal", "date_format", "sheet", "fold_case")
        table = read_table(data, missing=self.missing or (), **{name: getattr(self, name) for name in passed})
        table.categorical += columns_in(table, self.categorical)
        table.ignored += columns_in(table, self.ignore)
        table.spark = None if self.spark is None else open_session(self.spark)
        return table


def columns_in(table: Table, given: Sequence[str] | None) -> list[str]:
    """Names with commas between, unless that is one column's name. A * stands for any text."""
    known, names = {name.strip().casefold() for name in table.names} if given else set(), []
    for text in given or ():
        for name in [text] if text.strip().casefold() in known else text.split(","):
            pattern = re.compile(".*".join(map(re.escape, name.strip().split("*"))), re.IGNORECASE)
            is_pattern = "*" in name and name.strip().casefold() not in known
            names += (is_pattern and list(filter(pattern.fullmatch, table.names))) or table.find([name])
    return names


def target_of(table: Table, given: str | None) -> str:
    if given is not None:
        return given
    if table.target is not None:
        return table.target
    last = table.last_column()
    which = "the last column" if last == table.names[-1] else "the last column that is not ignored or a partition"
    notify(f"The target is {which}, {last!r}. --target chooses another.")
    return last


def labels_of(table: Table, given: Sequence[str] | None) -> list[str]:
    """Columns, and XML files as they are."""
    if given is None:
        return table.labels
    return [name for text in given for name in ([text] if text.lower().endswith(".xml") else columns_in(table, [text]))]


def is_multilabel(
    table: Table, models: Sequence[str], labels: Sequence[str] | None, target: str | None, *weights: Any
) -> bool:
    several = (
        labels is not None or any(LEARNERS[name].multilabel for name in models) or bool(table.labels and target is None)
    )
    if several and any(given is not None for given in (target, *weights)):
        raise TallyError("Multi-label data takes no --target, --weight or --class-weight. Name it with --labels.")
    return several


def class_weights_of(given: list[str] | None) -> dict[str, float] | str | None:
    if given is None:
        return None
    if given == ["balanced"]:
        return "balanced"
    try:
        return {label: float(weight) for label, weight in (text.rsplit("=", 1) for text in given)}
    except ValueError:
        raise TallyError("--class-weight takes 'balanced', or CLASS=WEIGHT such as yes=5.") from None


def check_output(path: Path | None, inputs: Sequence[str | Path]) -> None:
    """Refuse, before the work, an output that cannot be written or that would replace an input."""
    if path is None:
        return
    if re.match(r"\w\w+:/", str(path)):
        raise TallyError("Output goes to local files only. Give a local path, and copy the file afterwards.")
    if path.is_dir() or not path.resolve().parent.is_dir():
        reason = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise TallyError(f"Cannot write {path}: {reason}. Choose another path.")
    if path.is_file() and any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise TallyError(f"Writing {path} would replace an input of this command. Choose another path.")
    check_writable(path)
