"""Heat maps drawn over their images. The report's pages use the same levels and colours."""

import base64
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFont

from medcap.contracts import Evidence, ImageRef
from medcap.data.images import load_image

MOST_OPAQUE = 0.62
TILE, _GAP, _TITLE_HEIGHT = 224, 4, 20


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


def map_strip(image: Image.Image, title: str, maps: Sequence[tuple[str, Evidence]], room: int) -> Image.Image:
    """A small copy of the image, and beside it a copy under each map. `room` is how many maps it is wide enough for."""
    from matplotlib import get_data_path

    small = image.resize(
        (max(1, TILE * image.width // max(image.size)), max(1, TILE * image.height // max(image.size)))
    )
    font = ImageFont.truetype(
        Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13
    )  # Pillow's own has only ASCII.
    strip = Image.new("RGB", ((room + 1) * (TILE + _GAP) - _GAP, TILE + _TITLE_HEIGHT))
    tiles = [(title, small), *((name, overlay(small, evidence)) for name, evidence in maps)]
    for place, (name, tile) in enumerate(tiles):
        cell = Image.new("RGB", (TILE, strip.height))
        cell.paste(tile, (0, _TITLE_HEIGHT))
        ImageDraw.Draw(cell).text((2, 2), " ".join(name.split())[:64], "white", font)
        strip.paste(cell, (place * (TILE + _GAP), 0))
    return strip


def cut_caption(caption: str, evidence: Sequence[Evidence]) -> tuple[list[str], list[dict[str, Any]]]:
    """Split the caption at its tokens, and pair each token's part with its heat map."""
    parts: list[str] = []
    maps = []
    for token_evidence in evidence:
        # A token can be rewritten in decoding. It then has no part, and must not claim a later word.
        if token_evidence.token and (
            match := re.match(rf"(\W*?)({re.escape(token_evidence.token)})", caption, re.IGNORECASE)
        ):
            parts += match.groups()
            maps.append({"at": len(parts) - 1, **page_map(token_evidence)})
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
