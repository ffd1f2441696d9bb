import sys
from pathlib import Path
from typing import Annotated, Any

from tallyml.base.errors import TallyError
from tallyml.cli import console
from tallyml.cli.options import ModelFile, check_output, option

MOST_LINES = 200
BY_SUFFIX = {f".{name}": name for name in ("json", "rules", "sql", "onnx", "svg", "dot", "html")}
BY_SUFFIX |= {".gv": "dot", ".htm": "html"}


def show(
    model: ModelFile,
    /,
    *,
    format: Annotated[
        str | None, option("text, rules, json, sql, onnx, svg, dot or html. Default: by the file's name, else text.")
    ] = None,
    output: Annotated[Path | None, option("A file. Default: stdout.", "--output", "-o")] = None,
    max_depth: Annotated[int | None, option("For text and pictures: the levels of a tree to show.")] = None,
    full: Annotated[bool, option("For text and pictures: every level, branch and category.", "--all")] = False,
    positive: Annotated[str | None, option("The class to look for.")] = None,
    threshold: Annotated[
        float | None, option("Predict the positive class where its probability is at least P.")
    ] = None,
    dialect: Annotated[str | None, option("For SQL: duckdb (the default), sqlite, postgres or spark.")] = None,
    table: Annotated[str | None, option("For SQL: the table to read, such as sales.leads. Default: data.")] = None,
    keep: Annotated[list[str] | None, option("For SQL: columns to copy to the output, with commas between.")] = None,
    plain: Annotated[bool, option("For SQL: do not clean values, as the table's are clean and typed.")] = False,
    as_json: Annotated[bool, option("The same as --format json.", "--json")] = False,
) -> None:
    """Print a model, or export it; of a large tree, the text shows the top levels."""
    check_output(output, [model])
    if as_json and format not in (None, "json"):
        raise TallyError(f"--json and --format {format} contradict each other. Drop one.")
    format = format or ("json" if as_json else BY_SUFFIX.get(output.suffix.lower() if output else "", "text"))
    on_screen = output is None and sys.stdout.isatty()
    if format == "onnx" and on_screen:
        raise TallyError("ONNX is not text. Write it to a file, with -o model.onnx.")
    from tallyml.export import export, options_of, preview
    from tallyml.models import file

    fitted = file.load(model)
    given = {"max_depth": max_depth, "positive": positive, "threshold": threshold, "dialect": dialect, "table": table}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if plain:
        options["plain"] = True
    if keep:
        known = {column.name for column in fitted.model.schema.columns}
        options["keep"] = [name for text in keep for name in ([text] if text in known else text.split(","))]
    if format == "text" and max_depth is None and not (full or output):
        rest = "--max-depth N shows N levels of a tree, and --all everything."
        console.write_lines(preview(fitted, MOST_LINES, rest, **options))
        return
    if full and "full" in options_of(fitted, format):  # The other formats are always whole.
        options["full"] = True
    content = export(fitted, format, **options)
    if on_screen:  # A quoted name in SQL holds its control characters as they are.
        console.write_lines(content.removesuffix("\n").split("\n"))
    else:
        console.write(content, output)
