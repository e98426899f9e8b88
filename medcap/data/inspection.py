"""Decode every image once before training, and remember the good ones' digests and warnings."""

import functools
import hashlib
import io
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from medcap.contracts import ImageRef
from medcap.data.images.loader import LOADER_VERSION, decode, decoding_pool, reason, warn_of
from medcap.data.images.stamps import stamp
from medcap.data.images.storage import open_bytes
from medcap.progress import Progress

log = logging.getLogger(__name__)
ROWS_AT_ONCE = 500
_CREATE = "CREATE TABLE IF NOT EXISTS digests (key BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID"


def inspect_images(
    images: Iterable[ImageRef], cache_dir: Path
) -> tuple[dict[ImageRef, str], dict[ImageRef, str]]:
    """The SHA-256 of each good image's bytes, and the reason for each bad one, both in the given order.

    Bad images are tried again each time: permissions and decoders can change while the file does not.
    """
    refs = list(dict.fromkeys(images))
    version = functools.cache(lambda path: (os.path.abspath(path), stamp(path)))  # noqa: PTH100 (speed)
    keys: dict[ImageRef, bytes] = {}
    bad: dict[ImageRef, str] = {}
    for ref in refs:
        try:
            keys[ref] = hashlib.sha256(ascii((LOADER_VERSION, version(ref.path), ref[1:])).encode()).digest()
        except (OSError, ValueError) as error:
            bad[ref] = reason(error)

    digests = _DigestCache(cache_dir / "images.sqlite")
    good = digests.read(keys)
    # In storage order, so that a Parquet row group is read once.
    new = sorted(keys.keys() - good.keys(), key=lambda ref: (ref.path, ref.member or "", ref.row or 0))
    with Progress("Checking images", len(new)) as progress, decoding_pool() as pool:
        for start in range(0, len(new), ROWS_AT_ONCE):
            batch = new[start : start + ROWS_AT_ONCE]
            for ref, (result, fault) in zip(batch, pool.map(_inspect, batch), strict=True):
                (bad if fault else good)[ref] = fault or result
                progress.advance()
            digests.write([(keys[ref], good[ref]) for ref in batch if ref in good])
    found, warned = {}, defaultdict(list)
    for ref in filter(good.__contains__, refs):
        found[ref], *warnings = good[ref].split("\n")
        for warning in warnings:
            warned[warning].append(ref)
    for warning, named in warned.items():
        warn_of(warning, named)
    return found, {ref: bad[ref] for ref in refs if ref in bad}


def _inspect(image: ImageRef) -> tuple[str, str]:
    """The digest with any warnings on further lines, or else the reason why the image is bad."""
    warnings: list[str] = []
    try:
        with open_bytes(image) as stream:
            digest = hashlib.file_digest(cast("io.BufferedIOBase", stream), "sha256").hexdigest()
            stream.seek(0)
            decode(stream, warnings.append)
    except Exception as error:  # Decoders raise every kind of error on a damaged file.
        return "", reason(error)
    return "\n".join([digest, *warnings]), ""


class _DigestCache:
    """Digests by key, in SQLite, which is safe against kills and concurrent runs. A failure costs only time."""

    def __init__(self, path: Path) -> None:
        self.path, self.failed = path, False

    def read(self, keys: dict[ImageRef, bytes]) -> dict[ImageRef, str]:
        wanted = sorted(keys.values())  # In the table's own order, which reads each of its pages once.
        batches = (wanted[start : start + ROWS_AT_ONCE] for start in range(0, len(wanted), ROWS_AT_ONCE))
        query = "SELECT key, digest FROM digests WHERE key IN ({})"
        known = dict(self._run((query.format(",".join("?" * len(batch))), batch) for batch in batches))
        return {ref: known[key] for ref, key in keys.items() if key in known}

    def write(self, rows: list[tuple[bytes, str]]) -> None:
        if rows and not self.failed:
            self._run(("INSERT OR REPLACE INTO digests VALUES (?, ?)", row) for row in rows)

    def _run(self, statements: Iterable[tuple[str, Sequence[object]]]) -> list[Any]:
        """Run the statements in one transaction, and return all their rows."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute(_CREATE)
                database.execute("BEGIN")
                return [row for statement in statements for row in database.execute(*statement)]
        except (sqlite3.Error, OSError) as error:
            self.failed = True
            remedy = "Delete it, or choose another cache_dir."
            log.warning("Cannot use %s (%s), so images are checked afresh. %s", self.path, error, remedy)
            return []
