"""The copy that a run keeps of a table which was given as a DataFrame.

Its name holds a digest of its content. So the settings that name it find it in the run's folder, wherever that is.
"""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from medcap.formats.atomic import atomic_write
from medcap.permissions import make_private_file

_NAME = re.compile(r"dataframe-[0-9a-f]{16}\.csv")


def write_copy(content: bytes, folder: Path) -> Path:
    """Save a DataFrame's CSV in a folder, closed to other users, and return the file's path."""
    path = folder / f"dataframe-{hashlib.sha256(content).hexdigest()[:16]}.csv"
    with atomic_write(path) as partial:
        partial.unlink(missing_ok=True)
        make_private_file(partial)
        partial.write_bytes(content)
    return path


def copy_name(labels: object) -> str | None:
    """The file's name, if this value of `data.labels` is a DataFrame's copy."""
    name = PureWindowsPath(labels).name if isinstance(labels, str) else ""  # It splits at / and at \.
    return name if _NAME.fullmatch(name) else None


def keep_copy(data: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Copy the DataFrame that these data settings name, if any, into a folder. Returns settings that name it there."""
    if copy_name(data.get("labels")) is None:
        return dict(data)
    return {**data, "labels": str(write_copy(Path(data["labels"]).read_bytes(), folder))}


def with_kept_copy(data: Mapping[str, Any], run: Path) -> dict[str, Any]:
    """A run's stored data settings, naming its copy where that is now.

    The sweep's copy comes first, so that all its jobs name one table.
    """
    name, folder = copy_name(data.get("labels")), run.absolute()
    copies = [folder.parent / name, folder / name] if name else []
    return {**data, **next(({"labels": str(copy)} for copy in copies if copy.is_file()), {})}
