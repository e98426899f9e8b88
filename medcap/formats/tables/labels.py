"""Parses a column's cells into labels or captions, and writes labels as a cell."""

import json
import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import compress

from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, UNCERTAIN, flag, parse_list, whole_number
from medcap.formats.limits import MAX_CAPTION_CHARACTERS, check_limit
from medcap.formats.tables.headers import name_key
from medcap.formats.tables.table import Table

log = logging.getLogger(__name__)
NO_FINDING = ("no finding", "no findings", "no_finding", "no_findings", "nofinding")
_EXCEL_ERRORS = frozenset(["#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"])
_CUIS = re.compile(r"[\s;,|]*+(?:[Cc]\d{7}[\s;,|]*+)++")
_CUI = re.compile(r"[Cc]\d{7}")
_SHARE = r"(?i:true|false|\d\.?\d*+e[-+]\d++|0\.\d++|-?[01](?:\.0*+)?)"
_VECTOR = re.compile(rf"""(?:tensor|array)?[\[( ]*+['"]?{_SHARE}(?:[\s,;|'"]++{_SHARE})++['"]?[\]) ]*+""")
_VALUES = re.compile(r"""[^\s,;|'"\[\]()]++""")
_FRAGILE = re.compile(r"[;\r\n；؛｜，、､،]|^[\s,|]+$")
_PLAIN_CUIS = re.compile(r"C\d{7}(?:;C\d{7})*+")
MOST_GRADES = 12
FEW_GRADES = 6
_MEASURED = re.compile(r"[<>≤≥~]?=?\s*[-+−]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?(\s*%|\s+[^\W\d_][\w/]{0,7})?")
_CLASS_NAMES = re.compile(r"label|class|categor|concept|tag|cui|code|diagnos|target")


def column_text(table: Table, index: int, *, to_end: bool = False) -> list[str]:
    """Read a column, and refuse Excel's error values, such as `#REF!`.

    Args:
        table: The table.
        index: The column.
        to_end: Whether to add the rest of each row, for text that holds the delimiter without quotes.

    Returns:
        Each row's text.
    """
    cells = table.column(index)
    for place, row in enumerate(table.rows if to_end else ()):
        cells[place] = table.rest(row, index) if len(row.cells) > index + 1 else cells[place]
    if not _EXCEL_ERRORS.isdisjoint(cells):
        row, cell = next(pair for pair in zip(table.rows, cells, strict=True) if pair[1] in _EXCEL_ERRORS)
        raise MedcapError(
            f"{table.path}, line {row.line}: '{table.name(index)}' holds the spreadsheet error {cell}, "
            "so its value is lost. Type the value in, or remove the row."
        )
    return cells


def label_sets(
    table: Table, cells: Sequence[str], separator: str | None = None, *, beside: Sequence[str] = ()
) -> list[tuple[str, ...]]:
    """Split cells into labels. One separator holds for a whole column, so `Fracture, rib;Effusion` is two labels.

    Args:
        table: The table, for messages.
        cells: A cell for each of its rows.
        separator: What separates the labels. `None` finds it.
        beside: The same column's cells in other files of the data set, which help to find the separator.

    Returns:
        Each row's labels, without `No Finding`.
    """
    _refuse_vectors(table, cells)
    is_chosen = separator is not None
    distinct = {cell: cell if separator or cell.isascii() else _wide_split(cell) for cell in cells}
    if separator is None:
        plain = (cell for cell in (*distinct, *beside) if not cell.startswith(("[", "{")))
        text = "".join(plain).replace("；", ";")
        separator = next((mark for mark in ";|\t" if mark in text), ",")
    known: dict[str, str] = {}
    sets = {cell: _split(table, text, separator, known) for cell, text in distinct.items()}
    labels = set(known.values())
    joined = sorted(label for label in labels if "," in label or "|" in label)
    parts = {label.casefold() for label in labels}
    mixed = [label for label in joined if parts.issuperset(re.split(r"\s*[,|]\s*", label.casefold()))]
    for row, cell in zip(table.rows, cells if mixed and not is_chosen else (), strict=False):
        # A list in brackets, or a separator at the end, says that the comma is a part of the label.
        if (found := set(mixed).intersection(sets[cell])) and not (
            parse_list(cell) or cell.endswith(separator)
        ):
            raise MedcapError(
                f"{table.path}, line {row.line}: '{min(found)}' would be one label, because the column separates "
                f"labels by '{separator}', but each of its parts is a label too. Use '{separator}' there. If it is "
                f"one label, end the cell with '{separator}', or for data=table give data.label_separator."
            )
    return [sets[cell] for cell in cells]


def flag_sets(table: Table, columns: Sequence[int], *, uncertain: bool | None) -> list[tuple[str, ...]]:
    """Read 0/1 columns as labels.

    Args:
        table: The table.
        columns: The indices of the 0/1 columns.
        uncertain: Whether -1 is present. With `None` it is refused.

    Returns:
        The names of each row's ticked columns, without `No Finding`.
    """
    found: list[list[str]] = [[] for _ in table.rows]
    for index in sorted(columns, key=lambda index: table.name(index).casefold()):
        name, cells = tidy_label(table.name(index)), table.column(index)
        values = {cell: flag(cell) for cell in dict.fromkeys(cells)}
        for cell, value in values.items():
            if value is None:
                raise MedcapError(
                    f"{table.path}, line {table.rows[cells.index(cell)].line}: '{name}' holds '{cell[:40]}', "
                    "where other rows say yes or no. Write 1 or 0 there or, if the column is not a finding, "
                    "name those that are (data.label_columns=[A,B] for data=table)."
                )
            if value == UNCERTAIN and uncertain is None:
                raise MedcapError(
                    f"{table.path}, line {table.rows[cells.index(cell)].line}: '{name}' holds '{cell}', which means "
                    "uncertain in some tables and absent in others. Say which: absent, present or unknown, by "
                    "data.uncertain= with data=table, and by uncertain= with score. Predictions need 1 or 0."
                )
        ticks = {cell for cell, value in values.items() if value == 1 or (value == UNCERTAIN and uncertain)}
        for labels in compress(found, (cell in ticks for cell in cells)):
            labels += [] if name.lower() in NO_FINDING else [name]
    return list(map(tuple, found))


def refuse_measurements(table: Table, index: int, values: Sequence[str]) -> None:
    """Refuse a column of measurements, in which each number would become a class.

    Args:
        table: The table.
        index: The column. One with a word such as `class` in its name is never refused.
        values: Its filled cells.
    """
    distinct = set(values)
    numbers = sorted(
        value for value in distinct if _MEASURED.fullmatch(unicodedata.normalize("NFKC", value).lower())
    )
    is_varied = len(numbers) > MOST_GRADES or len(numbers) > max(FEW_GRADES, len(values) / 2)
    names_classes = table.header is None or _CLASS_NAMES.search(name_key(table.name(index)))
    if is_varied and len(numbers) >= 0.8 * len(distinct) and not names_classes:
        raise MedcapError(
            f"{table.path}: '{table.name(index)}' holds measurements, such as {listing(numbers[:3])}, and each of its "
            f"{len(distinct):,} values would be a class of its own. Put them into a few named ranges, such as low "
            f"and high. If they are the numbers of classes, call the column '{table.name(index)} class'."
        )


def captions_in(cell: str) -> tuple[str, ...]:
    """A cell's captions: none, one, or the items of a list of texts."""
    if cell.startswith(("['", '["', "[]")) and (items := parse_list(cell)) is not None:
        return tuple(filter(None, map(tidy_caption, items)))
    return (text,) if (text := tidy_caption(cell)) else ()


def caption_cells(table: Table, cells: Sequence[str], marks: Collection[str] = MISSING) -> list[str]:
    """Clean a column of captions, and refuse one that is too long.

    Args:
        table: The table, for messages.
        cells: A cell for each of its rows.
        marks: The texts that mean no caption, in lower case.

    Returns:
        Each row's text, or "" for one of `marks`.
    """
    size, line = max(zip(map(len, cells), (row.line for row in table.rows), strict=True), default=(0, 0))
    check_limit(f"{table.path}, line {line}: a caption", size, "characters", MAX_CAPTION_CHARACTERS)
    if found := [cell for cell in cells if cell and cell.lower() in marks]:
        log.warning("%s: %d cell(s) such as '%s' are read as no caption.", table.path, len(found), found[0])
    return ["" if c.lower() in marks else unicodedata.normalize("NFC", c) if marks else c for c in cells]


def tidy_caption(text: str) -> str:
    """A caption with Unix line ends, and no space around it."""
    return (re.sub(r"\r+\n?", "\n", text) if "\r" in text else text).strip()


def join_labels(labels: Sequence[str]) -> str:
    """The cell that `label_sets` reads back as these labels: joined by `;` wherever that is enough."""
    cell = ";".join(labels)
    words = (label for label in labels if not _CUI.fullmatch(label))
    fragile = any(_FRAGILE.search(word) or word.lower() in MISSING or _CUIS.fullmatch(word) for word in words)
    if fragile or cell.startswith(("[", "(", "{", "#")) or cell == "set()":
        return json.dumps(list(labels), ensure_ascii=False)
    return cell + ";" if len(labels) == 1 and re.search(r"[,|\t]", cell) else cell


def _wide_split(cell: str) -> str:
    """Turn Chinese, Japanese and Arabic separators into line breaks. A comma is one if the cell has no other."""
    marks = "[；؛｜]" if re.search("[;；؛|｜]", cell) else "[，、､،]"
    return cell if parse_list(cell) else re.sub(marks, "\n", cell)


def _refuse_vectors(table: Table, cells: Sequence[str]) -> None:
    """`[0,1,0]` would be read as the labels 0 and 1, whichever class it marks."""
    filled = [cell for cell in cells if cell != "[]" and cell.lower() not in MISSING]
    found = list(filter(_VECTOR.fullmatch, filled))
    repeats = any(len(items := re.findall(_SHARE, cell)) > len(set(items)) for cell in found)
    only_lists = found == filled and len(set(found)) > 1 and found[0][0] in "[("
    rows = list(map(_VALUES.findall, filled[:1000]))  # Grades, or yes and no: of one length, with repeats.
    even = len(set(map(len, rows))) == 1 and sum(len(row) > len(set(row)) for row in rows) * 2 > len(rows)
    kinds = {1 if v.lstrip("-")[:1].isdigit() else flag(v) for row in rows for v in row}
    if (
        only_lists
        or (even and None not in kinds and 1 in kinds)
        or (repeats and len(found) * 2 > len(filled))
    ):
        raise MedcapError(
            f"{table.path}: its labels are vectors, such as {(found or filled)[0][:40]}, which name no class. "
            "List each row's classes by name or number, or give each class a 0/1 column."
        )


def _split(table: Table, cell: str, separator: str, known: dict[str, str]) -> tuple[str, ...]:
    """`known` remembers each spelling's label, so that a million rows share a few strings."""
    if _PLAIN_CUIS.fullmatch(cell):
        cuis = cell.split(";")
        return tuple(dict.fromkeys(map(known.setdefault, cuis, cuis)))
    items = _CUI.findall(cell) if _CUIS.fullmatch(cell) else parse_list(cell)
    if items is None:
        if cell.startswith(("['", '["', "[{", "[[", '{"', "{'")):
            at = next((row.line for row in table.rows if cell[:8] in "".join(row.cells)), "?")
            raise MedcapError(f"{table.path}, line {at}: {cell[:60]} is not a plain list. Write Mass;Edema.")
        if cell.startswith("[") and cell.endswith("]") and cell.count("[") == 1:
            cell = cell[1:-1]
        items = [item for line in cell.splitlines() for item in line.split(separator)]
        items = [item for item in items if item.strip().lower() not in MISSING]
    for item in items:
        if item not in known:
            known[item] = "" if (label := tidy_label(item)).lower() in NO_FINDING else label
    return tuple(dict.fromkeys([known[item] for item in items if known[item]]))


def tidy_label(label: str) -> str:
    """A label with single spaces and composed accents. A CUI is in upper case, and `12.0` is `12`."""
    text = unicodedata.normalize("NFC", " ".join(re.sub("[\0\u200b]", "", label).split()))
    return text.upper() if _CUI.fullmatch(text) else whole_number(text)
