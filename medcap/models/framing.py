"""How an image of any shape becomes the square that an encoder takes."""

from typing import NamedTuple

from PIL import Image

from medcap.contracts import Box

MOST_SQUARES = 32
"""A picture that is longer than this many squares is cut first, or scaling would make it huge."""


class Framing(NamedTuple):
    """An image is scaled to a square of `resize` pixels, of which the encoder sees the central `size`."""

    resize: int
    size: int
    stretch: bool = True
    """Whether the whole image is stretched to that square. Otherwise the ends of its longer side are cut off."""
    rounds_margin: bool = False
    """Of an odd number of pixels to cut, torchvision rounds the first end's half, and transformers rounds it down."""

    @property
    def box(self) -> Box:
        """The part of the square that the encoder sees."""
        near = (self.resize - self.size) // 2 / self.resize
        return (near, near, near + self.size / self.resize, near + self.size / self.resize)

    def square(self, picture: Image.Image) -> Image.Image:
        """Scale a picture of any shape to `resize` by `resize` pixels."""
        if self.stretch:
            return picture.resize((self.resize, self.resize), Image.Resampling.BICUBIC)
        shorter = min(picture.size)
        picture = self._middle(picture, MOST_SQUARES * shorter)
        width, height = (self.resize * side // shorter for side in picture.size)
        return self._middle(picture.resize((width, height), Image.Resampling.BICUBIC), self.resize)

    def _middle(self, picture: Image.Image, longest: int) -> Image.Image:
        width, height = (min(side, longest) for side in picture.size)
        spare = picture.width - width, picture.height - height
        left, top = (round(excess / 2) if self.rounds_margin else excess // 2 for excess in spare)
        return picture.crop((left, top, left + width, top + height))
