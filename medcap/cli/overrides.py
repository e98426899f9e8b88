"""Command-line overrides, made safe for Hydra's parser, so that users quote only as their shell needs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from medcap.cli.options import split_list, unquote
from medcap.errors import MedcapError

_PATH_KEY = re.compile(
    r"(.*\.)?(root|labels|images|names|types|weights|\w+_file|\w+_run|\w+_dir)|out|init\.\w+"
)


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def is_path_key(key: str) -> bool:
    return bool(_PATH_KEY.fullmatch(key))


def literal(text: str) -> str:
    """Quote text so that Hydra and OmegaConf give it back unchanged."""
    escaped = re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + r"\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def protect(arguments: Sequence[str], *, sweep: bool = False) -> list[str]:
    """Quote paths, and any other value that Hydra cannot parse. In a sweep, commas separate a key's values."""
    parser = OverridesParser.create()
    protected = []
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals and not argument.startswith("~"):
            raise MedcapError(f"'{argument}' is not of the form key=value. See --help for examples.")
        if equals and is_path_key(key_of(argument)) and value != "null":
            if not value:
                raise MedcapError(f"{name}= has no value. Give a path, or leave the option out.")
            several = sweep and name != "out" and not Path(value).exists()
            paths = split_list(f"[{value}]") if several else [unquote(value)]
            protected.append(f"{name}={','.join(map(literal, paths))}")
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


def with_absolute_paths(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A saved config must mean the same from any working folder."""
    result = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            value = with_absolute_paths(value, f"{prefix}{key}.")
        elif isinstance(value, str) and is_path_key(f"{prefix}{key}"):
            value = str(Path(value).expanduser().absolute())
        result[key] = value
    return result
