"""Image loading: ordinary formats and DICOM, from files, zips and Parquet."""

from medcap.data.images.loader import LOADER_VERSION, decoding_pool, load_image
from medcap.data.images.numbering import stored_index
from medcap.errors import quiet_decoders

__all__ = ["LOADER_VERSION", "decoding_pool", "load_image", "quiet_decoders", "stored_index"]
