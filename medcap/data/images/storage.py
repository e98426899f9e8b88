"""The bytes behind an `ImageRef`. Zips are read in place, so nothing is ever unpacked onto the disk."""

import functools
import io
import os
import struct
import threading
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO, cast

from medcap.contracts import ImageRef
from medcap.data.images.limits import MAX_MEMBER_BYTES, Unreadable
from medcap.data.images.parquet import read_row
from medcap.data.images.seeking import DEFLATE, Inflated, Section
from medcap.data.images.stamps import stamp
from medcap.errors import MedcapError

_IN_MEMORY_BYTES = 64 * 1024**2
_SEEKABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LOCAL_HEADER_BYTES = 30
"""It ends with the lengths of the name and the extra field, which lie between it and the member's data."""
_opening = threading.Lock()


def open_zip(path: str) -> zipfile.ZipFile:
    """Open a zip once for all threads: listing a large one takes far longer than reading a member."""
    try:
        with _opening:
            return _zip(path, stamp(path), os.getpid())
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise MedcapError(f"{path} is not a whole zip file ({error}). Download or make it again.") from error


@functools.lru_cache(maxsize=32)
def _zip(path: str, version: tuple[int, ...], process: int) -> zipfile.ZipFile:
    # `process` is in the key because a forked worker would share its parent's position in the file.
    return zipfile.ZipFile(path)


def forget_zips() -> None:
    _zip.cache_clear()


def open_bytes(image: ImageRef, *, to_seek: bool = False) -> BinaryIO:
    """Open an image's file. `to_seek` makes a zip's large member quick to move about in, but skips its checksum."""
    if image.row is not None:
        return io.BytesIO(read_row(image.path, stamp(image.path), image.row, cache_dir=image.member))
    if image.member is None:
        return Path(image.path).open("rb")
    archive = open_zip(image.path)
    try:
        entry = archive.getinfo(image.member)
    except KeyError:
        raise Unreadable("the zip has no such member") from None
    if entry.flag_bits & 1:
        raise Unreadable("the zip needs a password; unpack it first")
    if entry.file_size > MAX_MEMBER_BYTES:
        raise Unreadable(
            f"it unpacks to {entry.file_size:,} bytes, over the limit of {MAX_MEMBER_BYTES // 1024**3} GiB "
            "for a zip's member; unpack it first"
        )
    if to_seek and entry.file_size > _IN_MEMORY_BYTES and entry.compress_type in _SEEKABLE:
        return _member_in_place(image.path, entry)
    try:
        if entry.file_size > _IN_MEMORY_BYTES:  # Seeking is slow in a zip, so only large members stay there.
            return cast(BinaryIO, archive.open(entry))
        with archive.open(entry) as member:
            return io.BytesIO(member.read(entry.file_size))
    except NotImplementedError as error:
        raise Unreadable("the zip uses a compression that Python cannot read; unpack it first") from error


def _member_in_place(path: str, entry: zipfile.ZipInfo) -> BinaryIO:
    source = Path(path).open("rb")  # noqa: SIM115 (the returned stream closes it)
    source.seek(entry.header_offset + _LOCAL_HEADER_BYTES - 4)
    start = entry.header_offset + _LOCAL_HEADER_BYTES + sum(struct.unpack("<2H", source.read(4)))
    if entry.compress_type == zipfile.ZIP_STORED:
        return io.BufferedReader(Section(source, start, entry.file_size))
    return io.BufferedReader(Inflated(source, DEFLATE, start, entry.file_size))


def checksum(file: ImageRef) -> tuple[int, int]:
    """The size and CRC-32 of a file or a zip's member, for which the zip's directory has both."""
    if file.member is None:
        with Path(file.path).open("rb") as stream:
            crc = 0
            while chunk := stream.read(2**20):
                crc = zlib.crc32(chunk, crc)
            return stream.tell(), crc
    entry = open_zip(file.path).getinfo(file.member)
    return entry.file_size, entry.CRC
