"""`key=value` arguments, read into a command's dataclass of options.

Values are taken as typed, so a path needs only the quoting that the shell asks for.
"""

import dataclasses
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from medcap.errors import MedcapError, suggest

T = TypeVar("T")
_BOOLEANS = {"true": True, "false": False}


def option(purpose: str, default: Any = dataclasses.MISSING) -> Any:
    """Declare an option and its line of help. One with no default is required."""
    return dataclasses.field(default=default, metadata={"help": purpose})


def overrides(purpose: str, *groups: str) -> Any:
    """Declare a tuple that collects the arguments of these config groups, such as `data.root=DIR`."""
    return dataclasses.field(default=(), metadata={"help": purpose, "groups": groups})


def parse_options(schema: type[T], arguments: Sequence[str]) -> T:
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    hints = typing.get_type_hints(schema)
    collectors = {group: name for name, field in fields.items() for group in field.metadata.get("groups", ())}
    plain = [name for name in fields if name not in collectors.values()]
    values: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals:
            raise MedcapError(f"'{argument}' is not of the form key=value. See --help for examples.")
        if collector := collectors.get(key.lstrip("+").split(".")[0]):
            values[collector] = (*values.get(collector, ()), argument)
        elif key not in plain:
            raise MedcapError(f"Unknown option '{key}'. {suggest(key, [*plain, *collectors])}")
        elif key in values:
            raise MedcapError(f"{key}= is given twice. Keep one.")
        else:
            values[key] = _convert(key, text, hints[key])
    missing = [f for name, f in fields.items() if name not in values and f.default is dataclasses.MISSING]
    if missing:
        wanted = "; ".join(f"{field.name}= ({field.metadata['help']})" for field in missing)
        raise MedcapError(f"Missing {wanted}. See --help for examples.")
    return schema(**values)


def describe_options(schema: type) -> str:
    hints = typing.get_type_hints(schema)
    lines = []
    for field in dataclasses.fields(schema):
        hint = _without_none(hints[field.name])
        notes = ["|".join(map(str, typing.get_args(hint)))] if typing.get_origin(hint) is Literal else []
        if field.default is dataclasses.MISSING:
            notes.append("required")
        elif field.default not in (None, ()):
            notes.append(f"default {str(field.default).lower() if hint is bool else field.default}")
        name = ", ".join(field.metadata.get("groups", [field.name]))
        lines.append(f"  {name:<16} {field.metadata['help']}" + (f" [{'; '.join(notes)}]" if notes else ""))
    return "\n".join(lines)


def unquote(text: str) -> str:
    """Drop one pair of quotes, which Hydra's users add by habit."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def split_list(text: str) -> list[str]:
    """Read `[a,b]` or a lone item. A comma inside quotes, or inside an existing path, splits nothing."""
    if not (text.startswith("[") and text.endswith("]")) or _exists(text):
        return [unquote(text)]
    pieces = text[1:-1].split(",") if text[1:-1].strip() else []
    items = []
    while pieces:
        runs = [",".join(pieces[:end]).strip() for end in range(1, len(pieces) + 1)]
        quoted = [count for count, run in enumerate(runs) if unquote(run) != run]
        existing = [count for count, run in enumerate(runs) if _exists(run)]
        last = quoted[0] if quoted else existing[-1] if existing else 0
        items.append(unquote(runs[last]))
        pieces = pieces[last + 1 :]
    return items


def _exists(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return next(kind for kind in typing.get_args(hint) if kind is not type(None))
    return hint


def _path(text: str) -> Path:
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def _convert(key: str, text: str, hint: Any) -> Any:
    kind = _without_none(hint)
    if kind is not hint and text == "null":
        return None
    if not text:
        raise MedcapError(f"{key}= has no value. Give one, or leave the option out.")
    if typing.get_origin(kind) is tuple:
        return tuple(_convert(key, item, typing.get_args(kind)[0]) for item in split_list(text))
    text = text if kind is Path and _exists(text) else unquote(text)
    if typing.get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in typing.get_args(kind)}
        if text not in choices:
            raise MedcapError(f"{key}={text} is not a choice. {suggest(text, choices)}")
        return choices[text]
    try:
        if kind is Path:
            return _path(text)
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        expected = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise MedcapError(f"{key}={text} is not valid. Give {expected}.") from None
