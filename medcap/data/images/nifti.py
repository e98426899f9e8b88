"""Reading the slices of a NIfTI volume, upright and in anatomical order, without loading it whole."""

import gzip
import math
import threading
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import View
from medcap.data.images.levels import in_windows, to_8_bits
from medcap.data.images.limits import Unreadable, check_pixels
from medcap.data.images.orientation import Orientation, orientation_of, turned
from medcap.data.images.seeking import GZIP, GZIP_MARK, Inflated

_UNORIENTED = (
    "The NIfTI header gives no orientation, so the axes are taken to run to the left, the front and the head. "
    "Check that the picture is not mirrored"
)
FALLBACKS = {_UNORIENTED: "NIfTI fallback: the orientation is unknown"}
_HEADER_BYTES = {1: 348, 2: 540}
_LABEL_INTENTS = (1002, 1003)
_VOXELS_IN_A_PASS = 2**25
_NEARLY_ISOTROPIC = 1.25
"""The greatest ratio of a voxel's sides at which a volume looks the same in every plane."""


def is_nifti(stream: BinaryIO) -> bool:
    return _version(_head(stream)) is not None


def _is_packed(stream: BinaryIO) -> bool:
    stream.seek(0)
    is_packed = stream.read(2) == GZIP_MARK
    stream.seek(0)
    return is_packed


def _head(stream: BinaryIO) -> bytes:
    try:
        return (gzip.GzipFile(fileobj=stream, mode="rb") if _is_packed(stream) else stream).read(
            _HEADER_BYTES[2]
        )
    except (gzip.BadGzipFile, zlib.error):
        return b""
    finally:
        stream.seek(0)


def _version(head: bytes) -> int | None:
    return 1 if head[344:348] == b"n+1\0" else 2 if head[4:8] == b"n+2\0" else None


class Cut(NamedTuple):
    """The slices of a volume along one stored axis."""

    axis: int
    slices: int
    orientation: Orientation
    is_reversed: bool

    def stored_index(self, frame: int | None) -> int:
        """The voxel index of the slice that has this place in anatomical order, or else of the middle one."""
        frame = self.slices // 2 if frame is None else frame
        return self.slices - 1 - frame if self.is_reversed else frame


class Volume:
    """A NIfTI file's first three dimensions. Of several time points or directions, that is the first.

    Several threads may read its slices.
    """

    def __init__(self, stream: BinaryIO) -> None:
        import nibabel
        from nibabel.arrayproxy import ArrayProxy

        if (version := _version(head := _head(stream))) is None:
            raise Unreadable("it is not a NIfTI volume")
        kind: Any = nibabel.Nifti1Header if version == 1 else nibabel.Nifti2Header
        header = kind(head[: _HEADER_BYTES[version]], check=False)
        shape, dtype = (*header.get_data_shape(), 1, 1)[:3], header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise Unreadable("its voxels are colours or complex numbers; save it with one real value a voxel")
        if min(shape) < 1:
            raise Unreadable("it has no pixels")
        offset = max(header.get_data_offset(), _HEADER_BYTES[version] + 4)
        content = Inflated(stream, GZIP) if _is_packed(stream) else stream
        self._voxels: Any = ArrayProxy(content, (shape, dtype, offset, *_scaling(header)), mmap=False)  # type: ignore[no-untyped-call]
        self._own_window = float(header["cal_min"]), float(header["cal_max"])
        self._is_oriented = bool(header["sform_code"] or header["qform_code"])
        self.time_points = math.prod(header.get_data_shape()[3:])
        self.declares_labels = int(header["intent_code"]) in _LABEL_INTENTS
        if header["pixdim"][0] not in (-1, 1):  # The standard reads 0 as 1, and nibabel refuses it.
            header["pixdim"][0] = 1
        steps = header.get_best_affine()[:3, :3].T * (-1, -1, 1)  # NIfTI's x and y run the other way.
        spacing = np.linalg.norm(steps, axis=1)
        axis = _acquired_axis(shape, spacing)
        check_pixels(shape[0], shape[1])
        check_pixels(*(shape[other] for other in (2, 1, 0) if other != axis))
        self._cuts = {other: _cut(other, shape, steps) for other in range(3)}
        self.as_acquired = self.cut(axis)
        # A slab of a few thin slices is no volume: across it, there would be only strips to see.
        is_block = min(shape) > 1 and 4 * min(shape) >= max(shape)
        is_isotropic = self._is_oriented and is_block and spacing.max() <= _NEARLY_ISOTROPIC * spacing.min()
        self.other_cuts = tuple(cut for cut in self._cuts.values() if cut and is_isotropic)
        """For an isotropic volume, its cut along each axis."""
        self._lock = threading.Lock()
        self._pass: tuple[tuple[int, int], NDArray[Any]] | None = None

    def cut(self, axis: int | None) -> Cut:
        if (cut := self.as_acquired if axis is None else self._cuts[axis]) is None:
            raise Unreadable("its NIfTI header is damaged: the voxels have no size or direction")
        return cut

    def show(self, view: View, warn: Callable[[str], object]) -> NDArray[np.uint8]:
        """The grey or RGB pixels of one slice: the frame in `view`, or else the middle one."""
        if not self._is_oriented:
            warn(_UNORIENTED)
        values = self.values(view)
        if view.window is None and self._own_window[0] < self._own_window[1]:
            shown = to_8_bits(values, *self._own_window)
        else:
            shown = in_windows(values, view.window or "range")
        return turned(shown, self.cut(view.axis).orientation.turn)

    def values(self, view: View) -> NDArray[Any]:
        """One slice's values, as stored but for the header's scaling."""
        cut = self.cut(view.axis)
        index = cut.stored_index(view.frame)
        if cut.axis == 2:
            return self.plane(index)
        # Such a slice has a line in every stored plane, so its neighbours are collected in the same pass.
        size = max(1, _VOXELS_IN_A_PASS * cut.slices // math.prod(self._voxels.shape))
        first = index - index % size
        with self._lock:
            if self._pass is None or self._pass[0] != (cut.axis, first):
                self._pass = None
                self._pass = (cut.axis, first), self._collect(cut.axis, slice(first, first + size))
            return self._pass[1][:, index - first].T.copy()

    @property
    def planes(self) -> int:
        return int(self._voxels.shape[2])

    def plane(self, index: int) -> NDArray[Any]:
        """One stored plane, which is the quickest part to read."""
        with self._lock:
            return np.asarray(self._voxels[:, :, index])

    def _collect(self, axis: int, part: slice) -> NDArray[Any]:
        """[stored plane, slice, position along the line]"""
        lines = (np.moveaxis(self._voxels[:, :, index], axis, 0)[part] for index in range(self.planes))
        first = next(lines)
        block = np.empty((self.planes, *first.shape), first.dtype)
        block[0] = first
        for index, line in enumerate(lines, 1):
            block[index] = line
        return block


def _scaling(header: Any) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()
    return slope or 1.0, intercept or 0.0


def _cut(axis: int, shape: tuple[int, ...], steps: NDArray[Any]) -> Cut | None:
    down, across = (other for other in range(3) if other != axis)
    directions = steps / np.maximum(np.linalg.norm(steps, axis=1), 1e-12)[:, None]
    if (orientation := orientation_of((*directions[across], *directions[down]))) is None:
        return None
    return Cut(axis, int(shape[axis]), orientation, bool(orientation.depth(steps[axis]) < 0))


def _acquired_axis(shape: tuple[int, ...], spacing: NDArray[Any]) -> int:
    """The axis that the scanner stepped along: the one whose slices have square pixels, and else the third."""
    candidates = [axis for axis in (2, 1, 0) if shape[axis] == 1]
    candidates += [axis for axis in (2, 1, 0) if math.isclose(*np.delete(spacing, axis), rel_tol=1e-3)]
    return (*candidates, 2)[0]
