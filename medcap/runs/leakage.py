"""Whether a run has learnt from a split's images or patients."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from medcap.contracts import ImageRef, Record
from medcap.formats.ids import loose
from medcap.inference.checkpoint import CheckpointMeta

_DRAW_KEYS = ("split_seed", "val_share", "test_share", "split_column", "group_column")


def may_have_seen(about: CheckpointMeta, data: Mapping[str, Any], split: str) -> bool:
    """For `val` or `test`. The paths are not compared, because data that has moved is the same data."""
    own = about.data
    if own.get("_target_") != data.get("_target_"):
        return False
    if any(own.get(key) != data.get(key) for key in _DRAW_KEYS):
        return True
    same_fold = _fold(own) == _fold(data)
    if split == "val":
        return about.refitted or not same_fold
    return tests_on_a_fold(data) and not same_fold


def short_digests(records: Iterable[Record], digests: Mapping[ImageRef, str]) -> list[str]:
    return [digests[image][:12] for record in records for image in record.images]


def count_seen(about: CheckpointMeta, records: Iterable[Record], digests: Mapping[ImageRef, str]) -> int:
    """The images that are, byte for byte, among the run's training images, whatever the settings say."""
    seen = set(about.seen.split())
    return sum(digest in seen for digest in short_digests(records, digests))


def group_digests(records: Iterable[Record]) -> str:
    """`CheckpointMeta.groups`: a line of a version, a salt, and a salted digest of each patient or article.

    The salt comes from the whole set, so that one run gives one text. Several runs' texts join with line breaks.
    """
    groups = sorted({loose(record.group) for record in records if record.group is not None})
    salt = _salted("", "\0".join(groups))
    return " ".join(["v1", salt, *sorted(_salted(salt, group) for group in groups)]) if groups else ""


def recorded_groups(about: CheckpointMeta) -> Iterator[tuple[str, list[str]]]:
    """The salt and the digests of each run's line that `group_digests` wrote."""
    for line in about.groups.splitlines():
        if line.startswith("v1 "):
            _, salt, *digests = line.split(" ")
            yield salt, digests


def seen_groups(about: CheckpointMeta, records: Iterable[Record]) -> set[str]:
    """The patients or articles of these records that have the id of a training one."""
    groups = {record.group for record in records if record.group is not None}
    found: set[str] = set()
    for salt, digests in recorded_groups(about):
        known = set(digests)
        found.update(group for group in groups if _salted(salt, loose(group)) in known)
    return found


def _salted(salt: str, name: str) -> str:
    return hashlib.sha256(f"{salt} {name}".encode("utf-8", "surrogatepass")).hexdigest()[:14]


def tests_on_a_fold(data: Mapping[str, Any]) -> bool:
    return data.get("fold") is not None and data.get("fold_as") == "test"


def _fold(data: Mapping[str, Any]) -> tuple[Any, ...]:
    return () if data.get("fold") is None else (data["fold"], data["folds"], data["fold_as"])
