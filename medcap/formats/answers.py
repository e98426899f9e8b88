"""Files of ids with their answers: truth, predictions and submissions, read leniently."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import Answer, Task
from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING
from medcap.formats.ids import ids_of, respellings, strip_image_suffix
from medcap.formats.limits import MAX_ANSWER_BYTES, check_limit
from medcap.formats.tables import Table, columns, headers, labels, read_table, write_table
from medcap.formats.tables.json_rows import JSON_SUFFIXES
from medcap.formats.tables.unknowns import known_cells, unfilled, unknown_flags

log = logging.getLogger(__name__)
ANSWER_HEADERS: dict[Task, tuple[str, str]] = {"concepts": ("ID", "CUIs"), "captions": ("ID", "Caption")}
"""The header of medcap's own files, and of the editions that have one."""
_OWN_NAMES = {
    "concepts": headers.LABEL_NAMES + headers.EITHER_NAMES,
    "captions": headers.CAPTION_NAMES + headers.EITHER_NAMES,
}
_OTHER_NAMES = {
    "concepts": headers.CAPTION_NAMES + headers.SPLIT_NAMES + headers.PATIENT_NAMES,
    "captions": headers.LABEL_NAMES + headers.SPLIT_NAMES + headers.PATIENT_NAMES,
}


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
    table = _without_named(open_answers(path, task, others), others)
    keys = columns.id_columns(table)
    key = _likeliest(table, keys, ids)
    literal = literal or table.header is None or table.keys == ["id", "caption"]
    answers = _answers(table, task, keys, predicted, literal, uncertain)
    return list(map(AnswerRow, (row.line for row in table.rows), ids_of(columns.ids_in(table, key)), answers))


def read_unknown(
    table: Table, ids: Collection[str], others: Collection[str], *, uncertain: bool, blank: str | None
) -> tuple[dict[str, frozenset[str]], frozenset[str]]:
    """By id, the findings that `unknown_flags` gives. Then the findings that have a 0/1 column."""
    table = _without_named(table, others)
    keys = columns.id_columns(table)
    taken, guesses = _predicted_columns(table, "concepts", keys, predicted=False)
    if guesses or not (flags := _finding_columns(table, taken)):
        return {}, frozenset()
    rows, findings = unknown_flags(table, flags, uncertain=uncertain, blank=blank)
    found: dict[str, frozenset[str]] = {}
    for name, own in zip(ids_of(columns.ids_in(table, _likeliest(table, keys, ids))), rows, strict=True):
        found[name] = found[name] | own if name in found else own
    return found, findings


def read_unlabelled(table: Table, ids: Collection[str], others: Collection[str]) -> set[str]:
    """The ids whose column of labels says only `NA` or the like."""
    table = _without_named(table, others)
    keys = columns.id_columns(table)
    taken, guesses = _predicted_columns(table, "concepts", keys, predicted=False)
    found = (
        guesses or columns.label_columns(table, taken) or columns.usual(table, _OWN_NAMES["concepts"], taken)
    )
    cells = (unfilled(table.column(index), None) for index in found or columns.other_columns(table, taken))
    if not any(lacking := list(map(all, zip(*cells, strict=True)))):
        return set()
    names = ids_of(columns.ids_in(table, _likeliest(table, keys, ids)))
    return set(names) - {name for name, lacks in zip(names, lacking, strict=True) if not lacks}


def read_values(
    path: Path | str | Table, wanted: Sequence[str], *, ids: Collection[str] = (), literal: bool = False
) -> list[ValueRow]:
    """The rows' values in these columns, in file order. A repeated id is kept, for the caller to judge.

    A cell such as `NA` is blank, unless `literal`, as medcap's own files need. `none` is always a value.
    """
    table = open_answers(path, "concepts", wanted)
    found = [columns.named(table, name) for name in wanted]
    blanks = {""} if literal else MISSING - {"none"}
    cells = [labels.column_text(table, index) for index in found]
    table = _without(table, found)
    names = ids_of(columns.ids_in(table, _likeliest(table, columns.id_columns(table), ids)))
    rows = []
    for row, name, *own in zip(table.rows, names, *cells, strict=True):
        filled = (pair for pair in zip(wanted, own, strict=True) if pair[1].lower() not in blanks)
        rows.append(ValueRow(row.line, name, {column: labels.tidy_label(cell) for column, cell in filled}))
    return rows


def read_cells(
    table: Table, index: int, ids: Collection[str], others: Collection[str] = ()
) -> dict[str, str]:
    """One further column by id, such as the patient. The first cell that is filled counts."""
    keyed = _without_named(table, others)
    names = ids_of(columns.ids_in(keyed, _likeliest(keyed, columns.id_columns(keyed), ids)))
    pairs = zip(names, known_cells(labels.column_text(table, index)), strict=True)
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


def _without_named(table: Table, others: Collection[str]) -> Table:
    keys = set(map(headers.name_key, others))
    return _without(table, [index for index, key in enumerate(table.keys) if key and key in keys])


def _without(table: Table, indices: Collection[int]) -> Table:
    """The table less some of its named columns."""
    if not indices:
        return table
    columns.check_widths(table, ())
    kept = [index for index in range(table.width) if index not in indices]
    if not kept:
        raise MedcapError(f"{table.path} has no column of ids. Add a column called ID.")
    rows = [row._replace(cells=tuple(row.cells[index] for index in kept)) for row in table.rows]
    return Table(table.path, tuple(map(table.name, kept)), rows, nested=table.nested)


def _likeliest(table: Table, keys: list[int], ids: Collection[str]) -> int:
    return max(keys, key=lambda index: _matches(table, index, ids)) if ids and keys[1:] else keys[0]


def _matches(table: Table, index: int, ids: Collection[str]) -> int:
    names = set(ids_of(table.column(index)))
    return len(names.intersection(ids)) + len(respellings(names, ids))


def _predicted_columns(
    table: Table, task: Task, keys: list[int], predicted: bool
) -> tuple[list[int], list[int]]:
    """The columns that hold no answer, and the columns of predictions that are to be read."""
    guesses = columns.usual(table, headers.PREDICTION_NAMES, keys)
    known = columns.usual(table, _OTHER_NAMES[task]) if guesses else []
    if guesses and not predicted and columns.other_columns(table, [*keys, *guesses, *known]):
        return [*keys, *guesses], []  # Predictions beside the truth must never stand in for it.
    return keys, guesses


def _answers(
    table: Table, task: Task, keys: list[int], predicted: bool, literal: bool, uncertain: bool | None
) -> Sequence[Answer]:
    keys, guesses = _predicted_columns(table, task, keys, predicted)
    if len(guesses) > 1:
        names = listing(map(table.name, guesses))
        raise MedcapError(f"{table.path} has several columns of predictions: {names}. Keep one.")
    found = guesses or columns.usual(table, _OWN_NAMES[task], keys)
    if table.header is None:
        found = [keys[0] + 1]
        columns.check_headerless(table, found[0])
    elif task == "concepts" and not guesses:
        if len(numbered := columns.label_columns(table, keys)) > 1:
            _use(table, task, numbered)
            parts = zip(*map(table.column, numbered), strict=True)
            return labels.label_sets(table, list(map(";".join, parts)))
        if flags := _finding_columns(table, keys):
            _use(table, task, flags)
            return labels.flag_sets(table, flags, uncertain=uncertain)
    if not found:
        found = columns.other_columns(table, [*keys, *columns.usual(table, _OTHER_NAMES[task])])
        if len(found) != 1:
            raise MedcapError(
                f"{table.path} has no column of {task}: its columns are {listing(table.header or (), 20)}. "
                f"Check task=, or call the column '{ANSWER_HEADERS[task][1]}'."
            )
    if table.width <= found[0]:
        raise MedcapError(f"{table.path} has ids but no {task}. Put a comma, ';', tab or '|' after each id.")
    _use(table, task, found[:1], open_ended=True)
    cells = labels.column_text(table, found[0], to_end=columns.runs_to_end(table, found[0]))
    if task == "concepts":
        return labels.label_sets(table, cells)
    cells = labels.caption_cells(table, cells, () if literal else MISSING)
    check_limit(table.path, sum(map(len, cells)), "characters", MAX_ANSWER_BYTES)  # It may have been packed.
    return [labels.tidy_caption(cell) for cell in cells]


def _finding_columns(table: Table, keys: list[int]) -> list[int]:
    """The 0/1 columns, unless columns named for labels hold them. `data=table` chooses in the same way."""
    if table.header is None or len(columns.label_columns(table, keys)) > 1:
        return []
    named = columns.usual(table, _OWN_NAMES["concepts"], keys)[:1]
    flags = columns.flag_columns(table, [*keys, *named])
    if not (flags and named):
        return flags
    if columns.is_flags(table, named[0]):
        return named + flags
    is_report = not columns.label_columns(table, keys) and columns.is_prose(table.column(named[0]))
    return flags if is_report else []


def _use(table: Table, task: Task, used: list[int], *, open_ended: bool = False) -> None:
    """Check the rows' widths, and say which columns are read if some are not."""
    columns.check_widths(table, used if open_ended else ())
    if table.header and (others := columns.other_columns(table, [*columns.id_columns(table), *used])):
        names = (listing(map(table.name, found), 20) for found in (used, others))
        log.info("%s: %s: %s; not used: %s.", table.path, task, *names)
