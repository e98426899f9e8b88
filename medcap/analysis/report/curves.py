"""Charts of a run's `history.csv`, and of each label's ROC and calibration."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from markupsafe import Markup

from medcap.analysis.pages import PALETTE, Series, line_chart, share_chart
from medcap.formats.typesetting import decimal

History: TypeAlias = Sequence[Mapping[str, float | str]]
"""A row for each epoch. `phase` is text, and a value that was not measured is absent."""


def curve(history: History, column: str, name: str, scale: float = 1) -> Series:
    return Series(
        name, [(float(row["epoch"]), scale * float(row[column])) for row in history if column in row]
    )


def training_charts(history: History, titles: Mapping[str, str]) -> list[Markup]:
    charts = {
        f"Validation {title}": {f"val/{score}": "model", f"val/{score}_baseline": "image-blind"}
        for score, title in titles.items()
    }
    losses = _columns(history, "loss/")
    charts["Training loss"] = losses if len(losses) > 2 else {"loss/total": "total"}
    charts["Distinct validation answers, %"] = {"val/distinct": "distinct"}
    charts["Attention"] = {"attention/gate": "mean gate", "attention/peak": "mean peak weight"}
    return _draw(history, charts)


def health_charts(history: History) -> list[Markup]:
    """Charts of the encoder's weight drift and dead ReLUs, or none if it stayed frozen."""
    if all(row["phase"] == "frozen" for row in history):
        return []
    charts = {
        label: _columns(history, f"encoder/{kind}_") or {f"encoder/{kind}": "all"}
        for kind, label in (
            ("drift", "Drift from the first weights, %"),
            ("dead_relu", "Dead ReLU channels, %"),
        )
    }
    return _draw(history, charts)


def label_charts(statistics: Mapping[str, Any], names: Mapping[str, str]) -> list[tuple[str, Markup, Markup]]:
    """A title, a ROC chart and a calibration chart, for each few labels or values of one column."""
    rows = {(row["column"], row["label"]): row for row in statistics.get("labels", ())}

    def series(label_curves: Mapping[str, Any], kind: str, key: str, title: str) -> Series:
        name = (
            label_curves["label"]
            if label_curves["column"]
            else names.get(label_curves["label"], label_curves["label"])
        )
        value = rows[label_curves["column"], label_curves["label"]][key]
        return Series(
            name if value is None else f"{name} ({title} {decimal(value)})",
            [(x, y) for x, y, *_ in label_curves[kind]],
        )

    charts = []
    for column, found in itertools.groupby(
        statistics.get("curves", ()), lambda label_curves: label_curves["column"]
    ):
        curves = list(found)
        for start in range(0, len(curves), len(PALETTE)):
            part = curves[start : start + len(PALETTE)]
            roc = [series(label_curves, "roc", "auroc", "AUROC") for label_curves in part]
            calibration = [series(label_curves, "calibration", "brier", "Brier") for label_curves in part]
            sizes = [[size for *_, size in label_curves["calibration"]] for label_curves in part]
            charts.append(
                (
                    (column or "Labels") + ", continued" * (start > 0),
                    share_chart(roc, x_label="1 − specificity", y_label="Sensitivity"),
                    share_chart(
                        calibration, x_label="Probability", y_label="Share that is true", weights=sizes
                    ),
                )
            )
    return charts


def _columns(history: History, prefix: str) -> dict[str, str]:
    return {
        key: key.removeprefix(prefix).replace("_", " ").replace("stage", "stage ")
        for row in history
        for key in row
        if key.startswith(prefix)
    }


def _draw(history: History, charts: Mapping[str, Mapping[str, str]]) -> list[Markup]:
    # An epoch's point is drawn at its end, so the change lies at the last point of the phase before.
    marks = {
        str(after["phase"]).replace("_", " "): float(before["epoch"])
        for before, after in itertools.pairwise(history)
        if before["phase"] != after["phase"]
    }
    drawn = []
    for label, columns in charts.items():
        lines = [
            curve(history, key, name, 100 if label.endswith("%") else 1) for key, name in columns.items()
        ]
        if lines := [line for line in lines if line.points]:
            drawn.append(line_chart(lines, x_label="Epoch", y_label=label, marks=marks))
    return drawn
