"""Files of ids with their concepts or captions: truth, predictions and submissions, read leniently."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import Answer, Task
from medcap.errors import MedcapError, listing
from medcap.formats import columns, headers
from medcap.formats.bulk import collector_paused
from medcap.formats.ids import strip_image_suffix
from medcap.formats.labels import column_text, flag_sets, join_labels, label_sets, tidy_caption
from medcap.formats.tables import Table, read_table, write_table


class AnswerRow(NamedTuple):
    line: int
    id: str
    answer: Answer


@collector_paused()
def read_answers(path: Path | str, task: Task) -> list[AnswerRow]:
    """The rows in file order. A repeated id is kept, for the caller to judge."""
    table = read_table(path)
    key = columns.id_columns(table)[0]
    answers = _answers(table, task, key)
    return [
        AnswerRow(row.line, strip_image_suffix(name), answer)
        for row, name, answer in zip(table.rows, columns.ids_in(table, key), answers, strict=True)
    ]


def write_answers(path: Path | str, task: Task, rows: Iterable[tuple[str, Answer]]) -> None:
    write_table(
        path,
        ("ID", "CUIs" if task == "concepts" else "Caption"),
        ((name, answer if isinstance(answer, str) else join_labels(answer)) for name, answer in rows),
    )


def read_ids(path: Path | str) -> list[str]:
    """A list of ids, one to a line, or a table's id column."""
    table = read_table(path)
    key = columns.id_columns(table)[0]
    ids = columns.ids_in(table, key)
    if table.header is None or table.width == 1:
        # In a plain list, a comma is part of a file's name.
        is_list = table.header is not None or sum(len(row.cells) == 1 for row in table.rows) * 2 > len(ids)
        for place, row in enumerate(table.rows):
            if (
                len(row.cells) > 1
                and table.delimiter != "\t"
                and strip_image_suffix(ids[place]) == ids[place]
            ):
                whole = table.rest(row, key)
                ids[place] = whole if is_list or strip_image_suffix(whole) != whole else ids[place]
    return [strip_image_suffix(name) for name in ids]


def _answers(table: Table, task: Task, key: int) -> Sequence[Answer]:
    own, foreign = headers.LABEL_NAMES, headers.CAPTION_NAMES
    if task == "captions":
        own, foreign = foreign, own
    found = columns.usual(table, own + headers.EITHER_NAMES, [key])
    if task == "concepts" and len(numbered := columns.label_columns(table, [key])) > 1:
        columns.check_widths(table, ())
        return label_sets(
            table, [";".join(cells) for cells in zip(*map(table.column, numbered), strict=True)]
        )
    if table.header is None:
        found = [key + 1]
        columns.check_headerless(table, key + 1)
    elif not found:
        if task == "concepts" and (flags := columns.flag_columns(table, [key])):
            columns.check_widths(table, ())
            return flag_sets(table, flags, uncertain=None)
        known = columns.usual(table, foreign + headers.SPLIT_NAMES + headers.PATIENT_NAMES)
        found = columns.other_columns(table, [key, *known])
        if len(found) != 1:
            raise MedcapError(
                f"{table.path} has no column of {task}: its columns are {listing(table.header, 20)}. "
                f"Check task=, or call the column '{'CUIs' if task == 'concepts' else 'Caption'}'."
            )
    if table.width <= found[0]:
        raise MedcapError(
            f"{table.path} has ids but no {task}. Put a comma, semicolon, tab or '|' after each id."
        )
    columns.check_widths(table, found[:1])
    cells = column_text(table, found[0], to_end=columns.runs_to_end(table, found[0]))
    return label_sets(table, cells) if task == "concepts" else [tidy_caption(cell) for cell in cells]
