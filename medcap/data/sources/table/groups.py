"""Which records share a patient or an article, by the table, the DICOM headers or the files' names."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

from medcap.contracts import Identifier
from medcap.data.identity import PLACEHOLDER
from medcap.data.sources.table.export import STUDY_FIELDS, Export
from medcap.data.sources.table.records import Entry
from medcap.errors import MedcapError, listing
from medcap.formats.ids import loose

log = logging.getLogger(__name__)
# CheXpert's and MIMIC-CXR's patient folders, BIDS's subjects, and PubMed Central's article ids.
_IN_PATH = re.compile(
    r"(?:^|/)(patient[_-]?\d+(?=[/_.-])|p\d{8}(?=/)|sub-[a-z]*\d+(?=[/_.])|PMC\d+)", re.IGNORECASE
)
_FEW_GROUPS = 10
MOST_STUDIES = 10
"""An accession number that more studies share is a stand-in."""


def find_groups(
    records: Sequence[Sequence[Entry]], export: Export, column: str | None, *, guess: bool
) -> Sequence[str | None]:
    """Find each record's patient or article.

    Args:
        records: Each record's rows.
        export: The images' headers.
        column: The name of the table's column of groups, if it has one.
        guess: Whether also to use the DICOM PatientID and, with no column, the images' paths.

    Returns:
        Each record's group, or `None`.
    """
    kinds: list[Sequence[Sequence[str] | set[str]]] = []
    if guess and export.fields:
        log.info("Patients come from the DICOM field PatientID.")
        kinds.append(_real_patients([export.patients(rows[0].target.images) for rows in records]))
    if column:
        kinds.append([[row.group for row in rows if row.group] for rows in records])
    elif guess:
        kinds.append([(name,) if (name := group_in_path(rows[0].target.path)) else () for rows in records])
    groups = link_groups(*kinds) if kinds else [None] * len(records)
    if column and (ungrouped := [records[at][0] for at, group in enumerate(groups) if group is None]):
        if len(records) / 2 < len(ungrouped) < len(records) and ungrouped[0].split is None:
            raise MedcapError(
                f"{ungrouped[0].path}: '{column}' is empty for {len(ungrouped):,} of {len(records):,} ids, so a split "
                "could part a patient's images. Fill it in on every row. If no two rows are of one patient, add "
                "data.group_column=none."
            )
        log.warning(
            "%s: '%s' is empty for %d id(s), so each counts as a patient of its own: %s.",
            *(ungrouped[0].path, column, len(ungrouped), listing((row.target.id for row in ungrouped), 5)),
        )
    if column and guess and records and records[0][0].split is None:
        count = len({row.group for rows in records for row in rows})
        if count < _FEW_GROUPS and len(records) > _FEW_GROUPS * count:
            log.warning(
                "%s: '%s' is taken for the patient, but has only %d values, so each split gets other ones. "
                "If it is a study arm or a class, set data.group_column to another column, or to none.",
                *(records[0][0].path, column, count),
            )
    return groups


def find_identifiers(
    records: Sequence[Sequence[Entry]], export: Export, *, patients: bool
) -> list[tuple[Identifier, ...]]:
    """Collect every name of each record's patient and study, from the table, the DICOM headers and the path.

    Args:
        records: Each record's rows.
        export: The images' headers.
        patients: Whether to name patients. Otherwise only studies are named.

    Returns:
        Each record's identifiers.
    """
    found: list[list[Identifier]] = [[] for _ in records]
    for identifiers, rows in zip(found, records if patients else (), strict=False):
        identifiers += [Identifier("table", row.group) for row in rows if row.group]
        identifiers += [Identifier("path", name)] if (name := group_in_path(rows[0].target.path)) else []
    keywords = [*["PatientID"] * patients, *STUDY_FIELDS] if export.fields else []
    values = {key: [export.values(key, rows[0].target.images) for rows in records] for key in keywords}
    values["the table's"] = [{row.study for row in rows if row.study} for rows in records]
    for key, names in values.items():
        idle = _stand_in_names(names)
        if key == "AccessionNumber":
            idle |= _of_many_studies(names, values["StudyInstanceUID"])
        for identifiers, named in zip(found, names, strict=True):
            identifiers += [
                Identifier("header" if key == "PatientID" else "study", n) for n in sorted(named - idle)
            ]
    for identifiers, aliases in zip(found, _further_names(records, export) if patients else (), strict=False):
        identifiers += [Identifier("alias", name) for name in sorted(aliases)]
    return [tuple(dict.fromkeys(identifiers)) for identifiers in found]


def _further_names(records: Sequence[Sequence[Entry]], export: Export) -> list[set[str]]:
    """What the table's other patient columns say, and a DICOM PatientName that comes with a date of birth."""
    cells = [{name for row in rows for name in row.aliases} for rows in records]
    people, births = (
        [{text.strip("^ ") for text in export.values(key, rows[0].target.images)} for rows in records]
        for key in ("PatientName", "PatientBirthDate")
    )
    idle_cells, idle_people = _stand_in_names(cells), _stand_in_names(people) | {""}
    return [
        (named - idle_cells) | {f"{name} {date}" for name in person - idle_people for date in dates}
        for named, person, dates in zip(cells, people, births, strict=True)
    ]


def group_in_path(path: str) -> str:
    """The patient's folder or the PMC id in a path, or "" if it has neither."""
    return match[1] if (match := _IN_PATH.search(path)) else ""


def _stand_in_names(names: Sequence[set[str]]) -> set[str]:
    """The placeholders that an anonymiser left in a field. `names` holds each record's values of that field."""
    everyone = set().union(*names)
    return everyone if len(everyone) == 1 < len(names) else set(filter(PLACEHOLDER.fullmatch, everyone))


def _real_patients(patients: Sequence[set[str]]) -> list[set[str]]:
    """Each record's PatientIDs, less the stand-ins."""
    if stand_ins := _stand_in_names(patients):
        log.warning(
            "The DICOM PatientID '%s' does not tell patients apart. Give the table a patient_id column.",
            min(stand_ins),
        )
    return [names - stand_ins for names in patients]


def link_groups(*kinds: Sequence[Sequence[str] | set[str]]) -> list[str | None]:
    """Group records that share a name, directly or through other records.

    Linking too much costs little, and linking too little leaks.

    Args:
        *kinds: For each kind of name, such as the PatientID, every record's names. Names of different kinds never
            match.

    Returns:
        Each record's group, or `None` for a record with no name.
    """
    parents: dict[tuple[int, str], tuple[int, str]] = {}
    nodes: dict[tuple[int, str], tuple[int, str]] = {}

    def root(node: tuple[int, str]) -> tuple[int, str]:
        while (parent := parents[node]) != node:
            parents[node] = parents[parent]
            node = parent
        return node

    firsts = []
    for record in zip(*kinds, strict=True):
        linked = []
        for kind, names in enumerate(record):
            for name in names:
                if (node := nodes.get((kind, name))) is None:
                    node = nodes[kind, name] = (kind, loose(name))
                    parents.setdefault(node, node)
                linked.append(node)
        for node in linked[1:]:
            low, high = sorted((root(linked[0]), root(node)))
            parents[high] = low
        firsts.append(linked[0] if linked else None)
    shown: dict[tuple[int, str], str] = {}
    for spelled in sorted(nodes):
        shown.setdefault(root(nodes[spelled]), spelled[1])
    return [shown[root(node)] if node else None for node in firsts]


def _of_many_studies(numbers: Sequence[set[str]], studies: Sequence[set[str]]) -> set[str]:
    named: defaultdict[str, set[str]] = defaultdict(set)
    for accessions, uids in zip(numbers, studies, strict=True):
        for number in accessions:
            named[number] |= uids
    return {number for number, uids in named.items() if len(uids) > MOST_STUDIES}
