"""Annotation files in JSON, with faults named by their place."""

import json
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError
from medcap.formats.decoding import decode, read_bytes
from medcap.formats.tables.json_rows import load_json


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    text = decode(path, read_bytes(path))
    try:
        content = load_json(text, strict=False, parse_float=_number)
    except json.JSONDecodeError as error:
        raise MedcapError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Mend it, or download it again."
        ) from error
    except ValueError as error:
        raise MedcapError(f"{path} is not valid JSON ({error}). Mend it, or download it again.") from error
    if not isinstance(content, dict):
        raise MedcapError(f"{path} must hold one JSON object, not a {type(content).__name__}.")
    return content


def _number(text: str) -> int | float:
    """pandas writes an id of 7 as 7.0."""
    return int(value) if (value := float(text)).is_integer() else value


def objects(path: Path, content: dict[str, Any], key: str, **fields: Any) -> list[dict[str, Any]]:
    """Check a list of JSON objects.

    Args:
        path: The file, for messages.
        content: Its content.
        key: The list's name.
        **fields: The type of each field that every object must have.

    Returns:
        The list.
    """
    items = content.get(key)
    if not isinstance(items, list):
        raise MedcapError(f"{path} has no list named '{key}'. Give a file in this data set's layout.")
    for number, item in enumerate(items):
        for name, kind in fields.items():
            value = item.get(name) if isinstance(item, dict) else None
            if not isinstance(value, kind):
                fault = (
                    f"has no '{name}'" if value is None else f"has {name}={value!r:.80}, of the wrong type"
                )
                raise MedcapError(f"{path}: {key}[{number}] {fault}. Mend or remove that entry.")
    return items
