"""Reading some slices of a NIfTI volume, upright and in anatomical order, without loading the others."""

import gzip
import math
import threading
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import ImageRef, View, Window
from medcap.data.images.levels import to_8_bits, value_range, window_bounds
from medcap.data.images.limits import Unreadable, check_pixels
from medcap.data.images.orientation import orientation_of, turned
from medcap.data.images.stamps import stamp
from medcap.data.images.storage import open_bytes

_UNORIENTED = (
    "The NIfTI header gives no orientation, so the axes are taken to run to the left, the front and the head. "
    "Check that the picture is not mirrored"
)
FALLBACKS = {_UNORIENTED: "NIfTI fallback: the orientation is unknown"}
_HEADER_BYTES = {1: 348, 2: 540}
_GZIP = b"\x1f\x8b"


def is_nifti(stream: BinaryIO) -> bool:
    return _version(_unpacked(stream)) is not None


def _unpacked(stream: BinaryIO) -> BinaryIO:
    stream.seek(0)
    is_packed = stream.read(2) == _GZIP
    stream.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb")) if is_packed else stream


def _version(stream: BinaryIO) -> int | None:
    try:
        head = stream.read(_HEADER_BYTES[1])
    except (gzip.BadGzipFile, zlib.error):
        return None
    stream.seek(0)
    return 1 if head[344:] == b"n+1\0" else 2 if head[4:8] == b"n+2\0" else None


class Volume:
    """A NIfTI file's first three dimensions. Of several time points or directions, that is the first."""

    def __init__(self, stream: BinaryIO) -> None:
        import nibabel
        from nibabel.arrayproxy import ArrayProxy

        stream = _unpacked(stream)
        if (version := _version(stream)) is None:
            raise Unreadable("it is not a NIfTI volume")
        kind: Any = nibabel.Nifti1Header if version == 1 else nibabel.Nifti2Header
        header = kind(stream.read(_HEADER_BYTES[version]), check=False)
        shape, dtype = (*header.get_data_shape(), 1, 1)[:3], header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise Unreadable("its voxels are colours or complex numbers; save it with one real value a voxel")
        if min(shape) < 1:
            raise Unreadable("it has no pixels")
        offset = max(header.get_data_offset(), _HEADER_BYTES[version] + 4)
        self._voxels: Any = ArrayProxy(stream, (shape, dtype, offset, *_scaling(header)), mmap=False)  # type: ignore[no-untyped-call]
        self._own_window = float(header["cal_min"]), float(header["cal_max"])
        self.is_oriented = bool(header["sform_code"] or header["qform_code"])
        if header["pixdim"][0] not in (-1, 1):  # The standard reads 0 as 1, and nibabel refuses it.
            header["pixdim"][0] = 1
        steps = header.get_best_affine()[:3, :3].T * (-1, -1, 1)  # NIfTI's x and y run the other way.
        spacing = np.linalg.norm(steps, axis=1)
        self._axis = _slice_axis(shape, spacing)
        down, across = (axis for axis in range(3) if axis != self._axis)
        directions = steps / np.maximum(spacing, 1e-12)[:, None]
        if (orientation := orientation_of((*directions[across], *directions[down]))) is None:
            raise Unreadable("its NIfTI header is damaged: the voxels have no size or direction")
        check_pixels(shape[0], shape[1])
        check_pixels(shape[across], shape[down])
        self.count, self.pixels = shape[self._axis], shape[across] * shape[down]
        self._turn, self._is_reversed = orientation.turn, orientation.depth(steps[self._axis]) < 0

    def stored_index(self, frame: int) -> int:
        """The voxel index of the slice that has this place in anatomical order."""
        return int(self.count - 1 - frame if self._is_reversed else frame)

    def slices(self, frames: Sequence[int], window: Window | None) -> dict[int, NDArray[np.uint8]]:
        """Decode these slices, keyed by their place in anatomical order.

        The file is read once, forwards, a stored plane at a time.
        """
        stored = dict(sorted((self.stored_index(at), at) for at in frames))
        planes: Any = (self._voxels[:, :, index] for index in stored)
        if self._axis != 2:
            lines = [
                self._voxels[:, :, k].take(list(stored), self._axis) for k in range(self._voxels.shape[2])
            ]
            planes = np.moveaxis(np.stack(lines, axis=2), self._axis, 0)
        return {
            frame: turned(to_8_bits(values, *self._bounds(values, window)), self._turn)
            for frame, values in zip(stored.values(), planes, strict=True)
        }

    def _bounds(self, values: NDArray[Any], window: Window | None) -> tuple[float, float]:
        if window is None and self._own_window[0] < self._own_window[1]:
            return self._own_window
        return value_range(values) if window is None or window == "range" else window_bounds(values, *window)


def _scaling(header: Any) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()
    return slope or 1.0, intercept or 0.0


def _slice_axis(shape: Sequence[int], spacing: NDArray[Any]) -> int:
    """The axis that the scanner stepped along: the one whose slices have square pixels, and else the third."""
    candidates = [axis for axis in (2, 1, 0) if shape[axis] == 1]
    candidates += [axis for axis in (2, 1, 0) if math.isclose(*np.delete(spacing, axis), rel_tol=1e-3)]
    return (*candidates, 2)[0]


def read_nifti(stream: BinaryIO, view: View, warn: Callable[[str], object]) -> NDArray[np.uint8]:
    """Decode one slice of a NIfTI volume: the frame in `view`, or else the middle one."""
    volume = Volume(stream)
    if not volume.is_oriented:
        warn(_UNORIENTED)
    frame = volume.count // 2 if view.frame is None else view.frame
    return volume.slices([frame], view.window)[frame]


class _Pass:
    """The slices of one pass through a file. The first thread that wants one makes the pass."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.slices: dict[int, NDArray[np.uint8]] = {}
        self.is_oriented = True


@lru_cache(maxsize=8)
def _pass(*key: object) -> _Pass:
    return _Pass()


def forget_slices() -> None:
    _pass.cache_clear()


def read_sampled(image: ImageRef, view: View, warn: Callable[[str], object]) -> NDArray[np.uint8]:
    """One slice of `view.together`, whose others are kept for the calls that follow."""
    shared = _pass(image[:3], stamp(image.path), view.together, view.window)
    with shared.lock:
        if not shared.slices:
            with open_bytes(image) as stream:
                volume = Volume(stream)
                shared.slices, shared.is_oriented = (
                    volume.slices(view.together, view.window),
                    volume.is_oriented,
                )
    if not shared.is_oriented:
        warn(_UNORIENTED)
    return shared.slices[cast(int, view.frame)]
