"""Every name of each record's patient and study: from the table, the DICOM headers and the path."""

from collections import defaultdict
from collections.abc import Sequence

from medcap.contracts import Identifier
from medcap.data.sources.table.groups import group_in_path, stand_in_names
from medcap.data.sources.table.join import STUDY_FIELDS, Export
from medcap.data.sources.table.records import Entry

MOST_STUDIES = 10
"""An accession number that more studies share is a stand-in."""


def find_identifiers(
    records: Sequence[Sequence[Entry]], export: Export, *, patients: bool
) -> list[tuple[Identifier, ...]]:
    """Each record is given as its rows. Without `patients`, only studies are named."""
    found: list[list[Identifier]] = [[] for _ in records]
    for own, rows in zip(found, records if patients else (), strict=False):
        own += [Identifier("table", row.group) for row in rows if row.group]
        own += [Identifier("path", name)] if (name := group_in_path(rows[0].target.path)) else []
    keywords = [*["PatientID"] * patients, *STUDY_FIELDS] if export.fields else []
    values = {key: [export.values(key, rows[0].target.images) for rows in records] for key in keywords}
    values["the table's"] = [{row.study for row in rows if row.study} for rows in records]
    for key, names in values.items():
        idle = stand_in_names(names)
        if key == "AccessionNumber":
            idle |= _of_many_studies(names, values["StudyInstanceUID"])
        for own, named in zip(found, names, strict=True):
            own += [Identifier("header" if key == "PatientID" else "study", n) for n in sorted(named - idle)]
    for own, aliases in zip(found, _further_names(records, export) if patients else (), strict=False):
        own += [Identifier("alias", name) for name in sorted(aliases)]
    return [tuple(dict.fromkeys(own)) for own in found]


def _further_names(records: Sequence[Sequence[Entry]], export: Export) -> list[set[str]]:
    """What the table's other patient columns say, and a DICOM PatientName that comes with a date of birth."""
    cells = [{name for row in rows for name in row.aliases} for rows in records]
    people, births = (
        [{text.strip("^ ") for text in export.values(key, rows[0].target.images)} for rows in records]
        for key in ("PatientName", "PatientBirthDate")
    )
    idle_cells, idle_people = stand_in_names(cells), stand_in_names(people) | {""}
    return [
        (named - idle_cells) | {f"{name} {date}" for name in person - idle_people for date in dates}
        for named, person, dates in zip(cells, people, births, strict=True)
    ]


def _of_many_studies(numbers: Sequence[set[str]], studies: Sequence[set[str]]) -> set[str]:
    named: defaultdict[str, set[str]] = defaultdict(set)
    for own, uids in zip(numbers, studies, strict=True):
        for number in own:
            named[number] |= uids
    return {number for number, uids in named.items() if len(uids) > MOST_STUDIES}
