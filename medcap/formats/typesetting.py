"""Scores as text, and tables as Markdown and LaTeX. Every cell is escaped, so a label can never become markup."""

import math
import re
from collections.abc import Sequence

MARKDOWN_START, LATEX_START = "<!-- Made by medcap -->", "% Made by medcap"
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@]|(?<=www)\.|:(?=[^\s\d])")
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*-`"}  # Alone they would join the `\\` before them, or each other.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)
_INTERVAL = re.compile(r"\((\S+) to (\S+)\)$")


def markdown_table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))

    lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in (header, *rows)]
    lines.insert(1, "".join("|---:" if right else "|---" for right in numeric) + "|")
    return "\n".join([MARKDOWN_START, "", f"Table: {escaped(caption)}", "", *lines, ""])


def latex_table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> str:
    """A `longtable`. To fit the page, an interval stands below its value, and long text wraps."""

    def escaped(text: str) -> str:
        return _one_line(text).translate(_LATEX)

    def cell(text: str, is_number: bool) -> str:
        if is_number and (found := _INTERVAL.search(text)):
            value, low, high = map(escaped, (text[: found.start()], *found.groups()))
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{value}\\\scriptsize({low} to {high})\end{{tabular}}"
        return escaped(text)

    longest = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    kinds = (
        "r" if right else "l" if size < 20 else "p{7em}" for right, size in zip(numeric, longest, strict=True)
    )
    lines = [
        LATEX_START + r". It needs \usepackage{longtable}.",
        r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{''.join(kinds)}}}",
        rf"\caption{{{escaped(caption)}}}\\ \hline",
        (heading := " & ".join(map(escaped, header)) + r" \\ \hline") + r" \endfirsthead",
        rf"\hline {heading} \endhead",
        *(" & ".join(map(cell, cells, numeric)) + r" \\" for cells in rows),
        r"\hline",
        r"\end{longtable}",
        r"\endgroup",
    ]
    return "\n".join([*lines, ""])


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def decimal(value: float | None, *beside: float | None, sign: bool = False, digits: int = 3) -> str:
    """A score as text. One below 0.01, as an error in some units is, gets more decimals, so that it keeps its digits.

    Args:
        value: The score. None gives a dash.
        beside: Figures that stand with it, such as an interval's other end. The largest sets the digits.
        sign: Whether to show a plus too.
        digits: The usual number of decimals.
    """
    if value is None:
        return "-"
    size = max((abs(figure) for figure in (value, *beside) if figure and math.isfinite(figure)), default=0)
    if 1e-12 < size < 0.01:
        digits = max(digits, 1 - math.floor(math.log10(size)))
    return f"{value:{'+' * sign}.{digits}f}"


def estimate_text(value: float, low: float | None, high: float | None) -> str:
    """Such as `0.957 (0.883 to 0.990)`, with the same digits for all three."""
    shown, first, last = (decimal(figure, value, low, high) for figure in (value, low, high))
    return shown if low is None else f"{shown} ({first} to {last})"
