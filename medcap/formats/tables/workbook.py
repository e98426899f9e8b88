"""Reads one sheet of an xlsx workbook as rows of text, with python-calamine."""

import io
import logging
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from medcap.errors import MedcapError, listing, suggest
from medcap.formats.decoding import SAVE_AS
from medcap.formats.limits import check_grid
from medcap.formats.tables.delimited import Row
from medcap.formats.tables.headers import TOP_ROWS, count_names

log = logging.getLogger(__name__)
# A cell with a formula and no value. The type `str` marks a saved result that is text, even if empty.
_UNSAVED_FORMULA = re.compile(
    rb'c r="(\w++)"(?![^<>]*t="str")[^<>/]*+>\s*+<(?:\w++:)?f\b[^<]*+(?:</[\w:]++>)?\s*+'
    rb"(?:<(?:\w++:)?v\s*+(?:/>|></[\w:]++>)\s*+)?</(?:\w++:)?c>"
)


def read_sheet(path: Path, data: bytes, sheet: str | int | None, keys: Collection[str]) -> list[Row]:
    """Read the table in a workbook.

    Args:
        path: The file, for messages.
        data: Its bytes.
        sheet: A sheet's name, or its number from 1. `None` takes the only one that looks like a table.
        keys: Column names to expect besides the usual ones, as `name_key` spells them.

    Returns:
        The rows that are not blank. A cell that is merged down a column is in each of its rows.
    """
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [info for info in book.sheets_metadata if info.typ == SheetTypeEnum.WorkSheet]
        names = [info.name for info in sheets]
        if sheet is None:
            visible = [info.name for info in sheets if info.visible == SheetVisibleEnum.Visible]
            loaded = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in visible or names}
            found = loaded[_likeliest_sheet(path, loaded, keys)]
        else:
            found = book.get_sheet_by_name(_named_sheet(path, names, sheet), load_merged_cells=True)
        _refuse_unsaved_formulas(path, data, found.name, names.index(found.name) + 1)
        return _fill_merged(list(_rows(path, found)), found)
    except MedcapError:
        raise
    except Exception as error:  # calamine, zipfile and each decompressor have errors of their own.
        raise MedcapError(f"{path} cannot be read as a workbook ({error}). {SAVE_AS}") from error


def _named_sheet(path: Path, names: list[str], sheet: str | int) -> str:
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.strip().casefold(): name for name in names}
    if (wanted := str(sheet).strip().casefold()) not in known:
        raise MedcapError(f"{path} has no sheet '{sheet}'. {suggest(str(sheet), names)}")
    return known[wanted]


def _likeliest_sheet(path: Path, sheets: dict[str, CalamineSheet], keys: Collection[str]) -> str:
    """The only sheet with a known header or, if none has one, the only sheet that is not empty."""
    tops = {
        name: top for name, sheet in sheets.items() if (top := list(islice(_rows(path, sheet), TOP_ROWS)))
    }
    wide = {name: [row.cells for row in top if sum(map(bool, row.cells)) > 1] for name, top in tops.items()}
    headed = [name for name, rows in wide.items() if any(count_names(cells, keys) for cells in rows)]
    if len(found := headed or list(tops) or list(sheets)[:1]) != 1:
        raise MedcapError(
            f"{path} has several sheets that could be the table: {listing(found)}. "
            "Name one (data.sheet=NAME for data=table), or save it as a file of its own."
        )
    if others := [name for name in tops if name != found[0]]:
        log.info("%s: reading sheet '%s', and not %s.", path, found[0], listing(others))
    return found[0]


def _refuse_unsaved_formulas(path: Path, data: bytes, name: str, number: int) -> None:
    """Refuse formulas that were never calculated, which calamine reads as empty cells.

    Only libraries such as openpyxl save those, and they number the sheets' files in order.
    """
    part = zipfile.Path(io.BytesIO(data), f"xl/worksheets/sheet{number}.xml")
    if part.exists() and (cell := _UNSAVED_FORMULA.search(part.read_bytes())):
        raise MedcapError(
            f"{path}, sheet '{name}', cell {cell[1].decode()}: a formula has no saved result. Open the "
            "workbook and save it again or, if this is text that starts with '=', save it as CSV."
        )


def _rows(path: Path, sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    margin = ("",) * sheet.start[1]  # calamine gives the empty rows above the data, but not the columns.
    count = widest = filled = 0
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for line, values in enumerate(rows, 1):
        cells = [value.strip() if isinstance(value, str) else _text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            count, widest = count + 1, max(widest, len(margin) + len(cells))
            filled += len(cells) - cells.count("")
            check_grid(path, count, widest, filled)
            yield Row(line, (*margin, *cells))


def _text(value: object) -> str:
    """A number, date, truth value or error, as a CSV file would hold it."""
    if isinstance(value, float) and value.is_integer():
        # Excel keeps 15 digits, so a longer id must not pass for a whole one.
        return f"{value:.14E}" if abs(value) >= 1e15 else str(int(value))
    if isinstance(value, CellError):
        return value.value
    return str(value).upper() if isinstance(value, bool) else str(value)


def _fill_merged(rows: list[Row], sheet: CalamineSheet) -> list[Row]:
    """Copy a cell that is merged down a column to each of its rows."""
    lines = [row.line for row in rows]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:  # These count from 0.
        first, end = bisect_left(lines, top + 1), bisect_right(lines, bottom + 1)
        if first < end and lines[first] == top + 1 and column < len(rows[first].cells):
            for index in range(first + 1, end):
                value, cells = rows[first].cells[column], rows[index].padded(column + 1).cells
                rows[index] = Row(lines[index], (*cells[:column], value, *cells[column + 1 :]))
    return rows
