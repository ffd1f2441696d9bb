"""Rows with their true answers, and tables made of some of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial, reduce
from itertools import accumulate
from operator import ior
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.data.batch import Batch, Kind, Numbers
from tallyml.data.block import stacked
from tallyml.data.selection import rows_of
from tallyml.data.table import Table
from tallyml.engines.base import Blocks, Engine

if TYPE_CHECKING:
    import polars as pl

ROW = "\0row"
"""A further column of a batch: where each row stands in the input, from 0."""
Positions = NDArray[np.int64]


@dataclass
class Truth:
    """What the predictions for some rows are judged by, and what goes with them to a file of scores."""

    rows: Positions
    answers: Any
    """Positions among the classes, or a CSR array of marks."""
    weights: NDArray[np.float64] | None = None
    kept: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of_all(cls, parts: list[Truth]) -> Truth:
        rows, answers, weights = (
            stacked([getattr(own, name) for own in parts]) for name in ("rows", "answers", "weights")
        )
        kept = None if parts[0].kept is None else reduce(lambda a, b: a.vstack(b), (own.kept for own in parts))  # type: ignore[union-attr,arg-type]
        return cls(rows, answers, weights, kept)

    def at(self, some: Positions | slice) -> Truth:
        weights, kept = (None if part is None else part[some] for part in (self.weights, self.kept))
        return Truth(self.rows[some], self.answers[some], weights, kept)  # type: ignore[arg-type]


@dataclass
class Cases:
    batch: Batch
    truth: Truth
    parts: tuple[int, NDArray[Any]] | None = field(default=None, compare=False)
    """A cache: the last draw, and the part that it gave each row."""

    @property
    def nbytes(self) -> int:
        kept = self.truth.kept
        return self.batch.nbytes + 16 * self.batch.rows + (0 if kept is None else int(kept.estimated_size()))

    def where(self, chosen: NDArray[np.bool_]) -> Cases:
        if chosen.all():
            return self
        some = np.flatnonzero(chosen)
        return Cases(rows_of(self.batch, some), self.truth.at(some))

    def pieces(self, size: int) -> Iterator[Cases]:
        for start in range(0, self.batch.rows, size):
            some = np.arange(start, min(start + size, self.batch.rows))
            yield self if self.batch.rows <= size else Cases(rows_of(self.batch, some), self.truth.at(some))


Answers = Callable[[Batch], tuple[NDArray[np.bool_], Any, NDArray[np.float64] | None]]
"""Of a batch's rows: which count, their answers and their weights."""


def numbered(batches: Blocks[Batch]) -> Blocks[Batch]:
    """With the column `ROW`."""
    sizes = batches.reduce(lambda batch: {batch.place: batch.rows}, ior, "Reading") or {}
    places = sorted(sizes)
    return batches.map(
        partial(_numbered, dict(zip(places, accumulate(map(sizes.__getitem__, places), initial=0), strict=False)))
    )


def _numbered(first_rows: dict[tuple[int, ...], int], batch: Batch) -> Batch:
    if (first := first_rows.get(batch.place)) is None:
        raise TallyError("The data changed while it was being read. Evaluate on a copy that stays as it is.")
    return replace(batch, columns={**batch.columns, ROW: Numbers(np.arange(first, first + batch.rows))})


def row_numbers(batch: Batch) -> Positions:
    cells = batch.columns[ROW]
    assert isinstance(cells, Numbers)
    return cells.values


def cases_of(answers: Answers, batch: Batch) -> Cases:
    counted, found, weights = answers(batch)
    return Cases(replace(batch, kept=None), Truth(row_numbers(batch), found, weights, batch.kept)).where(counted)


@dataclass(kw_only=True, eq=False)
class View(Table):
    """Some rows of a table that has been read. It is learned from as any table is, so no other row has a say."""

    batches: Blocks[Batch]

    def scan(self, engine: Engine, wanted: Mapping[str, Kind | None], keep: Sequence[str] = ()) -> Blocks[Batch]:
        return self.batches


def described(table: Table) -> dict[str, Any]:
    """What a view needs to know of a table, which is not where its rows are."""
    return {f.name: getattr(table, f.name) for f in fields(Table) if f.name not in ("reading", "spark")}


def read_once(
    table: Table, engine: Engine, wishes: Iterable[Mapping[str, Kind | None]], keep: Sequence[str]
) -> Blocks[Batch]:
    """One reading for several models. A column is read as written only if all of them take it for categories."""
    wanted: dict[str, Kind | None] = {}
    for wish in wishes:
        wanted |= {name: kind for name, kind in wish.items() if wanted.get(name, Kind.CATEGORICAL) == Kind.CATEGORICAL}
    batches = table.scan(engine, wanted, keep)
    return batches if None in wanted.values() else batches.cache()
