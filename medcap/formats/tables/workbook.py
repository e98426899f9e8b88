"""The sheets of an xlsx file as rows of text, each cell as Excel shows it."""

import datetime
import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError
from medcap.formats.decoding import SAVE_AS
from medcap.formats.tables.delimited import Row

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")


class Workbook:
    def __init__(self, path: Path, data: bytes) -> None:
        import openpyxl

        self.path = path
        with self._reading():
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        self._sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
        self.names = list(self._sheets)
        self.visible = [name for name, sheet in self._sheets.items() if sheet.sheet_state == "visible"]

    def top(self, name: str, count: int) -> list[Row]:
        with self._reading():
            return list(islice(self._rows(name), count))

    def rows(self, name: str) -> list[Row]:
        with self._reading():
            # In its streaming mode openpyxl reports neither merged cells nor formulas with no result.
            with self._sheets[name]._get_source() as source:
                xml = source.read()
            self._check_formulas(name, xml)
            return _fill_merged(list(self._rows(name)), xml)

    def _rows(self, name: str) -> Iterator[Row]:
        sheet = self._sheets[name]
        sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = tuple([_shown(cell) for cell in row])
            if any(cells):
                yield Row(number, cells)

    def _check_formulas(self, name: str, xml: bytes) -> None:
        for match in _NO_RESULT.finditer(xml):
            cell = xml[xml.rfind(b"<c ", 0, match.start()) : match.start()]
            if b't="str"' not in cell:  # That type marks a result which is an empty text.
                place = re.search(rb'r="(\w+)"', cell)
                raise MedcapError(
                    f"{self.path}, sheet '{name}', cell {place[1].decode() if place else '?'}: a formula has "
                    "no saved result. Open the workbook and save it again or, if this is text that starts "
                    "with '=', save the table as CSV."
                )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
                yield
        except MedcapError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
            raise MedcapError(f"{self.path} cannot be read as a workbook ({error}). {SAVE_AS}") from error


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return (_ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x00" in value else value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        if abs(value) >= 1e15:  # Excel keeps 15 digits, so a longer id must not pass for a whole one.
            return f"{value:.14E}"
        digits = str(int(value))
        if cell.has_style and not cell.number_format.strip("0"):  # The format 00000 shows leading zeros.
            return digits.zfill(len(cell.number_format))
        return digits
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _fill_merged(rows: list[Row], xml: bytes) -> list[Row]:
    """Give a cell that is merged down a column to each of its rows."""
    from openpyxl.utils import column_index_from_string

    lines = [row.line for row in rows]
    for letters, top, bottom in _MERGED.findall(xml, max(xml.rfind(b"sheetData>"), 0)):
        column = column_index_from_string(letters.decode()) - 1
        first, end = bisect_left(lines, int(top)), bisect_right(lines, int(bottom))
        if first < end and lines[first] == int(top) and column < len(rows[first].cells):
            for index in range(first + 1, end):
                cells = [*rows[index].cells, *[""] * (column + 1 - len(rows[index].cells))]
                cells[column] = rows[first].cells[column]
                rows[index] = Row(lines[index], tuple(cells))
    return rows
