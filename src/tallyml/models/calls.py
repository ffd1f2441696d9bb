"""Call lists: the rows that are likeliest to be of one class."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError, listed
from tallyml.data.model import Scores
from tallyml.data.schema import Schema
from tallyml.data.vocabulary import Vocabulary
from tallyml.engines.resources import default_memory, parse_memory


def class_named(schema: Schema, name: str) -> int:
    if (code := Vocabulary(schema.classes).code(name)) < 0:
        raise TallyError(f"The model has no class {name!r}. Its classes are {listed(schema.classes, 10)}.")
    return code


def at_threshold(scores: Scores, positive: int, threshold: float) -> Scores:
    """The positive class where its probability reaches the threshold, and the likeliest other one elsewhere."""
    assert scores.probabilities is not None
    if scores.classes.ndim == 2:  # Of several labels, only this one changes.
        marks = scores.classes.copy()
        marks[:, positive] = scores.probabilities[:, positive] >= threshold
        return Scores(marks, scores.probabilities)
    others = scores.probabilities.copy()
    others[:, positive] = -1
    called = scores.probabilities[:, positive] >= threshold
    return Scores(np.where(called, positive, others.argmax(axis=1)).astype(np.int32), scores.probabilities)


def top_rows(
    frames: Iterable[pl.DataFrame], score: str, count: int, memory: str | int | None
) -> Iterator[pl.DataFrame]:
    """The rows with the highest scores, and of equals the earliest, each with its `row` in the input, from 1."""
    best: list[pl.DataFrame] = []
    passed, room = 0, (parse_memory(memory) or default_memory()) // 4  # Sorting copies them.
    for frame in frames:
        name = "row" + "_" * ("row" in frame.columns)
        best.append(frame.with_row_index(name).with_columns(pl.col(name).cast(pl.Int64) + passed + 1))
        passed += len(frame)
        if sum(map(len, best)) > 2 * count:
            best = [pl.concat(best).sort(score, descending=True, maintain_order=True).head(count)]
        if sum(part.estimated_size() for part in best) > room:
            raise TallyError(
                f"The top {count:,} rows do not fit in memory. Ask for fewer, keep fewer columns or raise --memory."
            )
    yield pl.concat(best).sort(score, descending=True, maintain_order=True).head(count)
