"""Whether a run has learnt from a split's images, as far as the data's settings tell."""

from collections.abc import Mapping
from typing import Any

from medcap.inference.checkpoint import About

_DRAW_KEYS = ("split_seed", "val_share", "test_share", "split_column", "group_column")


def may_have_seen(about: About, data: Mapping[str, Any], split: str) -> bool:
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


def tests_on_a_fold(data: Mapping[str, Any]) -> bool:
    return data.get("fold") is not None and data.get("fold_as") == "test"


def _fold(data: Mapping[str, Any]) -> tuple[Any, ...]:
    return () if data.get("fold") is None else (data["fold"], data["folds"], data["fold_as"])
