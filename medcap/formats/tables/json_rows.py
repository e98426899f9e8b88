"""JSON Lines, or one JSON list of objects, as a header and rows of text."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError
from medcap.formats.tables.delimited import Row

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_REMEDY = 'Write one object to a line, such as {"id": "a", "labels": ["Effusion"]}.'


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES or _START.match(text) is not None


def json_rows(path: Path, text: str) -> tuple[tuple[str, ...], list[Row]]:
    """A list or an object inside a value stays JSON in its cell. A JSON list's rows count from 1."""
    objects = list(_objects(path, text))
    for line, item in objects:
        if not isinstance(item, dict):
            raise MedcapError(f"{path}, line {line}: this is not a JSON object. {_REMEDY}")
    header = tuple(dict.fromkeys(key for _, item in objects for key in item))
    return header, [Row(line, tuple([_cell(item.get(key)) for key in header])) for line, item in objects]


def _objects(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{\n", "{\r")) and "Extra data" not in str(error):
            raise MedcapError(f"{path} is not valid JSON ({error}). {_REMEDY}") from error
        yield from _lines(path, text)
        return
    if isinstance(whole, dict) and whole and all(isinstance(column, dict) for column in whole.values()):
        # The default of pandas' to_json: {column: {index: value}}.
        indices = dict.fromkeys(index for column in whole.values() for index in column)
        whole = [{name: column.get(index) for name, column in whole.items()} for index in indices]
    yield from enumerate(whole if isinstance(whole, list) else [whole], 1)


def _lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = f"this is not valid JSON ({getattr(error, 'msg', error)})"
            raise MedcapError(f"{path}, line {number}: {reason}. {_REMEDY}") from error


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or value != value else json.dumps(value, ensure_ascii=False)
