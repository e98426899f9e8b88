"""The one image loader, shared by training and prediction."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from medcap.contracts import ImageRef, View
from medcap.data.images import dicom_display, hounsfield, nifti
from medcap.data.images.deep import is_deep_grey, stretch_colour, stretch_grey
from medcap.data.images.elements import HEAD_BYTES, forget_values, is_dicom
from medcap.data.images.limits import MAX_PIXELS, Unreadable, check_pixels, is_out_of_memory
from medcap.data.images.scans import forget_scans, is_open, open_scan, read_scan
from medcap.data.images.storage import forget_zips, open_bytes
from medcap.errors import MedcapError, listing

log = logging.getLogger(__name__)
LOADER_VERSION = 3
"""Raise this whenever a file would give other pixels: cached features depend on it."""

# Listed, so that a file's content cannot choose a reader that starts another program, as EPS does.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
_FURTHER_PAGES = (
    "Only the first page of a TIFF, or the first frame of an animation, is read. "
    "To use the others, save each as a file of its own"
)
FALLBACKS = (
    dicom_display.FALLBACKS | nifti.FALLBACKS | {_FURTHER_PAGES: "only the first of its pages is read"}
)
_TIFF_PREVIEW_OR_MASK = 0b101
_MOST_PREVIEWS = 32
_MOST_THREADS = 8
_MOST_NAMED = 5
_warned: dict[str, set[ImageRef]] = defaultdict(set)


def load_image(image: ImageRef | Image.Image, flag: Callable[[str], object] | None = None) -> Image.Image:
    """An upright 8-bit RGB picture, fully decoded. Safe to call from several threads.

    `flag` is told of each fallback that was needed to show it.
    """

    def warn(warning: str) -> None:
        _warn_once(warning, cast(ImageRef, image)._replace(view=None, stack=None))
        if flag is not None:
            flag(FALLBACKS[warning])

    try:
        if isinstance(image, Image.Image):
            check_pixels(*image.size)
            return _finish(image)
        if flag and image.view and image.view.lacks_hounsfield:
            flag(hounsfield.FLAG)
        return read_image(image, warn)
    except Exception as error:  # Decoders raise every kind of error on a damaged file.
        name = "the given image" if isinstance(image, Image.Image) else image
        raise MedcapError(
            f"Cannot read {name}: {reason(error)}. Replace the image or leave it out."
        ) from error


def read_image(image: ImageRef, warn: Callable[[str], object]) -> Image.Image:
    """Decode an image as `load_image` does, but let the decoders' own errors through."""
    view = image.view or View()
    if view.frame is not None or is_open(image):  # A DICOM file's middle frame goes by no number.
        return _picture(open_scan(image).show(view, warn))
    with open_bytes(image) as stream:
        return decode(stream, warn, image.view)


def warn_of(warning: str, images: Sequence[ImageRef]) -> None:
    """Log one warning for all these images. Loading them later does not repeat it."""
    files = dict.fromkeys(image._replace(view=None, stack=None) for image in images)
    _warned[warning].update(files)
    log.warning("%s: %s.", warning, listing(files, _MOST_NAMED))


def _warn_once(warning: str, image: ImageRef) -> None:
    if image not in _warned[warning] and len(_warned[warning]) < _MOST_NAMED:
        warn_of(warning, [image])
        if len(_warned[warning]) == _MOST_NAMED:
            log.warning("Further images with this warning are not named.")


def forget_files() -> None:
    """Drop what is remembered of the files read so far: open files, header values and the names in warnings."""
    forget_zips()
    forget_scans()
    forget_values()
    _warned.clear()


def decoding_pool() -> ThreadPoolExecutor:
    """Threads for a pass over many images. Each holds a whole decoded image, so they are few."""
    return ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))


def decode(
    stream: BinaryIO, warn: Callable[[str], object] = log.warning, view: View | None = None
) -> Image.Image:
    """Decode an open file. Its content decides the format, whatever its name."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not head:
        raise Unreadable("the file is empty")
    if is_dicom(head) or nifti.is_nifti(stream):
        return _picture(read_scan(stream).show(view or View(), warn))
    try:
        picture = Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        raise Unreadable(_what_it_is(head)) from None
    check_pixels(*picture.size)
    shown = _finish(picture, stretch_colour(picture, lambda: Image.open(stream, formats=_FORMATS)))
    if _has_further_pages(picture):
        warn(_FURTHER_PAGES)
    return shown


def _has_further_pages(picture: Image.Image) -> bool:
    """Whether a file holds more pictures than its first. A camera's previews and a pyramid's levels do not count."""
    with suppress(Exception):  # The pages end, or a later one is damaged, which leaves the first as it is.
        if picture.format != "TIFF":
            return picture.format != "MPO" and bool(getattr(picture, "is_animated", False))
        for page in range(1, _MOST_PREVIEWS):
            picture.seek(page)
            if not picture.getexif().get(ExifTags.Base.NewSubfileType, 0) & _TIFF_PREVIEW_OR_MASK:
                return True
    return False


def _picture(pixels: NDArray[np.uint8]) -> Image.Image:
    picture = Image.fromarray(pixels)
    return Image.merge("RGB", [picture] * 3) if picture.mode == "L" else picture.convert("RGB")


def reason(error: Exception) -> str:
    """One line on why an image failed, without its name."""
    if isinstance(error, FileNotFoundError):
        return "the file is missing"
    if isinstance(error, Image.DecompressionBombError):
        return f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    if is_out_of_memory(error):
        return "there is too little memory to decode it; free some, or give the job more"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    text = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return (
        text if isinstance(error, Unreadable | MedcapError) else f"it is damaged or cut short ({text[:200]})"
    )


def _what_it_is(head: bytes) -> str:
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "it is a web page or XML, not an image, as a failed download leaves"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the image; run git lfs pull"
    if head.startswith(b"PK\x03\x04"):
        return "it is a zip among the images, which is not read; unpack it"
    return "it is not a readable JPEG, PNG, TIFF, BMP, GIF, WebP or DICOM image, or NIfTI volume"


def _finish(original: Image.Image, stretched: Image.Image | None = None) -> Image.Image:
    original.load()  # Before the orientation is read: Pillow turns a TIFF itself, and then drops the tag.
    picture = stretch_grey(original) if is_deep_grey(original) else stretched or original
    if picture.has_transparency_data:
        layer = (picture.convert("LA") if picture.mode == "La" else picture).convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", layer.size, "black"), layer)
    picture = picture.convert("RGB")
    picture.info = {}  # Or a second pass through the loader would turn the picture again.
    with suppress(
        Exception
    ):  # With no orientation, or damaged EXIF data, viewers show the picture as stored.
        picture.getexif()[ExifTags.Base.Orientation] = int(original.getexif()[ExifTags.Base.Orientation])
    ImageOps.exif_transpose(picture, in_place=True)
    return picture
