"""Pixel values of any depth, brought to 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FEW_LEVELS = 20  # 12-bit data in a 16-bit window has 17.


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


def window_bounds(values: NDArray[Any], centre: float, width: float) -> tuple[float, float]:
    """Black and white for DICOM's LINEAR window.

    It takes one off the width, which suits whole numbers and not the likes of PET's uptake values.
    """
    exact = width <= 1 or (width < FEW_LEVELS and bool((values % 1).any()))
    return centre - width / 2, centre + width / 2 - (0 if exact else 1)


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
