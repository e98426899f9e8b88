"""Splits delimited text into cells, and joins cells into CSV.

The `csv` module is not used for reading, because one stray quote makes it swallow the rows that follow.
Here a cell is quoted only if its quotes are well formed, and any other quote is text.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from medcap.errors import listing
from medcap.formats.limits import MAX_COLUMNS

log = logging.getLogger(__name__)
DELIMITERS = "\t,;|"
_SAMPLE_ROWS = 200
_DECLARATION = re.compile(r'"?sep=([^\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_FIRST_DELIMITER = re.compile(r'(?: *"(?:[^"]|"")*+")?[^\t,;|]*+([\t,;|])')
_LINE_END = re.compile(r"\r\n?|\n")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_EXCEL_TEXT = re.compile(r'="([^"]*)"')
_NEEDS_QUOTES = re.compile(r'[,"\r\n]|^[\s\ufeff]|\s$')


class Row(NamedTuple):
    """A row's cells, and the line of the file at which it starts, from 1."""

    line: int
    cells: tuple[str, ...]

    def padded(self, width: int) -> "Row":
        return Row(self.line, self.cells + ("",) * short) if (short := width - len(self.cells)) > 0 else self


def text_lines(text: str) -> Iterator[str]:
    """Each line with its end. `StringIO` would take four bytes for each character."""
    return (match[0] for match in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|.+", text))


def find_delimiter(text: str, count_names: Callable[[Sequence[str]], int]) -> tuple[str, str]:
    """Find what separates a file's cells.

    The delimiter that splits a row into the most known column names wins. Failing that, it is the one that comes
    first in most lines: labels and captions are full of commas and semicolons, and ids are not.

    Args:
        text: The file's text.
        count_names: Counts the known column names among a row's cells.

    Returns:
        The delimiter, and the text without Excel's `sep=` line.
    """
    if declared := _DECLARATION.match(text):
        return declared[1], text[declared.end() :]
    sample = text[:500_000]
    lines = _LINE_END.split(sample)

    def merit(delimiter: str) -> tuple[int, float]:
        top = list(islice(_rows(sample, delimiter, [], []), _SAMPLE_ROWS))
        rows = [row for row in top if len(row.cells) > 1]
        names = max((count_names(row.cells) for row in rows[:30]), default=0)
        # Leading tabs are padding when another delimiter follows them.
        firsts = (_FIRST_DELIMITER.match(lines[row.line - 1].lstrip("\t")) for row in rows)
        return names, sum(first[1] == delimiter for first in firsts if first) / max(len(top), 1)

    return max(",\t;|", key=merit), text


def split_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    """Split text into rows, and warn of quotes that may be misread.

    Args:
        path: The file, for messages.
        text: Its text.
        delimiter: What separates the cells.

    Returns:
        Every row that is not blank. Spaces around a cell are dropped, except between quotes.
    """
    unclosed: list[int] = []
    doubtful: list[int] = []
    rows = list(_rows(text, delimiter, unclosed, doubtful))
    _warn_of_quotes(path, delimiter, unclosed, doubtful)
    guarded = "'" in text or '="' in text
    return [Row(line, tuple(map(_unguard, cells))) for line, cells in rows] if guarded else rows


def split_blocks(path: Path, blocks: Iterable[str], delimiter: str) -> Iterator[list[Row]]:
    """`split_rows` for text that comes in blocks of whole lines. A quoted cell may run on into the next block."""
    waiting, lines_before = "", 0
    for block in chain(blocks, [""]):
        unclosed: list[int] = []
        doubtful: list[int] = []
        lines, ready = list(text_lines(waiting + block)), sum(1 for _ in text_lines(waiting))
        rows, done = [], len(lines)
        for line, cells in _rows(waiting + block, delimiter, unclosed, doubtful):
            if line > ready:
                done = line - 1
                break
            rows.append(Row(lines_before + line, tuple(map(_unguard, cells))))
        faults = ([lines_before + line for line in found if line <= done] for found in (unclosed, doubtful))
        _warn_of_quotes(path, delimiter, *faults)
        waiting, lines_before = "".join(lines[done:]), lines_before + done
        if rows:
            yield rows


def _warn_of_quotes(path: Path, delimiter: str, unclosed: list[int], doubtful: list[int]) -> None:
    if unclosed and delimiter in ",;":
        log.warning("%s, line %s: a quote is never closed, so it is read as text.", path, listing(unclosed))
    if doubtful:
        reading = "one cell" if delimiter in ",;" else "separate rows"
        log.warning(
            "%s, line %s: quotes enclose lines that look like rows. They are read as %s. "
            "If that is wrong, mend the quotes or save the table as .xlsx.",
            *(path, listing(doubtful), reading),
        )


def join_cells(cells: Sequence[object]) -> str:
    """One line of CSV, which `split_rows` reads back exactly and no spreadsheet runs as a formula."""
    texts: list[str] = []
    for cell in cells:
        text = "" if cell is None else str(cell)
        if isinstance(cell, str) and _FORMULA.match(text):
            text = "'" + text
        # A line's first delimiter tells a reader which one the file uses.
        if _NEEDS_QUOTES.search(text) or (not texts and any(mark in text for mark in DELIMITERS)):
            text = '"' + text.replace('"', '""') + '"'
        texts.append(text)
    return ",".join(texts) + "\n"


def _rows(text: str, delimiter: str, unclosed: list[int], doubtful: list[int]) -> Iterator[Row]:
    mark = re.escape(delimiter)
    pad = rf"[^\S\r\n{mark}]*+"
    quoted = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{pad}(?={mark}|[\r\n]|\Z)')
    plain = re.compile(rf"[^\r\n{mark}]*+")
    start = resume = 0
    for number, line in enumerate(text_lines(text), 1):
        position, start = start, start + len(line)
        if position < resume:
            continue
        if '"' not in line:
            cells = list(map(str.strip, line.split(delimiter, MAX_COLUMNS)))
        else:
            cells = []
            while True:
                match = quoted.match(text, position)
                if match and match.end() > start and _holds_rows(match[1], cells, delimiter):
                    doubtful.append(number)
                    # Comma and semicolon files come from CSV writers; the others often have no quoting.
                    match = match if delimiter in ",;" else None
                if match:
                    cells.append(match[1].replace('""', '"'))
                else:
                    match = plain.match(text, position)
                    assert match is not None
                    cells.append(match[0].strip())
                    if cells[-1].startswith('"') and text.count('"', position, start) % 2:
                        unclosed.append(number)
                position = resume = match.end() + 1
                if text[position - 1 : position] != delimiter or len(cells) > MAX_COLUMNS:
                    break
            resume -= 1
        if any(cells):
            yield Row(number, tuple(cells))


def _holds_rows(content: str, earlier: list[str], delimiter: str) -> bool:
    """Whether a quoted cell's second line starts with something like an id, and then the delimiter."""
    following = next((line for line in _LINE_END.split(content)[1:] if line.strip()), "")
    first, found, _ = following.partition(delimiter)
    if not (found and earlier and first):
        return False
    if re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", earlier[0]):
        return True
    return delimiter not in ",;" and re.fullmatch(r"(?=.*\d)\S{3,}\w", first) is not None


def _unguard(cell: str) -> str:
    """Undo the two ways of keeping text as text in a spreadsheet: `'=a` and `="007"`."""
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    return match[1] if (match := _EXCEL_TEXT.fullmatch(cell)) else cell
