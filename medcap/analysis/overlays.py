"""Heat maps drawn over their images. The report's pages use the same levels and colours."""

import base64
import functools
import re
from collections.abc import Sequence
from typing import Any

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


def cut_caption(caption: str, evidence: Sequence[Evidence]) -> tuple[list[str], list[dict[str, Any]]]:
    """Split the caption at its tokens, and pair each token's part with its heat map."""
    parts: list[str] = []
    maps = []
    for own in evidence:
        # A token can be rewritten in decoding. It then has no part, and must not claim a later word.
        if own.token and (match := re.match(rf"(\W*?)({re.escape(own.token)})", caption, re.IGNORECASE)):
            parts += match.groups()
            maps.append({"at": len(parts) - 1, **page_map(own)})
            caption = caption[match.end() :]
    return ([*parts, caption] if maps else []), maps


def page_map(evidence: Evidence) -> dict[str, Any]:
    """A map as `pages/drawing.js` paints it."""
    return {
        "levels": base64.b64encode(heat_levels(evidence).tobytes()).decode("ascii"),
        "columns": evidence.heatmap.shape[1],
        "box": [round(share, 4) for share in evidence.box],
        "gate": None if evidence.gate is None else round(evidence.gate, 3),
    }
