"""Call lists: the rows that are likeliest to be of one class."""

from collections.abc import Iterable, Iterator

import polars as pl

from tallyml.base.errors import TallyError
from tallyml.engines.resources import default_memory, parse_memory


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
