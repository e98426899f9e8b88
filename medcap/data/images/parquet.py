"""Images in the `image` column of a Parquet file, read one row group at a time."""

import bisect
import functools
import hashlib
import itertools
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medcap.data.images.limits import MAX_GROUP_BYTES, MAX_ROW_BYTES, Unreadable
from medcap.data.images.stamps import stamp
from medcap.errors import MedcapError, require
from medcap.formats.atomic import atomic_write

log = logging.getLogger(__name__)
COLUMN = "image"
REGROUPED_ROWS = 16
_reading = threading.Lock()


@contextmanager
def open_parquet(path: str | Path) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", f"Reading {path}")
    # Python opens the file, because pyarrow takes some paths for URLs and refuses any that is not UTF-8.
    with Path(path).open("rb") as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=1024**2, pre_buffer=False)
        except (OSError, ValueError) as error:
            raise MedcapError(f"{path} is not a whole Parquet file ({error}). Download it again.") from error


def read_row(path: str, version: tuple[int, ...], row: int) -> bytes:
    # One lock, or each thread would read its own copy of the group that they all want next.
    with _reading:
        starts = _group_starts(path, version)
        if not 0 <= row < starts[-1]:
            raise Unreadable(f"the file has only {starts[-1]:,} rows")
        group = bisect.bisect_right(starts, row) - 1
        cell = _group(path, version, group)[row - starts[group]].as_py()
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    if not isinstance(data, bytes):
        raise Unreadable("the row holds no image bytes")
    return data


@functools.lru_cache(maxsize=1024)
def _group_starts(path: str, version: tuple[int, ...]) -> list[int]:
    with open_parquet(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return [0, *itertools.accumulate(sizes)]


@functools.lru_cache(maxsize=4)
def _group(path: str, version: tuple[int, ...], group: int) -> Any:
    with open_parquet(path) as file:
        return file.read_row_group(group, columns=[COLUMN], use_threads=False).column(COLUMN)


def with_small_groups(path: Path, cache_dir: Path) -> Path:
    """The file itself or, where one image would cost a huge read, a copy of its images in small groups."""
    with open_parquet(path) as file:
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        if any(group.total_byte_size > max(group.num_rows, 1) * MAX_ROW_BYTES for group in groups):
            raise MedcapError(
                f"{path} has rows over the limit of {MAX_ROW_BYTES // 1024**2} MiB. Save its images as files."
            )
        if all(group.total_byte_size <= MAX_GROUP_BYTES for group in groups):
            return path
        key = hashlib.sha256(ascii((str(path), stamp(str(path)))).encode()).hexdigest()
        copy = cache_dir / "parquet" / key[:16] / path.name
        if not copy.is_file():
            log.info("%s has very large row groups: copying its images once to %s.", path, copy)
            parquet = require("pyarrow.parquet", "parquet", f"Reading {path}")
            schema = file.schema_arrow.empty_table().select([COLUMN]).schema
            with (
                atomic_write(copy) as partial,
                partial.open("wb") as out,
                parquet.ParquetWriter(out, schema) as writer,
            ):
                for batch in file.iter_batches(REGROUPED_ROWS, columns=[COLUMN], use_threads=False):
                    writer.write_batch(batch)
    return copy
