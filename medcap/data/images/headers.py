"""What a DICOM or NIfTI file's header says of its place in a study. No pixels are read."""

from __future__ import annotations

import math
import re
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from medcap.contracts import ImageRef
from medcap.data.images.dicom import HEAD_BYTES, is_dicom, read_header
from medcap.data.images.dicom_display import frame_settings
from medcap.data.images.nifti import Volume
from medcap.data.images.orientation import Orientation, orientation_of
from medcap.data.images.storage import open_bytes
from medcap.formats.ids import PICTURE_SUFFIXES

if TYPE_CHECKING:
    from pydicom import Dataset

_TIMES = ("TemporalPositionIdentifier", "EchoNumbers", "InstanceNumber")
_KEYWORDS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber"),
    *("SeriesDescription", "ImageType", "Modality"),
    *("ImageOrientationPatient", "ImagePositionPatient", "SliceLocation", *_TIMES),
    *("PhotometricInterpretation", "NumberOfFrames"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)
_AUXILIARY_TYPE = re.compile("LOCALIZER|SCREEN SAVE|DOSE_INFO")
_AUXILIARY_NAME = re.compile(
    r"(?i)locali[sz]er|scout|topogram|surview|scanogram|dose (report|record|info)|^(3.?pl(ane)?.)?loc\b|^survey"
)
_MOST_FRAMES = 2**16
"""Of more frames than this, evenly spaced ones are considered, so that a damaged count cannot fill the memory."""


class Place(NamedTuple):
    """Where one DICOM frame lies."""

    frame: int
    orientation: Orientation | None
    depth: float | None
    """By its position, as `Orientation.depth` has it, in hundredths of a millimetre."""


class DicomHeader(NamedTuple):
    study: str
    series: str
    name: str
    """The value of the field that was asked for."""
    is_grey: bool
    is_ct: bool
    is_auxiliary: bool
    """A localiser, a dose report, a screen capture or a segmentation."""
    location: float | None
    order: tuple[Any, ...]
    """The time point, echo, instance number and UID, which order slices that their positions do not."""
    frames: int
    places: tuple[Place, ...]
    accession: str = ""


class NiftiHeader(NamedTuple):
    frames: int
    pixels: int


Header = DicomHeader | NiftiHeader | None


def may_have_header(image: ImageRef) -> bool:
    return image.row is None and not (image.member or image.path).lower().endswith(PICTURE_SUFFIXES)


def find_header(image: ImageRef, name_field: str | None = None) -> Header:
    """Read the header of a DICOM or NIfTI file.

    It is None for an ordinary picture, and for a damaged file, which is reported when its pixels are checked.
    """
    if not may_have_header(image):
        return None
    try:
        # Real exports break the rules on lengths and UIDs.
        with open_bytes(image) as stream, warnings.catch_warnings(action="ignore"):
            if not is_dicom(stream.read(HEAD_BYTES)):
                volume = Volume(stream)
                return NiftiHeader(volume.count, volume.pixels)
            tags = _tags(name_field)
            dataset = read_header(
                stream, stop_when=lambda tag, vr, length: int(tag) > tags[-1], specific_tags=tags
            )
            return _summary(dataset, name_field)
    except Exception:  # Neither library has one error for a damaged file.
        return None


@cache
def _tags(name_field: str | None) -> list[int]:
    from pydicom.datadict import keyword_dict

    return sorted(keyword_dict[keyword] for keyword in (*_KEYWORDS, name_field) if keyword)


def _summary(dataset: Dataset, name_field: str | None) -> DicomHeader:
    def text(keyword: str | None) -> str:
        value = dataset.get(keyword) if keyword else None
        return "" if value is None else str(value).strip(" \0")

    frames = max(1, int(dataset.get("NumberOfFrames") or 1))
    return DicomHeader(
        study=text("StudyInstanceUID"),
        accession=text("AccessionNumber"),
        series=text("SeriesInstanceUID"),
        name=text(name_field),
        is_grey=text("PhotometricInterpretation").startswith("MONOCHROME"),
        is_ct=text("Modality") == "CT",
        is_auxiliary=text("Modality") in ("SEG", "RTDOSE")
        or bool(
            _AUXILIARY_TYPE.search(text("ImageType")) or _AUXILIARY_NAME.search(text("SeriesDescription"))
        ),
        location=(*_numbers(dataset, "SliceLocation"), None)[0],
        order=(*(_numbers(dataset, keyword)[:1] for keyword in _TIMES), text("SOPInstanceUID")),
        frames=frames,
        places=tuple(
            _place(dataset, at, frames) for at in range(0, frames, math.ceil(frames / _MOST_FRAMES))
        ),
    )


def _place(dataset: Dataset, frame: int, frames: int) -> Place:
    plane, point = (
        frame_settings(dataset, frame, f"Plane{name}Sequence") for name in ("Orientation", "Position")
    )
    orientation = orientation_of(_numbers(plane, "ImageOrientationPatient"))
    position = _numbers(point, "ImagePositionPatient")
    # A position outside the functional groups is only the first frame's.
    if orientation is None or len(position) != 3 or (frames > 1 and point is dataset):
        return Place(frame, orientation, None)
    return Place(frame, orientation, round(100 * orientation.depth(position)))


def _numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """An element's values, or none if it is absent, blank or malformed."""
    try:
        value = dataset.get(keyword)
        numbers = tuple(map(float, [value] if isinstance(value, int | float | str) else value or ()))
    except (ValueError, TypeError, OverflowError):
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()
