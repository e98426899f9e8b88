"""Which columns of a table hold its ids, labels and captions."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from medcap.errors import MedcapError, listing, suggest
from medcap.formats.cells import MISSING, flag, split_name
from medcap.formats.ids import ids_of, respellings, whole_id
from medcap.formats.tables import headers
from medcap.formats.tables.headers import name_key
from medcap.formats.tables.labels import column_text
from medcap.formats.tables.table import Table

_INDEX = re.compile(r"(unnamed\d+|index|level\d|row|no|nr)?")
_NOT_FINDINGS = re.compile(
    r"(patient)?(sex|gender|age)|male|female|fold|kfold|view|viewposition|followup|frame|visit|site"
    r"|(series|instance)(number|no)|(is)?(train|test|val|valid)|notes?|comments?|remarks?"
)
_NUMBERED = re.compile(r"(label|finding|diagnosis|concept|cui|tag)\d+")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def named(table: Table, name: str | int) -> int:
    """Find a column that the user gave, or refuse the name.

    Args:
        table: The table.
        name: The column's name, in any case and punctuation, or its number from 1.

    Returns:
        Its index.
    """
    header, text, key = table.header or (), str(name).strip(), name_key(str(name)) or None
    exact = [index for index, cell in enumerate(header) if cell == text]
    if found := exact or [i for i, cell in enumerate(header) if key in (name_key(cell), table.keys[i])]:
        return _only(table, found)
    if text.isdecimal() and 1 <= int(text) <= table.width:
        return int(text) - 1
    remedy = suggest(text, filter(None, header)) if header else f"Give a number from 1 to {table.width}."
    raise MedcapError(f"{table.path} has no column '{name}'. {remedy}")


def namesake(table: Table, other: Table, index: int) -> int | None:
    """Find one table's column in another.

    Args:
        table: The table to search.
        other: The table that has the column.
        index: The column's index in `other`.

    Returns:
        The index in `table` of the column with the same name, or `None`. If neither has a header, columns match by
        position.
    """
    if not (table.header and other.header):
        return index if table.header == other.header and index < table.width else None
    name, key = other.header[index], other.keys[index]
    exact = [i for i, cell in enumerate(table.header) if cell == name]
    found = exact or [i for i, candidate in enumerate(table.keys) if key and candidate == key]
    return _only(table, found) if found else None


def usual(table: Table, names: Iterable[str], taken: Collection[int] = ()) -> list[int]:
    """Find columns by their usual names.

    Args:
        table: The table.
        names: The names, as `name_key` spells them.
        taken: The indices of columns to pass over.

    Returns:
        The indices, in the order of `names`.
    """
    matches = ([i for i, key in enumerate(table.keys) if key == name and i not in taken] for name in names)
    return [_only(table, found) for found in matches if found]


def id_columns(table: Table) -> list[int]:
    """The columns that may say which image a row is about, the likeliest first."""
    found = usual(table, headers.IMAGE_NAMES + headers.STUDY_NAMES) or usual(table, headers.PATIENT_NAMES)[:1]
    return found or [_first_data_column(table)]


def row_ids(table: Table, known: Collection[str] = ()) -> list[str]:
    """Read the ids of a file of truth or predictions.

    Args:
        table: The table.
        known: The ids of the file that it is compared with. Of several id columns, the one with most of them is read.

    Returns:
        Each row's id, without an image's suffix.
    """

    def matches(index: int) -> int:
        names = set(ids_of(table.column(index)))
        return len(names.intersection(known)) + len(respellings(names, known))

    keys = id_columns(table)
    return ids_of(ids_in(table, max(keys, key=matches) if known and keys[1:] else keys[0]))


def without(table: Table, names: Collection[str], indices: Collection[int] = ()) -> Table:
    """Leave out value columns, so that they are never taken for ids or labels.

    Args:
        table: The table.
        names: The columns' names, in any case and punctuation. The table need not have them.
        indices: Further columns to leave out.

    Returns:
        A table of the other columns, with the same rows.
    """
    keys = set(map(name_key, names))
    if not (dropped := [*indices, *(index for index, key in enumerate(table.keys) if key and key in keys)]):
        return table
    check_widths(table, ())
    if not (kept := [index for index in range(table.width) if index not in dropped]):
        raise MedcapError(
            f"{table.path} has {listing(map(table.name, dropped))} and no ids. Add a column called ID."
        )
    rows = [row._replace(cells=tuple(row.cells[index] for index in kept)) for row in table.rows]
    return Table(table.path, tuple(map(table.name, kept)), rows, nested=table.nested)


def ids_in(table: Table, index: int) -> list[str]:
    """Read a column of ids, and refuse any that is empty or that a spreadsheet has rounded.

    Args:
        table: The table.
        index: The column.

    Returns:
        Each row's id.
    """
    ids = column_text(table, index)
    if lines := [row.line for row, cell in zip(table.rows, ids, strict=True) if not cell]:
        raise MedcapError(
            f"{table.path}, line {listing(lines)}: '{table.name(index)}' is empty. "
            "Give each row its id, or remove the row."
        )
    thousands = all(re.fullmatch(r"[1-9]\d{0,2}\.000", cell) for cell in ids)
    for row, cell in zip(table.rows, ids, strict=True):
        if thousands or ("+" in cell and _ROUNDED.fullmatch(cell)):
            raise MedcapError(
                f"{table.path}, line {row.line}: a spreadsheet has rounded or reformatted an id as {cell}, "
                f"so it is ambiguous. Export the table again, with '{table.name(index)}' formatted as text."
            )
    # 12.0 is an id in its own right unless the whole column was turned into floats.
    return list(map(whole_id, ids)) if all(whole_id(cell) != cell for cell in ids) else ids


def is_flags(table: Table, index: int, *, empty: bool = False) -> bool:
    """Tell whether a column says yes or no. Most of its cells are enough, so that a typing slip gets reported.

    Args:
        table: The table.
        index: The column.
        empty: The result for a column with no filled cell.

    Returns:
        Whether it is a 0/1 column.
    """
    counts = Counter(table.column(index))
    filled = {cell: count for cell, count in counts.items() if cell.lower() not in MISSING}
    flags = sum(count for cell, count in filled.items() if flag(cell) is not None)
    return flags * 2 > sum(filled.values()) if filled else empty


def label_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Find the columns that list labels.

    Args:
        table: The table.
        taken: The indices of columns to pass over.

    Returns:
        The likeliest column with a usual name for labels, and any of `label 1`, `label 2` and so on.
    """
    numbered = [i for i, key in enumerate(table.keys) if _NUMBERED.fullmatch(key) and i not in taken]
    return usual(table, headers.LABEL_NAMES, taken)[:1] + [i for i in numbered if not is_flags(table, i)]


def split_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Find the column of splits.

    Args:
        table: The table.
        taken: The indices of columns to pass over.

    Returns:
        At most one column, which has a usual name for the split or holds only the names of splits.
    """
    if found := usual(table, headers.SPLIT_NAMES, taken):
        return found[:1]
    first = table.rows[0].cells[: table.width] if table.rows else ()
    likely = [index for index, cell in enumerate(first) if index not in taken and split_name(cell)]
    return [index for index in likely if all(map(split_name, set(table.column(index))))][:1]


def flag_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Find the 0/1 columns of findings.

    Args:
        table: The table.
        taken: The indices of columns to pass over.

    Returns:
        The columns that say yes or no, except those with a name such as `sex` or `fold`.
    """
    others = headers.KEY_NAMES.union(headers.SPLIT_NAMES)
    found = [
        index
        for index, key in enumerate(table.keys)
        if not (index in taken or key in others or _INDEX.fullmatch(key))
        and not any(map(_NOT_FINDINGS.fullmatch, (key, name_key(table.name(index).rpartition(".")[2]))))
        and is_flags(table, index)
    ]
    for name, count in Counter(map(table.name, found)).items():
        if count > 1:
            named(table, name)  # Refuses columns of one name that differ.
    return found


def other_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Find the remaining columns.

    Args:
        table: The table.
        taken: The indices of columns to pass over.

    Returns:
        The columns that are neither taken, empty nor row numbers.
    """
    unused = (index for index in range(_first_data_column(table), table.width) if index not in taken)
    return [i for i in unused if any(i < len(row.cells) and row.cells[i] for row in table.rows)]


def is_prose(cells: Sequence[str]) -> bool:
    """Whether cells read as captions: long, or varied and several words each."""
    texts = [cell for cell in cells[:2000] if cell]
    items = [item for cell in texts for item in re.split(r"[;|]|['\"], ['\"]", cell) if item.strip()]
    if not items or any(re.match(r"\W*C\d{7}\b", cell) for cell in texts):
        return False
    sentences = sum(cell.endswith((".", "。")) for cell in texts) * 2 > len(texts)
    pieces = [piece for item in items for piece in item.split(",")]
    return sentences or sum(len(piece.split()) for piece in pieces) > 3.5 * len(pieces)


def runs_to_end(table: Table, index: int) -> bool:
    """Whether the cells to the right of a column are part of its text, as when a last column lacks its quotes."""
    if table.header is None:
        return not split_columns(table, range(index + 1))
    return index == table.width - 1


def check_headerless(table: Table, index: int) -> None:
    """Refuse a table with no header that has a further column after its labels or captions.

    Args:
        table: The table.
        index: The column at which the labels or captions start.
    """
    if table.header or table.width < index + 2 or len(table.rows) < 3 or not runs_to_end(table, index):
        return
    last = table.column(table.width - 1)
    # Captions hold commas and semicolons, so there only codes and numbers give a further column away.
    field = r"(?=\D*\d)[\w.-]+" if table.delimiter in (",", ";") else ".+"
    if table.delimiter != "|" and all(re.fullmatch(rf"(?![Cc]\d{{7}}){field}", cell) for cell in last):
        raise MedcapError(
            f"{table.path} has {table.width} columns and no header, so what they hold is not clear. "
            "Add a header that names each one, such as id,labels,patient_id, or number them: data.label_columns=[2,3]."
        )


def check_widths(table: Table, open_ended: Collection[int]) -> None:
    """Refuse rows with more cells than the header, unless they are part of the last column's text.

    Args:
        table: The table.
        open_ended: The columns whose text may hold the delimiter without quotes.
    """
    width = table.width
    lines = [row.line for row in table.rows if len(row.cells) > width and any(row.cells[width:])]
    # With another column of text, nothing says which of the two holds the stray delimiter.
    open_end = width - 1 in open_ended and table.ragged
    if lines and (not open_end or usual(table, headers.TEXT_NAMES, [0, width - 1])):
        raise MedcapError(
            f"{table.path}, line {listing(lines)}: there are more cells than the header's {width}. "
            f"Name every column, and put quotes around any cell that holds '{table.delimiter or ','}'."
        )


def _only(table: Table, found: list[int]) -> int:
    if any(table.column(index) != table.column(found[0]) for index in found[1:]):
        raise MedcapError(
            f"{table.path}: columns {listing(index + 1 for index in found)} are all called "
            f"'{table.name(found[0])}', and they differ. Rename or remove all but one."
        )
    return found[0]


def _first_data_column(table: Table) -> int:
    """The first column that is neither a margin nor the row numbers that pandas and R add."""
    for index in range(table.width - 1):
        cells = table.column(index)
        if table.header:
            numbering = _INDEX.fullmatch(table.keys[index]) and all(map(str.isdecimal, cells))
        else:
            numbering = all(cell == str(number) for number, cell in enumerate(cells))
            numbering = numbering and len(cells) > 1 and len(set(table.column(index + 1))) == len(cells)
            numbering = numbering and not any(" " in cell for cell in table.column(index + 1))
        if any(cells) and not (numbering and table.width - index > 2):
            return index
    return max(table.width - 1, 0)
