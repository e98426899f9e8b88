"""Groups of concepts that nearly always occur together. (A record's `group` is its patient or article.)"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from medcap.analysis.audit.incidence import incidence, overlaps

LEAST_OVERLAP = 0.9


@dataclass
class Bundle:
    concepts: list[str]
    """The commonest first."""
    with_all: int
    with_any: int


def find_bundles(labels: Sequence[Collection[str]]) -> list[Bundle]:
    """Find the groups in which every two concepts have a Jaccard overlap of at least `LEAST_OVERLAP`."""
    table = incidence(labels)
    close = {}
    for row, columns, shared in overlaps(table, table):
        jaccard = shared / (table.counts[row] + table.counts[columns] - shared)
        close[row] = set(columns[jaccard >= LEAST_OVERLAP].tolist())
    bundles, taken = [], set[int]()
    for row, others in close.items():
        members: list[int] = []
        for other in () if row in taken else sorted(others - taken):
            if close[other].issuperset(members):
                members.append(other)
        taken.update(members)
        if len(members) > 1:
            _, held = np.unique(np.concatenate([table.records(m) for m in members]), return_counts=True)
            bundles.append(
                Bundle([table.terms[m] for m in members], int(sum(held == len(members))), len(held))
            )
    return bundles
