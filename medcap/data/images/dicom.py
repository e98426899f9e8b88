"""Reading one frame of a DICOM file, without loading the others."""

from __future__ import annotations

import io
import logging
import math
import re
import struct
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import View
from medcap.data.images.dicom_display import display
from medcap.data.images.limits import MAX_DEFLATED_BYTES, Unreadable, check_pixels, is_out_of_memory
from medcap.data.images.orientation import turned

if TYPE_CHECKING:
    from pydicom import FileDataset

log = logging.getLogger(__name__)
HEAD_BYTES = 132
_CHUNK_BYTES = 2**16
_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_JPEG_FRAME_MARKERS = bytes({*range(0xC0, 0xD0), 0xDE, 0xF7} - {0xC4, 0xC8, 0xCC})
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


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
        header = read_header(stream, stop_when=lambda tag, vr, length: tag.group > 0x0008)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not kind or "Image Storage" in kind.name:
            return False
        header = read_header(stream, stop_when=lambda tag, vr, length: tag.group > 0x0028)
    except Exception:  # pydicom has no one error for a damaged file.
        return False
    return "BitsAllocated" not in header


def read_dicom(
    stream: BinaryIO, warn: Callable[[str], object] = log.warning, view: View | None = None
) -> NDArray[np.uint8]:
    """Decode one frame of a DICOM file into grey or RGB pixels.

    With no `view` it is the middle frame, because a volume's first is usually outside the body.
    """
    view = view or View()
    dataset = read_header(stream, defer_size=_CHUNK_BYTES)  # Larger values stay in the file until used.
    keyword = next((name for name in _PIXEL_ELEMENTS if name in dataset), None)
    if keyword is None:
        kind = getattr(dataset.get("SOPClassUID"), "name", "")
        if kind and "Image" not in kind:
            raise Unreadable(f"this DICOM file is not an image ({kind})")
        raise Unreadable("this DICOM file has no pixel data, or is cut short")
    if not (dataset.get("Columns") and dataset.get("Rows")):
        raise Unreadable("its DICOM header does not give the image's size")
    check_pixels(dataset.Columns, dataset.Rows)
    frame = int(dataset.get("NumberOfFrames") or 1) // 2 if view.frame is None else view.frame
    # The buffer is a deflated file's inflated content.
    stored = _decode(dataset.buffer or stream, dataset, keyword, frame)
    return turned(display(stored, dataset, frame, warn, view.window), view.turn)


def _decode(stream: Any, dataset: FileDataset, keyword: str, frame: int) -> NDArray[Any]:
    from pydicom import uid
    from pydicom.encaps import get_frame
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.utils import as_pixel_options

    plain = uid.ExplicitVRLittleEndian if dataset.original_encoding[1] else uid.ExplicitVRBigEndian
    syntax = dataset.file_meta.get("TransferSyntaxUID") or plain
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise Unreadable(
            f"its compression ({syntax.name}) is not supported; export it uncompressed"
        ) from None
    pixels: Any = dataset.get_item(keyword, keep_deferred=True)
    options = as_pixel_options(dataset, pixel_keyword=keyword, pixel_vr=pixels.VR)
    bits, top = dataset.get("BitsStored") or 0, (dataset.get("HighBit") or 0) + 1
    # Old files may keep their bits at the top of each word, where pydicom would mask them off.
    if shift := top - bits if decoder.is_native and 0 < bits < top <= dataset.BitsAllocated else 0:
        options["bits_stored"] = top
    if decoder.is_native:
        _check_length(dataset, min(pixels.length, stream.seek(0, io.SEEK_END) - pixels.value_tell))
    elif syntax != uid.RLELossless:
        stream.seek(pixels.value_tell)
        frames: Any = {key: options.get(key) for key in ("number_of_frames", "extended_offsets")}
        if _coded_pixels(get_frame(stream, frame, **frames)) > dataset.Rows * dataset.Columns:
            raise Unreadable("it is damaged: its compressed frame is larger than its DICOM header says")
    stream.seek(pixels.value_tell)
    try:
        stored = decoder.as_array(stream, index=frame, **options)[0]
    except RuntimeError as error:
        lacks_extra = any(plugin.startswith("pylibjpeg") for plugin in decoder.missing_dependencies)
        if not lacks_extra or syntax == uid.RLELossless or is_out_of_memory(error):
            raise
        raise Unreadable(
            f"it could not be decoded ({syntax.name}) without the 'dicom' extra; "
            'install that from your medcap checkout: pip install ".[dicom]"'
        ) from error
    # Some files only claim such a high bit, and hold their values in the lowest bits like any other.
    return stored >> shift if shift and int(np.abs(stored.astype(np.int64)).max()) >> bits else stored


def _coded_pixels(frame: bytes) -> int:
    """The size that a JPEG, JPEG-LS or JPEG 2000 frame claims. The decoders allocate it without a check."""
    if not frame.startswith(b"\xff\xd8") and (at := frame.find(b"\xff\x4f\xff\x51")) >= 0:
        right, bottom, left, top = struct.unpack_from(">4I", frame, at + 8)
        return int((right - left) * (bottom - top))
    at = 0
    while segment := _JPEG_SEGMENT.search(frame, at):
        if segment[1] in _JPEG_FRAME_MARKERS:
            return math.prod(struct.unpack_from(">2H", frame, segment.end() + 1))
        at = segment.end(1) + int.from_bytes(segment[2])
    return 0


def _check_length(dataset: FileDataset, length: int) -> None:
    """Check the length of uncompressed pixel data, which pydicom does not do when it reads a stream."""
    from pydicom.pixels.utils import get_expected_length

    if length < (expected := get_expected_length(dataset)):
        raise Unreadable(f"it is cut short: it has {length:,} of {expected:,} bytes of pixel data")
    if dataset.PhotometricInterpretation == "YBR_FULL_422" and length >= expected // 2 * 3:
        raise Unreadable("its header says YBR_FULL_422, but its pixels are not subsampled; export it again")
