"""Reading the frames of a DICOM file one at a time, without loading the others."""

from __future__ import annotations

import io
import itertools
import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import View
from medcap.data.images import jpeg
from medcap.data.images.dicom_display import display, modality_values
from medcap.data.images.elements import read_elements, tags_of
from medcap.data.images.limits import Unreadable, check_pixels, is_out_of_memory
from medcap.data.images.orientation import turned

if TYPE_CHECKING:
    from pydicom import Dataset

_KEYWORDS = (
    *("SOPClassUID", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration"),
    *("PhotometricInterpretation", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "PixelIntensityRelationship"),
    *("WindowCenter", "WindowWidth", "VOILUTFunction", "VOILUTSequence", "PresentationLUTShape"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *(f"{kind}PixelPadding{end}" for kind in ("", "Float", "DoubleFloat") for end in ("Value", "RangeLimit")),
    *(
        name.format(f"{colour}PaletteColorLookupTable")
        for colour in ("Red", "Green", "Blue", "Alpha")
        for name in ("{}Descriptor", "{}Data", "Segmented{}Data")
    ),
)
_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_CUT_SHORT = "this DICOM file has no pixel data, or is cut short"


class DicomFile:
    """An open DICOM file, whose header is read once. Several threads may read its frames."""

    def __init__(self, stream: BinaryIO) -> None:
        from pydicom import config, uid
        from pydicom.pixels.decoders.base import get_decoder

        elements = read_elements(stream, tags_of(*_KEYWORDS))
        self._dataset = dataset = elements.dataset()
        if elements.pixels is None:
            kind = getattr(dataset.get("SOPClassUID"), "name", "")
            raise Unreadable(
                f"this DICOM file is not an image ({kind})" if kind and "Image" not in kind else _CUT_SHORT
            )
        if not (dataset.get("Columns") and dataset.get("Rows")):
            raise Unreadable("its DICOM header does not give the image's size")
        check_pixels(dataset.Columns, dataset.Rows)
        plain = uid.ExplicitVRLittleEndian if elements.is_little_endian else uid.ExplicitVRBigEndian
        self._syntax = uid.UID(elements.syntax or plain, config.IGNORE)
        try:
            self._decoder = get_decoder(self._syntax)
        except NotImplementedError:
            raise Unreadable(
                f"its compression ({self._syntax.name}) is not supported; export it uncompressed"
            ) from None
        self._pixels, self._lock = elements.pixels, threading.Lock()
        self._sheet: NDArray[Any] | None = None
        self._count = int(dataset.get("NumberOfFrames") or 1)
        if self._decoder.is_native:
            rest = self._pixels.stream.seek(0, io.SEEK_END) - self._pixels.start
            _check_length(dataset, min(self._pixels.length, rest))
        else:
            self._fragments = _fragments(self._pixels.stream, self._pixels.start, self._count)

    def show(self, view: View, warn: Callable[[str], object]) -> NDArray[np.uint8]:
        """Grey or RGB pixels. By default they are the middle frame's, as a volume's first is often empty."""
        frame, stored = self._stored(view)
        return turned(display(stored, self._dataset, frame, warn, view.window), view.turn)

    def values(self, view: View) -> NDArray[Any]:
        """A grey slice's values in the modality's own unit, before any window."""
        frame, stored = self._stored(view)
        return modality_values(stored, self._dataset, frame)

    def _stored(self, view: View) -> tuple[int, NDArray[Any]]:
        if view.tiles == 0:
            raise Unreadable(
                "it is a Siemens mosaic whose header does not say how to cut it into slices; export it again with "
                "its private fields"
            )
        frame = self._count // 2 if view.frame is None or view.tiles else view.frame
        if not view.tiles:
            return frame, self._frame(frame)
        if (sheet := self._sheet) is None:
            sheet = self._sheet = self._frame(frame)
        row, column = divmod(view.frame or 0, view.tiles)
        height, width = (side // view.tiles for side in sheet.shape[:2])
        return frame, sheet[row * height : (row + 1) * height, column * width : (column + 1) * width].copy()

    def _frame(self, frame: int) -> NDArray[Any]:
        return self._native(frame) if self._decoder.is_native else self._compressed(frame)

    def _options(self) -> dict[str, Any]:
        from pydicom.pixels.utils import as_pixel_options

        return as_pixel_options(self._dataset, pixel_keyword=self._pixels.keyword, pixel_vr=self._pixels.vr)

    def _native(self, frame: int) -> NDArray[Any]:
        dataset, options = self._dataset, self._options()
        bits, top = dataset.get("BitsStored") or 0, (dataset.get("HighBit") or 0) + 1
        # Old files may keep their bits at the top of each word, where pydicom would mask them off.
        if shift := top - bits if 0 < bits < top <= dataset.BitsAllocated else 0:
            options["bits_stored"] = top
        with self._lock:
            self._pixels.stream.seek(self._pixels.start)
            stored = self._decoder.as_array(self._pixels.stream, index=frame, **options)[0]
        # Some files only claim such a high bit, and hold their values in the lowest bits like any other.
        return stored >> shift if shift and int(np.abs(stored.astype(np.int64)).max()) >> bits else stored

    def _compressed(self, frame: int) -> NDArray[Any]:
        from pydicom import uid
        from pydicom.encaps import encapsulate
        from pydicom.pixels.processing import convert_color_space

        if frame >= len(self._fragments):
            raise Unreadable(f"it is cut short: it has {len(self._fragments):,} of {self._count:,} frames")
        coded, stream, is_jpeg = b"", self._pixels.stream, self._syntax != uid.RLELossless
        with self._lock:
            for start, length in self._fragments[frame]:
                stream.seek(start)
                coded += stream.read(length)
        if is_jpeg and jpeg.coded_pixels(coded) > self._dataset.Rows * self._dataset.Columns:
            raise Unreadable("it is damaged: its compressed frame is larger than its DICOM header says")
        options: dict[str, Any] = self._options() | {"number_of_frames": 1}
        try:
            stored = self._decoder.as_array(encapsulate([coded]), index=0, **options)[0]
        except RuntimeError as error:
            lacks_extra = any(plugin.startswith("pylibjpeg") for plugin in self._decoder.missing_dependencies)
            if not (lacks_extra and is_jpeg) or is_out_of_memory(error):
                raise
            raise Unreadable(
                f"it could not be decoded ({self._syntax.name}) without the 'dicom' extra; "
                'install medcap again with it. In a clone: pip install ".[dicom]"'
            ) from error
        is_lossy_jpeg = self._syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
        if is_lossy_jpeg and options["photometric_interpretation"] == "RGB" and jpeg.is_ybr(coded, stored):
            return convert_color_space(stored, "YBR_FULL", "RGB")
        return stored


def _fragments(stream: Any, start: int, frames: int) -> list[list[tuple[int, int]]]:
    """The start and length of each compressed frame's fragments. pydicom would search anew for every frame."""
    from pydicom.encaps import generate_fragmented_frames

    items, position = [], start
    stream.seek(start)
    while len(head := stream.read(8)) == 8 and head[:4] == _ITEM:
        (length,) = struct.unpack("<I", head[4:])
        items.append((position + 8, length))
        stream.seek(position := position + 8 + length)
    if head[:4] != _END_OF_ITEMS or len(items) < 2:
        raise Unreadable(_CUT_SHORT)
    fragments = items[1:]  # The first item is the table of offsets.
    if frames == 1:
        return [fragments]
    if len(fragments) <= frames:
        return [[fragment] for fragment in fragments]
    stream.seek(start)
    remaining = iter(fragments)
    found = generate_fragmented_frames(stream, number_of_frames=frames)
    return [list(itertools.islice(remaining, len(parts))) for parts in found]


def _check_length(dataset: Dataset, length: int) -> None:
    """Check the length of uncompressed pixel data, which pydicom does not do when it reads a stream."""
    from pydicom.pixels.utils import get_expected_length

    if length < (expected := get_expected_length(dataset)):
        raise Unreadable(f"it is cut short: it has {length:,} of {expected:,} bytes of pixel data")
    if dataset.PhotometricInterpretation == "YBR_FULL_422" and length >= expected // 2 * 3:
        raise Unreadable("its header says YBR_FULL_422, but its pixels are not subsampled; export it again")
