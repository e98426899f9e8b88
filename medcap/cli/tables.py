"""Prints tables that fit the terminal."""

import math
from collections.abc import Sequence
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

WIDTH = 80
"""Of a file, a pipe or a narrow terminal. A wider terminal is filled."""
WIDEST_COLUMN = 30
GAP = 2


def console() -> Console:
    """Standard output, where text stays text."""
    found = Console(highlight=False, markup=False, emoji=False)
    found.width = max(WIDTH, found.width) if found.is_terminal else WIDTH
    return found


def print_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numeric: Sequence[bool],
    *,
    wrap_names_to: int = WIDEST_COLUMN,
) -> None:
    """Print a table. One that is too wide is printed in parts, each of which repeats the first column.

    Args:
        title: The line above it.
        header: Each column's heading.
        rows: The cells. Long ones wrap, and none is cut.
        numeric: For each column, whether it is aligned to the right.
        wrap_names_to: How narrow the first column may become to keep the table in one part.
    """
    output, columns = console(), zip(header, *rows, strict=True)
    names, *others = (max(map(cell_len, column)) for column in columns)
    widths = {place: min(width, WIDEST_COLUMN) for place, width in enumerate(others, 1)}
    parts = _parts(widths, output.width - min(names, wrap_names_to))
    if len(parts) > 1:
        parts = _parts(widths, output.width - min(names, WIDEST_COLUMN))
    widths[0] = min(names, output.width - max(sum(GAP + widths[at] for at in part) for part in parts))
    output.print(title, style="bold")
    for part in parts:
        if part is not parts[0]:
            output.print()
        table = Table(box=None, pad_edge=False, padding=(0, GAP, 0, 0))
        for at in (0, *part):
            table.add_column(
                Text(header[at]),
                justify="right" if numeric[at] else "left",
                width=widths[at],
                overflow="fold",
            )
        for cells in rows:
            table.add_row(*(Text(cells[at]) for at in (0, *part)))
        output.print(table)


def _parts(widths: dict[int, int], room: int) -> list[list[int]]:
    """Divide the columns, filling from the right.

    Neighbours of one width, such as four rates, stay together, or else are divided evenly.
    """
    parts: list[list[int]] = [[]]
    for width, neighbours in groupby(reversed(widths), widths.__getitem__):
        alike = sorted(neighbours)
        size = math.ceil(len(alike) / math.ceil(len(alike) / (room // (GAP + width))))
        for start in reversed(range(0, len(alike), size)):
            piece = alike[start : start + size]
            if sum(GAP + widths[place] for place in piece + parts[0]) > room:
                parts.insert(0, [])
            parts[0][:0] = piece
    return parts
