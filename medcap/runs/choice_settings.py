"""What a config says of choice columns, before any data is read. Nothing here imports torch."""

from collections.abc import Iterable, Mapping
from typing import Any

from medcap.cli.overrides import key_of


def named_columns(data: Mapping[str, Any], key: str = "choice_columns") -> list[str]:
    """The columns that an option of `data` names or numbers."""
    given = data.get(key)
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [str(item).strip() for item in items if str(item).lower() != "none"]


def _names_only_choices(data: Mapping[str, Any]) -> bool:
    return bool(named_columns(data)) and "label_columns" in data and not named_columns(data, "label_columns")


def may_have_labels(data: Mapping[str, Any]) -> bool:
    """Labels that are not named may yet be found in the table."""
    return not _names_only_choices(data) or data["label_columns"] is None


def with_default_select(config: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """With choice columns and no named labels, `accuracy` takes the place of an F1 that the user did not ask for."""
    by_default = config.get("select") == "f1" and "select" not in map(key_of, overrides)
    data = config.get("data")
    return {**config, "select": "accuracy"} if by_default and data and _names_only_choices(data) else config
