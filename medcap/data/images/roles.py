"""Whether a DICOM file shows the patient, or is one of the aids that scanners store beside the images."""

import re
from collections.abc import Mapping
from typing import Any

from medcap.data.images.elements import text

LOCALISER = "a localiser"
SCREEN = "a screen, a report or a form"
SEGMENTATION = "a segmentation or a dose map"
CAPTURE = "a screen capture beside the scanner's own images"
"""Unlike the others, this one is a guess from what the file lacks, so it depends on the rest of the record."""
KEYWORDS = ("SOPClassUID", "Modality", "ImageType", "SeriesDescription", "ConversionType")

_SECONDARY_CAPTURE = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?")
_SEGMENTATION_CLASS = "1.2.840.10008.5.1.4.1.1.66."
_LOCALISER_TYPE = re.compile("LOCALIZER|SURVIEW")
_LOCALISER_NAME = re.compile(
    r"(?i)locali[sz]er|scout|topogram|surview|scanogram|^(3.?pl(ane)?.)?loc\b|^survey"
)
_SCREEN_TYPE = re.compile(r"SCREEN ?SAVE|DOSE_?(INFO|REPORT)")
_SCREEN_NAME = re.compile(r"(?i)dose (report|record|info)")
_PAGE_TYPE = re.compile(r"_INFO\b|\bRESULTS?\b|\bPROT(OCOL)?\b|REPORT|SUMMARY|SCREEN")
_PAGE_NAME = re.compile(
    r"(?i)(?<![a-z])(patient.?(protocol|info)|protocol.?(page|sheet)|summary|report|results?|screen.?(save|shot|cap)"
    r"|request|requisition|consent|form|document|paperwork|worksheet|dose|statistics)(?![a-z])"
)
_REFORMAT = re.compile(
    r"(?i)(?<![a-z])(reformat\w*|mpr|cpr|mip|minip|vrt?|3d|fus(ed|ion)|recon\w*|ax(ial)?|cor(onal)?|sag(ittal)?)(?![a-z])"
)
_SCANNERS = ("CT", "MR", "PT", "OT", "SC", "")
_DIGITISED = ("DF", "DV", "DI")  # Film, video and a device's digital output.


def is_secondary_capture(fields: Mapping[str, Any]) -> bool:
    return _SECONDARY_CAPTURE.fullmatch(text(fields, "SOPClassUID")) is not None


def role_of(fields: Mapping[str, Any], *, is_placed: bool) -> str:
    """What kind of aid a file is, or "" for an image. `is_placed` says that it has a position in the patient."""
    kind, name, modality = (text(fields, key) for key in ("ImageType", "SeriesDescription", "Modality"))
    if modality in ("SEG", "RTDOSE") or text(fields, "SOPClassUID").startswith(_SEGMENTATION_CLASS):
        return SEGMENTATION
    if _LOCALISER_TYPE.search(kind) or _LOCALISER_NAME.search(name):
        return LOCALISER
    if _SCREEN_TYPE.search(kind) or _SCREEN_NAME.search(name):
        return SCREEN
    is_scanners = modality in _SCANNERS
    if is_placed or not (is_secondary_capture(fields) or (is_scanners and "SECONDARY" in kind)):
        return ""
    conversion = text(fields, "ConversionType")
    if conversion == "SD" or modality == "DOC" or _PAGE_TYPE.search(kind):
        return SCREEN
    if conversion in _DIGITISED or _REFORMAT.search(f"{kind} {name}"):
        return ""
    return CAPTURE if is_scanners or _PAGE_NAME.search(name) else ""
