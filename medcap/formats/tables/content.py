"""Reads each row's labels, captions and values from the columns that `roles` found, and what is not known."""

import logging
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from medcap.errors import listing
from medcap.formats.cells import MISSING, NOT_KNOWN, UNCERTAIN, flag
from medcap.formats.tables import columns
from medcap.formats.tables.labels import (
    NO_FINDING,
    caption_cells,
    column_text,
    flag_sets,
    label_sets,
    tidy_label,
)
from medcap.formats.tables.roles import Roles
from medcap.formats.tables.table import Table

log = logging.getLogger(__name__)
LabelSets = list[tuple[str, ...]]
"""The labels of each row."""


class LabelRules(NamedTuple):
    """How cells are read as labels.

    Attributes:
        separator: What separates the labels in a cell. `None` finds it.
        uncertain: Whether -1 in a 0/1 column is present. With `None` it is refused.
        tables: All the files of the data set, which share one separator.
        check: Called with the table and the labels of each column of labels, by index. It may refuse them.
    """

    separator: str | None = None
    uncertain: bool | None = None
    tables: Sequence[Table] = ()
    check: Callable[[Table, dict[int, LabelSets]], None] | None = None


def read_labels(table: Table, roles: Roles, rules: LabelRules) -> LabelSets:
    """Read the labels that are present.

    Args:
        table: The table.
        roles: Its columns.
        rules: How to read their cells.

    Returns:
        Each row's labels, from all its columns of labels and 0/1 columns, without repeats.
    """
    listed = {
        index: label_sets(
            table, _cells(table, roles, index), rules.separator, beside=_elsewhere(table, index, rules.tables)
        )
        for index in roles.labels
    }
    if rules.check:
        rules.check(table, listed)
    found = list(listed.values())
    if roles.flags or not found:
        found.append(flag_sets(table, roles.flags, uncertain=rules.uncertain))
    if len(found) == 1:
        return found[0]
    return [tuple(dict.fromkeys(sum(parts, ()))) for parts in zip(*found, strict=True)]


def read_captions(table: Table, roles: Roles, *, literal: bool = False) -> list[str]:
    """Read the captions.

    Args:
        table: The table.
        roles: Its columns.
        literal: Whether a cell such as `NA` is text. Otherwise it is no caption.

    Returns:
        Each row's columns of captions, joined by spaces, or "" if it has no caption.
    """
    texts = [
        caption_cells(table, _cells(table, roles, i), () if literal else MISSING) for i in roles.captions
    ]
    if len(texts) < 2:
        return texts[0] if texts else [""] * len(table.rows)
    return [" ".join(filter(None, parts)) for parts in zip(*texts, strict=True)]


def read_values(table: Table, index: int, *, quiet: bool = False) -> list[str]:
    """Read a value column as text.

    Args:
        table: The table.
        index: The column.
        quiet: Whether to leave unsaid which cells are read as not known.

    Returns:
        Each row's cell as typed, or "" where it is blank or says `NA` or the like. `None` is a value, as of a
        grade, and so is `-` in a column that also has `+`.
    """
    typed = column_text(table, index)
    cells = _known_cells(typed)
    if not quiet and (marks := sorted(set(typed) - set(cells))):
        log.info("%s: in '%s', %s is read as unknown.", table.path, table.name(index), listing(marks))
    return cells


def unknown_flags(
    table: Table, roles: Roles, *, uncertain: bool, blank: str | None
) -> tuple[list[frozenset[str]], frozenset[str]]:
    """Find the cells of the 0/1 columns that say neither present nor absent.

    A ticked `No Finding` says that the row's blanks are absent.

    Args:
        table: The table.
        roles: Its columns.
        uncertain: Whether -1 means not known.
        blank: With `None`, `NA` and the like mean not known. With `"unknown"` an empty cell does too, and with
            `"absent"` neither does.

    Returns:
        Each row's unknown findings, and the names of all the findings that have a 0/1 column.
    """
    names = {index: tidy_label(table.name(index)) for index in roles.flags}
    findings = {index: name for index, name in names.items() if name.lower() not in NO_FINDING}
    normal = [False] * len(table.rows)
    for index in (index for index in roles.flags if index not in findings):
        normal = [flag(cell) == 1 for cell in table.column(index)]
    found: list[list[str]] = [[] for _ in table.rows]
    for index, name in findings.items():
        cells = table.column(index)
        doubts = {cell for cell in set(cells) if uncertain and flag(cell) == UNCERTAIN}
        rows = zip(cells, _unfilled(cells, blank), normal, strict=True)
        marked = (cell in doubts or (is_unfilled and not is_normal) for cell, is_unfilled, is_normal in rows)
        for labels in compress(found, marked):
            labels.append(name)
    shared: dict[frozenset[str], frozenset[str]] = {}  # A large table has few distinct sets.
    unknown = [shared.setdefault(labels, labels) for labels in map(frozenset, found)]
    return unknown, frozenset(findings.values())


def unfilled_rows(table: Table, roles: Roles, blank: str | None) -> list[bool]:
    """Find the rows whose columns of labels all say that the labels are not known.

    Args:
        table: The table.
        roles: Its columns.
        blank: As for `unknown_flags`.

    Returns:
        True for each such row. With no column of labels, no row is.
    """
    marks = [_unfilled(_cells(table, roles, index), blank) for index in roles.labels]
    return list(map(all, zip(*marks, strict=True))) if marks else [False] * len(table.rows)


def are_blank(table: Table, roles: Roles, places: Sequence[int]) -> bool:
    """Whether the rows at these indices have nothing in their label columns, not even a 0 or `No Finding`."""
    texts = (_cells(table, roles, index) for index in roles.labels + roles.flags)
    return all(cells[place].lower() in MISSING for cells in texts for place in places)


def _cells(table: Table, roles: Roles, index: int) -> list[str]:
    """A column's text. The last column that is read may run on past delimiters that lack their quotes."""
    return column_text(table, index, to_end=index >= max(roles.all()) and columns.runs_to_end(table, index))


def _elsewhere(table: Table, index: int, tables: Sequence[Table]) -> list[str]:
    """The same column's cells in the other files."""
    places = ((other, columns.namesake(other, table, index)) for other in tables if other is not table)
    return [cell for other, place in places if place is not None for cell in other.column(place)]


def _known_cells(cells: Sequence[str]) -> list[str]:
    marks = MISSING - ({"none", "-"} if "+" in cells else {"none"})
    return ["" if cell.lower() in marks else cell for cell in cells]


def _unfilled(cells: Sequence[str], blank: str | None) -> list[bool]:
    if blank == "unknown":
        return [not cell for cell in _known_cells(cells)]
    return [blank is None and cell.lower() in NOT_KNOWN for cell in cells]
