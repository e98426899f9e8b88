"""How an image of any shape becomes the square that an encoder takes."""

from typing import NamedTuple

from PIL import Image

from medcap.contracts import Box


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
        side, box = self.resize, None
        if (
            not self.stretch
        ):  # Only the part that is kept is scaled, as a very thin picture would become huge.
            (left, right), (top, bottom) = (self._kept(length, min(picture.size)) for length in picture.size)
            box = (left, top, right, bottom)
        return picture.resize((side, side), Image.Resampling.BICUBIC, box)

    def _kept(self, length: int, shorter: int) -> tuple[float, float]:
        """Where the square begins and ends along one side, in the image's own pixels."""
        scaled = self.resize * length // shorter
        margin = round((scaled - self.resize) / 2) if self.rounds_margin else (scaled - self.resize) // 2
        return margin * length / scaled, (margin + self.resize) * length / scaled
