"""Random changes to training images."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import functional as transform

from medcap.errors import MedcapError


@dataclass(frozen=True)
class Augmentation:
    """A random crop from `encoder.resize` down to `encoder.image_size`, then a flip and colour changes.

    `brightness` and `hue` are the largest shifts, out of 1. `saturation` and `contrast` scale by 1 ± that much.
    """

    flip: bool
    brightness: float
    saturation: float
    hue: float
    contrast: float

    def __post_init__(self) -> None:
        if not all(
            0 <= size <= 1 for size in (self.brightness, self.saturation, 2 * self.hue, self.contrast)
        ):
            raise MedcapError("augment.hue must be from 0 to 0.5, and augment's other sizes from 0 to 1.")

    def __call__(self, pixels: Tensor, size: int, random: np.random.Generator) -> Tensor:
        top, left = random.integers(pixels.shape[-1] - size + 1, size=2)
        image = pixels[:, top : top + size, left : left + size] / 255
        if self.flip and random.random() < 0.5:
            image = image.flip(-1)
        brightness, saturation, hue, contrast = random.uniform(-1, 1, size=4).tolist()
        image = (image + brightness * self.brightness).clamp(0, 1)
        if not bool((pixels[0] == pixels[1:]).all()):  # Grey has neither saturation nor hue, and hue is slow.
            image = transform.adjust_saturation(image, 1 + saturation * self.saturation)
            image = transform.adjust_hue(image, hue * self.hue)
        image = transform.adjust_contrast(image, 1 + contrast * self.contrast)
        changed: Tensor = (image * 255).round().byte()
        return changed
