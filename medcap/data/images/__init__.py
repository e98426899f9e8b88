"""From an image's reference to its pixels, whatever its format and wherever its bytes are."""

from medcap.data.images.loader import LOADER_VERSION, decoding_pool, load_image

__all__ = ["LOADER_VERSION", "decoding_pool", "load_image"]
