"""Small inline SVG charts, which take their text colours from the page."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from medcap.analysis.pages.rendering import render

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
"""From Okabe and Ito's colours for colour-blind readers. Lines differ in their dashes too."""
_DASHES = ("none", "6 3", "2 3", "9 3 2 3", "12 4")
_WIDTH, _HEIGHT = 400, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 384, 24, 182
_MOST_BARS = 60


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    ticks: list[float]
    start: int
    end: int
    log: bool

    def at(self, value: float) -> float:
        low, high, value = (math.log10(v) if self.log else v for v in (self.low, self.high, value))
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)

    def labels(self) -> list[tuple[float, str]]:
        return [(self.at(tick), f"{tick:,.10g}") for tick in self.ticks]


def line_chart(
    series: Sequence[Series],
    *,
    x_label: str,
    y_label: str,
    log: bool = False,
    marks: Mapping[str, float] | None = None,
) -> Markup:
    """`log` applies to both axes, and `marks` are named places along x. Points with no place are left out."""
    kept = [
        [point for point in line.points if all(math.isfinite(v) and (v > 0 or not log) for v in point)]
        for line in series
    ]
    points = [point for line in kept for point in line]
    x = _axis([*(point[0] for point in points), *(marks or {}).values()], _LEFT, _RIGHT, log=log)
    y = _axis([point[1] for point in points], _BOTTOM, _TOP, log=log)
    lines = [
        {"name": line.name, "colour": colour, "dash": dash, "points": [(x.at(a), y.at(b)) for a, b in drawn]}
        for line, drawn, colour, dash in zip(series, kept, itertools.cycle(PALETTE), itertools.cycle(_DASHES))
    ]
    return _chart(x, y, x_label, y_label, marks or {}, lines=lines, bars=[])


def histogram(
    counts: Mapping[int, int], *, x_label: str, y_label: str, marks: Mapping[str, float] | None = None
) -> Markup:
    """Bars for how often each whole number from 0 up occurs. Marks beyond the largest are left out."""
    largest = max(counts, default=0)
    width = largest // _MOST_BARS + 1
    heights = [0] * (largest // width + 1)
    for value, count in counts.items():
        heights[value // width] += count
    high = len(heights) * width - 0.5
    ticks = [tick for tick in _axis([0, largest], _LEFT, _RIGHT).ticks if tick <= high]
    x = _Axis(-0.5, high, ticks, _LEFT, _RIGHT, log=False)
    y = _axis([0, *heights], _BOTTOM, _TOP)
    pitch = (_RIGHT - _LEFT) / len(heights)
    bars = [
        {
            "x": round(_LEFT + (index + 0.08) * pitch, 1),
            "width": round(0.84 * pitch, 1),
            "height": max(round(_BOTTOM - y.at(height), 1), 1),
            "title": f"{index * width}{f' to {(index + 1) * width - 1}' if width > 1 else ''}: {height:,}",
        }
        for index, height in enumerate(heights)
        if height
    ]
    shown = {name: place for name, place in (marks or {}).items() if place < high}
    return _chart(x, y, x_label, y_label, shown, lines=[], bars=bars)


def _axis(values: Sequence[float], start: int, end: int, log: bool = False) -> _Axis:
    """Round ticks that enclose the values. Whole numbers get whole ticks."""
    low, high = min(values, default=1), max(values, default=1)
    if log:
        first = math.floor(math.log10(low))
        ticks = [10.0**power for power in range(first, max(math.ceil(math.log10(high)), first + 1) + 1)]
    else:
        rough = (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1) / 5
        rough = max(rough, 1) if all(float(value).is_integer() for value in values) else rough
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        first = math.floor(low / step)
        ticks = [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]
    return _Axis(ticks[0], ticks[-1], ticks, start, end, log)


def _chart(
    x: _Axis, y: _Axis, x_label: str, y_label: str, marks: Mapping[str, float], **shapes: object
) -> Markup:
    return Markup(
        render(
            "pages/chart.html",
            size=(_WIDTH, _HEIGHT),
            x=x,
            y=y,
            x_label=x_label,
            y_label=y_label,
            marks={name: x.at(place) for name, place in marks.items()},
            bar_colour=PALETTE[0],
            **shapes,
        )
    )
