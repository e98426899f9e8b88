"""Columns in which a cell may say that its value is not known: choice columns, subgroups and 0/1 findings."""

import logging
import re
from collections.abc import Sequence
from itertools import compress

from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, NOT_KNOWN, UNCERTAIN, flag, parse_list
from medcap.formats.tables.labels import NO_FINDING, column_text, tidy_label
from medcap.formats.tables.measurements import refuse_measurements
from medcap.formats.tables.table import Table

log = logging.getLogger(__name__)


def known_cells(cells: Sequence[str]) -> list[str]:
    """The cells, with the likes of `NA` made empty. `None` is a value, as of a grade, and so is `-` beside `+`."""
    marks = MISSING - ({"none", "-"} if "+" in cells else {"none"})
    return ["" if cell.lower() in marks else cell for cell in cells]


def choice_cells(table: Table, index: int) -> list[str]:
    """Each row's one value, or "" where it is unknown. A cell that lists several values is refused."""
    typed = column_text(table, index)
    cells = known_cells(typed)
    if marks := sorted(set(typed) - set(cells)):
        log.info("%s: in '%s', %s is read as unknown.", table.path, table.name(index), listing(marks))
    plain = {cell.casefold() for cell in cells}
    values = {}
    for cell in dict.fromkeys(cells):
        items = parse_list(cell) if cell.startswith(("['", '["', "[]")) else None
        parts = re.split(r"\s*[;|\n]\s*", cell.casefold())
        if len(items or ()) > 1 or (len(parts) > 1 and all(parts) and plain.issuperset(parts)):
            raise MedcapError(
                f"{table.path}, line {table.rows[cells.index(cell)].line}: the choice column "
                f"'{table.name(index)}' holds several values, {cell[:60]!r}. Keep one, or leave the cell empty. "
                "A column with several values in a row belongs in data.label_columns."
            )
        values[cell] = tidy_label(cell if items is None else "".join(items))
    refuse_measurements(table, index, [values[cell] for cell in cells if cell])
    return [values[cell] for cell in cells]


def finding_names(table: Table, columns: Sequence[int]) -> dict[int, str]:
    """The names of these 0/1 columns by index, less `No Finding`."""
    names = {index: tidy_label(table.name(index)) for index in columns}
    return {index: name for index, name in names.items() if name.lower() not in NO_FINDING}


def unfilled(cells: Sequence[str], blank: str | None) -> list[bool]:
    """Which cells mean "not known": by default `NA` and the like, with `blank="unknown"` empty ones too."""
    if blank == "unknown":
        return [not cell for cell in known_cells(cells)]
    return [blank is None and cell.lower() in NOT_KNOWN for cell in cells]


def unknown_flags(
    table: Table, columns: Sequence[int], *, uncertain: bool, blank: str | None
) -> tuple[list[frozenset[str]], frozenset[str]]:
    """Each row's findings that are `unfilled` or, with `uncertain`, marked -1, and the names of all the findings.

    A ticked `No Finding` says that the row's blanks are absent.
    """
    findings = finding_names(table, columns)
    normal = [False] * len(table.rows)
    for index in (index for index in columns if index not in findings):
        normal = [flag(cell) == 1 for cell in table.column(index)]
    found: list[list[str]] = [[] for _ in table.rows]
    for index, name in findings.items():
        cells = table.column(index)
        doubts = {cell for cell in set(cells) if uncertain and flag(cell) == UNCERTAIN}
        rows = zip(cells, unfilled(cells, blank), normal, strict=True)
        marked = (cell in doubts or (is_unfilled and not is_normal) for cell, is_unfilled, is_normal in rows)
        for labels in compress(found, marked):
            labels.append(name)
    shared: dict[frozenset[str], frozenset[str]] = {}  # A large table has few distinct sets.
    unknown = [shared.setdefault(labels, labels) for labels in map(frozenset, found)]
    return unknown, frozenset(findings.values())
