"""Seeded splits and folds that keep each patient or article on one side, whatever the order of the rows."""

import hashlib
from collections.abc import Iterable, Mapping
from operator import attrgetter

from medcap.contracts import Record
from medcap.errors import MedcapError

INNER_SHARES = {"train": 0.85, "val": 0.15}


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
    splits: Mapping[str, list[Record]], folds: int, fold: int, held_as: str
) -> dict[str, list[Record]]:
    """The folds ignore the run's seed, so that every run of a comparison sees the same ones."""
    parts = grouped_folds([*splits.get("train", []), *splits.get("val", [])], folds, seed=0)
    rest = [record for index, part in enumerate(parts) if index != fold for record in part]
    if held_as == "val":
        return {**splits, "train": rest, "val": parts[fold]}
    return {**split_by_group(rest, INNER_SHARES, seed=0), "test": parts[fold]}
