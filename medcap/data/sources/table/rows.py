"""What a table to train on says of each row: its labels and captions, split, patient and attributes."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from medcap.data.sources.table.export import Export, field_keyword
from medcap.data.sources.table.lookup import Match
from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, split_name
from medcap.formats.ids import whole_id
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.content import (
    LabelRules,
    LabelSets,
    are_blank,
    read_captions,
    read_labels,
    read_values,
    unfilled_rows,
    unknown_flags,
)
from medcap.formats.tables.labels import captions_in, column_text
from medcap.formats.tables.roles import ColumnOptions, Roles, find_roles
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
Labels = Sequence[tuple[str, ...] | None]
"""Each row's labels, or `None` for a row that is unlabelled."""
Unknown = Sequence[frozenset[str]]
"""Each row's labels that are neither present nor absent."""
_AGE = re.compile(r"(\d{3})([DWMY])")
_IN_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}


class Content(NamedTuple):
    """A table's labels and captions.

    Attributes:
        roles: The columns that they were read from.
        concepts: Each row's labels, or `None` if the table has no column of them.
        captions: Each row's reference captions.
    """

    roles: Roles
    concepts: LabelSets | None
    captions: list[tuple[str, ...]]


def read_columns(table: Table, roles: Roles, rules: LabelRules) -> Content:
    """Read the labels and captions in columns that are already found."""
    concepts = read_labels(table, roles, rules) if roles.labels or roles.flags else None
    return Content(roles, concepts, list(map(captions_in, read_captions(table, roles))))


def read_content(table: Table, key: int, options: ColumnOptions, rules: LabelRules) -> Content:
    """Find the columns, and read each row's labels and captions.

    A run needs only labels or only captions. So if one kind is faulty and the user did not name its columns, it is
    dropped with a warning. Labels beside value columns are never dropped, since the same model would learn them.

    Args:
        table: The table.
        key: The index of its column of ids.
        options: The columns that the user named.
        rules: How to read cells as labels.

    Returns:
        The labels and captions, and their columns.
    """
    try:
        return read_columns(table, find_roles(table, key, options), rules)
    except MedcapError as error:
        for lost, given, other, fewer in (
            ("labels", options.labels, options.captions, options._replace(labels="none")),
            ("captions", options.captions, options.labels, options._replace(captions="none")),
        ):
            with suppress(MedcapError):
                roles = find_roles(table, key, fewer)
                is_optional = given is None and not (lost == "labels" and roles.values)
                if is_optional and (other is not None or _is_recognised(table, roles)):
                    found = read_columns(table, roles, rules)
                    log.warning("The table's %s cannot be read, so it gives none. %s", lost, error)
                    return found
        raise


def read_splits(table: Table, roles: Roles, *, strict: bool = True) -> Sequence[str | None]:
    """Read the column of splits.

    Args:
        table: The table.
        roles: Its columns.
        strict: Whether to refuse a cell that names no split, such as `external`. Otherwise the whole column is
            ignored.

    Returns:
        Each row's split, or `None` for every row.
    """
    cells = table.column(roles.split[0]) if roles.split else []
    names = {cell: split_name(cell) for cell in dict.fromkeys(cells)}
    odd = [cell for cell, name in names.items() if name is None]
    if odd and strict:
        lines = listing(row.line for row, other in zip(table.rows, cells, strict=True) if other == odd[0])
        raise MedcapError(
            f"{table.path}, line {lines}: '{table.name(roles.split[0])}' holds '{odd[0][:40]}'. "
            "Write train, val or test there, or let medcap draw a split with data.split_column=none."
        )
    return [names[cell] for cell in cells] if cells and not odd else [None] * len(table.rows)


def read_groups(table: Table, roles: Roles) -> list[str]:
    """Each row's patient or article, or "" where it has none."""
    return _names_in(table, roles.group)


def read_aliases(table: Table, roles: Roles, key: int) -> list[tuple[str, ...]]:
    """Each row's further names for its patient, such as an MRN beside an id that changes with every visit."""
    names = [name for name in headers.PATIENT_NAMES if re.match("patient.|mrn|medical|nhs|hospital", name)]
    cells = [_names_in(table, [index]) for index in columns.usual(table, names, [key, *roles.all()])]
    return [tuple(filter(None, row)) for row in zip(*cells, strict=True)] or [()] * len(table.rows)


def read_studies(table: Table, roles: Roles, key: int) -> list[str]:
    """Read what identifies each row's study.

    Args:
        table: The table.
        roles: Its columns.
        key: The index of its column of ids.

    Returns:
        Each row's accession number or UID, or "". A column such as `study` or `case` is not used, since its numbers
        may start again for each patient.
    """
    names = [name for name in headers.STUDY_NAMES if name.startswith("accession") or name.endswith("uid")]
    names.remove("uid")
    return _names_in(table, columns.usual(table, names, [key, *roles.all()]))


def without_unfilled(table: Table, content: Content, splits: Sequence[str | None]) -> Labels:
    """Mark rows as unlabelled, and not normal, if the whole table or its whole test split has blank labels.

    Args:
        table: The table.
        content: What was read from it.
        splits: Each row's split.

    Returns:
        Each row's labels.
    """
    roles, tests = content.roles, [place for place, split in enumerate(splits) if split == "test"]
    if content.concepts is None:
        return [None] * len(splits)
    if len(tests) < len(splits) and are_blank(table, roles, range(len(splits))):
        log.warning("%s: the label column is empty in every row, so there are no labels.", table.path)
        return [None] * len(splits)
    if tests and are_blank(table, roles, tests):
        log.info("%s: no test row has a label, so the test split is unlabelled, not normal.", table.path)
        return [None if s == "test" else found for s, found in zip(splits, content.concepts, strict=True)]
    return content.concepts


def with_unknown(
    table: Table, content: Content, labels: Labels, *, uncertain: bool, blank: str | None
) -> tuple[Labels, Unknown]:
    """Find each row's unknown labels.

    Args:
        table: The table.
        content: What was read from it.
        labels: Each row's labels.
        uncertain: Whether -1 means not known.
        blank: The option `data.blank`.

    Returns:
        The labels, with `None` for a row in which every label is unknown, and the unknown labels.
    """
    roles = content.roles
    unknown, findings = unknown_flags(table, roles, uncertain=uncertain, blank=blank)
    listed = frozenset(chain.from_iterable(filter(None, labels))) - findings if roles.labels else frozenset()
    if any(lacking := unfilled_rows(table, roles, blank)):
        widened = {names: names | listed for names in set(unknown)}
        unknown = [widened[names] if lacks else names for names, lacks in zip(unknown, lacking, strict=True)]
    count, pairs = len(findings | listed), zip(labels, unknown, strict=True)
    kept = [None if not found and 0 < len(names) == count else found for found, names in pairs]
    if lost := kept.count(None) - labels.count(None):
        log.info(
            "%s: the labels of %d row(s) are not known, so training and scores leave them out.",
            table.path,
            lost,
        )
    return kept, unknown


def with_absent_columns(table: Table, content: Content, unknown: Unknown, findings: Sequence[str]) -> Unknown:
    """In a table of 0/1 columns, mark a model's labels that have no column as unknown.

    Args:
        table: The table.
        content: What was read from it.
        unknown: Each row's unknown labels.
        findings: The model's labels.

    Returns:
        Each row's unknown labels, with those added.
    """
    if content.roles.labels or not content.roles.flags:
        return unknown
    names = set(map(value_key, table.header or map(table.name, content.roles.flags)))
    if not (absent := [name for name in findings if value_key(name) not in names]):
        return unknown
    log.warning("%s has no column for %s, so the scores leave that out.", table.path, listing(absent))
    widened = {labels: labels.union(absent) for labels in set(unknown)}
    return [widened[labels] for labels in unknown]


def find_attributes(table: Table, names: Iterable[str]) -> dict[str, int | str]:
    """Find the attributes that `by=` asks for.

    Args:
        table: The table.
        names: Their names. `sex` also finds the column `Patient Sex`, and then the DICOM field `PatientSex`.

    Returns:
        Each name's column index or DICOM keyword.
    """
    return {name: _find_attribute(table, name) for name in names}


def read_attribute(
    table: Table, name: str, place: int | str, targets: Sequence[Match], export: Export
) -> list[str]:
    """Read one attribute.

    Args:
        table: The table.
        name: The attribute, for messages.
        place: Its column index or DICOM keyword.
        targets: Each row's images.
        export: Their headers.

    Returns:
        Each row's value, or "" where it has none. A DICOM age, such as `045Y`, becomes whole years.
    """
    if isinstance(place, int):
        return read_values(table, place, quiet=True)
    cells = ["/".join(sorted(set(map(_years, export.values(place, target.images))))) for target in targets]
    if not any(cells):
        raise MedcapError(
            f"{table.path} has no column '{name}', and no image has the DICOM field {place}. "
            "Add the column, or leave it out of by=."
        )
    return cells


def _is_recognised(table: Table, roles: Roles) -> bool:
    """Whether columns have their role by their name or content, and not just because no other was left."""
    if roles.flags or roles.values:
        return True
    if roles.captions:
        usual = columns.usual(table, headers.CAPTION_NAMES)
        return roles.captions[0] in usual or columns.is_prose(table.column(roles.captions[0]))
    return roles.labels == columns.label_columns(table, ())


def _names_in(table: Table, found: Sequence[int]) -> list[str]:
    if not found:
        return [""] * len(table.rows)
    return ["" if cell.lower() in MISSING else whole_id(cell) for cell in column_text(table, found[0])]


def _find_attribute(table: Table, name: str) -> int | str:
    try:
        return columns.named(table, name)
    except MedcapError:
        with suppress(MedcapError):
            return columns.named(table, f"patient {name}")
        for keyword in (f"patient {name}", name):
            with suppress(MedcapError):
                return field_keyword(keyword)
        raise


def _years(value: str) -> str:
    return str(int(age[1]) // _IN_A_YEAR[age[2]]) if (age := _AGE.fullmatch(value)) else value
