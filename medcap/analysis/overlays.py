"""Heat maps for pages and loggers, in the levels and colours of `overlay`."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from medcap.contracts import Evidence
from medcap.inference.overlays import heat_colours, heat_levels, overlay

__all__ = ["cut_caption", "heat_colours", "map_strip", "overlay", "page_map"]
TILE, _GAP, _TITLE_HEIGHT = 224, 4, 20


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
