"""Which rows are learned from and which are tested.

A splitter deals the rows into numbered parts, by nothing but the seed and the rows themselves, so that every
engine makes the same splits. A split tests one part.
"""

import heapq
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import add, iadd, ior
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, notify
from tallyml.base.hashing import scramble
from tallyml.base.text import counted
from tallyml.data.batch import Dates, Labels
from tallyml.data.profile import named_as_identifier
from tallyml.data.selection import Layout
from tallyml.data.tally import Tally
from tallyml.data.vocabulary import as_labels, loosely, spell, spell_date
from tallyml.engines.base import Blocks
from tallyml.evaluation.cases import Cases, Positions
from tallyml.evaluation.options import FOLDS, HOLDOUT, Splitting

SAMPLED_TIMES = 2**17
ROUNDS = 6
NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
YEAR_FIRST = re.compile(r"(19|20)\d\d(-?[QH]\d|-?W\d\d|-\d{3}|([-/.]\d\d){1,2}([T ]\d\d.*)?)", re.ASCII)
"""Dates and periods whose alphabetical order is their order in time."""


def hashed(values: NDArray[Any], *keys: int) -> NDArray[np.uint64]:
    salt = np.zeros(1, np.uint64)
    for key in keys:
        salt = scramble(salt + np.uint64(key))
    return scramble(values.astype(np.uint64) + salt)  # type: ignore[no-any-return]


def in_sample(rows: Positions, share: float, seed: int) -> NDArray[np.bool_]:
    return hashed(rows, seed) < share * 2.0**64 if share < 1 else np.ones(len(rows), bool)


def shuffled(ranks: Positions, sizes: Positions, keys: NDArray[np.uint64]) -> Positions:
    """Where each rank below its size goes in the random order of its key, with no need to see the other ranks.

    This is a Feistel network over the next power of four, applied again until the result is in range.
    """
    half = np.maximum((np.frexp(sizes)[1] + 1) // 2, 2).astype(np.uint64)
    places, waiting = ranks.astype(np.uint64), np.arange(len(ranks))
    while len(waiting):
        bits, key, own = half[waiting], keys[waiting], places[waiting]
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = own >> bits, own & mask
        for number in range(ROUNDS):
            left, right = right, left ^ (scramble(key + (right << np.uint64(3)) + np.uint64(number)) & mask)
        places[waiting] = own = left << bits | right
        waiting = waiting[own.view(np.int64) >= sizes[waiting]]
    return places.view(np.int64)


@dataclass
class Split:
    splitter: Splitter
    number: int
    """From 1."""
    draw: int
    part: int

    def tested(self, cases: Cases) -> NDArray[np.bool_]:
        return self._parts(cases) == self.part  # type: ignore[no-any-return]

    def learned(self, cases: Cases) -> NDArray[np.bool_]:
        parts = self._parts(cases)
        return parts < self.part if isinstance(self.splitter, ByTime) else parts != self.part

    def _parts(self, cases: Cases) -> NDArray[Any]:
        known = cases.parts  # Read once: another thread may be at another draw.
        if known is None or known[0] != self.draw:
            known = cases.parts = self.draw, self.splitter.parts(cases, self.draw).astype(np.int16)
        return known[1]


class Splitter(ABC):
    tested: range
    """The parts that are tested."""
    tested_share: float
    method: str
    """How it splits, for people."""

    def __init__(self, options: Splitting) -> None:
        self.options = options

    @abstractmethod
    def parts(self, cases: Cases, draw: int) -> NDArray[Any]: ...

    def splits(self) -> list[Split]:
        return [
            Split(self, number, *own) for number, own in enumerate(product(range(self.options.repeats), self.tested), 1)
        ]

    def _plan(self, units: int, unit: str) -> str:
        """Settles the folds or the holdout for so many rows or groups, and says which."""
        folds, holdout, repeats = self.options.folds, self.options.holdout, self.options.repeats
        if units < (folds or 2):
            need = f"{folds:,} folds" if folds else "learning and testing"
            raise TallyError(f"The data has {counted(units, unit)}, which is too few for {need}.")
        self.tested = range(1, 2) if holdout else range(folds or min(FOLDS, units))
        self.tested_share = holdout or 1
        what = f"holdout of {100 * holdout:g}%" if holdout else f"{len(self.tested):,}-fold cross-validation"
        return what + f", repeated {repeats:,} times" * (repeats > 1)


class Stratified(Splitter):
    """Each class's rows are shuffled, and dealt out class after class. Multi-label rows are all of one class."""

    def __init__(self, options: Splitting, cases: Blocks[Cases], classes: int) -> None:
        super().__init__(options)
        counts = cases.reduce(partial(_class_counts, classes), ior, "Splitting") or {}
        self.sizes = np.zeros(classes, np.int64)
        self.before: dict[tuple[int, ...], Positions] = {}
        for place in sorted(counts):
            self.before[place], self.sizes = self.sizes, self.sizes + counts[place]
        ends = np.cumsum(self.sizes)
        self.starts, rows = ends - self.sizes, int(ends[-1])
        self.method = "stratified " * (classes > 1) + self._plan(rows, "row")
        # Rounding the running total gives each class its share, and all of them together as well.
        self.held = np.diff(np.floor(ends * (options.holdout or 0) + 0.5), prepend=0)
        if options.holdout and not 0 < self.held.sum() < rows:
            lacking = "learn from" if self.held.sum() else "test"
            raise TallyError(f"A holdout of {options.holdout:g} of {rows:,} rows leaves none to {lacking}.")

    def parts(self, cases: Cases, draw: int) -> NDArray[Any]:
        strata = _strata(cases)
        order, counts = np.argsort(strata, kind="stable"), np.bincount(strata, minlength=len(self.sizes))
        ranks = np.empty(len(strata), np.int64)
        ranks[order] = np.arange(len(strata)) + np.repeat(
            self.before[cases.batch.place] - counts.cumsum() + counts, counts
        )
        keys = hashed(np.arange(len(self.sizes)), self.options.seed, draw)
        places = shuffled(ranks, self.sizes[strata], keys[strata])
        return places < self.held[strata] if self.options.holdout else (self.starts[strata] + places) % len(self.tested)


def _strata(cases: Cases) -> NDArray[np.int16]:
    answers = cases.truth.answers
    return answers.astype(np.int16) if answers.ndim == 1 else np.zeros(len(cases.truth), np.int16)


def _class_counts(classes: int, cases: Cases) -> dict[tuple[int, ...], Positions]:
    return {cases.batch.place: np.bincount(_strata(cases), minlength=classes)}


@dataclass
class By:
    """The column to split by."""

    layout: Layout
    name: str
    spelled_numbers: bool = False
    """Whether its text is to be ordered as numbers."""

    def groups(self, cases: Cases) -> Labels:
        """Spellings that differ in case or spaces are one group: merging two leaks nothing, and parting one would."""
        labels = as_labels(self.layout.cells(cases.batch, self.name))
        names, codes = np.unique(np.array([loosely(spell(v)) for v in labels.listed()], object), return_inverse=True)
        return Labels(codes[labels.codes], names.tolist())

    def times(self, cases: Cases) -> NDArray[Any]:
        cells = self.layout.cells(cases.batch, self.name)
        if not isinstance(cells, Labels):
            return cells.values.view(f"datetime64[{cells.unit}]") if isinstance(cells, Dates) else cells.values
        values: list[Any] = [spell(value) for value in cells.listed()]
        if declared := self.layout.declared.get(self.name):
            position = {spell(value): index for index, value in enumerate(declared)}
            values = [position.get(value, -1) for value in values]
        elif self.spelled_numbers:
            values = [float(value) if NUMBER.fullmatch(value) else np.nan for value in values]
        return np.array(values)[cells.codes]  # type: ignore[no-any-return]

    def spelled(self, time: Any) -> str:
        if declared := self.layout.declared.get(self.name):
            return spell(declared[time])
        return spell_date(time) if isinstance(time, np.datetime64) else spell(time.item())

    def known(self, cases: Cases) -> Cases:
        return cases.where(~self.layout.cells(cases.batch, self.name).gaps())

    def looks(self, cases: Cases) -> Counter[str]:
        """How many rows have a value of each form."""
        cells = self.layout.cells(cases.batch, self.name)
        gaps = cells.gaps()
        found = Counter({"gap": int(gaps.sum())})
        if not isinstance(cells, Labels):
            found["date" if isinstance(cells, Dates) else "number"] = int((~gaps).sum())
            return found
        values = cells.listed()
        for code, rows in zip(*np.unique(cells.codes[~gaps], return_counts=True), strict=True):
            text = spell(values[code])
            form = "code" if NUMBER.fullmatch(text) else "date" if YEAR_FIRST.fullmatch(text) else "text"
            found[form] += int(rows)
        return found


class ByGroup(Splitter):
    """Up to some number, the groups are dealt so as to make parts of the right size. Beyond it, chance does that."""

    def __init__(self, options: Splitting, cases: Blocks[Cases], by: By) -> None:
        super().__init__(options)
        tally = cases.reduce(lambda some: Tally(by.groups(some)), Tally.add, "Splitting") or Tally()
        self.by, self.sizes = by, None if tally.sampled else dict(sorted(tally.counts.items()))
        self.method = f"{self._plan(len(tally.counts), 'group')}, with each value of {by.name!r} on one side"
        self._dealt: dict[int, dict[str, int]] = {}

    def parts(self, cases: Cases, draw: int) -> NDArray[Any]:
        groups = self.by.groups(cases)
        if self.sizes is not None:
            dealt = self._dealt.get(draw) or self._deal(self.sizes, draw)
            self._dealt = {draw: dealt}
            return np.array([dealt.get(name, 0) for name in groups.values], np.int64)[groups.codes]  # type: ignore[no-any-return]
        luck, holdout = self._luck(groups.values, draw), self.options.holdout
        return (luck < holdout * 2.0**64 if holdout else luck % np.uint64(len(self.tested)))[groups.codes]  # type: ignore[no-any-return]

    def _luck(self, names: list[str], draw: int) -> NDArray[np.uint64]:
        return hashed(np.array([zlib.crc32(name.encode()) for name in names], np.uint64), self.options.seed, draw)

    def _deal(self, sizes: dict[str, int], draw: int) -> dict[str, int]:
        names = list(sizes)
        names = [names[index] for index in np.argsort(self._luck(names, draw), kind="stable")]
        if self.options.holdout:
            ends = np.cumsum([sizes[name] for name in names])
            held = 1 + int(np.abs(ends[:-1] - self.options.holdout * ends[-1]).argmin())
            return {name: int(index < held) for index, name in enumerate(names)}
        # Groups that could tip the balance go first, each to the smallest fold. The others keep their random order.
        small = sum(sizes.values()) / len(self.tested) / 20
        folds, dealt = [(0, fold) for fold in self.tested], {}
        for name in sorted(names, key=lambda name: -max(sizes[name], small)):
            rows, dealt[name] = folds[0]
            heapq.heapreplace(folds, (rows + sizes[name], dealt[name]))
        return dealt


class ByTime(Splitter):
    """Each period is tested by a model of all earlier rows. Rows of the same time stay together."""

    def __init__(self, options: Splitting, cases: Blocks[Cases], by: By, rows: int) -> None:
        super().__init__(options)
        if options.repeats > 1:
            raise TallyError("A split by time is the same each time. Drop repeats, or use folds for more periods.")

        def sample(some: Cases) -> list[NDArray[Any]]:
            return [by.times(some)[in_sample(some.truth.rows, SAMPLED_TIMES / rows, 0)]] if some.batch.rows else []

        samples: Any = cases.reduce(sample, iadd, "Splitting")
        times, counts = np.unique(np.concatenate(samples), return_counts=True)
        folds = options.folds
        if len(times) <= (folds or 1):
            raise TallyError(
                f"Column {by.name!r} has {counted(len(times), 'different value')}, and this split by time needs "
                f"{(folds or 1) + 1:,}."
            )
        earlier = np.cumsum(counts)[:-1] / counts.sum()
        goals = np.arange(1, folds + 1) / (folds + 1) if folds else [1 - (options.holdout or HOLDOUT)]
        cuts = [-1]
        for number, goal in enumerate(goals):  # The nearest cut that leaves every period a value of its own.
            cuts.append(int(np.clip(np.abs(earlier - goal).argmin(), cuts[-1] + 1, len(earlier) - len(goals) + number)))
        self.by, self.starts = by, times[1:][cuts[1:]]
        self.tested, self.tested_share = range(1, len(cuts)), 1 - earlier[cuts[1]]
        periods = f"{folds:,} periods, each by a model of the rows before it," if folds else "the rows"
        self.method = f"split by time, testing {periods} from {by.name!r} = {by.spelled(self.starts[0])} on"

    def parts(self, cases: Cases, draw: int) -> NDArray[Any]:
        return np.searchsorted(self.starts, self.by.times(cases), "right") if cases.batch.rows else np.zeros(0)


def split_by(options: Splitting, cases: Blocks[Cases], by: By, codes: bool) -> tuple[Blocks[Cases], Splitter]:
    """The cases that have a value in the column, and their splitter. `codes`: the user calls it categorical."""
    looks = cases.reduce(by.looks, add, "Splitting") or Counter()
    gaps = looks.pop("gap", 0)
    if not (rows := looks.total()):
        raise TallyError(f"No row has a value in {by.name!r}, so it cannot split them. Choose another column.")
    if gaps:
        notify(f"Left out {counted(gaps, 'row')} with no value in {by.name!r}.")
        cases = cases.map(by.known)
    form = next((form for form, own in looks.items() if own == rows), "text")
    # Numbers are taken for time where in doubt: that keeps each value on one side too, so it is the safer error.
    timed = not codes and (form == "date" or (form == "number" and not named_as_identifier(by.name)))
    kind = options.split_as or ("time" if timed else "group")
    unordered = form == "text" and by.name not in by.layout.declared
    if not (options.split_as or codes or form == "date"):
        other = "group" if timed else "time"
        remedy = "turn it into dates or numbers" if unordered else f"say so with --split-as {other}"
        notify(f"Column {by.name!r} is taken for a {kind}. If it is a {other}, {remedy}.")
    if kind == "group":
        return cases, ByGroup(options, cases, by)
    if unordered:
        raise TallyError(
            f"Column {by.name!r} holds text whose order in time is not known. Turn it into dates, numbers, or text "
            "that starts with the year, such as 2024-03-15 or 2024-Q1."
        )
    return cases, ByTime(options, cases, replace(by, spelled_numbers=form == "code"), rows)
