"""From images to the pixels that an encoder takes. Training and prediction both come through here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageStat
from torch import Tensor

from medcap.contracts import ImageRef
from medcap.data.images import LOADER_VERSION, decoding_pool, load_image
from medcap.models.framing import Framing

PREPROCESSING = f"loader {LOADER_VERSION}, bicubic square, central crop"
"""Part of the feature cache's key: change it with any change to the pixels."""

BLANK = "blank picture"
_BLANK_LEVELS = 2  # JPEG leaves about this much of a flat picture.

Picture = ImageRef | Image.Image
Flag = Callable[[Picture, str], object]
"""Is told of each image that is blank or needed a fallback, from any thread."""


def load_square(image: Picture, framing: Framing, flag: Flag | None = None) -> Tensor:
    """Decode an image and scale it to a square.

    Args:
        image: A file or a PIL image.
        framing: The encoder's.
        flag: Told if the image is blank or needed a fallback.

    Returns:
        [3, resize, resize] in uint8, not yet cropped.
    """
    resized = framing.square(load_image(image, flag and partial(flag, image)))
    _flag_blank(image, resized, flag)
    return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def load_whole(image: Picture, flag: Flag | None = None) -> Image.Image:
    """Decode an image at its own size, for an encoder that prepares its own pixels.

    Args:
        image: A file or a PIL image.
        flag: Told if the image is blank or needed a fallback.

    Returns:
        An RGB picture.
    """
    loaded = load_image(image, flag and partial(flag, image))
    _flag_blank(image, loaded, flag)
    return loaded


def _flag_blank(image: Picture, loaded: Image.Image, flag: Flag | None) -> None:
    if flag and all(high - low <= _BLANK_LEVELS for low, high in ImageStat.Stat(loaded).extrema):
        flag(image, BLANK)


def central_crop(pixels: Tensor, size: int) -> Tensor:
    """Crop square pixels, [..., side, side], to their central [..., size, size]."""
    margin = (pixels.shape[-1] - size) // 2
    return pixels[..., margin : margin + size, margin : margin + size]


def pixel_batches(
    images: Sequence[Picture], framing: Framing, batch_size: int, flag: Flag | None = None
) -> Iterator[Tensor]:
    """Decode images in batches. Threads decode the next one while the caller works on this one.

    Args:
        images: Files or PIL images.
        framing: The encoder's.
        batch_size: The most images in a batch.
        flag: Told of each image that is blank or needed a fallback.

    Yields:
        [images, 3, size, size] in uint8.
    """
    with decoding_pool() as pool:

        def begin(first: int) -> Iterator[Tensor]:
            return pool.map(
                lambda image: load_square(image, framing, flag), images[first : first + batch_size]
            )

        coming = begin(0)
        for first in range(0, len(images), batch_size):
            current, coming = coming, begin(first + batch_size)
            yield central_crop(torch.stack(list(current)), framing.size)
