"""From a record's files to the slices that a model sees. Training and prediction both come through here."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from medcap.contracts import ImageRef, Record, View, Window
from medcap.data.images.headers import DicomHeader, Header, NiftiHeader, Place, find_header, may_have_header
from medcap.data.images.storage import checksum
from medcap.errors import MedcapError, check_range, listing, suggest
from medcap.progress import track

log = logging.getLogger(__name__)
CT_WINDOWS: dict[str, tuple[float, float]] = {
    "lung": (-600.0, 1500.0),
    "mediastinum": (50.0, 350.0),
    "abdomen": (40.0, 400.0),
    "liver": (30.0, 150.0),
    "bone": (400.0, 1800.0),
    "brain": (40.0, 80.0),
    "subdural": (75.0, 215.0),
}
"""Centres and widths, in Hounsfield units."""
_MAIN_PLANE_SHARE = 0.8
_PIXELS_IN_A_PASS = 2**25
_SAMPLED = "series or volume(s) have more slices than data.slices, and are sampled evenly"
_AUXILIARY = "record(s) have localisers, dose reports, screen captures or segmentations, which are left out"
_ONLY_AUXILIARY = "record(s) are only a localiser, dose report, screen capture or segmentation, and are kept"
_REPEATED = "series repeat their positions, and only the first time point or echo is used"
_UNPLACED = "CT or MR series lack positions, and are ordered by SliceLocation or else InstanceNumber"


class _Slice(NamedTuple):
    file: ImageRef
    header: DicomHeader
    place: Place


class Sampler:
    """Applies `data.slices` and `data.window`, and keeps count of what the user should be told."""

    def __init__(self, slices: int | None, window: object) -> None:
        check_range("data.slices", slices, 1, 1024)
        self.slices, self.window = slices, _parse_window(window)
        self._is_for_ct = isinstance(window, str) and window in CT_WINDOWS
        self._windowed = False
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    def sample_records(self, records: Sequence[Record]) -> list[Record]:
        sampled = list(records)
        if self.slices is not None or self.window is not None:
            scans = [at for at, record in enumerate(records) if any(map(may_have_header, record.images))]
            for at in track(scans, "Ordering slices", len(scans)):
                files = ((file, find_header(file)) for file in records[at].images)
                sampled[at] = replace(records[at], images=self.sample(records[at].id, files))
        return sampled

    def sample(self, name: str, files: Iterable[tuple[ImageRef, Header]]) -> tuple[ImageRef, ...]:
        """The images of the record `name`. Those of a series do not depend on its files' names or order."""
        files = list(files)
        if self.slices is None:
            return tuple(self._viewed(file, header) for file, header in files)
        main = [pair for pair in files if not (isinstance(pair[1], DicomHeader) and pair[1].is_auxiliary)]
        if any(header for _, header in main) and len(main) < len(files):
            files = main
            self._notes[_AUXILIARY].append(name)
        elif not main:
            self._notes[_ONLY_AUXILIARY].append(name)
        images: list[ImageRef] = []
        series: defaultdict[tuple[str, str], list[_Slice]] = defaultdict(list)
        for file, header in files:
            if isinstance(header, NiftiHeader):
                images += self._from_volume(name, file, header)
            elif header is None:
                images.append(file)
            elif key := _series_of(file, header):
                series[key] += (_Slice(file, header, place) for place in header.places)
            else:
                images += self._from_series(name, [_Slice(file, header, place) for place in header.places])
        for key in sorted(series):
            images += self._from_series(name, series[key])
        return tuple(images)

    def report(self) -> None:
        for note, names in self._notes.items():
            level = logging.WARNING if note in (_UNPLACED, _ONLY_AUXILIARY) else logging.INFO
            count = len(set(names) if note == _AUXILIARY else names)
            log.log(level, "%d %s: %s.", count, note, listing(dict.fromkeys(names), 3))
        if self.window is not None and not self._windowed:
            kinds = "CT" if self._is_for_ct else "grey"
            log.warning(
                "data.window changes none of these images: it is for %s DICOM files and NIfTI.", kinds
            )

    def _from_volume(self, name: str, file: ImageRef, header: NiftiHeader) -> list[ImageRef]:
        frames, size = self._spread(name, header.frames), max(1, _PIXELS_IN_A_PASS // header.pixels)
        passes = [tuple(frames[first : first + size]) for first in range(0, len(frames), size)]
        return [
            self._viewed(file, header, View(at, together=pass_frames))
            for pass_frames in passes
            for at in pass_frames
        ]

    def _from_series(self, name: str, slices: list[_Slice]) -> list[ImageRef]:
        if len(slices) == 1:  # An ordinary image, which is shown as it is stored.
            return [self._viewed(slices[0].file, slices[0].header)]
        slices = self._in_order(name, slices)
        images = []
        for file, header, place in (slices[at] for at in self._spread(name, len(slices))):
            frame = None if place.frame == header.frames // 2 else place.frame
            images.append(
                self._viewed(file, header, View(frame, place.orientation.turn if place.orientation else 0))
            )
        return images

    def _in_order(self, name: str, slices: list[_Slice]) -> list[_Slice]:
        """Sort slices into anatomical order where the headers allow it, and otherwise as they were acquired."""
        ((plane, count),) = Counter(map(_plane, slices)).most_common(1)
        # A reformat often starts with a localiser.
        if plane >= 0 and len(slices) > count >= _MAIN_PLANE_SHARE * len(slices):
            slices = [slice_ for slice_ in slices if _plane(slice_) == plane]
            self._notes[_AUXILIARY].append(name)
        slices = _as_acquired(slices)
        if any(slice_.place.depth is None for slice_ in slices):
            if len({slice_.file for slice_ in slices}) > 1 and any(
                slice_.header.is_ct or _plane(slice_) >= 0 for slice_ in slices
            ):
                self._notes[_UNPLACED].append(name)
            if all(slice_.header.location is not None for slice_ in slices):
                slices.sort(key=lambda slice_: slice_.header.location or 0)
            return slices
        first = {(_plane(slice_), slice_.place.depth): slice_ for slice_ in reversed(slices)}
        if len(first) == 1:  # A cine loop.
            return slices
        if len(first) < len(slices):
            self._notes[_REPEATED].append(name)
        return [first[position] for position in sorted(first)]

    def _spread(self, name: str, count: int) -> list[int]:
        """The middle of each of `slices` equal parts, which avoids the empty slices at either end."""
        if (taken := min(count, self.slices or count)) < count:
            self._notes[_SAMPLED].append(name)
        return [(2 * part + 1) * count // (2 * taken) for part in range(taken)]

    def _viewed(self, file: ImageRef, header: Header, view: View | None = None) -> ImageRef:
        """A view that changes nothing is left off, so that the image keeps its cached features."""
        view = view or View()
        takes_window = isinstance(header, NiftiHeader) or (
            header is not None and header.is_grey and (header.is_ct or not self._is_for_ct)
        )
        if self.window is not None and takes_window:
            view, self._windowed = view._replace(window=self.window), True
        return file if view == View() else file._replace(view=view)


def _parse_window(window: object) -> Window | None:
    if window is None or window == "range":
        return None if window is None else "range"
    if isinstance(window, str):
        if window not in CT_WINDOWS:
            choices = suggest(window, [*CT_WINDOWS, "range"])
            raise MedcapError(f"data.window={window} is not a choice. {choices} Or give [CENTRE,WIDTH].")
        return CT_WINDOWS[window]
    match window:
        case [int() | float() as centre, int() | float() as width] if width > 0 and math.isfinite(
            centre + width
        ):
            return float(centre), float(width)
    raise MedcapError(
        f"data.window={window} is not valid. Give a name such as lung, or a centre and a width above 0, as in [40,400]."
    )


def _series_of(file: ImageRef, header: DicomHeader) -> tuple[str, str] | None:
    """The key of a file's series, or None.

    Slices whose series' UID was removed are grouped by their folder, if they have positions.
    """
    if header.series:
        return header.study, header.series
    if header.frames == 1 and header.places[0].depth is not None:
        return header.study, (file.member or file.path).replace("\\", "/").rpartition("/")[0]
    return None


def _plane(slice_: _Slice) -> int:
    return -1 if slice_.place.orientation is None else slice_.place.orientation.axis


def _as_acquired(slices: list[_Slice]) -> list[_Slice]:
    """Sort slices into the order in which they were acquired.

    Where the headers cannot tell files apart, their content decides, and never their names.
    """

    def key(slice_: _Slice) -> tuple[object, ...]:
        return slice_.header.order, slice_.place.frame, slice_.place.depth or 0

    ties = (list(tied) for _, tied in groupby(sorted(slices, key=key), key=key))
    return [
        slice_
        for tied in ties
        for slice_ in (sorted(tied, key=lambda tied_slice: checksum(tied_slice.file)) if tied[1:] else tied)
    ]
