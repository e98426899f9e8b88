"""Atomic writes: a file is either complete or unchanged."""

import json
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from medcap.errors import MedcapError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if the block ends without error."""
    if path.is_dir():
        raise MedcapError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():  # A device or pipe, such as /dev/stdout, must not be replaced.
        yield path
        return
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():  # The new file is open to those that the old one was.
            partial.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise MedcapError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space, close any program that has it open, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
