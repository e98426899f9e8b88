"""Reads a table of any format into rows of text, and writes medcap's own tables."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.formats.decoding import decode, is_zip, read_bytes
from medcap.formats.limits import MAX_CELL_CHARACTERS, check_grid, check_limit
from medcap.formats.tables.delimited import (
    Row,
    find_delimiter,
    join_cells,
    split_blocks,
    split_rows,
    text_lines,
)
from medcap.formats.tables.headers import TEXT_NAMES, count_names, find_header, name_key, with_subheader
from medcap.formats.tables.json_rows import is_json, json_rows
from medcap.formats.tables.workbook import read_sheet

log = logging.getLogger(__name__)
BLOCK_BYTES = MAX_CELL_CHARACTERS
"""How much `read_blocks` reads at once. The longest cell then ends within the next block."""
# A Markdown fence, with the few words that a chat puts around it, and the rule below a Markdown header.
_FENCED = re.compile(r'([^"`]{0,300}?)^```\w*+ *+([\r\n].*)^```([^`]{0,300})', re.DOTALL | re.MULTILINE)
_RULE = re.compile(r"\A(\s*+\|.*+\n)\|[ :|]*+-[-: |]++(?=[\r\n])")


@dataclass
class Table:
    """A header and rows of text.

    Attributes:
        path: The file.
        header: The columns' names, or `None` if the file has none.
        rows: The rows. None is blank or narrower than the header, and a wider one keeps its cells.
        delimiter: What separates the cells, or `None` for JSON and workbooks.
        text: The whole of a delimited file.
        ragged: Whether cells past the header's end can only come from a delimiter that lacks its quotes.
        nested: Whether a name such as `report.text` is a path of JSON keys.
    """

    path: Path
    header: tuple[str, ...] | None
    rows: list[Row]
    delimiter: str | None = None
    text: str = field(default="", repr=False)
    nested: bool = False
    ragged: bool = False

    @cached_property
    def width(self) -> int:
        return len(self.header) if self.header else max((len(row.cells) for row in self.rows), default=0)

    @cached_property
    def keys(self) -> list[str]:
        """Each column's name, as `name_key` spells it. Nested text, such as `report.caption`, goes by its end."""
        keys = [name_key(name) for name in self.header or ()]
        ends = [name_key(name.rpartition(".")[2]) if self.nested else "" for name in self.header or ()]
        free = {end for end in TEXT_NAMES if ends.count(end) == 1 and end not in keys}
        return [end if end in free else key for key, end in zip(keys, ends, strict=True)]

    def column(self, index: int) -> list[str]:
        return [row.cells[index].strip() if index < len(row.cells) else "" for row in self.rows]

    def name(self, index: int) -> str:
        return (self.header[index] if self.header else "") or f"column {index + 1}"

    def rest(self, row: Row, start: int) -> str:
        """A row's text from one column on, for a last cell that holds the delimiter without quotes."""
        end = max((index + 1 for index, cell in enumerate(row.cells) if cell), default=0)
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
        return list(text_lines(self.text))


def read_table(
    path: Path | str,
    *,
    sheet: str | int | None = None,
    names: Iterable[str] = (),
    header: bool | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> Table:
    """Read delimited text, JSON or a sheet of an xlsx workbook. The content tells which it is.

    Args:
        path: The file, which may be packed by gzip or zip.
        sheet: A sheet's name, or its number from 1. `None` finds it.
        names: Column names to expect besides the usual ones, which help to find the header.
        header: Whether the first row is the header. `None` finds out, and skips any title.
        encoding: The encoding of text that is not Unicode.
        delimiter: What separates the cells. `None` finds it.

    Returns:
        The table.
    """
    path = Path(path)
    keys = {name_key(name) for name in names}
    if is_zip(data := read_bytes(path)):
        table = Table(path, None, read_sheet(path, data, sheet, keys))
    elif sheet is not None:
        raise MedcapError(f"{path} is not a workbook, so it has no sheet '{sheet}'. Leave the sheet out.")
    else:
        text, data = decode(path, data, encoding), b""  # Frees the bytes.
        table = _from_text(path, text, delimiter, keys)
    widths = [len(row.cells) for row in table.rows]
    check_grid(path, len(widths), max(widths, default=0), sum(widths))
    for line, size in ((n, len(c)) for n, cells in table.rows for c in cells if len(c) > MAX_CELL_CHARACTERS):
        check_limit(f"{path}, line {line}: a cell", size, "characters", MAX_CELL_CHARACTERS)
    if not table.rows:
        raise MedcapError(f"{path} is empty. Check that it is the right file, and that it was saved.")
    if table.header is None:
        _take_header(table, keys, header)
    return table


def read_blocks(
    path: Path, *, sheet: str | None = None, names: Sequence[str] = (), encoding: str | None = None
) -> Iterator[Table]:
    """Read a table as `read_table` does, but in parts with one header, so that memory does not grow with it.

    Only delimited text is divided. JSON, a workbook, a packed file and UTF-16 come whole.
    """
    if sheet is not None or not _is_long_text(path):
        yield read_table(path, sheet=sheet, names=names, encoding=encoding)
        return
    keys, texts = {name_key(name) for name in names}, _text_blocks(path, encoding)
    delimiter, start = find_delimiter(next(texts), partial(count_names, names=keys))
    blocks = split_blocks(path, chain([start], texts), delimiter)
    first = Table(path, None, next(blocks, []), delimiter, start[:1])
    if not first.rows:
        raise MedcapError(f"{path} is empty. Check that it is the right file, and that it was saved.")
    _take_header(first, keys, None)
    yield first
    for rows in blocks:
        if first.header:
            rows = [
                row for row in rows if tuple(filter(None, row.cells)) != tuple(filter(None, first.header))
            ]
            _warn_of_short_rows(path, rows, first.width)
        if rows:
            yield Table(path, first.header, [row.padded(first.width) for row in rows], delimiter)


def _is_long_text(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size <= 2 * BLOCK_BYTES:
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    is_plain = b"\0" not in start and b"```" not in start[:1000]  # Zips and UTF-16 have zero bytes.
    return is_plain and not is_json(path, start.decode("utf-8-sig", "replace"))


def _text_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    line = 1
    with path.open("rb") as file:
        while data := file.read(BLOCK_BYTES) + file.readline():
            yield decode(path, data, encoding, line)
            line += data.count(b"\n")


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], object]]:
    """Write UTF-8 CSV a row at a time. The file appears, whole, when the block ends.

    Args:
        path: The file.
        header: The columns' names.

    Yields:
        A function that writes one row.
    """
    with atomic_write(path) as partial, partial.open("wb") as stream:
        stream.write(join_cells(header).encode(errors="surrogateescape"))
        yield lambda row: stream.write(join_cells(row).encode(errors="surrogateescape"))


def write_table(path: Path | str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV, whole or not at all.

    Args:
        path: The file.
        header: The columns' names.
        rows: The cells. `None` is empty, and text that a spreadsheet would run gets a leading apostrophe.
    """
    with table_writer(Path(path), header) as write:
        for row in rows:
            write(row)


def _from_text(path: Path, text: str, delimiter: str | None, keys: Collection[str]) -> Table:
    if fenced := _FENCED.fullmatch(text):
        log.warning("%s: only the text inside its Markdown fence (```) is read.", path)
        text = "\n" * fenced[1].count("\n") + fenced[2]
    if is_json(path, text):
        return Table(path, *json_rows(path, text), nested=True)
    found, text = find_delimiter(_RULE.sub(r"\1", text), partial(count_names, names=keys))
    if (delimiter or found) == " ":
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
    return Table(path, None, split_rows(path, text, delimiter or found), delimiter or found, text)


def _take_header(table: Table, keys: Collection[str], known: bool | None) -> None:
    first, headed = find_header(table.rows, keys) if known is None else (0, known)
    if first:
        titles = listing(f"'{next(filter(None, row.cells))[:40]}'" for row in table.rows[:first])
        log.info("%s: the table starts at line %d, below %s.", table.path, table.rows[first].line, titles)
    rows = table.rows[first + headed :]
    if headed:
        line, cells = table.rows[first]
        if known is None and not count_names(cells, keys):
            log.info("%s: line %d is read as the header (%s).", table.path, line, listing(cells, 5))
        if both := rows and with_subheader(cells, rows[0].cells):
            log.info("%s: line %d is read as the header's second row.", table.path, rows.pop(0).line)
        names = [" ".join(cell.split()) for cell in both or cells]
        while names and not names[-1]:
            names.pop()
        table.ragged = table.delimiter is not None and len(names) == len(both or cells)
        numbered = (len(row.cells) == len(cells) + 1 and row.cells[0].isdecimal() for row in rows)
        if table.text.startswith('"') and len(rows) > 1 and all(numbered):
            names.insert(0, "")  # R's write.table gives its row numbers no header cell.
        table.header = tuple(names)
        if repeats := [row.line for row in rows if row.cells == cells]:
            log.info("%s: the header is repeated at line %s.", table.path, listing(repeats))
            rows = [row for row in rows if row.cells != cells]
        if table.delimiter:
            _warn_of_short_rows(table.path, rows, len(names))
        rows = [row.padded(len(names)) for row in rows]
    table.rows = rows


def _warn_of_short_rows(path: Path, rows: Sequence[Row], width: int) -> None:
    if short := [row.line for row in rows if len(row.cells) < width]:
        message = "%s, line %s: there are fewer cells than the header has. The rest are read as empty."
        log.warning(message, path, listing(short))
