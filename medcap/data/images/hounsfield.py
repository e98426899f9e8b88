"""Whether a scan's values are Hounsfield units, which the named CT windows presume."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import ImageRef, View
from medcap.data.images.nifti import Volume
from medcap.data.images.scans import read_scan
from medcap.data.images.storage import open_bytes

FLAG = "CT window: the values are not Hounsfield units"
_PADDING = -1500


def lacks_hounsfield(image: ImageRef) -> bool:
    """Judge a DICOM slice, or a volume by its middle plane. A damaged file passes, to be reported later."""
    try:
        with open_bytes(image) as stream:
            scan = read_scan(stream)
            values = (
                scan.plane(scan.planes // 2)
                if isinstance(scan, Volume)
                else scan.values(image.view or View())
            )
    except Exception:  # Decoders raise every kind of error on a damaged file.
        return False
    return _is_other_unit(values[np.isfinite(values) & (values > _PADDING)])


def _is_other_unit(values: NDArray[Any]) -> bool:
    """Air shows Hounsfield units. A crop may have none, so only the signs of another unit count against it."""

    def share(low: float, high: float) -> float:
        return float(np.mean((values >= low) & (values < high)))

    if not values.size or share(_PADDING, -200) > 0.001:
        return False
    least, most = float(values.min()), float(values.max())
    is_offset = share(900, 1200) > max(0.01, share(450, 850))  # Soft tissue lies 1,000 or 1,024 too high.
    is_from_zero = 0 <= least <= 5 and share(200, np.inf) > 0.01  # As in MR, or in a picture of 8 bits.
    is_normalised = max(-least, most) <= 20 and bool((values % 1).any())
    return is_offset or is_from_zero or is_normalised
