"""Heat maps drawn over their images. The report's pages use the same levels and colours."""

import functools

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.contracts import Evidence, ImageRef
from medcap.data.images import load_image

MOST_OPAQUE = 0.62


@functools.cache
def heat_colours() -> NDArray[np.uint8]:
    """RGBA for each of 256 levels. Lightness rises with the level, so the order survives colour blindness."""
    from matplotlib import colormaps

    shares = np.linspace(0, 1, 256)
    colours = colormaps["plasma"](shares)
    colours[:, 3] = MOST_OPAQUE * np.minimum(2.5 * shares, 1)
    return np.asarray((255 * colours).round(), dtype=np.uint8)


def heat_levels(evidence: Evidence) -> NDArray[np.uint8]:
    """The map as bytes: 0 for no weight and 255 for its own peak, so a flat map lights the whole image."""
    weights = np.nan_to_num(evidence.heatmap).clip(min=0)
    return np.asarray((255 * (weights / (weights.max() or 1))).round(), dtype=np.uint8)


def overlay(image: ImageRef | Image.Image, evidence: Evidence) -> Image.Image:
    """The image with the heat map over it, at its own size. What the encoder cropped away stays uncoloured."""
    picture = load_image(image)
    left, top, right, bottom = (
        round(s * side) for s, side in zip(evidence.box, picture.size * 2, strict=True)
    )
    size = (max(right - left, 1), max(bottom - top, 1))
    levels = Image.fromarray(heat_levels(evidence)).resize(size, Image.Resampling.BILINEAR)
    heat = Image.fromarray(heat_colours()[np.asarray(levels)])
    picture.paste(heat, (left, top), heat)
    return picture
