from pathlib import Path
from typing import Annotated

from tallyml.cli import console
from tallyml.cli.options import ModelFile, check_output, option

MOST_LINES = 200


def show(
    model: ModelFile,
    /,
    *,
    format: Annotated[str | None, option("text or json. Default: text, or json for a file whose name ends so.")] = None,
    output: Annotated[Path | None, option("A file. Default: stdout.", "--output", "-o")] = None,
    max_depth: Annotated[int | None, option("For text: the levels of a tree to show.")] = None,
    full: Annotated[bool, option("For text: every level, branch and category.", "--all")] = False,
    as_json: Annotated[bool, option("The same as --format json.", "--json")] = False,
) -> None:
    """Print a model; of a large tree, the top levels."""
    check_output(output, [model])
    from tallyml.export import export, preview
    from tallyml.models import file

    fitted, format = (
        file.load(model),
        format or ("json" if as_json or (output and output.suffix == ".json") else "text"),
    )
    options = {"max_depth": max_depth} if max_depth is not None else {}
    if format == "text" and not (options or full or output):
        console.write_lines(
            preview(fitted, MOST_LINES, "--max-depth N shows N levels of a tree, and --all everything.")
        )
        return
    is_trees = hasattr(fitted.model, "importances")
    console.write(
        export(fitted, format, **options, **({"full": True} if full and is_trees and format == "text" else {})), output
    )
