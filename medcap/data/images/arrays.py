"""NumPy arrays and tensors as pictures. What could be read in two ways is refused."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.data.images.levels import to_8_bits, value_range
from medcap.errors import MedcapError

CHANNELS = (1, 3, 4)
_AS_BYTES = "Give uint8 from 0 to 255 or floats from 0 to 1, or give the image's file."


def is_array(value: object) -> bool:
    """Whether it is an array or a tensor of pixels. One of paths or of images is a list like any other."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "OUST"
    return hasattr(value, "detach") and hasattr(value, "ndim")


def picture_of(array: Any, *, windowed: bool = False) -> Image.Image:
    """Read one image.

    Args:
        array: `[height, width]`, `[height, width, channels]` or `[channels, height, width]`. The channels are grey,
            RGB or RGBA.
        windowed: Whether the model sees scans in a window, which raw values without their header cannot be put in.

    Returns:
        An 8-bit picture. Booleans and floats up to 1 are scaled by 255, and whole numbers up to 255 are kept. Larger
        values, and all of uint16, are stretched from the least to the greatest, as in a 16-bit file.
    """
    if not isinstance(array, np.ndarray):
        tensor = array.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    values = _channels_last(np.asarray(array))
    if values.dtype.kind not in "buif" or not np.isfinite(values).all():
        raise MedcapError(f"This array holds NaN, infinity or other values that are no pixels. {_AS_BYTES}")
    if values.min() < 0:
        raise MedcapError(
            "This array has values below 0. If it was normalised, undo that, because the model normalises for "
            "itself. If it holds Hounsfield units, give the DICOM or NIfTI file, or apply a window and give uint8."
        )
    colours = _in_8_bits(values[..., :3], windowed)
    if values.shape[2] == 4:
        alpha = values[..., 3:] * (255 / _opaque(values))
        colours = np.dstack([colours, alpha.round().clip(0, 255).astype(np.uint8)])
    return Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else np.ascontiguousarray(colours))


def _channels_last(values: NDArray[Any]) -> NDArray[Any]:
    shape = values.shape
    if values.ndim == 2 and min(shape) > max(CHANNELS):
        return values[..., None]
    if values.ndim == 3 and sorted(shape)[1] > max(CHANNELS):
        if shape[2] in CHANNELS and _has_plain_alpha(values, is_first=False):
            return values
        if shape[0] in CHANNELS and _has_plain_alpha(moved := np.moveaxis(values, 0, 2), is_first=True):
            return moved
    raise MedcapError(
        f"An array of shape {shape} is not one image, which is [height, width], or has grey, RGB or RGBA channels "
        "first or last. Give a batch as list(array), or as [images, channels, height, width]. Give a volume as its "
        "DICOM or NIfTI file, which says how it lies."
    )


def _has_plain_alpha(values: NDArray[Any], *, is_first: bool) -> bool:
    """Whether a fourth channel, if there is one, can be taken for opacity, and not for a fourth image or slice."""
    if values.shape[2] < 4 or (values.dtype == np.uint8 and not is_first):
        return True
    return values.dtype.kind in "buif" and bool((values[..., 3] == _opaque(values)).all())


def _opaque(values: NDArray[Any]) -> int:
    return 65535 if _is_16_bit(values) else 1 if _is_unit(values) else 255


def _is_16_bit(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "iu" and values.itemsize == 2


def _is_unit(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "bf" and bool(values.max() <= 1)


def _in_8_bits(values: NDArray[Any], windowed: bool) -> NDArray[np.uint8]:
    if _is_unit(values):
        return to_8_bits(values, 0, 1)
    if values.max() <= 255 and not _is_16_bit(values):
        if values.dtype.kind == "f" and (values % 1).any():
            raise MedcapError(
                f"This array has fractions, and values up to {values.max():.4g}, so its white is unknown. {_AS_BYTES}"
            )
        return values.astype(np.uint8)
    if windowed:
        raise MedcapError(
            "This model sees scans through data.window, and an array does not say what its values measure. "
            "Give the DICOM or NIfTI file, or apply the window and give uint8."
        )
    return to_8_bits(values, *value_range(values))
