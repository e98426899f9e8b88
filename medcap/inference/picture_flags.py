"""The flags that come from the pictures themselves, gathered while they are decoded for the encoder."""

from collections.abc import Sequence

from medcap.data.images import decoding_pool
from medcap.features.pixels import BLANK, Picture, load_square
from medcap.models.framing import Framing

_FRAMING = Framing(224, 224)


class PictureFlags:
    """For one batch, whose pictures outlive it. They go by identity, because a PIL image has no hash."""

    def __init__(self) -> None:
        self._found: dict[int, set[str]] = {}

    def add(self, picture: Picture, flag: str) -> None:
        self._found.setdefault(id(picture), set()).add(flag)

    def look_at(self, pictures: Sequence[Picture]) -> None:
        """For a model that has no encoder."""
        with decoding_pool() as pool:
            for _ in pool.map(lambda picture: load_square(picture, _FRAMING, self.add), pictures):
                pass

    def of(self, record: Sequence[Picture]) -> list[str]:
        """A fallback in any image counts. A record is blank only if all its images are, as volumes often end blank."""
        each = [self._found.get(id(picture), set()) for picture in record]
        return [BLANK] * all(BLANK in own for own in each) + sorted(set().union(*each) - {BLANK})
