"""JSON Lines, or one JSON list of objects, as a header and rows of text."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError
from medcap.formats.limits import MAX_JSON_DEPTH, check_grid
from medcap.formats.tables.delimited import Row, text_lines

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_START = re.compile(r'\s*+(\[\s*+)?\{\s*+"')
_REMEDY = 'Write one object to a line, such as {"id": "a", "labels": ["Effusion"]}.'


def is_json(path: Path, text: str) -> bool:
    """Whether a file is JSON, by its suffix or by how its text starts."""
    return path.suffix.lower() in JSON_SUFFIXES or _START.match(text) is not None


def load_json(text: str, **options: Any) -> Any:
    """Parse JSON. Deep nesting and half of an escaped character raise `ValueError`, as other faults do.

    Args:
        text: The JSON.
        **options: For `json.loads`.

    Returns:
        The value.
    """
    try:
        _check(value := json.loads(text, **options), MAX_JSON_DEPTH)
    except RecursionError:
        raise ValueError(f"it is nested deeper than the limit of {MAX_JSON_DEPTH} levels") from None
    return value


def _check(value: object, levels: int) -> None:
    if isinstance(value, str):
        value.encode(errors="surrogateescape")
    elif isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, levels - 1)


def json_rows(path: Path, text: str) -> tuple[tuple[str, ...], list[Row]]:
    """Read JSON objects as a table. A nested key is a column, such as `report.text`, and a list stays JSON.

    Args:
        path: The file, for messages.
        text: JSON Lines, a list of objects, or pandas' object of columns.

    Returns:
        The header and the rows. Except in JSON Lines, a row's line is its position from 1.
    """
    rows = {}
    for line, item in _objects(path, text):
        if not isinstance(item, dict):
            raise MedcapError(f"{path}, line {line}: this is not a JSON object. {_REMEDY}")
        rows[line] = dict(_cells(item, ""))
    keys = dict.fromkeys(key for row in rows.values() for key in row)
    check_grid(path, len(rows), len(keys), sum(map(len, rows.values())))
    # A key that holds an object in some rows, and null in all others, is no column.
    parents = {key.rpartition(".")[0] for key in keys if "." in key}
    header = tuple(key for key in keys if key not in parents or any(row.get(key) for row in rows.values()))
    return header, [Row(line, tuple([row.get(key, "") for key in header])) for line, row in rows.items()]


def _objects(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    try:
        whole = load_json(text)
    except ValueError as error:
        if text.lstrip().startswith(("[", "{\n", "{\r")) and "Extra data" not in str(error):
            raise MedcapError(f"{path} is not valid JSON ({error}). {_REMEDY}") from error
        yield from ((n, _line(path, n, line)) for n, line in enumerate(text_lines(text), 1) if line.strip())
        return
    if isinstance(whole, dict) and whole and all(isinstance(column, dict) for column in whole.values()):
        # The default of pandas' to_json: {column: {index: value}}.
        indices = dict.fromkeys(index for column in whole.values() for index in column)
        check_grid(path, len(indices), len(whole), sum(map(len, whole.values())))
        whole = [{name: column.get(index) for name, column in whole.items()} for index in indices]
    yield from enumerate(whole if isinstance(whole, list) else [whole], 1)


def _line(path: Path, number: int, line: str) -> Any:
    try:
        return load_json(line)
    except ValueError as error:
        reason = f"this is not valid JSON ({getattr(error, 'msg', error)})"
        raise MedcapError(f"{path}, line {number}: {reason}. {_REMEDY}") from error


def _cells(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in item.items():
        if isinstance(value, dict) and value:
            yield from _cells(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, "" if value in (None, {}) or value != value else text
