"""Telling that a file has changed without reading it."""

import os


def stamp(path: str) -> tuple[int, ...]:
    """A cheap key for a file's content. `cp -p` can keep the size and time, but not the change time."""
    status = os.stat(path)  # noqa: PTH116 (a Path takes longer to make than the call)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
