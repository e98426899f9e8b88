"""What a compressed DICOM frame's own header says, where the DICOM header cannot be trusted."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xDE, 0xF7} - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA


def _segments(frame: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while segment := _SEGMENT.search(frame, at):
        at = segment.end(1) + int.from_bytes(segment[2])
        yield segment[1][0], frame[segment.end() : max(at, segment.end() + 5)]


def coded_pixels(frame: bytes) -> int:
    """The size that a JPEG, JPEG-LS or JPEG 2000 frame claims. The decoders allocate it without a check."""
    if not frame.startswith(b"\xff\xd8") and (at := frame.find(b"\xff\x4f\xff\x51")) >= 0:
        right, bottom, left, top = struct.unpack_from(">4I", frame, at + 8)
        return int((right - left) * (bottom - top))
    headers = (content for marker, content in _segments(frame) if marker in _FRAME_MARKERS)
    return next((math.prod(struct.unpack_from(">2H", header, 1)) for header in headers), 0)


def is_ybr(frame: bytes, decoded: NDArray[Any]) -> bool:
    """Whether a lossy JPEG frame that is labelled RGB was decoded to YBR values.

    Only colour differences are ever subsampled. Failing that sign, a picture that is mostly grey has two flat
    channels at the middle level in YBR, which as RGB would be a scale from teal to pink.
    """
    if decoded.ndim != 3 or decoded.dtype != np.uint8:
        return False
    components, is_adobe = b"", False
    for marker, content in _segments(frame):
        if marker == _START_OF_SCAN:
            break
        if content.startswith(b"JFIF"):  # pydicom has converted it.
            return False
        is_adobe |= content.startswith(b"Adobe")
        components = content[6:] if marker in _FRAME_MARKERS else components
    if components[::3].upper() == b"RGB":
        return False
    if len(set(components[1::3])) > 1 and not is_adobe:
        return True
    sample = decoded[::4, ::4].astype(np.int16) - 128
    is_neutral = (np.abs(sample[..., 1:]) <= 2).all(axis=-1)
    return bool(is_neutral.mean() > 0.5 and (np.abs(sample[..., 0][is_neutral]) > 32).mean() > 0.1)
