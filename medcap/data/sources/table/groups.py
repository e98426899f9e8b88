"""Which records share a patient or an article, by the table, the DICOM headers or the files' names."""

import logging
import re
from collections.abc import Sequence

from medcap.formats.ids import loose

log = logging.getLogger(__name__)
_PLACEHOLDER = re.compile(r"anon(ym\w*)?|unknown|none|n/?a|removed|patient|0*|x+|-+|\?+", re.IGNORECASE)
# CheXpert's and MIMIC-CXR's patient folders, BIDS's subjects, and PubMed Central's article ids.
_IN_PATH = re.compile(
    r"(?:^|/)(patient[_-]?\d+(?=[/_.-])|p\d{8}(?=/)|sub-[a-z]*\d+(?=[/_.])|PMC\d+)", re.IGNORECASE
)


def group_in_path(path: str) -> str:
    return match[1] if (match := _IN_PATH.search(path)) else ""


def stand_in_names(names: Sequence[set[str]]) -> set[str]:
    """Of each record's values of one field, those that an anonymiser gave to everyone."""
    everyone = set().union(*names)
    return everyone if len(everyone) == 1 < len(names) else set(filter(_PLACEHOLDER.fullmatch, everyone))


def real_patients(patients: Sequence[set[str]]) -> list[set[str]]:
    """Each record's PatientIDs, less the stand-ins."""
    if stand_ins := stand_in_names(patients):
        log.warning(
            "The DICOM PatientID '%s' does not tell patients apart. Give the table a patient_id column.",
            min(stand_ins),
        )
    return [names - stand_ins for names in patients]


def link_groups(*kinds: Sequence[Sequence[str] | set[str]]) -> list[str | None]:
    """Each record's group. Records that share a name of one kind, directly or through others, share a group.

    Each kind lists every record's names. Linking too much costs little, and linking too little leaks.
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
        own = []
        for kind, names in enumerate(record):
            for name in names:
                if (node := nodes.get((kind, name))) is None:
                    node = nodes[kind, name] = (kind, loose(name))
                    parents.setdefault(node, node)
                own.append(node)
        for node in own[1:]:
            low, high = sorted((root(own[0]), root(node)))
            parents[high] = low
        firsts.append(own[0] if own else None)
    shown: dict[tuple[int, str], str] = {}
    for spelled in sorted(nodes):
        shown.setdefault(root(nodes[spelled]), spelled[1])
    return [shown[root(node)] if node else None for node in firsts]
