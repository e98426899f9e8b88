"""What a DICOM or NIfTI file's header says of its place in a study. No pixels are read."""

import warnings
from typing import Any, NamedTuple

from medcap.contracts import ImageRef
from medcap.data.images import places, roles
from medcap.data.images.elements import HEAD_BYTES, Elements, is_dicom, numbers, read_elements, tags_of, text
from medcap.data.images.makers import PRIVATE_TAGS, MakersFields
from medcap.data.images.nifti import Cut, Volume
from medcap.data.images.storage import open_bytes
from medcap.formats.ids import PICTURE_SUFFIXES

_PATIENT = ("PatientID", "PatientName", "PatientBirthDate")
_TRAITS = (
    "SeriesNumber",
    "SeriesDescription",
    "Modality",
    "ProtocolName",
    "ScanningSequence",
    "RepetitionTime",
    "SeriesTime",
)
_KEYWORDS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber", *_PATIENT, *_TRAITS),
    *("SliceLocation", "PhotometricInterpretation", "NumberOfFrames"),
    *("RescaleIntercept", "WindowCenter", *places.KEYWORDS, *roles.KEYWORDS),
)


class DicomHeader(NamedTuple):
    study: str
    series: str
    accession: str
    name: str
    """The value of the field that was asked for."""
    patient: tuple[str, ...]
    """The id, name and date of birth."""
    traits: tuple[str, ...]
    """The series' number first, and then other fields that tell series apart where their UIDs do not."""
    modality: str
    description: str
    role: str
    """Empty for an image of the patient. Otherwise one of `roles`."""
    is_secondary_capture: bool
    is_grey: bool
    has_hounsfield_intercept: bool
    has_window: bool
    location: float | None
    instance: tuple[float, ...]
    uid: str
    frames: int
    tiles: int | None
    """For a mosaic, the tiles along each side, or 0 if the header does not tell. None for any other file."""
    has_empty_tiles: bool
    """Whether a mosaic does not give its number of slices, so that `places` may end in empty tiles."""
    places: tuple[places.Place, ...]

    @property
    def is_ct(self) -> bool:
        return self.modality == "CT"


class NiftiHeader(NamedTuple):
    as_acquired: Cut
    other_cuts: tuple[Cut, ...]
    time_points: int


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
                return NiftiHeader(volume.as_acquired, volume.other_cuts, volume.time_points)
            tags = tags_of(*_KEYWORDS, *filter(None, [name_field])) + PRIVATE_TAGS
            return _summary(read_elements(stream, tags), name_field)
    except Exception:  # Neither library has one error for a damaged file.
        return None


def _summary(elements: Elements, name_field: str | None) -> DicomHeader:
    fields: dict[str, Any] = elements.values()
    modality, series = text(fields, "Modality"), text(fields, "SeriesInstanceUID")
    frames = max(1, int(fields.get("NumberOfFrames") or 1))
    makers = MakersFields(elements.raw, fields) if modality == "MR" else None
    tiles = None
    found: tuple[places.Place, ...] = ()
    if makers and frames == 1 and "MOSAIC" in text(fields, "ImageType").split("\\"):
        tiles, found = places.mosaic_places(fields, makers)
    found = found or places.find_places(fields, makers, frames)
    return DicomHeader(
        study=text(fields, "StudyInstanceUID"),
        series=series,
        accession=text(fields, "AccessionNumber"),
        name=text(fields, name_field or ""),
        patient=tuple(text(fields, keyword) for keyword in _PATIENT),
        traits=tuple(text(fields, keyword) for keyword in _TRAITS),
        modality=modality,
        description=text(fields, "SeriesDescription"),
        role=roles.role_of(fields, is_placed=bool(found[0].position)),
        is_secondary_capture=roles.is_secondary_capture(fields),
        is_grey=text(fields, "PhotometricInterpretation").startswith("MONOCHROME"),
        has_hounsfield_intercept=any(value <= -1000 for value in numbers(fields, "RescaleIntercept")),
        has_window=any(abs(centre) <= 1000 for centre in numbers(fields, "WindowCenter")[:1])
        or "SharedFunctionalGroupsSequence" in fields,
        location=(*numbers(fields, "SliceLocation"), None)[0],
        instance=numbers(fields, "InstanceNumber")[:1],
        uid=text(fields, "SOPInstanceUID"),
        frames=frames,
        tiles=tiles,
        has_empty_tiles=bool(tiles and makers and not makers.mosaic_slices()),
        places=found,
    )
