"""The data settings that a run has stored."""

from collections.abc import Mapping
from typing import Any


def as_it_was_read(data: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's data settings. One from before a setting gets the value that reads its data as it did."""
    if data.get("fold") is not None:
        data = {**data, "stratify": data.get("stratify", False)}
    if "keep_related" in data or "_target_" not in data:
        return dict(data)
    meanings = {key: data.get(key) or "absent" for key in ("uncertain", "blank") if is_table(data)}
    return {**data, **meanings, "keep_related": False, "allow_shared_patients": True}


def is_table(data: Mapping[str, Any]) -> bool:
    return data.get("_target_") == "medcap.data.LabelTable"
