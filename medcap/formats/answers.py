"""Files of ids with their answers: truth, predictions and submissions, read leniently."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from medcap.contracts import Answer, Task
from medcap.errors import MedcapError, listing
from medcap.formats.ids import ids_of, strip_image_suffix
from medcap.formats.limits import MAX_ANSWER_BYTES, check_limit
from medcap.formats.tables import Table, columns, content, labels, read_table, write_table
from medcap.formats.tables.json_rows import JSON_SUFFIXES
from medcap.formats.tables.roles import Roles, find_answer_roles

log = logging.getLogger(__name__)
ANSWER_HEADERS: dict[Task, tuple[str, str]] = {"concepts": ("ID", "CUIs"), "captions": ("ID", "Caption")}
"""The header of medcap's own files, and of the editions that have one."""
_ROLES: dict[Task, Literal["labels", "captions"]] = {"concepts": "labels", "captions": "captions"}


class AnswerRow(NamedTuple):
    line: int
    id: str
    answer: Answer


class ValueRow(NamedTuple):
    line: int
    id: str
    values: dict[str, str]
    """A column whose cell is blank is absent."""


def open_answers(path: Path | str | Table, task: Task, others: Collection[str] = ()) -> Table:
    """The table, for a caller that reads more than one thing from it."""
    if isinstance(path, Table):
        return path
    if task == "captions" and Path(path).is_file():
        remedy = "Remove the columns that are not needed, or score it in parts."
        check_limit(path, Path(path).stat().st_size, "bytes", MAX_ANSWER_BYTES, remedy)
    return read_table(path, names=others)


def read_answers(
    path: Path | str | Table,
    task: Task,
    *,
    predicted: bool = False,
    ids: Collection[str] = (),
    literal: bool = False,
    others: Collection[str] = (),
    uncertain: bool | None = None,
) -> list[AnswerRow]:
    """The rows in file order. A repeated id is kept, for the caller to judge.

    `predicted` prefers a column of predictions to one of labels. `ids` decide between several id columns.
    A caption such as `NA` is text with `literal`, and in the organisers' layout. Otherwise it is no caption.
    `others` names the file's further columns to predict, which are then never taken for ids or labels.
    `uncertain` says whether -1 in a 0/1 column is present. With None it is refused.
    """
    table = columns.without(open_answers(path, task, others), others)
    roles = _answer_roles(table, task, predicted)
    answers: Sequence[Answer]
    if roles.captions:
        literal = literal or table.header is None or table.keys == ["id", "caption"]
        cells = content.read_captions(table, roles, literal=literal)
        check_limit(
            table.path, sum(map(len, cells)), "characters", MAX_ANSWER_BYTES
        )  # It may have been packed.
        answers = list(map(labels.tidy_caption, cells))
    else:
        answers = content.read_labels(table, roles, content.LabelRules(uncertain=uncertain))
    return list(map(AnswerRow, (row.line for row in table.rows), columns.row_ids(table, ids), answers))


def read_unknown(
    table: Table, ids: Collection[str], others: Collection[str], *, uncertain: bool, blank: str | None
) -> tuple[dict[str, frozenset[str]], frozenset[str]]:
    """By id, the findings that `unknown_flags` gives. Then the findings that have a 0/1 column."""
    table = columns.without(table, others)
    if not (roles := find_answer_roles(table, "labels")).flags:
        return {}, frozenset()
    rows, findings = content.unknown_flags(table, roles, uncertain=uncertain, blank=blank)
    found: dict[str, frozenset[str]] = {}
    for name, unknown in zip(columns.row_ids(table, ids), rows, strict=True):
        found[name] = found[name] | unknown if name in found else unknown
    return found, findings


def read_unlabelled(table: Table, ids: Collection[str], others: Collection[str]) -> set[str]:
    """The ids whose column of labels says only `NA` or the like."""
    table = columns.without(table, others)
    if not any(lacking := content.unfilled_rows(table, find_answer_roles(table, "labels"), None)):
        return set()
    names = columns.row_ids(table, ids)
    return set(names) - {name for name, lacks in zip(names, lacking, strict=True) if not lacks}


def read_values(
    path: Path | str | Table, wanted: Sequence[str], *, ids: Collection[str] = (), literal: bool = False
) -> list[ValueRow]:
    """The rows' values in these columns, as typed, in file order. A repeated id is kept, for the caller to judge.

    A cell such as `NA` is blank, unless `literal`, as medcap's own files need. `none` is always a value.
    """
    table = open_answers(path, "concepts", wanted)
    found = [columns.named(table, name) for name in wanted]
    cells = [(labels.column_text if literal else content.read_values)(table, index) for index in found]
    names = columns.row_ids(columns.without(table, (), found), ids)
    rows = []
    for row, name, *values in zip(table.rows, names, *cells, strict=True):
        filled = (pair for pair in zip(wanted, values, strict=True) if pair[1])
        rows.append(ValueRow(row.line, name, dict(filled)))
    return rows


def read_cells(
    table: Table, index: int, ids: Collection[str], others: Collection[str] = ()
) -> dict[str, str]:
    """One further column by id, such as the patient. The first cell that is filled counts."""
    names = columns.row_ids(columns.without(table, others), ids)
    pairs = zip(names, content.read_values(table, index, quiet=True), strict=True)
    return {name: cell for name, cell in reversed(list(pairs)) if cell}


def check_answers_name(path: Path) -> None:
    """Refuse a name under which the CSV of `write_answers` would be taken for something else."""
    if path.suffix.lower() in (".zip", ".xlsx", *JSON_SUFFIXES):
        raise MedcapError(f"{path} would hold plain CSV. Name it .csv, or add edition= for a submission.")


def write_answers(path: Path | str, task: Task, rows: Iterable[tuple[str, Answer]]) -> None:
    write_table(path, ANSWER_HEADERS[task], ((name, _cell(answer)) for name, answer in rows))


def read_ids(path: Path | str) -> list[str]:
    """A list of ids, one to a line, or a table's id column."""
    key = columns.id_columns(table := read_table(path))[0]
    ids = columns.ids_in(table, key)
    if table.header is None or table.width == 1:
        # In a plain list, a comma is part of a file's name.
        is_list = table.header is not None or sum(len(row.cells) == 1 for row in table.rows) * 2 > len(ids)
        for place, row in enumerate(table.rows):
            if row.cells[1:] and table.delimiter != "\t" and strip_image_suffix(ids[place]) == ids[place]:
                whole = table.rest(row, key)
                ids[place] = whole if is_list or strip_image_suffix(whole) != whole else ids[place]
    return ids_of(ids)


def _cell(answer: Answer) -> str:
    return answer if isinstance(answer, str) else labels.join_labels(answer)


def _answer_roles(table: Table, task: Task, predicted: bool) -> Roles:
    """The columns that hold the answers. The log names them if other columns are not read."""
    roles = find_answer_roles(table, _ROLES[task], predicted=predicted)
    if not (used := roles.all()) and table.header is None:
        raise MedcapError(f"{table.path} has ids but no {task}. Put a comma, ';', tab or '|' after each id.")
    if not used:
        raise MedcapError(
            f"{table.path} has no column of {task}: its columns are {listing(table.header or (), 20)}. "
            f"Check task=, or call the column '{ANSWER_HEADERS[task][1]}'."
        )
    if table.header and (others := columns.other_columns(table, [*columns.id_columns(table), *used])):
        names = (listing(map(table.name, found), 20) for found in (used, others))
        log.info("%s: %s: %s; not used: %s.", table.path, task, *names)
    return roles
