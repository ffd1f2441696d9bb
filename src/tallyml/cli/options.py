"""The options that several commands share."""

import os
import re
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tallyml.base.errors import TallyError, listed, notify
from tallyml.base.params import Params, Spec, spec_of
from tallyml.engines.spark.session import open_session
from tallyml.models.registry import LEARNERS, SINGLE_LABEL
from tallyml.multilabel.options import Measuring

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

    def open(self, data: Sequence[str]) -> "Table":
        self.limit_threads()
        from tallyml.data.readers import read_table

        passed = ("format", "separator", "header", "encoding", "decimal", "date_format", "sheet", "fold_case")
        table = read_table(data, missing=self.missing or (), **{name: getattr(self, name) for name in passed})
        table.categorical += columns_in(table, self.categorical)
        table.ignored += columns_in(table, self.ignore)
        table.spark = None if self.spark is None else open_session(self.spark)
        return table


def columns_in(table: "Table", given: Sequence[str] | None) -> list[str]:
    """Names with commas between, unless that is one column's name. A * stands for any text."""
    known, names = {name.strip().casefold() for name in table.names} if given else set(), []
    for text in given or ():
        for name in [text] if text.strip().casefold() in known else text.split(","):
            pattern = re.compile(".*".join(map(re.escape, name.strip().split("*"))), re.IGNORECASE)
            is_pattern = "*" in name and name.strip().casefold() not in known
            names += (is_pattern and list(filter(pattern.fullmatch, table.names))) or table.find([name])
    return names


def target_of(table: "Table", given: str | None) -> str:
    if given is not None:
        return given
    if table.target is not None:
        return table.target
    last = table.last_column()
    which = "the last column" if last == table.names[-1] else "the last column that is not ignored or a partition"
    notify(f"The target is {which}, {last!r}. --target chooses another.")
    return last


def labels_of(table: "Table", given: Sequence[str] | None) -> list[str]:
    """Columns, and XML files as they are."""
    if given is None:
        return table.labels
    return [name for text in given for name in ([text] if text.lower().endswith(".xml") else columns_in(table, [text]))]


def _flag(parameter: Field[Any], spec: Spec, of_learner: bool = True) -> Any:
    users = [name for name, learner in LEARNERS.items() if parameter.name in learner.params.__dataclass_fields__]
    text = parameter.metadata["help"]
    text += "" if parameter.default is None else f" Default: {str(parameter.default).lower()}."
    text += f" For {', '.join(users)}." * (of_learner and len(users) < len(LEARNERS))
    kind: Any = Literal[tuple(str(choice).lower() for choice in spec.choices)] if spec.choices else spec.kind
    negative = "--no-" + parameter.name.replace("_", "-") if kind is bool else ()
    return parameter.name, Annotated[kind | None, option(text, negative=negative)], field(default=None)


def _flag_spec(parameter: Field[Any]) -> Spec | None:
    """A parameter that is no plain value may still have a form as text."""
    return spec_of(parameter) or parameter.metadata.get("flag")


def _learner_flags() -> Any:
    """A flag for each parameter of any learner."""
    parameters = {p.name: p for learner in LEARNERS.values() for p in fields(learner.params)}
    parameters |= {p.name: p for name in SINGLE_LABEL for p in fields(LEARNERS[name].params)}  # Theirs is the help.
    del parameters["missing"]  # The reading flag of that name serves C4.5 too.
    flags = [_flag(parameter, spec) for parameter in parameters.values() if (spec := _flag_spec(parameter))]
    for name in ("estimator", "max_features"):
        flags.append(
            (
                name,
                Annotated[str | None, option(parameters[name].metadata["help"] + " For bagging.")],
                field(default=None),
            )
        )
    return _group("LearnerFlags", "Model", flags)


def _group(name: str, title: str, flags: list[Any]) -> Any:
    group = make_dataclass(name, flags, frozen=True)
    group.__module__ = __name__
    return Parameter(name="*", group=title)(group)


if TYPE_CHECKING:
    LearnerFlags = Any
    MeasureFlags = Any
else:
    LearnerFlags = _learner_flags()
    MeasureFlags = _group("MeasureFlags", "MLdQM", [_flag(p, spec_of(p), False) for p in fields(Measuring)])


def params_of(model: str, flags: LearnerFlags, missing: list[str] | None = None) -> Params:
    """Takes C4.5's parameter out of `missing`, the values of --missing."""
    given = {name: value for name, value in vars(flags).items() if value is not None}
    for rule in ("fractional", "branch"):
        if missing and rule in missing and model in ("c45", "bagging"):
            given["missing"] = rule
            missing.remove(rule)
    if re.fullmatch(r"\d*\.?\d+", most := given.get("max_features", "")):
        given["max_features"] = int(most) if most.isdigit() else float(most)
    return _params(model, given)


def _params(model: str, given: dict[str, Any]) -> Params:
    if model not in LEARNERS:
        raise TallyError(f"There is no model {model!r}. Choose one of {listed(LEARNERS, 20)}.")
    params = LEARNERS[model].params
    own = {name: value for name, value in given.items() if name in params.__dataclass_fields__}
    others = {name: value for name, value in given.items() if name not in own}
    if "estimator" in params.__dataclass_fields__ and (others or "estimator" in own):
        own["estimator"] = _params(
            own.get("estimator", "c45" if model == "bagging" else "tree"), others
        )  # The other flags are for its trees.
    elif others:
        raise TallyError(
            f"--{min(others).replace('_', '-')} is no parameter of {model}. Drop it, or choose another --model."
        )
    return params(**{name: None if value == "none" else value for name, value in own.items()})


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
