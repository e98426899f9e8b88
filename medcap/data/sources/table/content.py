"""What a label table says of each row: its labels, captions, split and patient."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from medcap.data.sources.table.roles import Asked, Columns, Roles, find_roles, given_names, stands_alone
from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, split_name
from medcap.formats.ids import whole_id
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.labels import caption_cells, captions_in, column_text, flag_sets, label_sets
from medcap.formats.tables.measurements import refuse_measurements

log = logging.getLogger(__name__)


class Content(NamedTuple):
    """Each list has an item for each row."""

    roles: Roles
    concepts: list[tuple[str, ...]] | None
    captions: list[tuple[str, ...]]


def header_names(*given: Columns) -> list[str]:
    """The names among columns that a user gave, which help to find the header."""
    return [name for name in chain.from_iterable(map(given_names, given)) if not name.isdecimal()]


def read_columns(
    table: Table, roles: Roles, separator: str | None, uncertain: bool | None, tables: Sequence[Table]
) -> Content:
    concepts = read_concepts(table, roles, separator, uncertain, tables)
    return Content(roles, concepts, read_captions(table, roles))


def read_content(
    table: Table,
    key: int,
    choices: Sequence[Columns],
    separator: str | None,
    uncertain: bool | None,
    tables: Sequence[Table] = (),
) -> Content:
    """Find the columns, and read each row's labels and captions. `choices` has the fields of `Asked`.

    A task needs only labels or captions. So if faulty columns of the other were not asked for, they are dropped.
    Labels beside choice columns are not, since the same model would have learnt them.
    """
    asked = Asked(*choices)
    try:
        return read_columns(table, find_roles(table, key, *asked), separator, uncertain, tables)
    except MedcapError as error:
        for lost, own, other, fewer in (
            ("labels", asked.labels, asked.captions, asked._replace(labels="none")),
            ("captions", asked.captions, asked.labels, asked._replace(captions="none")),
        ):
            with suppress(MedcapError):
                roles = find_roles(table, key, *fewer)
                if (
                    own is None
                    and not (lost == "labels" and roles.choices)
                    and stands_alone(table, roles, named=other is not None)
                ):
                    found = read_columns(table, roles, separator, uncertain, tables)
                    log.warning("The table's %s cannot be read, so it gives none. %s", lost, error)
                    return found
        if asked.labels is None and given_names(asked.choices) and _has_choices_alone(table, key, asked):
            raise MedcapError(
                f"{error}\nTo learn the choice columns alone, add data.label_columns=none."
            ) from error
        raise


def _has_choices_alone(table: Table, key: int, asked: Asked) -> bool:
    with suppress(MedcapError):
        return bool(find_roles(table, key, *asked._replace(labels="none")).choices)
    return False


def describe(table: Table, roles: Roles, key: int) -> str:
    parts = {
        "labels": roles.labels,
        "0/1 findings": roles.flags,
        "choices": list(roles.choices.values()),
        "captions": roles.captions,
        "split": roles.split,
        "group": roles.group,
        "not used": columns.other_columns(table, [key, *roles.all()]) if table.header else [],
    }
    return "; ".join(
        f"{part}: {listing(map(table.name, found), 20)}" for part, found in parts.items() if found
    )


def read_splits(table: Table, roles: Roles, *, strict: bool = True) -> Sequence[str | None]:
    """Without `strict`, a column that holds anything but the names of splits, such as `external`, gives none."""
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
    return _names_in(table, roles.group)


def read_studies(table: Table, roles: Roles, key: int) -> list[str]:
    """Each row's accession number or UID. A column such as `study` or `case` may count within each patient."""
    names = [name for name in headers.STUDY_NAMES if name.startswith("accession") or name.endswith("uid")]
    names.remove("uid")
    return _names_in(table, columns.usual(table, names, [key, *roles.all()]))


def read_aliases(table: Table, roles: Roles, key: int) -> list[tuple[str, ...]]:
    """Each row's further names for its patient, such as an MRN beside an id that changes with every visit."""
    names = [name for name in headers.PATIENT_NAMES if re.match("patient.|mrn|medical|nhs|hospital", name)]
    cells = [_names_in(table, [index]) for index in columns.usual(table, names, [key, *roles.all()])]
    return [tuple(filter(None, row)) for row in zip(*cells, strict=True)] or [()] * len(table.rows)


def _names_in(table: Table, found: Sequence[int]) -> list[str]:
    if not found:
        return [""] * len(table.rows)
    return ["" if cell.lower() in MISSING else whole_id(cell) for cell in column_text(table, found[0])]


def blank_rows(table: Table, roles: Roles, places: Sequence[int]) -> bool:
    """Whether these rows have nothing at all in their label columns, not even a 0 or `No Finding`."""
    texts = (cell_text(table, roles, index) for index in roles.labels + roles.flags)
    return all(cells[place].lower() in MISSING for cells in texts for place in places)


def read_concepts(
    table: Table, roles: Roles, separator: str | None, uncertain: bool | None, tables: Sequence[Table] = ()
) -> list[tuple[str, ...]] | None:
    """Each row's labels. `tables` are all the files of the data set, which share one separator."""
    found = [
        label_sets(table, cell_text(table, roles, index), separator, beside=_elsewhere(table, index, tables))
        for index in roles.labels
    ]
    for index, sets in zip(roles.labels, found, strict=True):
        if all(len(own) < 2 for own in sets):
            refuse_measurements(table, index, [label for own in sets for label in own])
    if len(found) > 1:
        _refuse_pooling(table, roles.labels, found)
    if roles.flags:
        found.append(flag_sets(table, roles.flags, uncertain=uncertain))
    if len(found) > 1:
        return [tuple(dict.fromkeys(sum(parts, ()))) for parts in zip(*found, strict=True)]
    return found[0] if found else None


def read_captions(table: Table, roles: Roles) -> list[tuple[str, ...]]:
    texts = [caption_cells(table, cell_text(table, roles, index)) for index in roles.captions]
    if len(texts) == 1:
        return list(map(captions_in, texts[0]))
    if not texts:
        return [()] * len(table.rows)
    return [captions_in(" ".join(filter(None, parts))) for parts in zip(*texts, strict=True)]


def cell_text(table: Table, roles: Roles, index: int) -> list[str]:
    return column_text(table, index, to_end=index >= max(roles.all()) and columns.runs_to_end(table, index))


def _elsewhere(table: Table, index: int, tables: Sequence[Table]) -> list[str]:
    """The same column's cells in the other files."""
    places = ((other, columns.namesake(other, table, index)) for other in tables if other is not table)
    return [cell for other, place in places if place is not None for cell in other.column(place)]


def _refuse_pooling(table: Table, indices: list[int], found: list[list[tuple[str, ...]]]) -> None:
    """Columns such as `label 1` and `label 2` are meant to share names. Others are separate questions."""
    if set(indices) <= set(columns.label_columns(table, ())):
        return
    uses = Counter(label.upper() for sets in found for label in set(chain.from_iterable(sets)))
    if shared := sorted(label for label, count in uses.items() if count > 1):
        names = [table.name(index) for index in indices]
        raise MedcapError(
            f"{table.path}: {listing(names)} share the values {listing(shared, 5)}, so each would be one label "
            "whichever column holds it. If the columns are separate questions, give them as data.choice_columns. "
            "If they are one list, call them label 1, label 2 and so on."
        )
