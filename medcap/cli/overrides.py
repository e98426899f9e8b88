"""Command-line overrides, made safe for Hydra's parser, so that users quote only as their shell needs."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from medcap.cli.options import split_list, unquote
from medcap.components import escaped
from medcap.errors import MedcapError

_PATHS = re.compile(
    r"out|cache_dir|claim_vocabulary|init\.\w+|data\.(names|types|claim_vocabulary)|"
    r"(?!trainer|callbacks|logger|hydra).+\.\w+_(file|dir)"
)
_PATHS_OF_OWN_PARTS = re.compile(r"data\.(root|labels|images)|encoder\.weights|model\.\w+_run")


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def is_path_key(key: str, outside: Collection[str] = ()) -> bool:
    """In the `outside` groups, which hold a user's own parts, only a key ending in `_file` or `_dir` is a path."""
    return bool(
        _PATHS.fullmatch(key) or (_PATHS_OF_OWN_PARTS.fullmatch(key) and key.split(".")[0] not in outside)
    )


def outside_groups(config: Mapping[Any, Any]) -> set[str]:
    nodes = ((group, node) for group, node in config.items() if isinstance(node, Mapping))
    return {group for group, node in nodes if not str(node.get("_target_", "medcap.")).startswith("medcap.")}


def literal(text: str) -> str:
    """Quote text so that Hydra and OmegaConf give it back unchanged."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def protect(arguments: Sequence[str], *, sweep: bool = False, outside: Collection[str] = ()) -> list[str]:
    """Quote paths, and any other value that Hydra cannot parse. In a sweep, commas separate a key's values."""
    parser = OverridesParser.create()
    protected = []
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals and not argument.startswith("~"):
            raise MedcapError(f"'{argument}' is not of the form key=value. See --help for examples.")
        if equals and is_path_key(key_of(argument), outside) and value != "null":
            if not value:
                raise MedcapError(f"{name}= has no value. Give a path, or leave the option out.")
            protected.append(f"{name}={_quoted_paths(key_of(argument), value, sweep=sweep)}")
            continue
        try:
            parsed = parser.parse_override(argument)
        except HydraException:
            protected.append(f"{name}={literal(value)}")
            continue
        if parsed.is_sweep_override() and not sweep:
            raise MedcapError(
                f"{argument} gives several values. Add -m to run a sweep over them, "
                f"or for one value with a comma in it, type \"{name}='{value}'\"."
            )
        protected.append(argument)
    return protected


def _quoted_paths(key: str, value: str, *, sweep: bool) -> str:
    if key == "data.labels" and value.startswith("[") and value.endswith("]") and not os.path.exists(value):  # noqa: PTH110, as it never raises
        lists = re.split(r"(?<=\]),(?=\[)", value) if sweep else [value]
        if any("" in split_list(text) for text in lists):
            raise MedcapError(f"{key}={value} has an empty item. Write null for a split that has no file.")
        items = ([path if path == "null" else literal(path) for path in split_list(text)] for text in lists)
        return ",".join(f"[{','.join(paths)}]" for paths in items)
    several = sweep and key != "out" and not Path(value).exists()
    return ",".join(map(literal, split_list(f"[{value}]") if several else [unquote(value)]))


def with_absolute_paths(
    settings: dict[str, Any], prefix: str = "", outside: Collection[str] = ()
) -> dict[str, Any]:
    """The settings with their paths made absolute, so that a saved config means the same from any folder."""
    result, outside = {}, outside if prefix else outside_groups(settings)
    for key, value in settings.items():
        if isinstance(value, dict):
            value = with_absolute_paths(value, f"{prefix}{key}.", outside)
        elif is_path_key(f"{prefix}{key}", outside):
            value = list(map(_absolute, value)) if isinstance(value, list) else _absolute(value)
        result[key] = value
    return result


def _absolute(value: Any) -> Any:
    return (
        str(Path(value).expanduser().absolute()) if isinstance(value, str) and "://" not in value else value
    )
