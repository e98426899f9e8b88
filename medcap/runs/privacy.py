"""Which settings can identify the data, for whatever is shared without it."""

import os
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from medcap.cli.overrides import is_path_key

WITHHELD = "(withheld)"


def without_private_text(value: Any, key: str = "") -> Any:
    """A config less its paths and all the text under `data`, such as the names of columns and sheets."""
    if isinstance(value, Mapping):
        return {name: without_private_text(v, f"{key}.{name}".lstrip(".")) for name, v in value.items()}
    if isinstance(value, list):
        return [without_private_text(item, key) for item in value]
    if not isinstance(value, str) or key.endswith("_target_"):
        return value
    is_place = bool(PureWindowsPath(value).anchor) or value.startswith(("~", ".")) or "://" in value
    is_file = len(PureWindowsPath(value).parts) > 1 and os.path.exists(value)  # noqa: PTH110, as it never raises
    return WITHHELD if key.startswith("data.") or is_path_key(key) or is_place or is_file else value
