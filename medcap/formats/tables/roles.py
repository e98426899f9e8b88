"""Which columns of a label table hold its labels, captions, split, patient and other values.

`find_roles` serves a table to train on, and `find_answer_roles` a file to score or merge. Both find the labels and
captions by the same rules, so a model is scored on the labels that it would learn from the same table.
"""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from medcap.errors import MedcapError, listing
from medcap.formats.tables import columns, headers
from medcap.formats.tables.labels import column_text
from medcap.formats.tables.table import Table

log = logging.getLogger(__name__)
_VERDICT = re.compile("presen(t|ce)|value|positive|status", re.IGNORECASE)
Columns = str | int | Iterable[str | int] | None
"""Columns as a user gives them, by name or number. `None` asks for the usual ones, and `"none"` for no column."""


class ColumnOptions(NamedTuple):
    """The columns that a user named for each of the `Roles`. Value columns are never found unasked."""

    labels: Columns = None
    captions: Columns = None
    split: Columns = None
    group: Columns = None
    values: Columns = None


@dataclass
class Roles:
    """The indices of a table's columns, by what they hold.

    Attributes:
        labels: Columns whose cells list labels.
        flags: Columns of 0 and 1, each named for one finding.
        captions: Columns whose texts are joined into the caption.
        split: The column of train, val and test, if there is one.
        group: The column of patients or articles, if there is one.
        values: Value columns by name. Their cells are handed on as text, for the caller to interpret.
        unused_flags: Columns of 0 and 1 that are not read, because another column lists the labels.
    """

    labels: list[int] = field(default_factory=list)
    flags: list[int] = field(default_factory=list)
    captions: list[int] = field(default_factory=list)
    split: list[int] = field(default_factory=list)
    group: list[int] = field(default_factory=list)
    values: dict[str, int] = field(default_factory=dict)
    unused_flags: list[int] = field(default_factory=list)

    def all(self) -> list[int]:
        """Every column that is read."""
        return [*self.labels, *self.flags, *self.captions, *self.split, *self.group, *self.values.values()]


def given_names(given: Columns) -> list[str]:
    """The names or numbers in an option, as a list of text. `None` and `"none"` give an empty one."""
    items = [] if given is None else [given] if isinstance(given, str | int | float) else given
    return [str(item) for item in items if str(item).lower() != "none"]


def find_roles(table: Table, key: int, options: ColumnOptions) -> Roles:
    """Find the columns of a table to train on.

    Args:
        table: The table.
        key: The index of its column of ids.
        options: The columns that the user named. The others are found by their usual names or their content.

    Returns:
        The roles, with at least one column of labels, captions or values.
    """

    def named(names: Columns) -> list[int]:
        return list(dict.fromkeys(columns.named(table, name) for name in given_names(names)))

    roles = Roles(
        named(options.labels), [], named(options.captions), named(options.split), named(options.group)
    )
    if len(roles.split) > 1 or len(roles.group) > 1:
        raise MedcapError("data.split_column and data.group_column each take one column, not a list.")
    roles.values = _value_columns(table, options.values, [key, *roles.labels])
    if options.split is None:
        roles.split = columns.split_columns(table, [key, *roles.all()])
    if options.group is None:
        patients = columns.usual(table, headers.PATIENT_NAMES, roles.all())
        roles.group = (patients or columns.usual(table, headers.STUDY_NAMES, [key, *roles.all()]))[:1]
    _find_answers(table, [key], roles, labels=options.labels is None, captions=options.captions is None)
    if verdicts := [index for index in roles.unused_flags if _VERDICT.fullmatch(table.name(index))]:
        raise MedcapError(
            f"{table.path}: '{table.name(verdicts[0])}' seems to say whether each row's label applies. Keep "
            "only the rows where it does, with an empty label for a normal study, and remove that column."
        )
    if not (roles.labels or roles.flags or roles.captions or roles.values):
        raise MedcapError(
            f"{table.path}: cannot tell which column holds the labels or captions, among "
            f"{listing(map(table.name, range(table.width)), 20)}. "
            "Name it with data.label_columns=NAME or data.caption_columns=NAME, or give its number."
        )
    columns.check_widths(table, roles.labels + roles.captions)
    return roles


def find_answer_roles(table: Table, role: Literal["labels", "captions"], *, predicted: bool = False) -> Roles:
    """Find the one kind of answer that is wanted from a file of truth or predictions.

    Args:
        table: The table, without its value columns.
        role: What to find.
        predicted: Whether the file holds predictions. A column with a name such as `prediction` is then preferred.
            In a file of truth it is read only if there is no other.

    Returns:
        The columns of that role alone, or no column if the table has none.
    """
    labels = role == "labels"
    keys = columns.id_columns(table)
    other_names = headers.CAPTION_NAMES if labels else headers.LABEL_NAMES
    other_names = [*other_names, *headers.SPLIT_NAMES, *headers.PATIENT_NAMES]
    taken = [*keys, *(index for index, key in enumerate(table.keys) if key in other_names)]
    found = columns.usual(table, headers.PREDICTION_NAMES, keys)
    if found and not predicted and columns.other_columns(table, [*taken, *found]):
        taken, found = [*taken, *found], []
    if len(found) > 1:
        names = listing(map(table.name, found))
        raise MedcapError(f"{table.path} has several columns of predictions: {names}. Keep one.")
    if table.header is None:  # The answers follow the ids, even if all of them are empty.
        columns.check_headerless(table, keys[0] + 1)
        found = [keys[0] + 1] if keys[0] + 1 < table.width else []
    roles = Roles(labels=found) if labels else Roles(captions=found)
    if table.header and not found:
        _find_answers(table, taken, roles, labels=labels, captions=not labels)
    if roles.all():
        columns.check_widths(table, roles.labels + roles.captions)
    return roles


def roles_like(table: Table, first: Table, roles: Roles, *, is_test: bool) -> Roles:
    """Find the columns of a data set's first file in a further file.

    Args:
        table: The further file.
        first: The first file.
        roles: The roles in the first file.
        is_test: Whether `table` is the test split, which may lack its labels, its captions or a value column.

    Returns:
        The roles in `table`.
    """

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
    matched = Roles(
        labels[:count], labels[count:], same(roles.captions), [], same(roles.group, optional=True)
    )
    matched.values = {name: at for name, index in roles.values.items() for at in same([index])}
    columns.check_widths(table, matched.labels + matched.captions)
    return matched


def _value_columns(table: Table, given: Columns, taken: Collection[int]) -> dict[str, int]:
    """Each column under its name as typed, so that the name holds for tables that spell it otherwise."""
    found: dict[str, int] = {}
    for typed in given_names(given):
        index = columns.named(table, typed)
        name = table.name(index) if typed.isdecimal() else typed.strip()
        if index in (*taken, *found.values()):
            raise MedcapError(
                f"{table.path}: '{table.name(index)}' is given twice as a column to predict, or also holds the "
                "ids or the labels. Name each column once."
            )
        if headers.name_key(name) in ("id", "cuis") or name in found:
            raise MedcapError(f"A column to predict cannot be called '{name}' in the predictions. Rename it.")
        found[name] = index
    return found


def _find_answers(table: Table, taken: Sequence[int], roles: Roles, *, labels: bool, captions: bool) -> None:
    """Add the columns of labels, of captions or of both to `roles`. `taken` starts with the column of ids."""
    if labels:
        roles.labels = columns.label_columns(table, [*taken, *roles.all()])
    if captions:
        roles.captions = columns.usual(table, headers.CAPTION_NAMES, [*taken, *roles.all()])[:1]
    for index in columns.usual(table, headers.EITHER_NAMES, [*taken, *roles.all()]):
        _place_by_content(table, index, roles, labels, captions)
    if labels:
        _add_flags(table, taken, roles)
    elif len(roles.labels) > 1 or (
        table.header and roles.labels and roles.labels != columns.label_columns(table, ())
    ):
        roles.flags = [index for index in roles.labels if columns.is_flags(table, index, empty=True)]
    roles.labels = [index for index in roles.labels if index not in roles.flags]
    if not (roles.labels or roles.flags or roles.captions or roles.values):
        _place_last_column(table, taken, roles, labels, captions)


def _place_by_content(table: Table, index: int, roles: Roles, labels: bool, captions: bool) -> None:
    """Take a column whose name does not say what it holds for captions if it is prose, and else for labels."""
    prose = columns.is_prose(column_text(table, index, to_end=columns.runs_to_end(table, index)))
    if captions and not roles.captions and (prose or not (labels or roles.labels)):
        roles.captions = [index]
    elif labels and not roles.labels and (not prose or not (captions or roles.captions)):
        roles.labels = [index]


def _add_flags(table: Table, taken: Sequence[int], roles: Roles) -> None:
    """Take the 0/1 columns for the findings, unless another column lists the labels."""
    if not (flags := columns.flag_columns(table, [*taken, *roles.all()])):
        return
    if all(columns.is_flags(table, index) for index in roles.labels):
        roles.flags = sorted(roles.labels + flags)
    elif table.keys[roles.labels[0]] in headers.EITHER_NAMES and columns.is_prose(
        table.column(roles.labels[0])
    ):
        roles.labels, roles.flags = [], flags  # A report's `findings` section lists no labels.
    else:
        roles.unused_flags = flags


def _place_last_column(
    table: Table, taken: Sequence[int], roles: Roles, labels: bool, captions: bool
) -> None:
    """When no column has a usual name, take the only remaining one for the labels or captions."""
    others = remaining = columns.other_columns(table, [*taken, *roles.all()])
    if table.header is None and others:
        others = [taken[0] + 1] if taken[0] + 1 not in roles.all() else others[:1]
        if not roles.all() or others[0] > max(roles.all()):
            columns.check_headerless(table, others[0])
        elif len(remaining) > 1:
            others = []
    if len(others) == 1:
        _place_by_content(table, others[0], roles, labels, captions)
