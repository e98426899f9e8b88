"""The files and folders that a source reads: those that its options name, and tables inside zips."""

import hashlib
import re
from pathlib import Path

from medcap.data.discovery import Entry, list_files
from medcap.data.images.loader import reason
from medcap.data.images.storage import open_bytes
from medcap.errors import MedcapError
from medcap.formats.atomic import atomic_write
from medcap.permissions import make_private_folder


def existing_folder(path: str, key: str, remedy: str = "") -> Path:
    """Check that an option names a folder.

    Args:
        path: The option's value.
        key: Its name, after `data.`.
        remedy: More advice for the message.

    Returns:
        The folder.
    """
    folder = Path(path).expanduser()
    if not folder.is_dir():
        fault = "is a file" if folder.exists() else "does not exist"
        raise MedcapError(
            f"data.{key}={path} {fault}. Give the folder that holds the data set. {remedy}".strip()
        )
    return folder


def existing_file(path: str, key: str) -> Path:
    """The file that the option `data.KEY` names, which must exist."""
    file = Path(path).expanduser()
    if not file.is_file():
        fault = "is not a file" if file.exists() else "does not exist"
        raise MedcapError(f"data.{key}={path} {fault}. Check the path, which starts from the current folder.")
    return file


def files_under(path: str, key: str) -> list[Entry]:
    """The files in a folder or zip that an option names."""
    place = Path(path).expanduser()
    files = list_files(place if place.is_file() else existing_folder(path, key), into_zips=True)
    if not files:
        raise MedcapError(f"data.{key}={path} is empty. Give the folder or zip of images.")
    return files


def on_disk(table: Entry, cache_dir: Path) -> Path:
    """Give a table a path, even if it is in a zip.

    Args:
        table: The table.
        cache_dir: Where one in a zip is copied, under a name that cannot lead out of this folder.

    Returns:
        The path.
    """
    if table.ref.member is None:
        return Path(table.ref.path)
    try:
        with open_bytes(table.ref) as stream:
            data = stream.read()
    except Exception as error:  # zipfile and each decompressor have errors of their own.
        raise MedcapError(f"Cannot read {table.ref}: {reason(error)}.") from error
    copy = (
        cache_dir
        / "tables"
        / hashlib.sha256(data).hexdigest()[:16]
        / re.sub(r"[^A-Za-z0-9.-]", "_", table.name)
    )
    if not copy.is_file():
        make_private_folder(copy.parent)
        with atomic_write(copy) as partial:
            partial.write_bytes(data)
    return copy
