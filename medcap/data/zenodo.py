"""Download a Zenodo record's files with pooch, which checks each checksum before the file gets its name."""

import io
import json
import logging
import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from medcap.errors import MedcapError, listing
from medcap.progress import Progress

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 60
MEGABYTE = 10**6


class _Bar:
    """`Progress`, with the methods that pooch asks of a progress bar."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self.update = progress, progress.advance

    def reset(self) -> None:
        self._progress.done = 0

    def close(self) -> None:
        pass


def fetch_files(record_url: str, names: Sequence[str], folder: Path, optional: Sequence[str] = ()) -> None:
    """Download the named files. Only the caller's names become paths, so nothing lands outside `folder`."""
    import pooch

    # Zenodo asks each program to name itself, and at times blocks the default name of the requests library.
    headers = {"User-Agent": f"medcap/{metadata.version('medcap')}"}
    try:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, headers=headers)(record_url, body := io.BytesIO(), None)
        record = json.loads(body.getvalue())
        files = {f["key"]: (f["links"]["self"], f["checksum"], int(f["size"])) for f in record["files"]}
        licence = record.get("metadata", {}).get("license", {}).get("id", "see the record")
    except OSError as error:
        raise _failed(record_url, error) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise MedcapError(
            f"{record_url} did not answer with a Zenodo record that lists files and checksums. "
            "Check data.record_url, and any proxy's sign-in page."
        ) from error
    if absent := [name for name in names if name not in files]:
        raise MedcapError(f"The record at {record_url} has no {listing(absent)}. Check data.record_url.")
    wanted = {name: files[name] for name in (*names, *optional) if name in files}
    folder.mkdir(parents=True, exist_ok=True)
    size, free = (
        sum(file[2] for file in wanted.values()) / MEGABYTE,
        shutil.disk_usage(folder).free / MEGABYTE,
    )
    if size > free:
        raise MedcapError(
            f"The download needs {size:,.0f} MB, and {folder} has {free:,.0f} MB free. "
            "Free some space, or choose another data.root."
        )
    log.info("Downloading %d file(s), %.1f MB, to %s. Licence: %s.", len(wanted), size, folder, licence)
    for name, (url, checksum, length) in wanted.items():
        try:
            with Progress(f"Bytes of {name}", length) as progress:
                downloader = pooch.HTTPDownloader(
                    _Bar(progress), MEGABYTE, timeout=TIMEOUT_SECONDS, headers=headers
                )
                pooch.retrieve(url, checksum, name, folder, downloader=downloader)
        except (OSError, ValueError) as error:  # A wrong checksum is a ValueError.
            raise _failed(url, error) from error
        (folder / name).chmod(folder.stat().st_mode & 0o666)  # pooch leaves it private to its owner.


def _failed(url: str, error: Exception) -> MedcapError:
    return MedcapError(
        f"Cannot download {url}: {str(error).rstrip('.')}. Run the command again, which keeps the finished "
        "files, or fetch them on another machine and copy them to data.root."
    )
