"""Fetch a Zenodo record's files, each checked against the record's checksum before it gets its name."""

import io
import json
import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.progress import Progress

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 60
MEGABYTE = 10**6


class _File(NamedTuple):
    url: str
    size: int
    checksum: str


def fetch_files(record_url: str, names: Sequence[str], folder: Path, optional: Sequence[str] = ()) -> None:
    """Only the caller's names become paths, so the record cannot write outside `folder`."""
    licence, files = _read_record(record_url)
    if absent := [name for name in names if name not in files]:
        raise MedcapError(f"The record at {record_url} has no {listing(absent)}. Check data.record_url.")
    wanted = [*names, *(name for name in optional if name in files)]
    folder.mkdir(parents=True, exist_ok=True)
    size, free = sum(files[name].size for name in wanted), shutil.disk_usage(folder).free
    if size > free:
        raise MedcapError(
            f"The download needs {size / MEGABYTE:,.0f} MB, and {folder} has {free / MEGABYTE:,.0f} MB free. "
            "Free some space, or choose another data.root."
        )
    log.info(
        "Downloading %d file(s), %.1f MB, to %s. Licence: %s.", len(wanted), size / MEGABYTE, folder, licence
    )
    for name in wanted:
        _fetch_file(files[name], folder / name)


def _read_record(url: str) -> tuple[str, dict[str, _File]]:
    body = io.BytesIO()
    _download(url, body)
    try:
        record = json.loads(body.getvalue())
        files = {f["key"]: _File(f["links"]["self"], int(f["size"]), f["checksum"]) for f in record["files"]}
        return record.get("metadata", {}).get("license", {}).get("id", "see the record"), files
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise MedcapError(
            f"{url} did not answer with a Zenodo record that lists files and checksums. "
            "Check data.record_url, and any proxy's sign-in page."
        ) from error


def _fetch_file(file: _File, path: Path) -> None:
    import pooch

    algorithm, _, expected = file.checksum.rpartition(":")
    with atomic_write(path) as partial:
        with (
            partial.open("wb") as stream,
            Progress(f"{path.name} (MB)", math.ceil(file.size / MEGABYTE)) as progress,
        ):
            _download(file.url, _Counting(stream, progress))
        if (actual := pooch.file_hash(str(partial), algorithm or "md5")) != expected.lower():
            raise MedcapError(
                f"{path.name} has checksum {actual}, not the record's {expected}, and was discarded. "
                "Run the command again."
            )


class _Counting:
    """A stream that counts the megabytes written to it."""

    def __init__(self, stream: BinaryIO, progress: Progress) -> None:
        self.stream, self.progress = stream, progress
        self.flush = stream.flush

    def write(self, data: bytes) -> None:
        self.stream.write(data)
        self.progress.advance(self.stream.tell() // MEGABYTE - self.progress.done)


def _download(url: str, stream: BinaryIO | _Counting) -> None:
    import pooch

    try:
        pooch.HTTPDownloader(chunk_size=MEGABYTE, timeout=TIMEOUT_SECONDS)(url, stream, None)
    except OSError as error:
        if error.errno is not None:  # The disk's fault: errors of the connection carry no number.
            raise
        raise MedcapError(
            f"Cannot download {url}: {error}. Run the command again, which keeps the finished files, "
            "or fetch them on another machine and copy them to data.root."
        ) from error
