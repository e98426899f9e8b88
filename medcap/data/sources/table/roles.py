"""Which columns of a label table hold its labels, choices, captions, split and patient."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from medcap.errors import MedcapError, listing
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.labels import column_text

log = logging.getLogger(__name__)
Columns = str | int | Iterable[str | int] | None
"""Columns as a user gives them. None asks for the usual ones, and `none` for no column."""


class Asked(NamedTuple):
    """The columns that the options name."""

    labels: Columns
    captions: Columns
    split: Columns
    group: Columns
    choices: Columns = None


@dataclass
class Roles:
    """Column indices. A split and a group have one column at most."""

    labels: list[int] = field(default_factory=list)
    flags: list[int] = field(default_factory=list)
    captions: list[int] = field(default_factory=list)
    split: list[int] = field(default_factory=list)
    group: list[int] = field(default_factory=list)
    choices: dict[str, int] = field(default_factory=dict)

    def all(self) -> list[int]:
        return [*self.labels, *self.flags, *self.captions, *self.split, *self.group, *self.choices.values()]


def given_names(given: Columns) -> list[str]:
    items = [] if given is None else [given] if isinstance(given, str | int | float) else given
    return [str(item) for item in items if str(item).lower() != "none"]


def find_roles(
    table: Table,
    key: int,
    labels: Columns,
    captions: Columns,
    split: Columns,
    group: Columns,
    choices: Columns = None,
) -> Roles:
    """The named columns, and the others by their usual names or their content. `key` holds the ids."""

    def given(names: Columns) -> list[int]:
        return list(dict.fromkeys(columns.named(table, name) for name in given_names(names)))

    roles = Roles(given(labels), [], given(captions), given(split), given(group))
    if len(roles.split) > 1 or len(roles.group) > 1:
        raise MedcapError("data.split_column and data.group_column each take one column, not a list.")
    roles.choices = _choice_columns(table, choices, [key, *roles.labels])
    find_labels, find_captions = labels is None, captions is None
    if split is None:
        roles.split = columns.split_columns(table, [key, *roles.all()])
    if group is None:
        patients = columns.usual(table, headers.PATIENT_NAMES, roles.all())
        roles.group = (patients or columns.usual(table, headers.STUDY_NAMES, [key, *roles.all()]))[:1]
    if find_labels:
        roles.labels = columns.label_columns(table, [key, *roles.all()])
    if find_captions:
        roles.captions = columns.usual(table, headers.CAPTION_NAMES, [key, *roles.all()])[:1]
    for index in columns.usual(table, headers.EITHER_NAMES, [key, *roles.all()]):
        _place_by_content(table, index, roles, find_labels, find_captions)
    if find_labels:
        _add_flags(table, key, roles)
    elif len(roles.labels) > 1 or (table.header and roles.labels != columns.label_columns(table, ())):
        roles.flags = [index for index in roles.labels if columns.is_flags(table, index, empty=True)]
    roles.labels = [index for index in roles.labels if index not in roles.flags]
    if not (roles.labels or roles.flags or roles.captions or roles.choices):
        _place_last_column(table, key, roles, find_labels, find_captions)
    columns.check_widths(table, roles.labels + roles.captions)
    return roles


def roles_like(table: Table, first: Table, roles: Roles, *, is_test: bool) -> Roles:
    """The first file's roles in a further file. A test file may lack its labels, its captions or a choice."""

    def same(indices: list[int], *, optional: bool = is_test) -> list[int]:
        found = [columns.namesake(table, first, index) for index in indices]
        lacking = listing(f"'{first.name(i)}'" for i, at in zip(indices, found, strict=True) if at is None)
        if lacking and not (optional and set(found) == {None}):
            raise MedcapError(
                f"{table.path} lacks {lacking}, which {first.path} has. Give all the files the same columns."
            )
        if lacking:
            log.warning("%s lacks %s, so its rows have none.", table.path, lacking)
        return [index for index in found if index is not None]

    labels, count = same(roles.labels + roles.flags), len(roles.labels)
    own = Roles(labels[:count], labels[count:], same(roles.captions), [], same(roles.group, optional=True))
    own.choices = {name: at for name, index in roles.choices.items() for at in same([index])}
    columns.check_widths(table, own.labels + own.captions)
    return own


def stands_alone(table: Table, roles: Roles, *, named: bool) -> bool:
    """Whether the remaining columns have their role in their own right, and not for want of any other."""
    if named or roles.flags or roles.choices:
        return True
    if roles.captions:
        usual = columns.usual(table, headers.CAPTION_NAMES)
        return roles.captions[0] in usual or columns.is_prose(table.column(roles.captions[0]))
    return roles.labels == columns.label_columns(table, ())


def _choice_columns(table: Table, given: Columns, taken: list[int]) -> dict[str, int]:
    """Each goes by its name as typed, which then holds for tables that spell their header otherwise."""
    found: dict[str, int] = {}
    for typed in given_names(given):
        index = columns.named(table, typed)
        name = table.name(index) if typed.isdecimal() else typed.strip()
        if index in (*taken, *found.values()):
            raise MedcapError(
                f"{table.path}: '{table.name(index)}' is in data.choice_columns twice, or also holds the ids "
                "or the labels. Name each column once."
            )
        if headers.name_key(name) in ("id", "cuis") or name in found:
            raise MedcapError(f"A choice column cannot be called '{name}' in the predictions. Rename it.")
        found[name] = index
    return found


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
