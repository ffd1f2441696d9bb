import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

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
    from tallyml.models import calls, file, prediction

    fitted, table = file.load(model), reading.open(data)
    check_output(output, table.paths)
    if output is None and sys.stdout.isatty():
        progress.listener.set(None)  # A bar would be drawn among the rows.
    kept = list(dict.fromkeys(columns_in(table, keep)))
    schema = fitted.model.schema
    sought = None if positive is None else calls.class_named(schema, positive)
    batches = prediction.predict_or_none(
        fitted.model, table, proba or sought is not None, kept, reading.threads, reading.memory
    )
    if sought is not None and threshold is not None:
        batches = (replace(batch, scores=calls.at_threshold(batch.scores, sought, threshold)) for batch in batches)
    frames: Iterator[Any] = (prediction.as_frame(schema, batch, None if proba else sought) for batch in batches)
    if sought is not None and top is not None:
        frames = calls.top_rows(frames, prediction.probability_name(schema.classes[sought]), top, reading.memory)
    rows = write_table(frames, None if output is None else str(output))
    if output is not None:
        console.say(f"Wrote {rows:,} rows to {output}.")
