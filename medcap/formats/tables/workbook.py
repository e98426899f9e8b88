"""The sheets of an xlsx file as rows of text, each cell as Excel shows it."""

import io
import logging
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import WorkSheetParser

from medcap.errors import MedcapError, listing, suggest
from medcap.formats.decoding import SAVE_AS
from medcap.formats.limits import check_grid
from medcap.formats.tables.delimited import Row
from medcap.formats.tables.headers import TOP_ROWS, count_names

log = logging.getLogger(__name__)
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")


class Workbook:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        self._sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
        self.names = list(self._sheets)
        self.visible = [name for name, sheet in self._sheets.items() if sheet.sheet_state == "visible"]

    def top(self, name: str, count: int) -> list[Row]:
        return list(islice(self._rows(name, []), count))

    def rows(self, name: str) -> list[Row]:
        self._check_formulas(name)
        merged: list[Any] = []
        return _fill_merged(list(self._rows(name, merged)), merged)

    def _rows(self, name: str, merged: list[Any]) -> Iterator[Row]:
        """openpyxl's `iter_rows` pads each row to its last styled cell, and drops merges. Its parser does neither."""
        sheet, book = self._sheets[name], self._sheets[name].parent
        dates = (book.epoch, book._date_formats, book._timedelta_formats)
        parser = WorkSheetParser(sheet._get_source(), sheet._shared_strings, True, *dates)
        count = widest = filled = 0
        for number, row in parser.parse():
            texts = {cell["column"]: _shown(sheet, cell) for cell in row if cell["value"] is not None}
            if width := max((column for column, text in texts.items() if text), default=0):
                count, widest, filled = count + 1, max(widest, width), filled + len(texts)
                check_grid(self.path, count, widest, filled)
                yield Row(number, tuple([texts.get(column, "") for column in range(1, width + 1)]))
        merged += parser.merged_cells.mergeCell if parser.merged_cells else []

    def _check_formulas(self, name: str) -> None:
        xml = self._sheets[name]._get_source().read()
        for match in _NO_RESULT.finditer(xml):
            cell = xml[xml.rfind(b"<c ", 0, match.start()) : match.start()]
            if b't="str"' not in cell:  # That type marks a result which is an empty text.
                place = b"".join(re.findall(rb' r="(\w+)"', cell)[:1]).decode()
                raise MedcapError(
                    f"{self.path}, sheet '{name}', cell {place}: a formula has no saved result. Open the "
                    "workbook and save it again or, if this is text that starts with '=', save it as CSV."
                )


def read_sheet(path: Path, data: bytes, sheet: str | int | None, keys: Collection[str]) -> list[Row]:
    """The rows of the given sheet or, failing that, of the only one that looks like the table."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = Workbook(path, data)
            return book.rows(_choose(path, book, sheet, keys))
    except MedcapError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise MedcapError(f"{path} cannot be read as a workbook ({error!r}). {SAVE_AS}") from error


def _choose(path: Path, book: Workbook, sheet: str | int | None, keys: Collection[str]) -> str:
    if sheet is not None:
        choices = {str(number): name for number, name in enumerate(book.names, 1)}
        choices |= {name.strip().casefold(): name for name in book.names}
        if (wanted := str(sheet).strip().casefold()) not in choices:
            raise MedcapError(f"{path} has no sheet '{sheet}'. {suggest(str(sheet), book.names)}")
        return choices[wanted]
    tops = {name: top for name in book.visible if (top := book.top(name, TOP_ROWS))}
    wide = {name: [row.cells for row in top if sum(map(bool, row.cells)) > 1] for name, top in tops.items()}
    headed = [name for name, rows in wide.items() if any(count_names(cells, keys) for cells in rows)]
    if len(found := headed or list(tops) or book.names[:1]) != 1:
        raise MedcapError(
            f"{path} has several sheets that could be the table: {listing(found)}. "
            "Name one (data.sheet=NAME for data=table), or save it as a file of its own."
        )
    if others := [name for name in tops if name != found[0]]:
        log.info("%s: reading sheet '%s', and not %s.", path, found[0], listing(others))
    return found[0]


def _shown(sheet: Any, cell: dict[str, Any]) -> str:
    value = cell["value"]
    if isinstance(value, str):
        return (_ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x00" in value else value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        if abs(value) >= 1e15:  # Excel keeps 15 digits, so a longer id must not pass for a whole one.
            return f"{value:.14E}"
        pattern = ReadOnlyCell(sheet, **cell).number_format if cell["style_id"] else "0"
        return str(int(value)).zfill(0 if pattern.strip("0") else len(pattern))  # 00000 shows leading zeros.
    return str(value).removesuffix(" 00:00:00")  # A date with no time.


def _fill_merged(rows: list[Row], merged: list[Any]) -> list[Row]:
    """Give a cell that is merged down a column to each of its rows."""
    lines = [row.line for row in rows]
    for column, top, _, bottom in (area.bounds for area in merged):
        first, end = bisect_left(lines, top), bisect_right(lines, bottom)
        if first < end and lines[first] == top and column <= len(rows[first].cells):
            for index in range(first + 1, end):
                value, cells = rows[first].cells[column - 1], rows[index].padded(column).cells
                rows[index] = Row(lines[index], (*cells[: column - 1], value, *cells[column:]))
    return rows
