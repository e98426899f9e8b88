"""Small matplotlib charts as inline SVG. page.css colours their text and axes for light and dark pages."""

import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
"""From Okabe and Ito's colours for colour-blind readers. Lines differ in their dashes too."""
_DASHES = ((), (6, 3), (2, 3), (9, 3, 2, 3), (12, 4))
_MOST_BARS = 60
# Labels stay plain text, and the same data gives the same bytes.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "medcap"}
_ROUND_LIMITS = {"axes.autolimit_mode": "round_numbers", "axes.xmargin": 0, "axes.ymargin": 0}
# The legend is HTML, so that long names wrap.
_LEGEND_ENTRY = Markup(
    '<li><svg width="26" height="8" aria-hidden="true">'
    '<line x2="26" y1="4" y2="4" stroke="{}" stroke-width="2" stroke-dasharray="{}"/></svg> {}</li>'
)


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]


def line_chart(
    series: Sequence[Series],
    *,
    x_label: str,
    y_label: str,
    log: bool = False,
    marks: Mapping[str, float] | None = None,
) -> Markup:
    """Draw the series as lines in an SVG chart.

    `log` applies to both axes, and `marks` are labelled vertical lines. Undrawable points are left out.
    """
    lines = list(zip(series, itertools.cycle(PALETTE), itertools.cycle(_DASHES)))

    def draw(axes: Any) -> None:
        if log:
            axes.loglog()
        for line, colour, dashes in lines:
            kept = [p for p in line.points if all(math.isfinite(v) and (v > 0 or not log) for v in p)]
            look = {"color": colour, "dashes": [d / 2 for d in dashes], "marker": "o" * (len(kept) == 1)}
            axes.plot([x for x, _ in kept], [y for _, y in kept], lw=2, clip_on=False, gid="series", **look)

    return _svg(draw, x_label, y_label, marks or {}) + (_legend(series) if len(series) > 1 else "")


def share_chart(
    series: Sequence[Series], *, x_label: str, y_label: str, weights: Sequence[Sequence[float]] | None = None
) -> Markup:
    """Lines from 0 to 1 on both axes, over the diagonal. `weights` give each point a dot, whose area grows with it."""

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], lw=0.7, gid="diagonal")
        looks = zip(series, itertools.cycle(PALETTE), itertools.cycle(_DASHES))
        for place, (line, colour, dashes) in enumerate(looks):
            x, y = zip(*line.points, strict=True)
            axes.plot(x, y, lw=2, color=colour, dashes=[d / 2 for d in dashes], clip_on=False, gid="series")
            if weights:
                areas = [6 + 90 * weight / sum(weights[place]) for weight in weights[place]]
                axes.scatter(x, y, areas, colour, clip_on=False)

    return _svg(draw, x_label, y_label, {}, counts=False) + _legend(series)


def _legend(series: Sequence[Series]) -> Markup:
    lines = zip(series, itertools.cycle(PALETTE), itertools.cycle(_DASHES))
    keys = (_LEGEND_ENTRY.format(c, " ".join(map(str, d)) or "none", line.name) for line, c, d in lines)
    return Markup('<ul class="legend">{}</ul>').format(Markup().join(keys))


def histogram(
    counts: Mapping[int, int], *, x_label: str, y_label: str, marks: Mapping[str, float] | None = None
) -> Markup:
    """Bars for how often each whole number from 0 up occurs. Marks beyond the largest are left out."""
    width = max(counts, default=0) // _MOST_BARS + 1
    end = (max(counts, default=0) // width + 1) * width - 0.5

    def draw(axes: Any) -> None:
        axes.set_xlim(-0.5, end)
        for first, values in itertools.groupby(sorted(counts), lambda value: value - value % width):
            height, last = sum(counts[value] for value in values), first + width - 1
            gid = f"bar {first}{f' to {last}' if width > 1 else ''}: {height:,}"
            # The edge keeps a very low bar visible.
            axes.bar((first + last) / 2, height, 0.7 * width, color=PALETTE[0], ec=PALETTE[0], gid=gid)

    return _svg(draw, x_label, y_label, {name: x for name, x in (marks or {}).items() if x < end})


def _svg(
    draw: Callable[[Any], None],
    x_label: str,
    y_label: str,
    marks: Mapping[str, float],
    *,
    counts: bool = True,
) -> Markup:
    """Call `draw` on new axes, and return the figure as inline SVG.

    With `counts`, an axis that runs between whole numbers has only those as ticks.
    """
    from matplotlib import style, ticker
    from matplotlib.figure import Figure

    # Missing glyphs are no fault: the browser draws the text in its own fonts.
    with style.context(["default", _STYLE, _ROUND_LIMITS]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(400 / 72, 220 / 72), frameon=False)
        axes = figure.add_axes((0.13, 0.18, 0.82, 0.7), xlabel=x_label, axisbelow=True)
        axes.patch.set_visible(False)
        draw(axes)
        figure.text(0, 0.95, y_label)
        for axis, set_limits in ((axes.xaxis, axes.set_xlim), (axes.yaxis, axes.set_ylim)):
            axis.set_major_formatter("{x:,.10g}")
            low, high = axis.get_data_interval()
            if axis.get_scale() == "linear":
                whole = bool(axes.patches) or (counts and low.is_integer() and high.is_integer())
                axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
                if whole and low == high:  # Such as one epoch, or a share that stays at 0.
                    set_limits(low, low + 1)
        for name, x in marks.items():
            axes.axvline(x, dashes=(3, 3), linewidth=1, gid="mark")
            side = "right" if x > 0.7 * axes.get_xlim()[1] else "left"
            axes.text(x, 1, f"\xa0{name}\xa0", ha=side, va="baseline", transform=axes.get_xaxis_transform())
        axes.minorticks_off()
        axes.tick_params(left=False)
        axes.grid(axis="y", gid="grid")
        axes.spines[["left", "top", "right"]].set_visible(False)
        figure.savefig(text := io.StringIO(), format="svg")
    # Ids become classes, since a page holds several charts. A bar's id becomes its tooltip.
    shapes = text.getvalue().partition("</metadata>")[2]
    shapes = re.sub(r'<g id="bar (.*?)">', r'<g class="bar"><title>\1</title>', shapes)
    shapes = shapes.replace("<g id=", "<g class=").replace('xlink:href="#', 'href="#')
    opening = Markup('<svg class="chart" viewBox="0 0 400 220" role="img" aria-label="{} by {}">')
    return opening.format(y_label, x_label) + Markup(shapes)
