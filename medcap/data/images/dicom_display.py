"""From a DICOM frame's stored values to 8-bit pixels (DICOM PS3.3, C.11 and C.7.6.3).

Tables are looked up here because pydicom indexes an 8-bit table in 8 bits, cannot read a packed one, and
trusts a descriptor's sign and depth.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.contracts import Window
from medcap.data.images.levels import (
    FEW_LEVELS,
    in_windows,
    levels_of,
    looked_up,
    to_8_bits,
    value_range,
    window_bounds,
)
from medcap.data.images.limits import Unreadable

if TYPE_CHECKING:
    from pydicom import Dataset

_AIR = -900
"""A CT slice with values below this is in Hounsfield units. If its window leaves it black, it is an empty one."""
_MISSED = (
    "The DICOM window or lookup table misses the pixel values, so their own range is used instead. "
    "To choose the contrast, export with a window that fits"
)
_CONTRADICTED = (
    "PresentationLUTShape (INVERSE or IDENTITY) contradicts PhotometricInterpretation, and is ignored. "
    "Viewers disagree on such files, so check that the picture is not a negative"
)
FALLBACKS = {
    _MISSED: "DICOM fallback: the window misses the pixel values",
    _CONTRADICTED: "DICOM fallback: the picture may be a negative",
}
"""The flag that each warning gives a prediction."""


def display(
    stored: NDArray[Any],
    dataset: Dataset,
    frame: int,
    warn: Callable[[str], object],
    window: Window | None = None,
) -> NDArray[np.uint8]:
    """Turn a DICOM frame's stored values into grey or RGB pixels to show.

    `warn` is told of anything in the header that had to be overruled. A chosen `window` replaces the file's own,
    and is kept even where it leaves a slice black.
    """
    if stored.ndim == 3:
        white = _white(stored, dataset.get("BitsStored") or 8, unused=4)
        return stored if stored.dtype == np.uint8 and white == 255 else to_8_bits(stored, 0, white)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return _palette(stored, dataset)
    negative = dataset.PhotometricInterpretation == "MONOCHROME1"
    if dataset.get("PresentationLUTShape") == ("IDENTITY" if negative else "INVERSE"):
        warn(_CONTRADICTED)

    # A modality table need not keep the values' order, so only the pixels themselves give its range.
    has_table = "ModalityLUTSequence" in frame_settings(dataset, frame, "PixelValueTransformationSequence")
    levels = stored if has_table else levels_of(stored)
    values = modality_values(levels, dataset, frame)

    def show(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
        return looked_up(
            stored, levels, to_8_bits(values, high, low) if negative else to_8_bits(values, low, high)
        )

    if window is not None and not isinstance(window, str):
        return in_windows(values, window, show)
    settings = frame_settings(dataset, frame, "FrameVOILUTSequence")
    voi = None if window == "range" else _voi(values, settings)
    if voi and window == "own" and values.min() < _AIR:
        return show(*voi)
    real = _not_padding(stored, dataset)
    extent = values[real] if levels is stored else modality_values(levels_of(stored[real]), dataset, frame)
    if window == "range":
        return show(values, *value_range(extent))
    shown = show(*(voi or (values, *_usual_range(extent, dataset))))
    shades = np.count_nonzero(Image.fromarray(shown[real].reshape(1, -1)).histogram())
    if shades < FEW_LEVELS and _is_crushed(stored[real], int(shades), settings):
        warn(_MISSED)
        return (
            show(values, *value_range(extent)) if np.ptp(extent) else show(levels, *value_range(stored[real]))
        )
    return shown


def modality_values(stored: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[Any]:
    """A grey frame's values in the modality's own unit, such as Hounsfield's."""
    settings = frame_settings(dataset, frame, "PixelValueTransformationSequence")
    # In an angiogram, the table leads back to the X-ray intensity and is not for display (C.8.7.1.1.2).
    # A window beyond every possible stored value shows that it is meant for the table's output all the same.
    is_windowed_later = (_number(dataset, "WindowCenter") or 0) >= 2 ** (dataset.get("BitsStored") or 16)
    is_for_display = dataset.get("PixelIntensityRelationship") not in ("LOG", "DISP") or is_windowed_later
    if settings.get("ModalityLUTSequence") and is_for_display:
        table = settings.ModalityLUTSequence[0]
        return _look_up(stored, _entries(table, "LUT"), table.LUTDescriptor[1])
    slope, intercept = _number(settings, "RescaleSlope") or 1, _number(settings, "RescaleIntercept") or 0
    return stored if (slope, intercept) == (1, 0) else stored * float(slope) + intercept


def _voi(values: NDArray[Any], settings: Dataset) -> tuple[NDArray[Any], float, float] | None:
    """The values after the first window or else the first table, with the lowest and highest to show."""
    centre, width = _number(settings, "WindowCenter"), _number(settings, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        function = settings.get("VOILUTFunction")
        if function == "SIGMOID":
            return np.tanh(2 * (values - centre) / width), -1, 1
        if function == "LINEAR_EXACT":
            return values, centre - width / 2, centre + width / 2
        return values, *window_bounds(values, centre, width)
    if not settings.get("VOILUTSequence"):
        return None
    table = settings.VOILUTSequence[0]
    entries, (_, first, bits) = _entries(table, "LUT"), table.LUTDescriptor
    return _look_up(values, entries, first), 0, _white(entries, bits, unused=1)


def _usual_range(values: NDArray[Any], dataset: Dataset) -> tuple[float, float]:
    return (0, 255) if values.dtype == np.uint8 and dataset.get("BitsStored") == 8 else value_range(values)


def _is_crushed(stored: NDArray[Any], levels: int, settings: Dataset) -> bool:
    """Whether a window or table left few levels of many. A very narrow window is a deliberate threshold."""
    distinct, width = len(np.unique(stored)), _number(settings, "WindowWidth")
    if levels == 1:
        return distinct > 1
    windowed = width > FEW_LEVELS if width else bool(settings.get("VOILUTSequence"))
    return windowed and distinct > 10 * (levels if stored.itemsize == 1 else FEW_LEVELS)


def _not_padding(stored: NDArray[Any], dataset: Dataset) -> Any:
    """An index of the pixels that are not padding, or of all if there are no others."""
    kind = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    value, limit = (_number(dataset, f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit"))
    if value is None:
        return ...
    ends = np.array([value, value if limit is None else limit])
    if stored.itemsize == 2:  # The pixels' sign counts: devices also write -2000 as the unsigned 63536.
        ends = ends.astype(np.int64).astype(stored.dtype)
    real = (stored < ends.min()) | (stored > ends.max())
    return real if real.any() else ...


def _palette(stored: NDArray[Any], dataset: Dataset) -> NDArray[np.uint8]:
    from pydicom.pixels.processing import apply_color_lut

    count, first, bits = dataset.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in dataset:
        colours = [
            _entries(dataset, f"{colour}PaletteColorLookupTable") for colour in ("Red", "Green", "Blue")
        ]
        entries = np.stack(colours, axis=1)
    else:  # pydicom expands a segmented palette.
        entries = apply_color_lut(first + np.arange(count or 2**16), dataset)[:, :3]
    return _look_up(stored, to_8_bits(entries, 0, _white(entries, bits, unused=4)), first)


def _entries(table: Dataset, prefix: str) -> NDArray[Any]:
    """A table's entries, which may be numbers, 16-bit words, or bytes packed two to a word."""
    count, data = table[f"{prefix}Descriptor"].value[0] % 2**16 or 2**16, table[f"{prefix}Data"].value
    if isinstance(data, bytes):
        data = np.frombuffer(data, "<u2" if table.original_encoding[1] else ">u2")
    entries = np.array(data, ndmin=1).astype("<u2")
    if len(entries) == (count + 1) // 2 < count:
        return entries.view(np.uint8)[:count].astype(np.uint16)
    if len(entries) < count - 1:  # Some devices write one entry too few.
        raise Unreadable(f"its lookup table has {len(entries):,} of {count:,} entries; export it again")
    return entries[:count]


def _look_up(values: NDArray[Any], entries: NDArray[Any], first: int) -> NDArray[Any]:
    """Map `first` to the first entry, and so on. Values beyond either end get that end's entry."""
    if (first := first % 2**16) >= 2**15:
        # Implicit VR does not say whether `first` is signed, so take the reading that is nearer the values.
        offset = (sum(value_range(values)) - len(entries)) / 2
        first = min(first, first - 2**16, key=lambda start: abs(start - offset))
    places = np.nan_to_num(np.rint(values.astype(np.float32)), copy=False) - first
    return np.asarray(entries[places.clip(0, len(entries) - 1, out=places).astype(np.uint16)])


def _white(values: NDArray[Any], bits: int, unused: int) -> int:
    """The value of white. The declared `bits` count, unless the values exceed them or leave `unused` empty."""
    used = max((int(value_range(values)[1]) - 1).bit_length(), min(bits, 8))
    return (1 << (bits if bits - unused < used <= bits else used)) - 1


def frame_settings(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """The part of a header that holds one frame's settings of this `sequence`, or else the whole header.

    Enhanced DICOM keeps the likes of the window and the position with each frame, or in a group for all frames.
    """
    per_frame = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in (*per_frame, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if group.get(sequence):
            settings: Dataset = group.get(sequence)[0]
            return settings
    return dataset


def _number(dataset: Dataset, keyword: str) -> float | None:
    """An element's first value, or None where it is absent, blank or not finite."""
    from pydicom.multival import MultiValue

    value = dataset.get(keyword)
    if isinstance(value, MultiValue | list):
        value = value[0] if value else None
    return None if value in (None, "") or not math.isfinite(float(value)) else float(value)
