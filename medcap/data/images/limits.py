"""Limits on images and their containers, so that a damaged file is refused before it fills the memory."""

import re

MAX_PIXELS = 150_000_000
"""In one image or DICOM frame."""
MAX_DEFLATED_BYTES = 512 * 1024**2
"""In a deflated DICOM file, once inflated. Other DICOM files are read a frame at a time, and have no limit."""
MAX_MEMBER_BYTES = 2 * 1024**3
"""In a zip's member, unpacked."""
MAX_ROW_BYTES = 32 * 1024**2
"""In a Parquet file's image, unpacked."""
MAX_SHARD_VALUES = 10_000_000
"""Of ids, captions and CUIs together, in one Parquet file."""
MAX_GROUP_BYTES = 128 * 1024**2
"""In a Parquet row group. A file with larger ones is not refused, but copied into small groups."""


class Unreadable(Exception):
    """Why one image cannot be read. Whoever catches this adds the image's name."""


def is_out_of_memory(error: Exception) -> bool:
    # pydicom passes on only the text of its decoders' errors, which is empty for a plain MemoryError.
    signs = r"(?m)out of memory|Unable to allocate|bad_alloc|^  \w+: $"
    return isinstance(error, MemoryError) or re.search(signs, str(error)) is not None


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(
            f"{width:,} x {height:,} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
        )
    if width * height == 0:
        raise Unreadable("it has no pixels")
