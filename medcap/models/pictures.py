"""The base class of encoders that prepare their own pixels."""

from collections.abc import Sequence

from PIL import Image

from medcap.models.encoders.base import Encoder
from medcap.models.features import Features


class PictureEncoder(Encoder):
    """It is given each picture whole, and not as a square of pixels. It is never trained."""

    def read(self, pictures: Sequence[Image.Image], kinds: Sequence[str]) -> Features:
        """The features of RGB pictures, rounded as the cache stores them."""
        raise NotImplementedError
