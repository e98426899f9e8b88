"""The sheets of an xlsx file as rows of text, each cell as Excel shows it.

openpyxl reads only the styles and the list of sheets: it is slow on cells, pads rows and drops merges.
"""

import io
import logging
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import islice, repeat
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from medcap.errors import MedcapError, listing, suggest
from medcap.formats.decoding import SAVE_AS
from medcap.formats.limits import check_grid
from medcap.formats.tables.delimited import Row
from medcap.formats.tables.headers import TOP_ROWS, count_names

log = logging.getLogger(__name__)
_TAGS = [f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("sheetData", "mergeCell", "is", "r", "t", "v", "f")]
_DATA, _MERGE, _INLINE, _RUN, _TEXT, _VALUE, _FORMULA = _TAGS
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_")


class Workbook:
    def __init__(self, path: Path, data: bytes) -> None:
        reader = ExcelReader(io.BytesIO(data), read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
        self.path, self._archive, self._book = path, reader.archive, reader.wb
        sheets = [pair for pair in reader.parser.find_sheets() if "chartsheet" not in pair[1].Type]
        self._parts: dict[str, str] = {sheet.name: part.target for sheet, part in sheets}
        self.names, self.visible = list(self._parts), [s.name for s, _ in sheets if s.state == "visible"]
        shared = reader.package.find(SHARED_STRINGS)
        items = self._children(shared.PartName[1:], "*", TreeBuilder()) if shared else ()
        self._strings = list(map(_text, items))
        formats = enumerate(reader.wb._number_formats, 164)  # Lower numbers are Excel's own formats.
        self._digits = {number: len(pattern) for number, pattern in formats if not pattern.strip("0")}

    def top(self, name: str, count: int) -> list[Row]:
        return list(islice(self._rows(name, TreeBuilder(), []), count))

    def rows(self, name: str) -> list[Row]:
        rows = list(self._rows(name, rest := TreeBuilder(), unsaved := list[object]()))
        if unsaved:
            raise MedcapError(
                f"{self.path}, sheet '{name}', cell {unsaved[0]}: a formula has no saved result. Open the "
                "workbook and save it again or, if this is text that starts with '=', save it as CSV."
            )
        return _fill_merged(rows, [area.attrib["ref"] for area in rest.close().iter(_MERGE)])

    def _rows(self, name: str, tree: TreeBuilder, unsaved: list[object]) -> Iterator[Row]:
        line = count = widest = filled = 0
        for row in self._children(self._parts[name], f"*/{_DATA}", tree):
            line, column, texts = int(float(row.get("r") or line + 1)), 0, {}
            for cell in row:
                place, kind = cell.get("r"), cell.get("t", "n")
                column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
                if text := self._shown(cell, kind):
                    texts[column] = text
                elif text is None:
                    unsaved.append(place)
            if texts:
                count, widest, filled = count + 1, max(widest, width := max(texts)), filled + len(texts)
                check_grid(self.path, count, widest, filled)
                yield Row(line, tuple(map(texts.get, range(1, width + 1), repeat(""))))

    def _children(self, part: str, parent: str, tree: TreeBuilder) -> Iterator[Element]:
        """Take each child out of the tree once it is whole. `iterparse` would cost a step for every element."""
        top, parser, stream = tree.start("top", {}), XMLParser(target=tree), self._archive.open(part)
        while chunk := stream.read(2**12):
            parser.feed(chunk)
            if (found := top.find(parent)) is not None and len(found):
                check_grid(self.path, 0, len(found[-1]), 0)
                yield from found[:-1]
                del found[:-1]
        yield from parser.close().iterfind(f"{parent}/*")

    def _shown(self, cell: Element, kind: str) -> str | None:
        """None for a formula with no saved result. The type `str` marks a result that is text, even if empty."""
        if not (value := cell.findtext(_VALUE)):
            if (inline := cell.find(_INLINE)) is not None and (text := _text(inline)):
                return text
            return "" if kind == "str" or cell.find(_FORMULA) is None else None
        if kind == "s":
            return self._strings[int(value)]
        if kind in ("n", "d"):
            shown = from_ISO8601(value) if kind == "d" else self._number(float(value), int(cell.get("s", 0)))
            return str(shown).removesuffix(" 00:00:00")  # A date with no time.
        return str(bool(int(value))).upper() if kind == "b" else _text(cell, _VALUE)

    def _number(self, value: float, style: int) -> object:
        if style in self._book._date_formats and -690_000 < value < 2_957_000:  # What a date can hold.
            return from_excel(value, self._book.epoch, style in self._book._timedelta_formats)
        if value != int(value):
            return value
        if abs(value) >= 1e15:  # Excel keeps 15 digits, so a longer id must not pass for a whole one.
            return f"{value:.14E}"
        digits = self._digits.get(self._book._cell_styles[style].numFmtId, 0) if style else 0
        return str(int(value)).zfill(digits)  # The format 00000 shows leading zeros.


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
    tops: dict[str, list[Row]] = {name: top for name in book.visible if (top := book.top(name, TOP_ROWS))}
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


def _text(item: Element, tag: str = _TEXT) -> str:
    """A string's plain or formatted runs, without its phonetic guide."""
    text = item.findtext(tag) or "".join(run.findtext(_TEXT, "") for run in item.findall(_RUN))
    return (_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "_x00" in text else text).strip()


def _fill_merged(rows: list[Row], merged: list[str]) -> list[Row]:
    """Give a cell that is merged down a column to each of its rows."""
    lines = [row.line for row in rows]
    for column, top, _, bottom in map(range_boundaries, merged):
        first, end = bisect_left(lines, top), bisect_right(lines, bottom)
        if first < end and lines[first] == top and column <= len(rows[first].cells):
            for index in range(first + 1, end):
                value, cells = rows[first].cells[column - 1], rows[index].padded(column).cells
                rows[index] = Row(lines[index], (*cells[: column - 1], value, *cells[column:]))
    return rows
