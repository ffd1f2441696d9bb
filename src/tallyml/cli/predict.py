import sys
from pathlib import Path
from typing import Annotated

from tallyml.base import progress
from tallyml.base.errors import TallyError
from tallyml.cli import console
from tallyml.cli.options import Data, ModelFile, Reading, check_output, columns_in, option


def predict(
    model: ModelFile,
    data: Data,
    /,
    *,
    output: Annotated[
        Path | None, option("A .csv, .parquet or .xlsx file. Default: CSV on stdout.", "--output", "-o")
    ] = None,
    proba: Annotated[bool, option("Add each class's probability, as p_CLASS.")] = False,
    explain: Annotated[
        bool, option("Add the rule that fired, the columns that weighed most or the neighbours.")
    ] = False,
    reasons: Annotated[int | None, option("Explain, with at most N columns, shared rules or neighbours.")] = None,
    keep: Annotated[list[str] | None, option("Columns to copy to the output, with commas between.")] = None,
    positive: Annotated[str | None, option("The class to look for. Adds its probability.")] = None,
    top: Annotated[int | None, option("Only the N rows likeliest to be of the positive class, best first.")] = None,
    threshold: Annotated[
        float | None, option("Predict the positive class where its probability is at least P.")
    ] = None,
    reading: Reading = Reading(),
) -> None:
    """Predict a class for each row, in input order."""
    if positive is None and (top, threshold) != (None, None):
        raise TallyError("--top and --threshold need --positive CLASS, the class to look for.")
    if (top is not None and top < 1) or (threshold is not None and not 0 <= threshold <= 1):
        raise TallyError("--top must be at least 1, and --threshold between 0 and 1.")
    check_output(output, [model, *data])
    reading.limit_threads()
    from tallyml.data.writers import write_table
    from tallyml.models import file
    from tallyml.models.call import Call
    from tallyml.models.output import in_small_frames
    from tallyml.models.prediction import Request, output_frames

    fitted, table = file.load(model), reading.open(data)
    check_output(output, table.paths)
    if output is None and sys.stdout.isatty():
        progress.listener.set(None)  # A bar would be drawn among the rows.
    call, explainer = Call.of(fitted.model.schema, positive, threshold), None
    if explain or reasons is not None:
        from tallyml.export.reasons import explainer_for

        explainer = explainer_for(fitted.model, call.positive, reasons, 1, reading.threads, reading.memory)
    kept, request = list(dict.fromkeys(columns_in(table, keep))), Request(call, explainer)
    frames = output_frames(fitted.model, table, proba, request, top, kept, reading.threads, reading.memory)
    rows = write_table(in_small_frames(frames) if explainer else frames, None if output is None else str(output))
    if output is not None:
        console.say(f"Wrote {rows:,} rows to {output}.")
