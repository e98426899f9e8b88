"""Images in the `image` column of a Parquet file, read one row group at a time.

Parquet cannot give less than a group, which suits passes in order. A shuffled pass comes back to each group again
and again, so such a group's images are copied into the cache, one to a file.
"""

import bisect
import functools
import gzip
import hashlib
import itertools
import logging
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from medcap.data.cache_home import cache_home
from medcap.data.images.limits import MAX_GROUP_BYTES, MAX_ROW_BYTES, MAX_SHARD_VALUES, Unreadable
from medcap.data.images.stamps import stamp
from medcap.errors import MedcapError, require
from medcap.formats.atomic import atomic_write
from medcap.formats.limits import MAX_ANSWER_BYTES, check_limit
from medcap.permissions import make_private_folder

log = logging.getLogger(__name__)
COLUMN = "image"
REGROUPED_ROWS = 16
DECODINGS_BEFORE_COPY = 4
"""A frozen encoder's run decodes a group up to three times: to check it, and for each split's features."""
_TOO_LARGE = f"over the limit of {MAX_ROW_BYTES // 1024**2} MiB"
_reading = threading.Lock()
_decodings: Counter[tuple[Path, int]] = Counter()


@contextmanager
def open_parquet(path: str | Path) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", f"Reading {path}")
    # Python opens the file, because pyarrow takes some paths for URLs and refuses any that is not UTF-8.
    with Path(path).open("rb") as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=1024**2, pre_buffer=False)
        except (OSError, ValueError) as error:
            raise MedcapError(f"{path} is not a whole Parquet file ({error}). Download it again.") from error


def read_row(path: str, version: tuple[int, ...], row: int, cache_dir: str | None = None) -> bytes:
    folder = _folder(path, version, cache_home(cache_dir))
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum shows a damaged or unfinished copy.
        if data := gzip.decompress((folder / f"{row}.gz").read_bytes()):
            return data
    # One lock, or each thread would read its own copy of the group that they all want next.
    with _reading:
        starts = _group_starts(path, version)
        if not 0 <= row < starts[-1]:
            raise Unreadable(f"the file has only {starts[-1]:,} rows")
        group = bisect.bisect_right(starts, row) - 1
        image = _group(path, folder, group, starts[group])[row - starts[group]]
    if image is None:
        raise Unreadable("the row holds no image bytes")
    if len(image) > MAX_ROW_BYTES:
        raise Unreadable(f"the row is {_TOO_LARGE}; save the images as files")
    return image


def read_text_columns(path: Path, file: Any, names: list[str]) -> list[dict[str, Any]]:
    """The rows of these columns, measured as they are decoded: a file's stated size counts a repeat once."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    every = (group.column(place) for group in groups for place in range(group.num_columns))
    chunks = [chunk for chunk in every if chunk.path_in_schema.partition(".")[0] in names]
    place, remedy = f"The text of {path}", "Split it into smaller shards."
    check_limit(place, sum(chunk.num_values for chunk in chunks), "values", MAX_SHARD_VALUES, remedy)
    largest = max([1, *(chunk.total_uncompressed_size for chunk in chunks)])  # No value is larger.
    check_limit(place, largest, "bytes", MAX_ANSWER_BYTES, remedy)
    batches, size = [], 0
    for batch in file.iter_batches(min(MAX_ANSWER_BYTES // largest, 4096), columns=names, use_threads=False):
        check_limit(place, size := size + batch.nbytes, "bytes", MAX_ANSWER_BYTES, remedy)
        batches.append(batch)
    return [row for batch in batches for row in batch.to_pylist()]


def _images(file: Any, groups: list[int] | None = None) -> Iterator[bytes | None]:
    """A row at a time, since an image that many rows repeat is stored once, and could fill the memory."""
    for batch in file.iter_batches(1, groups, [COLUMN], use_threads=False):
        cell = batch.column(0)[0].as_py()
        image = cell.get("bytes") if isinstance(cell, dict) else cell
        yield image if isinstance(image, bytes) else None


@functools.lru_cache(maxsize=1024)
def _folder(path: str, version: tuple[int, ...], cache_dir: Path) -> Path:
    return cache_dir / "parquet" / hashlib.sha256(ascii((path, version)).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=1024)
def _group_starts(path: str, version: tuple[int, ...]) -> list[int]:
    with open_parquet(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return [0, *itertools.accumulate(sizes)]


@functools.lru_cache(maxsize=4)
def _group(path: str, folder: Path, group: int, first_row: int) -> list[bytes | None]:
    images: list[bytes | None] = []
    distinct: dict[bytes | None, bytes | None] = {}
    size = 0
    with open_parquet(path) as file:
        stated = file.metadata.row_group(group).total_byte_size
        for image in _images(file, [group]):
            size += len(image) if image and image not in distinct else 0
            if size > stated + MAX_GROUP_BYTES:
                raise Unreadable("its row group unpacks to far more than it states; save the images as files")
            images.append(distinct.setdefault(image, image))
    _decodings[folder, group] += 1
    if _decodings[folder, group] % DECODINGS_BEFORE_COPY == 0:
        with suppress(OSError):  # With no room in the cache, reading is only slower.
            make_private_folder(folder)
            for row, image in enumerate(images, first_row):
                if image and len(image) <= MAX_ROW_BYTES:
                    (folder / f"{row}.gz").write_bytes(gzip.compress(image, 0, mtime=0))
    return images


def with_small_groups(path: Path, cache_dir: Path) -> Path:
    """The file itself or, where one image would cost a huge read, a copy of its images in small groups."""
    too_large = MedcapError(f"{path} has rows {_TOO_LARGE}. Save its images as files.")

    def checked(image: bytes | None) -> bytes | None:
        if image and len(image) > MAX_ROW_BYTES:
            raise too_large
        return image

    with open_parquet(path) as file:
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        if any(group.total_byte_size > max(group.num_rows, 1) * MAX_ROW_BYTES for group in groups):
            raise too_large
        if all(group.total_byte_size <= MAX_GROUP_BYTES for group in groups):
            return path
        copy = _folder(str(path), stamp(str(path)), cache_dir) / path.name
        if not copy.is_file():
            log.info("%s has very large row groups: copying its images once to %s.", path, copy)
            parquet = require("pyarrow.parquet", "parquet", f"Reading {path}")
            pyarrow = require("pyarrow", "parquet", f"Reading {path}")
            schema, images = pyarrow.schema({COLUMN: pyarrow.binary()}), _images(file)
            make_private_folder(copy.parent)
            with (
                atomic_write(copy) as partial,
                partial.open("wb") as out,
                parquet.ParquetWriter(out, schema) as writer,
            ):
                while rows := list(map(checked, itertools.islice(images, REGROUPED_ROWS))):
                    writer.write_batch(pyarrow.record_batch([rows], schema=schema))
    return copy
