"""Reading chosen elements of a DICOM header, quickly.

pydicom parses the file. Most of its time goes on converting values, and a series repeats nearly all of them on
every slice, so converted values are remembered by their bytes.
"""

from __future__ import annotations

import io
import math
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from medcap.data.images.limits import MAX_DEFLATED_BYTES, Unreadable

if TYPE_CHECKING:
    from pydicom import DataElement, Dataset, FileDataset

HEAD_BYTES = 132
_CHUNK_BYTES = 2**16
_USUAL_HEADER_BYTES = 120_000
_LONGEST_REMEMBERED = 256
_CLASS, _SYNTAX, _CHARACTER_SET = 0x00020002, 0x00020010, 0x00080005
_PIXELS = {0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData", 0x7FE00010: "PixelData"}
_FIRST_PIXELS = min(_PIXELS)
_SINGLE = (str, int, float, bytes)
_IMPLICIT = "1.2.840.10008.1.2"
_NATIVE = (_IMPLICIT, "1.2.840.10008.1.2.1")
_NOT_PLAIN = ("", "1.2.840.10008.1.2.2", "1.2.840.10008.1.2.1.99")  # Unknown, big endian and deflated.


def is_dicom(head: bytes) -> bool:
    """Whether a file's first `HEAD_BYTES` look like DICOM. Old exports start with group 2 or 8 at once."""
    bare = len(head) == HEAD_BYTES and head[:2] in (b"\x02\x00", b"\x08\x00") and head[3] == 0
    return head[128:] == b"DICM" or bare


def read_header(stream: BinaryIO, **options: Any) -> FileDataset:
    """pydicom's `read_partial`, with a limit on deflated files, which it inflates whole."""
    from pydicom import filereader, uid

    stream.seek(0)
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := stream.read(_CHUNK_BYTES)):
            if (size := size + len(inflater.decompress(chunk))) > MAX_DEFLATED_BYTES:
                raise Unreadable(
                    f"it inflates to over the limit of {MAX_DEFLATED_BYTES // 1024**2} MiB; export it uncompressed"
                )
    stream.seek(0)
    return filereader.read_partial(stream, force=True, **options)


def holds_no_image(stream: BinaryIO) -> bool:
    """Whether a DICOM file is a DICOMDIR, a report or a waveform. A damaged image is an image, to be reported."""
    try:
        stream.seek(0)
        if _is_image_class(_file_meta(io.BytesIO(stream.read(1024))).get(_CLASS, "")):
            return False
        header = read_header(stream, stop_when=lambda tag, vr, length: tag.group > 0x0008)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not kind or _is_image_class(kind):
            return False
        header = read_header(stream, stop_when=lambda tag, vr, length: tag.group > 0x0028)
    except Exception:  # pydicom has no one error for a damaged file.
        return False
    return "BitsAllocated" not in header


@lru_cache(maxsize=64)
def _is_image_class(kind: str) -> bool:
    from pydicom import config, uid

    return "Image Storage" in uid.UID(kind, config.IGNORE).name


class PixelData(NamedTuple):
    """Where a file's pixels start in `stream`, which for a deflated file is its inflated content."""

    keyword: str
    vr: str | None
    length: int
    start: int
    stream: Any


class Elements(NamedTuple):
    """Some elements of a header."""

    raw: dict[int, Any]
    """As pydicom parses them, by tag."""
    syntax: str
    is_implicit: bool
    is_little_endian: bool
    pixels: PixelData | None

    def values(self) -> dict[str, Any]:
        """The public elements' values by keyword, less those that are malformed."""
        found, character_set = {}, self._character_set()
        for tag, raw in self.raw.items():
            if keyword := _keyword(tag):
                try:
                    found[keyword] = (_known(tag, raw, character_set) or self._alone(raw)).value
                except Exception:  # pydicom has no one error for a malformed value.
                    continue
        return found

    def dataset(self) -> Dataset:
        """The elements as a data set, whose values are shared and must not be changed."""
        from pydicom import Dataset

        elements, character_set = {}, self._character_set()
        for tag, raw in self.raw.items():
            try:
                elements[raw.tag] = _known(tag, raw, character_set) or raw
            except Exception:  # A malformed value matters only if it is used.
                elements[raw.tag] = raw
        dataset = Dataset(elements)
        dataset.set_original_encoding(self.is_implicit, self.is_little_endian, _encodings(character_set))
        return dataset

    def _character_set(self) -> bytes:
        value = getattr(self.raw.get(_CHARACTER_SET), "value", None) or b""
        if isinstance(value, bytes):
            return value
        return (value if isinstance(value, str) else "\\".join(value)).encode()

    def _alone(self, raw: Any) -> DataElement:
        from pydicom.dataelem import convert_raw_data_element

        return (
            convert_raw_data_element(raw, encoding=_encodings(self._character_set())) if raw.is_raw else raw
        )


@cache
def tags_of(*keywords: str) -> tuple[int, ...]:
    from pydicom.datadict import keyword_dict

    return tuple(keyword_dict[keyword] for keyword in keywords)


def read_elements(stream: BinaryIO, tags: Sequence[int]) -> Elements:
    """Read these top-level elements, and find the pixel data."""
    stream.seek(0)
    head = io.BytesIO(
        stream.read(_USUAL_HEADER_BYTES)
    )  # Parsing a file itself makes a system call an element.
    with suppress(Exception):  # Whatever is unusual is left to pydicom's whole reader.
        if (found := _read_usual(head, tags, stream)) is not None:
            return found
    stop = _StopAtPixels()
    dataset = read_header(stream, stop_when=stop, specific_tags=list(tags))
    is_implicit, is_little_endian = map(bool, dataset.original_encoding)
    content = dataset.buffer or stream
    return Elements(
        {int(raw.tag): raw for raw in dataset.elements()},
        str(dataset.file_meta.get("TransferSyntaxUID") or ""),
        is_implicit,
        is_little_endian,
        stop.pixels(content.tell(), content),
    )


def numbers(fields: Mapping[str, Any] | Dataset, keyword: str) -> tuple[float, ...]:
    """An element's values, or none if it is absent, blank or malformed."""
    try:
        if (value := fields.get(keyword)) is None:
            return ()
        found = tuple(map(float, [value] if isinstance(value, _SINGLE) else value))
    except (ValueError, TypeError, OverflowError):
        return ()
    return found if all(map(math.isfinite, found)) else ()


def text(fields: Mapping[str, Any] | Dataset, keyword: str) -> str:
    """An element's value, with several joined by backslashes as they are stored."""
    if (value := fields.get(keyword)) is None:
        return ""
    several = not isinstance(value, _SINGLE) and isinstance(value, Sequence)
    return ("\\".join(map(str, value)) if several else str(value)).strip(" \0")


def forget_values() -> None:
    _converted.cache_clear()


class _StopAtPixels:
    """A `stop_when` for pydicom, which then goes back to the start of the element."""

    def __init__(self) -> None:
        self.found: tuple[int, str | None, int] = 0, None, 0

    def __call__(self, tag: int, vr: str | None, length: int) -> bool:
        if int(tag) < _FIRST_PIXELS or int(tag) not in _PIXELS:
            return False
        self.found = int(tag), vr, length
        return True

    def pixels(self, position: int, stream: Any) -> PixelData | None:
        tag, vr, length = self.found
        return PixelData(_PIXELS[tag], vr, length, position + (12 if vr else 8), stream) if tag else None


def _file_meta(head: BinaryIO) -> dict[int, str]:
    """The class and the transfer syntax. It leaves `head` at the start of the data set."""
    from pydicom.filereader import data_element_generator

    if head.read(HEAD_BYTES)[128:] != b"DICM":
        return {}
    found = data_element_generator(
        head, False, True, lambda tag, vr, length: int(tag) >> 16 != 2, specific_tags=[_CLASS, _SYNTAX]
    )
    return {int(raw.tag): (raw.value or b"").decode("ascii", "replace").strip(" \0") for raw in found}


def _read_usual(head: BinaryIO, tags: Sequence[int], stream: BinaryIO) -> Elements | None:
    """Read a header that is little endian, is encoded as it says, and ends within `head`."""
    from pydicom.filereader import data_element_generator

    syntax = _file_meta(head).get(_SYNTAX, "")
    start, first = head.tell(), head.read(6)
    is_implicit = not (first[4:].isalpha() and first[4:].isupper())
    if syntax in _NOT_PLAIN or is_implicit != (syntax == _IMPLICIT) or first[:2] != b"\x08\x00":
        return None
    head.seek(start)
    # Native pixels are passed over, which is quicker than asking at every element whether to stop.
    stop = _StopAtPixels()
    found = data_element_generator(
        head,
        is_implicit,
        True,
        None if syntax in _NATIVE else stop,
        _USUAL_HEADER_BYTES,
        specific_tags=[*tags, *_PIXELS],
    )
    raw: dict[int, Any] = {int(element.tag): element for element in found}
    pixels = stop.pixels(head.tell(), stream)
    for tag in _PIXELS.keys() & raw.keys():
        element = raw.pop(tag)
        pixels = PixelData(_PIXELS[tag], element.VR, element.length, element.value_tell, stream)
    return pixels and Elements(raw, syntax, is_implicit, True, pixels)


@cache
def _keyword(tag: int) -> str:
    from pydicom.datadict import keyword_for_tag

    return keyword_for_tag(tag)


@lru_cache(maxsize=16)
def _encodings(character_set: bytes) -> list[str]:
    from pydicom.charset import convert_encodings

    return convert_encodings(character_set.decode("ascii", "replace").strip(" \0").split("\\"))


def _known(tag: int, raw: Any, character_set: bytes) -> DataElement | None:
    """An element's converted form, unless it is long, a sequence, or of a type that other elements decide."""
    if not raw.is_raw or raw.length > _LONGEST_REMEMBERED:
        return None
    return _converted(tag, raw.VR, raw.value, raw.is_little_endian, character_set)


@lru_cache(maxsize=4096)
def _converted(
    tag: int, vr: str | None, value: bytes | None, is_little_endian: bool, character_set: bytes
) -> DataElement | None:
    from pydicom.dataelem import RawDataElement, convert_raw_data_element
    from pydicom.tag import BaseTag

    raw = RawDataElement(BaseTag(tag), vr, len(value or b""), value, 0, vr is None, is_little_endian)
    element = convert_raw_data_element(raw, encoding=_encodings(character_set))
    return None if element.VR == "SQ" or " or " in element.VR or "Descriptor" in element.keyword else element
