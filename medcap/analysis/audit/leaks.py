"""Patients that are in several splits, and how many records each kind of leak or copy affects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from medcap.analysis.audit.pictures import Duplicates
from medcap.analysis.audit.values import Row
from medcap.contracts import SPLITS, Record
from medcap.data.related import patients_in_several, with_related_groups
from medcap.targets import ColumnTarget, Target


@dataclass
class SharedGroup:
    """A patient, article or study that has records in several splits."""

    group: str | None
    records: dict[str, int]
    ids: dict[str, list[str]]


@dataclass
class Affected:
    """Numbers of records, by split. A record counts once, however many copies it has."""

    shared_groups: dict[str, int]
    copied_across: dict[str, int]
    """With a copy in another split."""
    copied_within: dict[str, int]
    """In a set of copies that lies in one split."""
    conflicting: dict[str, int]
    """With the same images as another record, and different labels or values."""


def shared_groups(rows: Sequence[Row]) -> list[SharedGroup]:
    """Those that training finds, the largest first. Records that share only an image are copies, not one patient."""
    records = [record for _, record in rows]
    splits: dict[str, list[Record]] = defaultdict(list)
    for row, record in zip(rows, with_related_groups(records, {}) or records, strict=True):
        splits[row.split].append(record)
    ids: dict[str, dict[str, list[str]]] = {group: {} for group in patients_in_several(splits)}
    for split, linked in splits.items():
        for record in linked:
            if record.group in ids:
                ids[record.group].setdefault(split, []).append(record.id)
    found = [
        SharedGroup(group, {split: len(names) for split, names in held.items()}, held)
        for group, held in ids.items()
    ]
    return sorted(found, key=lambda shared: -sum(shared.records.values()))


def find_conflicts(duplicates: Iterable[Duplicates], rows: Sequence[Row], targets: Sequence[Target]) -> None:
    """Set `conflicting` on each set of identical files whose records differ in a class or a number that both know.

    Only records of one image are compared: studies that share one picture may differ in their others.
    """
    single = {(split, record.id): record for split, record in rows if len(record.images) == 1}
    for found in duplicates:
        records = [single[key] for copy in found.copies if (key := (copy.split, copy.id or "")) in single]
        unknown = frozenset[str]().union(*(record.unknown for record in records))
        found.conflicting = found.identical and any(
            len({_labels(target, r) - unknown for r in records if target.is_known(r)}) > 1
            for target in targets
        )


def _labels(target: Target, record: Record) -> frozenset[object]:
    """A caption is none, since one image can have several."""
    is_number = isinstance(target, ColumnTarget) and not target.has_classes
    return frozenset(target.true_cells(record) if is_number else target.classes(record))


def count_affected(shared: Sequence[SharedGroup], duplicates: Sequence[Duplicates]) -> Affected:
    def copied(sets: Iterable[Duplicates]) -> dict[str, int]:
        return _by_split((copy.split, copy.id) for found in sets for copy in found.copies)

    return Affected(
        _by_split((split, name) for group in shared for split, ids in group.ids.items() for name in ids),
        copied(found for found in duplicates if len(found.splits) > 1),
        copied(found for found in duplicates if len(found.splits) == 1),
        copied(found for found in duplicates if found.conflicting),
    )


def _by_split(records: Iterable[tuple[str, str | None]]) -> dict[str, int]:
    counts = Counter(split for split, _ in set(records))
    return {split: counts[split] for split in SPLITS if counts[split]}
