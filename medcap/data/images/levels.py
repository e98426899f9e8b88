"""Pixel values of any depth, brought to 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Window, windows_in

Show = Callable[[NDArray[Any], float, float], NDArray[np.uint8]]
FEW_LEVELS = 20  # 12-bit data in a 16-bit window has 17.
_PART = 2**15


def to_8_bits(
    values: NDArray[Any], black: float, white: float, *, in_doubles: bool = False
) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, clipping beyond them. Either may be the larger.

    It works in doubles only on request, or where singles would merge levels: a large image is several copies of this
    array.
    """
    if black == white:
        return np.zeros(values.shape, np.uint8)
    precision = np.result_type(values.dtype, np.float64 if in_doubles else np.float32)
    if values.dtype.kind in "iu" and values.itemsize <= 2 and values.size:
        least, most = int(values.min()), int(values.max())
        if 4 * (most - least) < values.size:  # Each distinct value is then scaled once.
            levels = np.arange(least, most + 1)
            return _looked_up(
                values, levels.astype(values.dtype), _scaled(levels.astype(precision), black, white)
            )
    return _scaled(values.astype(precision), black, white)


def _looked_up(values: NDArray[Any], levels: NDArray[Any], shades: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Replace each of `levels` by its shade, in parts that stay in the processor's cache."""
    bits, table = f"u{values.itemsize}", np.empty(256**values.itemsize, np.uint8)
    table[levels.view(bits)] = shades
    flat = values.ravel().view(bits)
    shown = np.empty(flat.shape, np.uint8)
    for start in range(0, flat.size, _PART):
        table.take(flat[start : start + _PART], out=shown[start : start + _PART], mode="wrap")
    return shown.reshape(values.shape)


def _scaled(scaled: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """It overwrites its argument."""
    scaled -= black
    scaled *= 255 / (white - black)
    np.nan_to_num(scaled, copy=False)
    np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
    return np.asarray(scaled, np.uint8)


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
