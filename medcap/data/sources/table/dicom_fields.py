"""A few header fields from each file of a DICOM export, without its pixels."""

import logging
import warnings
from collections.abc import Sequence

from medcap.contracts import ImageRef
from medcap.data.discovery import Entry
from medcap.data.images.dicom import HEAD_BYTES, is_dicom, read_header
from medcap.data.images.limits import Unreadable
from medcap.data.images.storage import open_bytes
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.ids import PICTURE_SUFFIXES
from medcap.formats.tables.headers import name_key
from medcap.progress import track

log = logging.getLogger(__name__)


def field_keyword(name: str) -> str:
    """The DICOM keyword that `name` spells, in any case and with or without spaces."""
    from pydicom.datadict import keyword_dict

    for keyword in keyword_dict:
        if keyword and keyword.lower() == name_key(name):
            return keyword
    common = ["file", "folder", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
    raise MedcapError(f"data.join={name} is not a DICOM keyword. {suggest(name, [*common, 'PatientID'])}")


def read_fields(entries: Sequence[Entry], keywords: Sequence[str]) -> dict[ImageRef, dict[str, str]]:
    """The fields that each DICOM file has, as text. Other images are left out."""
    others = (*PICTURE_SUFFIXES, ".nii", ".nii.gz")
    files = [entry for entry in entries if not entry.relative.lower().endswith(others)]
    if not files:
        return {}
    from pydicom.tag import Tag

    tags = [Tag(keyword) for keyword in keywords]
    last = int(max(tags))
    fields, unreadable = {}, []
    with warnings.catch_warnings(action="ignore"):  # Real exports break the rules on lengths and UIDs.
        for entry in track(files, "Reading DICOM headers", len(files)):
            try:
                with open_bytes(entry.ref) as stream:
                    if not is_dicom(stream.read(HEAD_BYTES)):
                        unreadable.append(entry.relative)
                        continue
                    header = read_header(
                        stream, stop_when=lambda tag, vr, length: int(tag) > last, specific_tags=[*tags]
                    )
                values = {keyword: header.get(keyword) for keyword in keywords}
            except Exception as error:  # pydicom has no one error for a damaged file.
                unreadable.append(entry.relative + f" ({error})" * isinstance(error, Unreadable))
                continue
            fields[entry.ref] = {key: text for key, value in values.items() if (text := _text(value))}
    if unreadable:
        log.warning("%d file(s) have no readable DICOM header: %s.", len(unreadable), listing(unreadable, 5))
    return fields


def _text(value: object) -> str:
    return "" if value is None else str(value).strip(" \0")
