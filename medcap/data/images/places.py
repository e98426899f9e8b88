"""Where each frame of a DICOM file lies, in space, in contrast and in time."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from medcap.data.images.elements import numbers, text
from medcap.data.images.makers import MakersFields
from medcap.data.images.orientation import Orientation, orientation_of

Fields = Mapping[str, Any]
_GROUPS = {
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "PlanePositionSequence": ("ImagePositionPatient",),
    "FrameContentSequence": (
        "TemporalPositionIndex",
        "StackID",
        "DimensionIndexValues",
        "FrameAcquisitionDateTime",
    ),
    "CardiacSynchronizationSequence": ("NominalCardiacTriggerDelayTime",),
    "MREchoSequence": ("EffectiveEchoTime",),
    "MRDiffusionSequence": ("DiffusionBValue", "DiffusionDirectionality"),
    "MRImageFrameTypeSequence": ("FrameType", "ComplexImageComponent"),
    "MRModifierSequence": ("InversionTimes",),
    "CTImageFrameTypeSequence": ("FrameType",),
    "CTReconstructionSequence": ("ConvolutionKernel",),
}
"""What is read of each functional group of an enhanced file."""
_SETTINGS = (
    *("InversionTime", "InversionTimes", "FlipAngle", "ConvolutionKernel", "StackID", "EnergyWindowVector"),
    *("SeriesNumber", "SeriesDescription", "Rows", "Columns"),
)
_CLOCKS = ("NominalCardiacTriggerDelayTime", "TriggerTime", "FrameReferenceTime")
_VECTORS = ("SliceVector", "TimeSlotVector", "EnergyWindowVector")
KEYWORDS = (
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "DetectorInformationSequence"),
    *(
        "ImageOrientationPatient",
        "ImagePositionPatient",
        "PixelSpacing",
        "SpacingBetweenSlices",
        "SliceThickness",
    ),
    *(
        "ImageType",
        "ComplexImageComponent",
        "EchoNumbers",
        "EchoTime",
        "DiffusionBValue",
        "AcquisitionMatrix",
    ),
    *(
        "TemporalPositionIdentifier",
        "AcquisitionNumber",
        "AcquisitionDate",
        "AcquisitionTime",
        "InstanceNumber",
    ),
    *("Manufacturer", "SequenceName", "DiffusionDirectionality", *_SETTINGS, *_CLOCKS, *_VECTORS),
)
_PARTS = {
    "P": "phase",
    "PHASE": "phase",
    "R": "real",
    "REAL": "real",
    "I": "imaginary",
    "IMAGINARY": "imaginary",
}
_MOST_FRAMES = 2**16
"""Of more frames than this, evenly spaced ones are considered, so that a damaged count cannot fill the memory."""


class Contrast(NamedTuple):
    """What tells apart the images that a series has of one place at one time."""

    part: str
    """`phase`, `real` or `imaginary`. It is empty for a magnitude image, and for any that is not MR."""
    echo: tuple[float, ...]
    echo_time: tuple[float, ...]
    b_value: tuple[float, ...]
    settings: tuple[str, ...]
    """The image's type, as for a Dixon water image or an ADC map, and the likes of its kernel and size."""


class Place(NamedTuple):
    """One frame of a DICOM file, or one tile of a mosaic."""

    frame: int
    orientation: Orientation | None
    directions: tuple[float, ...]
    position: tuple[float, ...]
    """Of its first pixel, in millimetres. It is empty where that or the orientation is unknown."""
    contrast: Contrast
    time_point: tuple[float, ...]
    acquisition: tuple[float, ...]
    moment: tuple[Any, ...]
    """Orders the images of one place that share a time point. A diffusion trace comes before single directions."""
    dimensions: tuple[float, ...]

    @property
    def depth(self) -> int | None:
        """As `Orientation.depth` has it, in hundredths of a millimetre."""
        return (
            round(100 * self.orientation.depth(self.position)) if self.orientation and self.position else None
        )


def find_places(fields: Fields, makers: MakersFields | None, frames: int) -> tuple[Place, ...]:
    """The place of each frame. `makers` is for MR."""
    chosen = range(0, frames, math.ceil(frames / _MOST_FRAMES))
    shared = dict(fields)
    if frames > 1:  # A position outside the functional groups is only the first frame's.
        shared.pop("ImagePositionPatient", None)
    for group in fields.get("SharedFunctionalGroupsSequence") or ():
        shared |= _in_groups(group)
    if per_frame := fields.get("PerFrameFunctionalGroupsSequence"):
        return tuple(
            _place(at, shared | (_in_groups(per_frame[at]) if at < len(per_frame) else {}), makers)
            for at in chosen
        )
    if "RECON" in text(fields, "ImageType") and fields.get("DetectorInformationSequence"):
        return tuple(_place(at, own, None) for at, own in _tomogram(fields, chosen))
    first = _place(0, shared, makers)
    return (first, *(first._replace(frame=at) for at in chosen[1:]))


def mosaic_places(fields: Fields, makers: MakersFields) -> tuple[int, tuple[Place, ...]]:
    """The tiles along each side of a Siemens mosaic, and their places. It is 0 and none if they are unknown.

    Where the header gives only the size of a tile, the empty ones at the end are among them.
    """
    sheet, count = _place(0, fields, makers), makers.mosaic_slices()
    size = (*numbers(fields, "Columns"), *numbers(fields, "Rows"))
    side = math.ceil(math.sqrt(count))
    if not count and (matrix := max(numbers(fields, "AcquisitionMatrix"), default=0)):
        side = int(max(size) / matrix) if max(size) % matrix == 0 else 0
    if not side or any(length % side for length in size):
        return 0, ()
    # Every file of the series is a whole volume, so it is a time point of its own.
    sheet = sheet._replace(
        time_point=(*sheet.time_point, *sheet.acquisition, *numbers(fields, "InstanceNumber"))
    )
    tiles = range(count or side**2)
    if sheet.orientation is None or not sheet.position:
        return side, tuple(sheet._replace(frame=tile) for tile in tiles)
    directions = np.reshape(sheet.directions, (2, 3))
    if len(normal := np.array(makers.slice_normal())) != 3:
        normal = np.cross(*directions)
        normal *= np.sign(normal[sheet.orientation.axis])  # Siemens counts towards the left, back and head.
    # The header places the whole sheet as if it were one slice, centred on the first.
    margins = np.multiply(size, (1 - 1 / side) / 2) * (*numbers(fields, "PixelSpacing")[::-1], 1, 1)[:2]
    corner, step = sheet.position + margins @ directions, normal * abs(_spacing(fields))
    return side, tuple(
        sheet._replace(frame=tile, position=tuple((corner + tile * step).tolist())) for tile in tiles
    )


def _in_groups(groups: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for element in groups.elements():
        if (name := _group_name(int(element.tag))) and (items := groups[element.tag].value):
            for keyword in _GROUPS[name]:
                try:
                    found |= {keyword: items[0][keyword].value} if keyword in items[0] else {}
                except (ValueError, TypeError, OverflowError):
                    continue
    return found


@lru_cache(maxsize=256)
def _group_name(tag: int) -> str:
    from pydicom.datadict import keyword_for_tag

    return name if (name := keyword_for_tag(tag)) in _GROUPS else ""


def _tomogram(fields: Fields, frames: range) -> Iterator[tuple[int, Fields]]:
    """Each frame of a reconstructed SPECT volume, with the fields that place it (DICOM PS3.3, C.8.4.15)."""
    detector = fields["DetectorInformationSequence"][0]
    directions = numbers(detector, "ImageOrientationPatient") or numbers(fields, "ImageOrientationPatient")
    origin = numbers(detector, "ImagePositionPatient")
    step = (
        np.cross(directions[:3], directions[3:]) * _spacing(fields) if len(directions) == 6 else np.zeros(3)
    )
    vectors = [numbers(fields, keyword) for keyword in _VECTORS]
    for at in frames:
        number, slot, energy = (vector[at : at + 1] for vector in vectors)
        position = (origin if len(origin) == 3 else 0) + step * (number[0] - 1 if number else at)
        own = {"ImageOrientationPatient": directions, "ImagePositionPatient": position.tolist()}
        yield at, {**fields, **own, "TemporalPositionIndex": slot, "EnergyWindowVector": energy}


def _spacing(fields: Fields) -> float:
    return next(
        filter(None, (*numbers(fields, "SpacingBetweenSlices"), *numbers(fields, "SliceThickness"))), 1.0
    )


def _place(frame: int, fields: Fields, makers: MakersFields | None) -> Place:
    directions, position = numbers(fields, "ImageOrientationPatient"), numbers(fields, "ImagePositionPatient")
    orientation = orientation_of(directions)
    clock = text(fields, "FrameAcquisitionDateTime") or (
        text(fields, "AcquisitionDate") + text(fields, "AcquisitionTime")
    )
    is_trace = text(fields, "DiffusionDirectionality") == "ISOTROPIC"
    return Place(
        frame,
        orientation,
        directions,
        position if orientation and len(position) == 3 else (),
        _contrast(fields, makers),
        (numbers(fields, "TemporalPositionIndex") or numbers(fields, "TemporalPositionIdentifier"))[:1],
        numbers(fields, "AcquisitionNumber")[:1],
        (not is_trace, *(numbers(fields, keyword)[:1] for keyword in _CLOCKS), clock),
        numbers(fields, "DimensionIndexValues"),
    )


def _contrast(fields: Fields, makers: MakersFields | None) -> Contrast:
    kind = text(fields, "FrameType") or text(fields, "ImageType")
    part, b_value = "", numbers(fields, "DiffusionBValue")[:1]
    if makers is not None:
        words = (text(fields, "ComplexImageComponent"), *re.split(r"[\\ ]", kind)[2:])
        part = next((_PARTS[word] for word in words if word in _PARTS), "") or makers.complex_part()
        if not b_value and (private := makers.b_value()) is not None:
            b_value = (private,)
    echo_time = numbers(fields, "EffectiveEchoTime") or numbers(fields, "EchoTime")
    return Contrast(
        part,
        numbers(fields, "EchoNumbers")[:1],
        tuple(round(time, 2) for time in echo_time[:1]),
        tuple(float(round(value)) for value in b_value),
        (kind, *(text(fields, keyword) for keyword in _SETTINGS)),
    )
