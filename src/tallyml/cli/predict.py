import sys
from pathlib import Path
from typing import Annotated

from tallyml.base import progress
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
    keep: Annotated[list[str] | None, option("Columns to copy to the output, with commas between.")] = None,
    reading: Reading = Reading(),
) -> None:
    """Predict a class for each row, in input order."""
    check_output(output, [model, *data])
    table = reading.open(data)
    from tallyml.data.writers import write_table
    from tallyml.models import file, prediction

    fitted = file.load(model)
    if output is None and sys.stdout.isatty():
        progress.listener.set(None)  # A bar would be drawn among the rows.
    kept = list(dict.fromkeys(columns_in(table, keep)))
    frames = prediction.predict_frames(fitted.model, table, proba, kept, reading.threads, reading.memory)
    rows = write_table(frames, None if output is None else str(output))
    if output is not None:
        console.say(f"Wrote {rows:,} rows to {output}.")
