"""Radiology's convention for showing slices, from directions in DICOM's patient space.

There x runs to the patient's left, y to the back and z to the head.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PLANES = ("sagittal", "coronal", "axial")
"""By `Orientation.axis`."""
_TRANSPOSE, _MIRROR, _FLIP = 1, 2, 4
_RIGHT_AND_DOWN = np.array(
    [
        [[0, 1, 0], [0, 0, -1]],  # Sagittal: the face looks left.
        [[1, 0, 0], [0, 0, -1]],  # Coronal: seen from the front.
        [[1, 0, 0], [0, 1, 0]],  # Axial: seen from the feet.
    ]
)


class Orientation(NamedTuple):
    axis: int
    """The patient's axis that the slice lies across: 0 is sagittal, 1 coronal and 2 axial."""
    turn: int
    """For `turned`. 0 means that the slice is stored upright."""

    def depth(self, position: Sequence[float]) -> float:
        """A slice's position along its axis. It rises from right to left, from front to back, and from head to feet."""
        return -position[2] if self.axis == 2 else position[self.axis]


@lru_cache(maxsize=256)
def orientation_of(directions: tuple[float, ...]) -> Orientation | None:
    """Work out a slice's plane and the turn that brings it upright.

    `directions` are those of a stored row and column, as in ImageOrientationPatient. If they span no plane, the
    result is None.
    """
    if len(directions) != 6:
        return None
    stored = np.reshape(directions, (2, 3))
    normal = np.abs(np.cross(*stored))
    if not normal.max() > 1e-3:
        return None
    axis = int(normal.argmax())
    cosines = stored @ _RIGHT_AND_DOWN[axis].T
    transposed = np.abs(cosines[::-1]).trace() > np.abs(cosines).trace()
    right, down = (cosines[::-1] if transposed else cosines).diagonal()
    return Orientation(axis, int(_TRANSPOSE * transposed + _MIRROR * (right < 0) + _FLIP * (down < 0)))


def turned(pixels: NDArray[Any], turn: int) -> NDArray[Any]:
    """Bring a slice upright by quarter turns and mirrors only. An oblique slice is not resampled."""
    pixels = pixels.swapaxes(0, 1) if turn & _TRANSPOSE else pixels
    return np.ascontiguousarray(pixels[:: -1 if turn & _FLIP else 1, :: -1 if turn & _MIRROR else 1])
