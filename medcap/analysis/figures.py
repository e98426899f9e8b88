"""An evaluation's ROC, calibration and confusion figures, as SVG and PDF for a journal.

A panel is one column of a page wide, and its text stays text. Curves differ in their dashes or marks as well as in
their colours, which are Okabe and Ito's, so they can be told apart in grey and by colour-blind readers.
"""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from medcap.analysis.paper_tables import MOST_MATRICES, PaperTable, Row, label_title

COLUMN_INCHES = 3.5
MOST_PANELS = 6
_NAMES = ["roc", "calibration", "confusion", *(f"confusion_{number + 1}" for number in range(MOST_MATRICES))]
FIGURE_FILES = [f"{name}.{suffix}" for name in _NAMES for suffix in ("svg", "pdf")]
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)))
_MARKS = "os^Dv*"
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # A label may hold dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "medcap",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}
Panel = Callable[[Any], None]


def write_figures(
    folder: Path, statistics: Row, tables: Sequence[PaperTable], names: Mapping[str, str], synthetic: bool
) -> None:
    """Write each figure that has something to show. `statistics` is what `clinical_statistics` gives."""
    rows = {(row["column"], row["label"]): row for row in statistics.get("labels", ())}
    curves = [rows[curve["column"], curve["label"]] | curve for curve in statistics.get("curves", ())]
    save = partial(_save, folder, synthetic)
    for name, draw in (("roc", _roc), ("calibration", _calibration)):
        parts = _panels_of([curve for curve in curves if curve[name]])
        save(name, [partial(draw, part, names) for part in parts], COLUMN_INCHES, 2)
    labels = [row for row in rows.values() if not row["column"] and row["positives"]][:MOST_PANELS]
    save("confusion", [partial(_label_matrix, row, names) for row in labels], 2 * COLUMN_INCHES / 3, 3)
    for table in tables:
        if table.name.startswith("confusion") and table.name in _NAMES:
            inches = min(max(COLUMN_INCHES, 0.42 * len(table.header)), 2 * COLUMN_INCHES)
            save(table.name, [partial(_column_matrix, table)], inches, 1)


def _save(
    folder: Path, synthetic: bool, name: str, panels: Sequence[Panel], inches: float, across: int
) -> None:
    if not (panels := panels[:MOST_PANELS]):
        return
    from matplotlib import style
    from matplotlib.figure import Figure

    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    # Missing glyphs are no fault in the SVG, whose reader draws the text in its own fonts.
    with style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(inches * across, 1.35 * inches * down), layout="constrained")
        for place, draw in enumerate(panels, 1):
            draw(figure.add_subplot(down, across, place, anchor="N"))
        if synthetic:
            figure.suptitle("Synthetic data", color="0.4")
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # Both files take this layout.
        box = figure.get_tightbbox().padded(0.03)
        figure.savefig(folder / f"{name}.svg", bbox_inches=box, metadata={"Date": None})
        figure.savefig(folder / f"{name}.pdf", bbox_inches=box, metadata={"CreationDate": None})


def _panels_of(curves: Sequence[Row]) -> Iterator[list[Row]]:
    """The commonest labels, and the commonest values of each column."""
    return (list(same)[: len(_COLOURS)] for _, same in groupby(curves, lambda curve: curve["column"]))


def _roc(curves: Sequence[Row], names: Mapping[str, str], axes: Any) -> None:
    for curve, colour, dashes in zip(curves, _COLOURS, _DASHES, strict=False):
        label = _entry(curve, names, "auroc", "AUROC")
        axes.plot(*np.transpose(curve["roc"]), color=colour, linestyle=dashes, label=label)
    _square(axes, curves[0]["column"], "1 − specificity", "Sensitivity")


def _calibration(curves: Sequence[Row], names: Mapping[str, str], axes: Any) -> None:
    """A mark's area grows with the share of the records that its bin has."""
    for curve, colour, mark in zip(curves, _COLOURS, _MARKS, strict=False):
        means, shares, sizes = np.transpose(curve["calibration"])
        label = _entry(curve, names, "brier", "Brier")
        axes.plot(means, shares, color=colour, linewidth=0.8, marker=mark, markersize=3, label=label)
        axes.scatter(means, shares, 9 + 60 * sizes / sizes.sum(), color=colour, marker=mark, clip_on=False)
    _square(axes, curves[0]["column"], "Predicted probability", "Observed frequency")


def _entry(curve: Row, names: Mapping[str, str], key: str, title: str) -> str:
    name = _short(curve["label"] if curve["column"] else label_title(curve, names), 26)
    interval = (
        "" if curve[f"{key}_low"] is None else f" ({curve[f'{key}_low']:.2f}–{curve[f'{key}_high']:.2f})"
    )
    return f"{name}: {title} {curve[key]:.2f}{interval}"


def _square(axes: Any, title: str, x_label: str, y_label: str) -> None:
    lines = list(axes.lines)
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=0.6, zorder=0)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label, aspect="equal")
    axes.set_title(_short(title, 40))
    axes.spines[["top", "right"]].set_visible(False)
    labels = [line.get_label() for line in lines]
    axes.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.45, -0.14), handlelength=2.6)


def _label_matrix(row: Row, names: Mapping[str, str], axes: Any) -> None:
    hits = round(row["sensitivity"] * row["positives"])
    cleared = round((row["specificity"] or 0) * row["negatives"])
    counts = [[hits, row["positives"] - hits], [row["negatives"] - cleared, cleared]]
    _matrix(axes, label_title(row, names), counts, ["present", "absent"], ["present", "absent"])


def _column_matrix(table: PaperTable, axes: Any) -> None:
    counts = [[row[column.key] for column in table.columns[1:]] for row in table.rows]
    title = table.title.removeprefix("Confusion matrix of ")
    _matrix(axes, title, counts, [row["truth"] for row in table.rows], table.header[1:])


def _matrix(
    axes: Any, title: str, counts: list[list[int]], truths: Sequence[str], answers: Sequence[str]
) -> None:
    """A cell's shade is its share of the row."""
    shares = np.divide(counts, np.maximum(np.sum(counts, axis=1, keepdims=True), 1))
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for (row, column), share in np.ndenumerate(shares):
        text = {"color": "white" if share > 0.6 else "black", "size": 8 if len(answers) < 8 else 7}
        axes.text(column + 0.5, row + 0.5, f"{counts[row][column]:,}", ha="center", va="center", **text)
    is_crowded = len(answers) * max(map(len, answers)) > 30
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(np.arange(len(answers)) + 0.5, [_short(answer, 24) for answer in answers], **slant)
    axes.set_yticks(np.arange(len(truths)) + 0.5, [_short(truth, 24) for truth in truths])
    axes.set(xlabel="Predicted", ylabel="True", aspect="equal", ylim=(len(truths), 0))
    axes.set_title(textwrap.fill(_short(title, 48), 24))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _short(text: str, most: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"
