"""What a label table says of each row: its labels, captions, split and patient."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, split_name
from medcap.formats.ids import whole_id
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.labels import caption_cells, captions_in, column_text, flag_sets, label_sets

log = logging.getLogger(__name__)
Choice = str | int | Iterable[str | int] | None
"""Columns as a user gives them. None asks for the usual ones, and `none` for no column."""


@dataclass
class Roles:
    """Column indices. A split and a group have one column at most."""

    labels: list[int]
    flags: list[int]
    captions: list[int]
    split: list[int]
    group: list[int]

    def all(self) -> list[int]:
        return [*self.labels, *self.flags, *self.captions, *self.split, *self.group]


def given_names(choice: Choice) -> list[str]:
    items = [] if choice is None else [choice] if isinstance(choice, str | int | float) else choice
    return [str(item) for item in items if str(item).lower() != "none"]


def find_roles(
    table: Table, key: int, labels: Choice, captions: Choice, split: Choice, group: Choice
) -> Roles:
    def given(choice: Choice) -> list[int]:
        return list(dict.fromkeys(columns.named(table, name) for name in given_names(choice)))

    roles = Roles(given(labels), [], given(captions), given(split), given(group))
    if len(roles.split) > 1 or len(roles.group) > 1:
        raise MedcapError("data.split_column and data.group_column each take one column, not a list.")
    if split is None:
        roles.split = columns.split_columns(table, [key, *roles.all()])
    if group is None:
        patients = columns.usual(table, headers.PATIENT_NAMES, roles.all())
        roles.group = (patients or columns.usual(table, headers.STUDY_NAMES, [key, *roles.all()]))[:1]
    if labels is None:
        roles.labels = columns.label_columns(table, [key, *roles.all()])
    if captions is None:
        roles.captions = columns.usual(table, headers.CAPTION_NAMES, [key, *roles.all()])[:1]
    for index in columns.usual(table, headers.EITHER_NAMES, [key, *roles.all()]):
        _place_by_content(table, index, roles, labels is None, captions is None)
    if labels is None:
        _add_flags(table, key, roles)
    elif len(roles.labels) > 1 or (table.header and roles.labels != columns.label_columns(table, ())):
        roles.flags = [index for index in roles.labels if columns.is_flags(table, index, empty=True)]
    roles.labels = [index for index in roles.labels if index not in roles.flags]
    if not (roles.labels or roles.flags or roles.captions):
        _place_last_column(table, key, roles, labels is None, captions is None)
    columns.check_widths(table, roles.labels + roles.captions)
    return roles


class Content(NamedTuple):
    roles: Roles
    concepts: list[tuple[str, ...]] | None
    captions: list[tuple[str, ...]]


def read_content(
    table: Table, key: int, choices: Sequence[Choice], separator: str | None, uncertain: bool | None
) -> Content:
    """Each row's labels and captions. `choices` are the label, caption, split and group columns.

    A task needs only one of the two. So if faulty columns of the other were not asked for, they are dropped.
    """

    def read(roles: Roles) -> Content:
        return Content(roles, read_concepts(table, roles, separator, uncertain), read_captions(table, roles))

    try:
        return read(find_roles(table, key, *choices))
    except MedcapError as error:
        for place, lost in enumerate(("labels", "captions")):
            with suppress(MedcapError):
                fewer = [*choices[:place], "none", *choices[place + 1 :]]
                roles = find_roles(table, key, *fewer)
                if choices[place] is None and _stands_alone(
                    table, roles, named=choices[1 - place] is not None
                ):
                    found = read(roles)
                    log.warning("The table's %s cannot be read, so it gives none. %s", lost, error)
                    return found
        raise


def _stands_alone(table: Table, roles: Roles, *, named: bool) -> bool:
    """Whether the remaining columns have their role in their own right, and not for want of any other."""
    if named or roles.flags:
        return True
    if roles.captions:
        usual = columns.usual(table, headers.CAPTION_NAMES)
        return roles.captions[0] in usual or columns.is_prose(table.column(roles.captions[0]))
    return roles.labels == columns.label_columns(table, ())


def describe(table: Table, roles: Roles, key: int) -> str:
    parts = {
        "labels": roles.labels,
        "0/1 findings": roles.flags,
        "captions": roles.captions,
        "split": roles.split,
        "group": roles.group,
        "not used": columns.other_columns(table, [key, *roles.all()]) if table.header else [],
    }
    return "; ".join(
        f"{part}: {listing(map(table.name, found), 20)}" for part, found in parts.items() if found
    )


def read_concepts(
    table: Table, roles: Roles, separator: str | None, uncertain: bool | None
) -> list[tuple[str, ...]] | None:
    found = [label_sets(table, _text(table, roles, index), separator) for index in roles.labels]
    if len(found) > 1:
        _warn_of_pooling(table, roles.labels, found)
    if roles.flags:
        found.append(flag_sets(table, roles.flags, uncertain=uncertain))
    if not found:
        return None
    if len(found) > 1:
        found = [[tuple(dict.fromkeys(sum(parts, ()))) for parts in zip(*found, strict=True)]]
    return _one_spelling(table, found[0])


def read_captions(table: Table, roles: Roles) -> list[tuple[str, ...]]:
    texts = [caption_cells(table, _text(table, roles, index)) for index in roles.captions]
    if len(texts) == 1:
        return list(map(captions_in, texts[0]))
    if not texts:
        return [()] * len(table.rows)
    return [captions_in(" ".join(filter(None, parts))) for parts in zip(*texts, strict=True)]


def read_splits(table: Table, roles: Roles) -> Sequence[str | None]:
    if not roles.split:
        return [None] * len(table.rows)
    cells = table.column(roles.split[0])
    names = {cell: split_name(cell) for cell in dict.fromkeys(cells)}
    for cell, name in names.items():
        if name is None:
            lines = listing(row.line for row, other in zip(table.rows, cells, strict=True) if other == cell)
            raise MedcapError(
                f"{table.path}, line {lines}: '{table.name(roles.split[0])}' holds '{cell[:40]}'. "
                "Write train, val or test there, or let medcap draw a split with data.split_column=none."
            )
    return [names[cell] for cell in cells]


def read_groups(table: Table, roles: Roles) -> list[str]:
    if not roles.group:
        return [""] * len(table.rows)
    cells = column_text(table, roles.group[0])
    return ["" if cell.lower() in MISSING else whole_id(cell) for cell in cells]


def blank_rows(table: Table, roles: Roles, places: Sequence[int]) -> bool:
    """Whether these rows have nothing at all in their label columns, not even a 0 or `No Finding`."""
    texts = (_text(table, roles, index) for index in roles.labels + roles.flags)
    return all(cells[place].lower() in MISSING for cells in texts for place in places)


def _text(table: Table, roles: Roles, index: int) -> list[str]:
    return column_text(table, index, to_end=index >= max(roles.all()) and columns.runs_to_end(table, index))


def _place_by_content(table: Table, index: int, roles: Roles, labels: bool, captions: bool) -> None:
    prose = columns.is_prose(column_text(table, index, to_end=columns.runs_to_end(table, index)))
    if captions and not roles.captions and (prose or not (labels or roles.labels)):
        roles.captions = [index]
    elif labels and not roles.labels and (not prose or not (captions or roles.captions)):
        roles.labels = [index]


def _add_flags(table: Table, key: int, roles: Roles) -> None:
    flags = columns.flag_columns(table, [key, *roles.all()])
    if not roles.labels or (flags and all(columns.is_flags(table, index) for index in roles.labels)):
        roles.flags = sorted(roles.labels + flags)
    elif verdicts := [
        i for i in flags if re.fullmatch("presen(t|ce)|value|positive|status", table.name(i).lower())
    ]:
        raise MedcapError(
            f"{table.path}: '{table.name(verdicts[0])}' seems to say whether each row's label applies. Keep "
            "only the rows where it does, with an empty label for a normal study, and remove that column."
        )
    elif flags:
        log.warning(
            "%s: the labels come from '%s', not from the 0/1 columns %s. To choose, set data.label_columns.",
            *(table.path, table.name(roles.labels[0]), listing(map(table.name, flags))),
        )


def _place_last_column(table: Table, key: int, roles: Roles, labels: bool, captions: bool) -> None:
    """When no column has a usual name, take the only remaining one for the labels or captions."""
    others = columns.other_columns(table, [key, *roles.all()])
    if table.header is None and others:
        others = [key + 1] if key + 1 not in roles.all() else others[:1]
        if not roles.all() or others[0] > max(roles.all()):
            columns.check_headerless(table, others[0])
        elif len(columns.other_columns(table, [key, *roles.all()])) > 1:
            others = []
    if len(others) == 1:
        _place_by_content(table, others[0], roles, labels, captions)
    if not (roles.labels or roles.captions):
        raise MedcapError(
            f"{table.path}: cannot tell which column holds the labels or captions, among "
            f"{listing(map(table.name, range(table.width)), 20)}. "
            "Name it with data.label_columns=NAME or data.caption_columns=NAME, or give its number."
        )


def _warn_of_pooling(table: Table, indices: list[int], found: list[list[tuple[str, ...]]]) -> None:
    """Columns such as `label 1` and `label 2` are meant to share names. Others are separate questions."""
    uses = Counter(label.upper() for sets in found for label in set(chain.from_iterable(sets)))
    numbered = set(indices) <= set(columns.label_columns(table, ()))
    shared = [label for label, count in uses.items() if count > 1 and (label.isdecimal() or not numbered)]
    if shared:
        names = [table.name(index) for index in indices]
        log.warning(
            "%s: the values of %s are pooled, so each of %s is one label whichever column holds it. To keep "
            "them apart, write the column's name in each cell, such as '%s %s', or train on one column.",
            *(table.path, listing(names), listing(sorted(shared), 5), names[0], min(shared)),
        )


def _one_spelling(table: Table, sets: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """`Effusion`, `effusion`, `Effusion.` and full-width letters are one label, spelled as most rows have it."""
    labels = set(chain.from_iterable(sets))
    keys = {label: unicodedata.normalize("NFKC", label).upper().rstrip(".。") for label in labels}
    if len(set(keys.values())) == len(keys):
        return sets
    counts = Counter(chain.from_iterable(sets))
    best: dict[str, str] = {}
    spelled = {
        label: best.setdefault(keys[label], label)
        for label in sorted(counts, key=lambda label: (-counts[label], label))
    }
    changes = (f"'{label}' as '{spelled[label]}'" for label in sorted(counts.keys() - best.values()))
    log.info("%s: reading %s.", table.path, listing(changes))
    return [tuple(dict.fromkeys(spelled[label] for label in labels)) for labels in sets]
