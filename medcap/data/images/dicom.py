"""A DICOM file's picture, as a viewer would first show it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from medcap.data.images.levels import to_8_bits, value_range
from medcap.data.images.limits import Unreadable, check_pixels

if TYPE_CHECKING:
    from pydicom import Dataset

HEAD_BYTES = 132
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def is_dicom(head: bytes) -> bool:
    """Whether a file's first `HEAD_BYTES` look like DICOM. Old exports start with group 2 or 8 at once."""
    bare = len(head) == HEAD_BYTES and head[:2] in (b"\x02\x00", b"\x08\x00") and head[3] == 0
    return head[128:] == b"DICM" or bare


def holds_no_image(stream: BinaryIO) -> bool:
    """True of a DICOMDIR, a report or a waveform. A damaged image is still an image, to be reported."""
    from pydicom.filereader import read_partial

    try:
        header = read_partial(stream, stop_when=lambda tag, vr, length: tag.group > 0x0008, force=True)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not kind or "Image Storage" in kind.name:
            return False
        stream.seek(0)
        header = read_partial(stream, stop_when=lambda tag, vr, length: tag.group > 0x0028, force=True)
    except Exception:  # pydicom has no one error for a damaged file.
        return False
    return "BitsAllocated" not in header


def read_dicom(stream: BinaryIO) -> NDArray[np.uint8]:
    """Grey or RGB pixels. Of several frames, the middle one: a volume's first is usually outside the body."""
    import pydicom
    from pydicom.pixels.processing import apply_color_lut

    dataset = pydicom.dcmread(stream, force=True)
    if not any(dataset.get(name) for name in _PIXEL_ELEMENTS):
        kind = getattr(dataset.get("SOPClassUID"), "name", "")
        if kind and "Image" not in kind:
            raise Unreadable(f"this DICOM file is not an image ({kind})")
        raise Unreadable("this DICOM file has no pixel data, or is cut short")
    if not (dataset.get("Columns") and dataset.get("Rows")):
        raise Unreadable("its DICOM header does not give the image's size")
    check_pixels(dataset.Columns, dataset.Rows)
    frame = int(dataset.get("NumberOfFrames") or 1) // 2
    stored = _decode(dataset, frame)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 2:
        return _grey(stored, dataset, frame)
    return stored if stored.dtype == np.uint8 else to_8_bits(stored, *value_range(stored))


def _decode(dataset: Dataset, frame: int) -> NDArray[Any]:
    from pydicom import uid
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.utils import pixel_array

    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise Unreadable(
            f"its compression ({syntax.name}) is not supported; export it uncompressed"
        ) from None
    try:
        return pixel_array(dataset, index=frame)
    except RuntimeError as error:
        if not any(plugin.startswith("pylibjpeg") for plugin in decoder.missing_dependencies):
            raise
        raise Unreadable(
            f"it could not be decoded ({syntax.name}) without the 'dicom' extra; "
            'install that from your medcap checkout: pip install ".[dicom]"'
        ) from error


def _grey(stored: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[np.uint8]:
    from pydicom.pixels.processing import apply_modality_lut, apply_voi

    rescale = _frame_settings(dataset, frame, "PixelValueTransformationSequence")
    display = _frame_settings(dataset, frame, "FrameVOILUTSequence")
    if rescale.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored, rescale)
    else:
        slope, intercept = _number(rescale, "RescaleSlope") or 1, _number(rescale, "RescaleIntercept") or 0
        values = stored if (slope, intercept) == (1, 0) else stored * float(slope) + intercept

    centre, width = _number(display, "WindowCenter"), _number(display, "WindowWidth")
    function = display.get("VOILUTFunction") or "LINEAR"
    if centre is not None and width is not None and width > 0:
        # DICOM PS3.3, C.11.2.1.2 and C.11.2.1.3.
        if function == "SIGMOID":
            values, low, high = np.tanh(2 * (values - centre) / width), -1.0, 1.0
        elif function == "LINEAR_EXACT" or width <= 1:
            low, high = centre - width / 2, centre + width / 2
        else:
            low, high = centre - width / 2, centre + width / 2 - 1
    elif display.get("VOILUTSequence"):
        values = apply_voi(np.rint(values).astype(np.int32), display)
        low, high = 0, 2 ** display.VOILUTSequence[0].LUTDescriptor[2] - 1
    elif values.dtype == np.uint8 and dataset.get("BitsStored") == 8:
        low, high = 0, 255
    else:
        padding = dataset.get("PixelPaddingValue")
        low, high = value_range(values[stored != padding] if isinstance(padding, int) else values)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        low, high = high, low
    return to_8_bits(values, low, high)


def _frame_settings(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """Enhanced DICOM keeps the rescale and the window with each frame, or in a group for all frames."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if group.get(sequence):
            settings: Dataset = group.get(sequence)[0]
            return settings
    return dataset


def _number(dataset: Dataset, keyword: str) -> float | None:
    """An element's first value, or None where it is absent or blank."""
    from pydicom.multival import MultiValue

    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0] if value else None
    return None if value in (None, "") else float(value)
