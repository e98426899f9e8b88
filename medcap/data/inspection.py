"""Decode every image once before training, and remember the good ones' digests and warnings."""

import hashlib
import io
import logging
import marshal
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from PIL import Image

from medcap.contracts import Content, ImageRef
from medcap.data.images.loader import LOADER_VERSION, decode, decoding_pool, read_image, reason, warn_of
from medcap.data.images.stamps import stamp
from medcap.data.images.storage import open_bytes
from medcap.permissions import make_private_file
from medcap.progress import Progress

T = TypeVar("T")
log = logging.getLogger(__name__)
ROWS_AT_ONCE = 500
_DIGEST_LENGTH = 64
_VERSION = LOADER_VERSION, 2
"""Raise the second number when the form of a cached result changes."""
_CREATE = "CREATE TABLE IF NOT EXISTS digests (key BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID"


class Inspection(NamedTuple):
    digests: dict[ImageRef, str]
    """The SHA-256 of each good image's file. A slice or window has its view after that, so that it is cached apart."""
    faults: dict[ImageRef, str]
    """The reason for each bad image."""
    contents: dict[ImageRef, Content]
    """Of the good images that are not blank."""


def inspect_images(
    images: Iterable[ImageRef], cache_dir: Path
) -> tuple[dict[ImageRef, str], dict[ImageRef, str]]:
    """The digests and the faults of `inspect`."""
    return inspect(images, cache_dir)[:2]


def inspect(images: Iterable[ImageRef], cache_dir: Path, *, warn: bool = True) -> Inspection:
    """Check that each image can be read, and find its digests. The result's mappings are in the given order.

    Bad images are tried again each time, because permissions and decoders can change while the file does not.
    """
    refs = list(dict.fromkeys(images))
    stamps: dict[str, tuple[int, ...]] = {}
    bad: dict[ImageRef, str] = {}
    for ref in refs:
        try:
            stamps[ref.path] = stamps.get(ref.path) or stamp(ref.path)
        except (OSError, ValueError) as error:
            bad[ref] = reason(error)
    digests = _DigestCache(cache_dir / "images.sqlite")
    # A large set that is good also gets one row for all of it, since a row for each image is slow to find.
    whole, state = _hash(_columns(refs)), _hash([_VERSION, stamps]).hex()
    known, *results = digests.read({whole: whole}).get(whole, "").split("\0")
    if known == state and len(results) == len(refs):
        good = dict(zip(refs, results, strict=True))
    else:
        good = _inspect_new([ref for ref in refs if ref not in bad], stamps, digests, bad)
        if len(refs) > ROWS_AT_ONCE and not bad:
            digests.write([(whole, "\0".join([state, *map(good.__getitem__, refs)]))])
    warned, contents = defaultdict(list), {}
    for ref, result in good.items():
        good[ref], pixels, *warnings = result.split("\n")
        if pixels:
            contents[ref] = Content(result[:12], pixels)
        for warning in warnings if warn else ():
            warned[warning].append(ref)
    for warning, named in warned.items():
        warn_of(warning, named)
    return Inspection(good, {ref: bad[ref] for ref in refs if ref in bad} if bad else {}, contents)


def _hash(value: Any) -> bytes:
    return hashlib.sha256(marshal.dumps(value, 2)).digest()  # Later versions also record what is shared.


def _columns(refs: list[ImageRef]) -> list[Any]:
    *places, views, _ = zip(*refs, strict=True) if refs else ((), ())
    return [*places, list(map(_view_key, refs))] if any(views) else places


def _view_key(image: ImageRef) -> str:
    """The suffix that tells one view of a file from another. It is empty for a file that is shown as it asks.

    It has no spaces, because those separate the feature cache's digests.
    """
    if (view := image.view) is None:
        return ""
    return f"/{view[:3] if view.tiles is None and view.axis is None else view[:5]}".replace(" ", "")


def _inspect_new(
    refs: list[ImageRef],
    stamps: dict[str, tuple[int, ...]],
    digests: "_DigestCache",
    bad: dict[ImageRef, str],
) -> dict[ImageRef, str]:
    """The good images' results in order, from the cache or else afresh. The others are added to `bad`."""
    keys = {
        ref: _hash((_VERSION, os.path.abspath(ref.path) + _view_key(ref), stamps[ref.path], ref[1:3]))  # noqa: PTH100 (speed)
        for ref in refs
    }
    good = digests.read(keys)
    new = sorted(keys.keys() - good.keys(), key=_storage_order)
    last: dict[tuple[Any, ...], str] = {}  # A long scan spans several batches, and is hashed in the first.
    with Progress("Checking images", len(new)) as progress, decoding_pool() as pool:
        for start in range(0, len(new), ROWS_AT_ONCE):
            batch = new[start : start + ROWS_AT_ONCE]
            files = [list(views) for _, views in groupby(batch, key=lambda ref: ref[:3])]
            known = [last.get(views[0][:3], "") for views in files]
            results = chain.from_iterable(pool.map(_inspect_views, files, known))
            for ref, (result, fault) in zip(batch, results, strict=True):
                (bad if fault else good)[ref] = fault or result
                progress.advance()
            last = {batch[-1][:3]: good.get(batch[-1], "")[:_DIGEST_LENGTH]}
            digests.write([(keys[ref], good[ref]) for ref in batch if ref in good])
    return {ref: good[ref] for ref in refs if ref in good}


def _storage_order(image: ImageRef) -> tuple[str, str, int, int]:
    """So that a Parquet row group is read once, and a volume in one direction."""
    return image.path, image.member or "", image.row or 0, (image.view and image.view.frame) or 0


def _inspect_views(views: list[ImageRef], digest: str) -> list[tuple[str, str]]:
    """The views of one file, which is hashed once."""
    first = _inspect(views[0], digest)
    return [first, *(_inspect(view, first[0][:_DIGEST_LENGTH]) for view in views[1:])]


def _inspect(image: ImageRef, digest: str = "") -> tuple[str, str]:
    """Lines with the file's digest, the pixels' and any warnings, or else the reason why the image is bad."""
    warnings: list[str] = []
    picture = None
    try:
        if not digest:
            with open_bytes(image) as stream:
                digest = hashlib.file_digest(cast("io.BufferedIOBase", stream), "sha256").hexdigest()
                if image.view is None:
                    stream.seek(0)
                    picture = decode(stream, warnings.append)
        if picture is None:
            picture = read_image(image, warnings.append)
    except Exception as error:  # Decoders raise every kind of error on a damaged file.
        return "", reason(error)
    return "\n".join([digest + _view_key(image), _pixel_digest(picture), *warnings]), ""


def _pixel_digest(picture: Image.Image) -> str:
    """A short hash of the pixels. It is empty for a picture of one colour, which shows nothing of a patient."""
    pixels = picture.tobytes()
    return "" if pixels.startswith(memoryview(pixels)[3:]) else hashlib.sha256(pixels).hexdigest()[:16]


class _DigestCache:
    """Digests by key, in SQLite, which is safe against kills and concurrent runs. A failure costs only time."""

    def __init__(self, path: Path) -> None:
        self.path, self.failed = path, False

    def read(self, keys: dict[T, bytes]) -> dict[T, str]:
        wanted = sorted(keys.values())  # In the table's own order, which reads each of its pages once.
        batches = (wanted[start : start + ROWS_AT_ONCE] for start in range(0, len(wanted), ROWS_AT_ONCE))
        query = "SELECT key, digest FROM digests WHERE key IN ({})"
        known = dict(self._run((query.format(",".join("?" * len(batch))), batch) for batch in batches))
        return {ref: known[key] for ref, key in keys.items() if key in known}

    def write(self, rows: list[tuple[bytes, str]]) -> None:
        if rows:
            self._run(("INSERT OR REPLACE INTO digests VALUES (?, ?)", row) for row in rows)

    def _run(self, statements: Iterable[tuple[str, Sequence[object]]]) -> list[Any]:
        """Run the statements in one transaction, and return all their rows."""
        if self.failed:
            return []
        try:
            make_private_file(self.path)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute(_CREATE)
                database.execute("BEGIN")
                return [row for statement in statements for row in database.execute(*statement)]
        except (sqlite3.Error, OSError) as error:
            self.failed = True
            remedy = "Delete it, or choose another cache_dir."
            log.warning("Cannot use %s (%s), so images are checked afresh. %s", self.path, error, remedy)
            return []
