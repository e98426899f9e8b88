"""Pixel values of any depth, brought to 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Window, windows_in

Show = Callable[[NDArray[Any], float, float], NDArray[np.uint8]]
FEW_LEVELS = 20  # 12-bit data in a 16-bit window has 17.
_PART = 2**14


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
            return _looked_up(
                _scaled(np.arange(least, most + 1, dtype=precision), black, white), values, least
            )
    return _scaled(values.astype(precision), black, white)


def _looked_up(table: NDArray[np.uint8], values: NDArray[Any], first: int) -> NDArray[np.uint8]:
    """`table[values - first]`, in parts that stay in the processor's cache."""
    flat = values.ravel()
    shown = np.empty(flat.shape, np.uint8)
    for start in range(0, flat.size, _PART):
        places = flat[start : start + _PART].astype(np.intp)
        places -= first
        table.take(places, out=shown[start : start + _PART], mode="clip")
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
