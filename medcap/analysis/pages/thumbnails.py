"""Thumbnails embedded in a page."""

import base64
import io

from PIL import Image

from medcap.contracts import ImageRef
from medcap.data.images import load_image

_QUALITY = 70


def thumbnail(image: ImageRef | Image.Image, longest: int = 192) -> str:
    """A JPEG data URI of the image's own shape, with none of its file's metadata."""
    picture = load_image(image)
    picture.thumbnail((longest, longest))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_QUALITY, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode("ascii")
