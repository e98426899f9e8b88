"""Closes what medcap makes from a user's own data to the machine's other users.

A setgid folder is how a team shares its work, so inside one the group keeps its access. Nothing that already
exists is changed.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def closed_bits(folder: Path) -> int:
    """The permissions that a private file in this folder must not have."""
    return stat.S_IRWXO | (0 if folder.stat().st_mode & stat.S_ISGID else stat.S_IRWXG)


def make_private_folder(path: Path) -> None:
    """Make the folder, and any that are missing above it."""
    for folder in reversed([ancestor for ancestor in (path, *path.parents) if not ancestor.is_dir()]):
        folder.mkdir(0o777 & ~closed_bits(folder.parent), exist_ok=True)


def make_private_file(path: Path) -> None:
    """Make the file, empty, unless it is there."""
    make_private_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(0o666 & ~closed_bits(path.parent), exist_ok=False)


@contextmanager
def private_files(folder: Path) -> Iterator[None]:
    """If others can enter this folder, close every file that is made meanwhile, also by a library."""
    usual = os.umask(0o077)
    try:
        bits = closed_bits(folder)
        os.umask(usual | (bits if folder.stat().st_mode & bits else 0))
        yield
    finally:
        os.umask(usual)
