"""A split's scores as short tables on standard output."""

import math
from collections.abc import Mapping
from typing import Any

from medcap.cli.tables import console, print_table
from medcap.formats.typesetting import decimal
from medcap.targets import score_called
from medcap.targets.notes import (
    blind_gap,
    case_title,
    direction_note,
    notices,
    resampling_note,
    score_names,
    score_title,
)

Metrics = Mapping[str, Any]
LONGEST_WORD = 12


def print_scores(title: str, metrics: Metrics) -> None:
    header = ("Score", "Value", "95% interval", "Image-blind", "Image gain", "95% interval")
    rows = [[score_title(name), *_figures(metrics, name)] for name in score_names(metrics)]
    print_table(title, header, rows, [False, *[True] * 5], wrap_names_to=LONGEST_WORD)
    console().print("\n".join(_details(metrics)))
    for notice in notices(metrics):
        print(notice)


def _figures(metrics: Metrics, name: str) -> list[str]:
    """A score's row. One in a column's own unit may be too small or too large for fixed decimals."""
    value = abs(metrics[name] or 1)
    is_extreme = math.isinf(score_called(name).bounds[1]) and not 0.01 <= value < 1e6
    fine, coarse = (".3e", ".2e") if is_extreme else (".4f", ".3f")
    return [
        _number(metrics[name], fine),
        _interval(metrics, name, coarse),
        _number(metrics.get(f"{name}_baseline"), fine),
        _number(metrics[f"{name}_gain"], f"+{fine}"),
        _interval(metrics, f"{name}_gain", f"+{coarse}"),
    ]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _interval(metrics: Metrics, key: str, form: str) -> str:
    low, high = metrics[f"{key}_low"], metrics[f"{key}_high"]
    return "-" if low is None else f"{low:{form}} to {high:{form}}"


def _details(metrics: Metrics) -> list[str]:
    lines = [f"{case_title(metrics)} scored: {metrics['images']:,}"]
    if "secondary_images" in metrics:
        lines[0] += f" ({metrics['secondary_images']:,} for secondary F1)"
    if metrics.get("claim_images", metrics["images"]) != metrics["images"]:
        lines[0] += f" ({metrics['claim_images']:,} for claim F1)"
    for name in score_names(metrics):
        known, answered = metrics.get(f"{name}_images"), metrics.get(f"{name}_answered", 1)
        if known is not None and (known != metrics["images"] or answered != 1):
            rest = (
                f"; the model answers {answered:.1%}, and the rest count as wrong"
                if known and answered < 1
                else ""
            )
            lines.append(f"{score_title(name)}: known for {known:,} images{rest}")
    if "words_mean" in metrics:
        lines.append(f"Words per caption: mean {metrics['words_mean']:.1f}")
    elif "concepts_mean" in metrics:
        mean, least, most = (metrics[f"concepts_{figure}"] for figure in ("mean", "min", "max"))
        lines.append(f"Concepts per image: mean {mean:.1f}, least {least}, most {most}")
    if "bleu1" in metrics:
        precisions = ", ".join(_number(metrics[f"bleu{order}"], ".3f") for order in range(1, 5))
        lines.append(f"1- to 4-gram precision: {precisions}")
    return [
        *lines,
        f"Distinct answers: {metrics['distinct']:.1%}",
        resampling_note(metrics),
        *filter(None, [direction_note(metrics), _gap_note(metrics)]),
    ]


def _gap_note(metrics: Metrics) -> str:
    """The first score's paired gap, which says whether the model beats the image-blind answer."""
    for name in score_names(metrics):
        if gap := blind_gap(metrics, name):
            low, high = decimal(gap.low, gap.high, sign=True), decimal(gap.high, gap.low, sign=True)
            ends = f" ({low} to {high})" if gap.has_interval else ""
            return (
                f"{score_title(name)} less the image-blind score: {decimal(gap.difference, sign=True)}{ends}"
            )
    return ""
