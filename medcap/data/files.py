"""The files that a data set's settings name, found without reading the data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from medcap.data.discovery import list_files
from medcap.data.sources.file_names import split_of, task_of
from medcap.errors import MedcapError


def data_files(data: Mapping[str, Any]) -> Iterator[Path]:
    """Every value that could be a path, and the files below `root` that a source takes for labels."""
    for value in data.values():
        yield from (Path(v) for v in (value if isinstance(value, list) else [value]) if isinstance(v, str))
    if isinstance(root := data.get("root"), str):
        with suppress(MedcapError):  # The data may have moved since the run was trained.
            for name, ref in list_files(Path(root)):
                if (task_of(name) or "manual" in name.lower()) and split_of(name):
                    yield Path(ref.path)
