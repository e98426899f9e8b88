"""Bounds on images, above any real one, so that a damaged file is refused before it fills the memory."""

MAX_PIXELS = 150_000_000
MAX_MEMBER_BYTES = 2 * 1024**3


class Unreadable(Exception):
    """Why one image cannot be read. Whoever catches this adds the image's name."""


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(
            f"{width:,} x {height:,} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
        )
    if width * height == 0:
        raise Unreadable("it has no pixels")
