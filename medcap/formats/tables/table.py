"""Reads a table of any format into rows of text, and writes medcap's own tables."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.formats.decoding import MAX_CELL_CHARACTERS, decode, is_zip, read_bytes
from medcap.formats.tables.delimited import Row, find_delimiter, join_cells, split_rows
from medcap.formats.tables.headers import count_names, find_header, name_key
from medcap.formats.tables.json_rows import is_json, json_rows

log = logging.getLogger(__name__)


@dataclass
class Table:
    """A header and rows of text. No row is blank or narrower than the header; a wider one keeps its cells."""

    path: Path
    header: tuple[str, ...] | None
    rows: list[Row]
    delimiter: str | None = None
    text: str = field(default="", repr=False)
    ragged: bool = False
    """Whether cells past the header's end can only come from a delimiter that lacks its quotes."""

    @cached_property
    def width(self) -> int:
        return len(self.header) if self.header else max((len(row.cells) for row in self.rows), default=0)

    @cached_property
    def keys(self) -> list[str]:
        """Each column's name, as `name_key` spells it."""
        return [name_key(name) for name in self.header or ()]

    def column(self, index: int) -> list[str]:
        return [row.cells[index].strip() if index < len(row.cells) else "" for row in self.rows]

    def name(self, index: int) -> str:
        return (self.header[index] if self.header else "") or f"column {index + 1}"

    def rest(self, row: Row, start: int) -> str:
        """A row's text from one column on, for a last cell that holds the delimiter without quotes."""
        end = len(row.cells)
        while end > start and not row.cells[end - 1]:
            end -= 1
        if end - start > 1 and self.delimiter:
            pieces = self._lines[row.line - 1].split(self.delimiter)[start:end]
            # In `One, "two", three` the quotes are prose: a CSV writer puts no space before its own.
            pairs = enumerate(zip(row.cells[start:end], pieces, strict=False))
            if len(pieces) == end - start and all(
                cell == piece.strip() or (place and piece.startswith(' "') and cell == piece.strip()[1:-1])
                for place, (cell, piece) in pairs
            ):
                return self.delimiter.join(pieces).strip()
        return (self.delimiter or "\t").join(row.cells[start:end]).strip()

    @cached_property
    def _lines(self) -> list[str]:
        return list(io.StringIO(self.text, newline=""))


def read_table(
    path: Path | str,
    *,
    sheet: str | int | None = None,
    names: Iterable[str] = (),
    header: bool | None = None,
    encoding: str | None = None,
) -> Table:
    """Read delimited text, JSON Lines or a sheet of an xlsx file, whichever the content is.

    `names` are column names to expect besides the usual ones. `header` says whether the first row is one,
    where the caller knows. `sheet` is a name, or a number from 1.
    """
    path = Path(path)
    keys = {name_key(name) for name in names}
    data = read_bytes(path)
    if is_zip(data):
        from medcap.formats.tables.workbook import read_sheet  # openpyxl is slow to import.

        table = Table(path, None, read_sheet(path, data, sheet, keys))
    elif sheet is not None:
        raise MedcapError(f"{path} is not a workbook, so it has no sheet '{sheet}'. Leave the sheet out.")
    elif is_json(path, text := decode(path, data, encoding)):
        table = Table(path, *json_rows(path, text))
    else:
        delimiter, text = find_delimiter(text, partial(count_names, names=keys))
        table = Table(path, None, split_rows(path, text, delimiter), delimiter, text)
    _check_cells(table)
    if not table.rows:
        raise MedcapError(f"{path} is empty. Check that it is the right file, and that it was saved.")
    if table.header is None:
        first, headed = find_header(table.rows, keys) if header is None else (0, header)
        if headed and header is None and not count_names(table.rows[first].cells, keys):
            line, cells = table.rows[first]
            log.info("%s: line %d is read as the header (%s).", path, line, listing(cells, 5))
        _take_header(table, first, headed)
    return table


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], object]]:
    """Yield a function that writes a row. The file appears, whole, when the block ends."""
    with (
        atomic_write(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        stream.write(join_cells(header))
        yield lambda row: stream.write(join_cells(row))


def write_table(path: Path | str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV, whole or not at all. Text that a spreadsheet would run gets a leading apostrophe."""
    with table_writer(Path(path), header) as write:
        for row in rows:
            write(row)


def _check_cells(table: Table) -> None:
    for line, cells in table.rows:
        for cell in cells:
            if len(cell) > MAX_CELL_CHARACTERS:
                raise MedcapError(
                    f"{table.path}, line {line}: a cell holds {len(cell):,} characters, and the limit is "
                    f"{MAX_CELL_CHARACTERS:,}. Look for a stray quote, or remove that column."
                )


def _take_header(table: Table, first: int, headed: bool) -> None:
    if first:
        titles = listing(f"'{next(filter(None, row.cells))[:40]}'" for row in table.rows[:first])
        log.info("%s: the table starts at line %d, below %s.", table.path, table.rows[first].line, titles)
    rows = table.rows[first + headed :]
    if headed:
        cells = table.rows[first].cells
        names = [" ".join(cell.split()) for cell in cells]
        while names and not names[-1]:
            names.pop()
        table.ragged = table.delimiter is not None and len(names) == len(cells)
        if table.text.startswith('"') and _has_row_names(rows, len(cells)):
            names.insert(0, "")  # R's write.table gives its row numbers no header cell.
        table.header = tuple(names)
        if repeats := [row.line for row in rows if row.cells == cells]:
            log.info("%s: the header is repeated at line %s.", table.path, listing(repeats))
            rows = [row for row in rows if row.cells != cells]
        if table.delimiter and (short := [row.line for row in rows if len(row.cells) < len(names)]):
            log.warning(
                "%s, line %s: there are fewer cells than the header has. The last ones are read as empty.",
                *(table.path, listing(short)),
            )
        rows = [row.padded(len(names)) for row in rows]
    table.rows = rows


def _has_row_names(rows: Sequence[Row], width: int) -> bool:
    return len(rows) > 1 and all(len(row.cells) == width + 1 and row.cells[0].isdecimal() for row in rows)
