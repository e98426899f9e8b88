"""Images of more than 8 bits a channel, which Pillow's own conversion would clip or flatten."""

import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.data.images.levels import to_8_bits, value_range
from medcap.data.images.limits import Unreadable

_TIFF_BITS, _TIFF_PHOTOMETRIC, _TIFF_PLANAR = 258, 262, 284
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep_grey(picture: Image.Image) -> bool:
    return picture.mode == "F" or picture.mode.startswith("I")


def stretch_grey(picture: Image.Image) -> Image.Image:
    values = np.asarray(picture)
    black, white = value_range(values)
    if getattr(picture, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == 0:  # Pillow inverts these only up to 8 bits.
        black, white = white, black
    return Image.fromarray(to_8_bits(values, black, white))


def stretch_colour(picture: Image.Image, reopen: Callable[[], Image.Image]) -> Image.Image | None:
    """Read an unloaded 16-bit colour file at its full depth. None for any other image.

    Pillow keeps each sample's high byte, which leaves 16 levels of a 12-bit scan. Decoding again with the
    byte order reversed gives the low bytes.
    """
    tags = getattr(picture, "tag_v2", {})
    if tags.get(_TIFF_PLANAR) == 2 and len(picture.getbands()) > 1 and 16 in tags.get(_TIFF_BITS, ()):
        raise Unreadable("16-bit TIFF with separate colour planes is not supported; save it as PNG")
    tiles = getattr(picture, "tile", None)
    if not tiles or picture.format not in ("PNG", "TIFF"):
        return None
    layout = tiles[0].args if isinstance(tiles[0].args, str) else tiles[0].args[0]
    if layout == "LA;16B":
        raw = _decode_as(reopen(), "RGBA")
        values, alpha = raw[..., [0, 0, 0]] << 8 | raw[..., [1, 1, 1]], raw[..., 2:3]
    elif re.fullmatch(r"RGB[AX]?;16[BLN]", layout):
        high = _decode_as(reopen(), layout)
        low = _decode_as(reopen(), layout[:-1] + _OTHER_ORDER[layout[-1]])
        values, alpha = (high << 8 | low)[..., :3], high[..., 3:]
    else:
        return None
    return Image.fromarray(np.dstack([to_8_bits(values, *value_range(values)), alpha.astype(np.uint8)]))


def _decode_as(picture: Any, layout: str) -> NDArray[np.uint16]:
    picture.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))
        for tile in picture.tile
    ]
    return np.asarray(picture).astype(np.uint16)
