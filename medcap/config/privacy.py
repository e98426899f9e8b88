"""Which settings can identify the data, for whatever is shared without it."""

import os
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from medcap.targets import COLUMN_KINDS

WITHHELD = "(withheld)"
_PRIVATE = re.compile(
    r"data\..*|(.*\.)?(root|labels|images|names|types|weights|\w+_(file|run|dir))|out|init\.\w+|provenance\.(command|git.*)"
)


def without_private_text(value: Any, key: str = "") -> Any:
    """A config without its paths, its command line, and all text under `data`, such as the names of columns."""
    if isinstance(value, Mapping):
        return {name: without_private_text(v, f"{key}.{name}".lstrip(".")) for name, v in value.items()}
    if isinstance(value, list):
        return [without_private_text(item, key) for item in value]
    if not isinstance(value, str) or key.endswith("_target_"):
        return value
    is_place = bool(PureWindowsPath(value).anchor) or value.startswith(("~", ".")) or "://" in value
    is_file = len(PureWindowsPath(value).parts) > 1 and os.path.exists(value)  # noqa: PTH110, as it never raises
    names_column = any(f"{kind.score_name}_" in value for kind in COLUMN_KINDS.values())
    return WITHHELD if _PRIVATE.fullmatch(key) or is_place or is_file or names_column else value
