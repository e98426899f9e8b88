"""Seeded splits and folds that keep each patient or article on one side, whatever the order of the rows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from medcap.contracts import Record
from medcap.errors import MedcapError

INNER_SHARES = {"train": 0.85, "val": 0.15}
INNER_PARTS = 7
"""Stratified folds take one of this many parts of their training records for validation."""
Classes = Callable[[Record], Iterable[str]]
"""Gives a record's labels and its values in the choice columns."""


def split_by_group(
    records: Iterable[Record], shares: Mapping[str, float], seed: int
) -> dict[str, list[Record]]:
    """Each part gets its share of the records, as nearly as whole groups allow. A share of 0 gets none."""
    if min(shares.values()) < 0 or not sum(shares.values()) > 0:
        raise MedcapError(f"Cannot split by the shares {dict(shares)}. None may be negative, nor all zero.")
    names = sorted((name for name in shares if shares[name]), key=lambda name: (shares[name], name))
    groups = _shuffled_groups(records, seed, len(names), f"a split into {', '.join(names)}")
    scale = sum(map(len, groups)) / sum(shares.values())
    parts: dict[str, list[Record]] = {name: [] for name in shares}
    for done, name in enumerate(names[:-1], 1):
        part, wanted, left = parts[name], shares[name] * scale, []
        spare = len(groups) - (len(names) - done)  # Each later part needs a group too.
        for group in groups:
            if spare and len(part) + len(group) / 2 <= wanted:
                part += group
                spare -= 1
            else:
                left.append(group)
        if not part:
            part += left.pop(min(range(len(left)), key=lambda index: len(left[index])))
        groups = left
    parts[names[-1]] = [record for group in groups for record in group]
    return {name: sorted(part, key=attrgetter("id")) for name, part in parts.items()}


def grouped_folds(records: Iterable[Record], folds: int, seed: int) -> list[list[Record]]:
    if folds < 2:
        raise MedcapError(f"Cross-validation needs at least 2 folds, not {folds}.")
    parts: list[list[Record]] = [[] for _ in range(folds)]
    # The large groups go first, so that the small ones can even the folds out.
    for group in sorted(_shuffled_groups(records, seed, folds, f"{folds} folds"), key=len, reverse=True):
        min(parts, key=len).extend(group)
    return [sorted(part, key=attrgetter("id")) for part in parts]


def stratified_folds(records: Iterable[Record], folds: int, classes: Classes) -> list[list[Record]]:
    """Folds of whole groups, with each class spread as evenly as those allow.

    This is iterative stratification (Sechidis et al., 2011) over groups. Those with the rarest class go first, each to
    the fold that has the least of its classes so far. Stored runs draw their folds again by this rule, so it must
    never change. That, and several labels to a record, rule out scikit-learn's `StratifiedGroupKFold`.
    """
    groups = _shuffled_groups(records, 0, folds, f"{folds} folds")
    # Having no finding is a class too.
    counts = [Counter(name for row in group for name in set(classes(row)) or {""}) for group in groups]
    in_groups, in_records = Counter(chain.from_iterable(counts)), Counter[str]()
    for count in counts:
        in_records.update(count)
    shares = defaultdict[str, np.ndarray](lambda: np.zeros(folds))
    sizes, total = np.zeros(folds), sum(map(len, groups))
    parts: list[list[Record]] = [[] for _ in range(folds)]
    for group, count in sorted(
        zip(groups, counts, strict=True), key=lambda pair: (min(in_groups[c] for c in pair[1]), -len(pair[0]))
    ):
        crowding = sizes * len(group) / total
        for name in sorted(count):
            crowding += shares[name] * count[name]
        parts[fold := int(crowding.argmin())] += group
        sizes[fold] += len(group)
        for name in count:
            shares[name][fold] += count[name] / in_records[name] + 1 / in_groups[name]
    return [sorted(part, key=attrgetter("id")) for part in parts]


def _stratified_validation(records: Sequence[Record], classes: Classes) -> dict[str, list[Record]]:
    """Validation is the part that shares the most classes with the rest."""
    groups = len(_shuffled_groups(records, 0, 2, "a split into val, train"))
    parts = stratified_folds(records, min(INNER_PARTS, groups), classes)
    present = [set(chain.from_iterable(map(classes, part))) for part in parts]
    spread = Counter(chain.from_iterable(present))
    val = parts.pop(max(range(len(parts)), key=lambda at: (sum(spread[c] > 1 for c in present[at]), at)))
    return {"train": sorted(chain.from_iterable(parts), key=attrgetter("id")), "val": val}


def _shuffled_groups(records: Iterable[Record], seed: int, least: int, purpose: str) -> list[list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        key = f"record {record.id}" if record.group is None else f"group {record.group}"
        groups.setdefault(key, []).append(record)
    if len(groups) < least:
        raise MedcapError(
            f"There are too few patients, articles or images ({len(groups)}) for {purpose}. "
            "Copies of one image count once. Add data, or check the column that groups them."
        )

    def place(key: str) -> bytes:
        return hashlib.blake2b(f"{seed} {key}".encode("utf-8", "surrogatepass"), digest_size=16).digest()

    return [groups[key] for key in sorted(groups, key=place)]


def fold_splits(
    splits: Mapping[str, list[Record]], folds: int, fold: int, held_as: str, classes: Classes | None
) -> dict[str, list[Record]]:
    """The folds ignore the run's seed, so that every run of a comparison sees the same ones.

    Without `classes`, they ignore the labels too.
    """
    records = [*splits.get("train", []), *splits.get("val", [])]
    parts = stratified_folds(records, folds, classes) if classes else grouped_folds(records, folds, seed=0)
    rest = [record for index, part in enumerate(parts) if index != fold for record in part]
    if held_as == "val":
        return {**splits, "train": rest, "val": parts[fold]}
    inner = _stratified_validation(rest, classes) if classes else split_by_group(rest, INNER_SHARES, seed=0)
    return {**inner, "test": parts[fold]}
