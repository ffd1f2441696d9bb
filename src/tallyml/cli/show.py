from pathlib import Path
from typing import Annotated

from tallyml.cli import console
from tallyml.cli.options import ModelFile, check_output, option


def show(
    model: ModelFile,
    /,
    *,
    format: Annotated[str, option("text or json.")] = "text",
    output: Annotated[Path | None, option("A file. Default: stdout.", "--output", "-o")] = None,
    max_depth: Annotated[int | None, option("For text: the levels of a tree to show.")] = None,
    as_json: Annotated[bool, option("The same as --format json.", "--json")] = False,
) -> None:
    """Print a model."""
    check_output(output, [model])
    from tallyml.export import export
    from tallyml.models import file

    options = {} if max_depth is None else {"max_depth": max_depth}
    console.write(export(file.load(model), "json" if as_json else format, **options), output)
