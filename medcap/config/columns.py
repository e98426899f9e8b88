"""What a config says of the further columns to predict, before any data is read. Nothing here imports torch."""

from collections.abc import Collection, Mapping
from typing import Any

from medcap.targets import COLUMN_KINDS, score_called


def named_columns(data: Mapping[str, Any]) -> dict[str, str]:
    """The kind of each column that the options of `data` name or number."""
    return {name: kind.kind for kind in COLUMN_KINDS.values() for name in _listed(data.get(kind.option()))}


def _listed(given: object) -> list[str]:
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [str(item).strip() for item in items if str(item).lower() != "none"]


def _names_no_labels(data: Mapping[str, Any]) -> bool:
    return bool(named_columns(data)) and "label_columns" in data and not _listed(data["label_columns"])


def may_have_labels(data: Mapping[str, Any]) -> bool:
    """Whether the data may have labels. Labels that the settings do not name may yet be found in the table."""
    return not _names_no_labels(data) or data["label_columns"] is None


def with_default_select(config: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Make the further columns' score the default `select`, for data that has such columns and names no labels.

    It replaces only an F1 that the user did not ask for. `typed` are the keys that the user set.
    """
    data = config.get("data")
    if config.get("select") != "f1" or "select" in typed or not (data and _names_no_labels(data)):
        return config
    return {**config, "select": COLUMN_KINDS[next(iter(named_columns(data).values()))].score_name}


def follow_direction(config: dict[str, Any], typed: Collection[str]) -> None:
    """Make a scheduler or a callback that watches `select` look for its lowest value, if that is the best."""
    callbacks = config.get("callbacks")
    nodes = (
        {f"callbacks.{name}": node for name, node in callbacks.items()} if isinstance(callbacks, dict) else {}
    )
    select = str(config.get("select"))
    for key, node in (nodes | {"lr_scheduler": config.get("lr_scheduler")}).items():
        is_free = f"{key}.mode" not in typed and score_called(select).lower_is_better
        if is_free and isinstance(node, dict) and "mode" in node and node.get("monitor") == f"val/{select}":
            node["mode"] = "min"
