"""Where the marks of a chart go. The macro `chart` draws them.

Only numbers and the axes' own titles are set inside a chart. Names from the data stand in its legend, which wraps.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tallyml.pages import render

WIDTH, WIDE, HEIGHT = 330, 420, 290
LEFT, RIGHT, TOP, BOTTOM = 56, 18, 10, 44
TICKS = 5
DASHES = ("", "", "", "", "7 3", "7 3", "2 3", "2 3")
"""Past four series, colour alone would not tell them apart for everybody."""


@dataclass
class Axis:
    title: str
    ticks: list[tuple[float, str]]
    """The first and the last are its ends."""
    logarithmic: bool = False

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        """From 0 to 1."""
        scale = np.log if self.logarithmic else np.asarray
        low, high = self.ticks[0][0], self.ticks[-1][0]
        found = (scale(np.clip(np.asarray(values, np.float64), low, high)) - scale(low)) / (scale(high) - scale(low))
        return np.asarray(found, np.float64)


@dataclass
class Series:
    name: str
    colour: int | None
    """A place in the palette, or None for a line of reference."""
    x: ArrayLike
    y: ArrayLike
    dots: bool = False
    line: bool = True


@dataclass
class Marks:
    name: str
    colour: int | None
    dashes: str
    path: str
    dots: list[tuple[float, float]]


@dataclass
class Chart:
    width: int
    x: Axis
    y: Axis
    marks: list[Marks] = field(default_factory=list)
    bars: list[tuple[float, float, float]] = field(default_factory=list)
    """Each one's left, right and top."""
    height, left, top, bottom = HEIGHT, LEFT, TOP, HEIGHT - BOTTOM

    @property
    def right(self) -> int:
        return self.width - RIGHT

    def across(self, values: ArrayLike) -> Any:
        return (self.left + self.x.place(values) * (self.right - self.left)).round(1).tolist()

    def down(self, values: ArrayLike) -> Any:
        return (self.bottom - self.y.place(values) * (self.bottom - self.top)).round(1).tolist()


def linear(title: str, values: Iterable[float], shares: bool = False, least_step: float = 1e-4) -> Axis:
    """An axis that holds the values, and ends on round ones."""
    finite = [value for value in values if math.isfinite(value)] or [0, 1]
    low, high = min(finite), max(finite)
    rough = max((high - low) / TICKS, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    first, last = (first, last) if last > first else (first - 1, last) if first > 0 else (first, last + 1)
    ticks = [index * step for index in range(first, last + 1)]
    digits = max(0, -math.floor(math.log10(step * (100 if shares else 1)) + 1e-9))
    spelled = (
        f"{tick:.{digits}%}" if shares else render.number(tick, digits) if digits else _short(tick) for tick in ticks
    )
    return Axis(title, list(zip(ticks, spelled, strict=True)))


def whole_range(title: str) -> Axis:
    return linear(title, [0, 1], shares=True)


def logarithmic(title: str, values: Sequence[float]) -> Axis:
    """For counts."""
    low, high = max(1, min(values, default=1)), max(1, *values, 1)
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    ticks = [factor * 10**power for power in powers for factor in ((1, 2, 5) if high < 40 * low else (1,))]
    first = max(index for index, tick in enumerate(ticks) if tick <= low)
    last = max(first + 1, min(index for index, tick in enumerate(ticks) if tick >= high))
    return Axis(title, [(tick, _short(tick)) for tick in ticks[first : last + 1]], logarithmic=True)


def _short(value: float) -> str:
    size, suffix = next(((size, name) for size, name in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= size), (1, ""))
    return f"{value / size:zg}{suffix}".replace("-", "\N{MINUS SIGN}")


def dashes(colour: int | None) -> str:
    return "3 4" if colour is None else DASHES[colour % len(DASHES)]


def plot(x: Axis, y: Axis, series: Iterable[Series], wide: bool = False) -> Chart:
    chart = Chart(WIDE if wide else WIDTH, x, y)
    for own in series:
        table = np.array([own.x, own.y], np.float64)
        xs, ys = table[:, np.isfinite(table).all(axis=0)]
        points = list(zip(chart.across(xs), chart.down(ys), strict=True))
        path = "M" + " ".join(f"{a:g},{b:g}" for a, b in _thinned(points)) if own.line and points else ""
        chart.marks.append(Marks(own.name, own.colour, dashes(own.colour), path, points if own.dots else []))
    return chart


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Without the points that lie within a pixel or so of the one before."""
    kept = points[:1]
    for point in points[1:-1]:
        if math.dist(point, kept[-1]) >= 1.5:
            kept.append(point)
    return kept + points[1:][-1:]


def histogram(title: str, counts_title: str, values: NDArray[np.float64]) -> Chart:
    """Of values from 0 to 1."""
    counts, edges = np.histogram(values.clip(0, 1), 25, (0, 1))
    chart = Chart(WIDE, linear(title, [0, 1]), linear(counts_title, [0, int(counts.max())], least_step=1))
    # A few rows far out are what one looks for, so no bar is too low to see.
    tops = [min(top, chart.bottom - 1.5) for top in chart.down(counts)]
    bars = zip(chart.across(edges[:-1]), chart.across(edges[1:]), tops, strict=True)
    chart.bars = [bar for bar, count in zip(bars, counts, strict=True) if count]
    return chart
