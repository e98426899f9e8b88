"""Pixel values of any depth, brought to 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Window, windows_in

Show = Callable[[NDArray[Any], float, float], NDArray[np.uint8]]
FEW_LEVELS = 20  # 12-bit data in a 16-bit window has 17.
_PART = 2**15


def to_8_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, clipping beyond them. Either may be the larger."""
    if black == white:
        return np.zeros(values.shape, np.uint8)
    # Doubles only where singles would merge levels: a large image is several copies of this array.
    scaled = values.astype(np.result_type(values.dtype, np.float32))
    scaled -= black
    scaled *= 255 / (white - black)
    np.nan_to_num(scaled, copy=False)
    np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
    return np.asarray(scaled, np.uint8)


def levels_of(values: NDArray[Any]) -> NDArray[Any]:
    """Every value from a 16-bit image's least to its greatest, if those are far fewer than its pixels.

    Showing each level once and calling `looked_up` is then quicker. Any other image is returned as it is.
    """
    if values.dtype.kind not in "iu" or values.itemsize != 2:
        return values
    least, most = int(values.min()), int(values.max())
    return np.arange(least, most + 1).astype(values.dtype) if 4 * (most - least) < values.size else values


def looked_up(values: NDArray[Any], levels: NDArray[Any], shades: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Replace each of `levels_of(values)` by its shade, in parts that stay in the processor's cache."""
    if levels is values:
        return shades
    table, flat = np.empty(2**16, np.uint8), values.ravel().view(np.uint16)
    table[levels.view(np.uint16)] = shades
    shown = np.empty(flat.shape, np.uint8)
    for start in range(0, flat.size, _PART):
        table.take(flat[start : start + _PART], out=shown[start : start + _PART], mode="wrap")
    return shown.reshape(values.shape)


def window_bounds(values: NDArray[Any], centre: float, width: float) -> tuple[float, float]:
    """Black and white for DICOM's LINEAR window.

    It takes one off the width, which suits whole numbers and not the likes of PET's uptake values.
    """
    exact = width <= 1 or (width < FEW_LEVELS and bool((values % 1).any()))
    return centre - width / 2, centre + width / 2 - (0 if exact else 1)


def in_windows(values: NDArray[Any], window: Window, show: Show = to_8_bits) -> NDArray[np.uint8]:
    """Grey pixels for one window. Several become the colour channels, and of two the second is also the blue."""
    if isinstance(window, str):
        return show(values, *value_range(values))
    channels = [show(values, *window_bounds(values, *pair)) for pair in windows_in(window)]
    return channels[0] if len(channels) == 1 else np.stack([*channels, channels[-1]][:3], axis=-1)


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
