"""A heat map drawn over its image."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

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


def overlay(
    image: ImageRef | Image.Image | str | os.PathLike[str], evidence: Evidence | Sequence[Evidence]
) -> Image.Image:
    """Draw a heat map over an image.

    Args:
        image: The image that was predicted for, as a path, an `ImageRef` or a PIL image.
        evidence: One map, or several, such as a prediction's `evidence`. Of several, each place shows the highest.

    Returns:
        The coloured image, at its own size. What the encoder cropped away stays uncoloured.
    """
    if isinstance(image, str | os.PathLike):
        image = ImageRef(str(Path(image).expanduser()))
    picture = load_image(image)
    levels = Image.new("L", picture.size)
    for evidence_map in [evidence] if isinstance(evidence, Evidence) else evidence:
        left, top, right, bottom = (
            round(share * side)
            for share, side in zip(evidence_map.on(picture.size).box, picture.size * 2, strict=True)
        )
        size, layer = (max(right - left, 1), max(bottom - top, 1)), Image.new("L", picture.size)
        layer.paste(
            Image.fromarray(heat_levels(evidence_map)).resize(size, Image.Resampling.BILINEAR), (left, top)
        )
        levels = ImageChops.lighter(levels, layer)
    heat = Image.fromarray(heat_colours()[np.asarray(levels)])
    picture.paste(heat, mask=heat)
    return picture
