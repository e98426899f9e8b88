"""Whether a volume or a picture is a segmentation mask. One beside a scan would give its label away."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import ImageRef
from medcap.data.images.loader import read_image
from medcap.data.images.nifti import Volume
from medcap.data.images.storage import open_bytes

_NAME = re.compile(
    r"(?i)(mask|label|segmentation|annotation|contour|parc)|"
    r"(?<![a-z])([ad]?segs?|segm|probseg|lbl|rois?|vois?|gt|gtv|truth|annot|lesions?|tumou?r)(?![a-z])"
)
_FEW_LABELS = 16
_MOST_UNNAMED_LABEL = 127
_ENOUGH_PAIRS = 10_000


def is_named_like_a_mask(file: ImageRef) -> bool:
    """By its own name or its folder's. That alone decides nothing: `brain_masked.nii` is a scan."""
    return any(map(_NAME.search, (file.member or file.path).replace("\\", "/").split("/")[-2:]))


def is_mask_volume(file: ImageRef) -> bool:
    """A scan shows that it is none within a plane or two. A damaged file is none, to be reported later."""
    try:
        with open_bytes(file) as stream:
            volume = Volume(stream)
            planes = map(volume.plane, range(volume.planes))
            return volume.declares_labels or _holds_labels(planes, is_named=is_named_like_a_mask(file))
    except Exception:  # Decoders raise every kind of error on a damaged file.
        return False


def is_mask_picture(file: ImageRef) -> bool:
    """A picture needs both a mask's name and a mask's few colours."""
    if not _NAME.search((file.member or file.path).replace("\\", "/").rpartition("/")[2]):
        return False
    try:
        picture = read_image(file, lambda warning: None)
    except Exception:
        return False
    levels = picture.convert("L").histogram()  # JPEG blurs a mask's two.
    return picture.getcolors(_FEW_LABELS) is not None or sum(levels[8:-8]) < 0.01 * sum(levels)


def _holds_labels(planes: Iterable[NDArray[Any]], *, is_named: bool) -> bool:
    """Whether the values are a few small whole numbers, or more that form regions of one value.

    A mask's name also admits large numbers, and probabilities that are nearly all 0 or 1.
    """
    labels: set[float] = set()
    pairs = equal = voxels = fractions = 0
    for plane in planes:
        found = np.unique(np.nan_to_num(plane))
        if found[0] < -1 or (found[-1] > 255 and not is_named):
            return False
        voxels += plane.size
        if (found % 1).any():
            if not (is_named and found[0] >= 0 and found[-1] <= 1):
                return False
            fractions += int(np.count_nonzero((plane > 0.05) & (plane < 0.95)))
            continue
        labels.update(found.tolist())
        inside = (plane[1:] != 0) & (plane[:-1] != 0)
        pairs += int(np.count_nonzero(inside))
        equal += int(np.count_nonzero(inside & (plane[1:] == plane[:-1])))
        if len(labels) > _FEW_LABELS and pairs > _ENOUGH_PAIRS and equal < 0.3 * pairs:
            return False
    if fractions:
        return fractions < 0.05 * voxels
    has_regions = equal >= 0.7 * pairs
    if is_named:
        return len(labels) <= _FEW_LABELS or has_regions
    most = max(labels, default=0)
    is_small = most <= _FEW_LABELS or (most <= _MOST_UNNAMED_LABEL and has_regions)
    return labels <= {0, 255} or (is_small and (0 in labels or most <= 1))
