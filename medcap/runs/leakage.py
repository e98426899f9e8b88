"""Whether a run has learnt from a split's images."""

from collections.abc import Iterable, Mapping
from typing import Any

from medcap.contracts import ImageRef, Record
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


def tests_on_a_fold(data: Mapping[str, Any]) -> bool:
    return data.get("fold") is not None and data.get("fold_as") == "test"


def _fold(data: Mapping[str, Any]) -> tuple[Any, ...]:
    return () if data.get("fold") is None else (data["fold"], data["folds"], data["fold_as"])
