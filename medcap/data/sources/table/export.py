"""The images that a table is joined to, and a few header fields of those that are DICOM."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from medcap.contracts import ImageRef
from medcap.data.discovery import Entry, list_images, unique_ids
from medcap.data.images.elements import HEAD_BYTES, is_dicom, read_elements, tags_of, text
from medcap.data.images.limits import Unreadable
from medcap.data.images.storage import open_bytes
from medcap.data.sources.table.lookup import Lookup, Match
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.ids import PICTURE_SUFFIXES
from medcap.formats.tables.headers import name_key
from medcap.progress import track

log = logging.getLogger(__name__)
FIELDS = (
    "SOPInstanceUID",
    "SeriesInstanceUID",
    "AccessionNumber",
    "StudyInstanceUID",
    "StudyID",
    "PatientID",
)
"""The header fields that are tried unasked, the narrowest first."""
_PATIENT_FIELDS = ("PatientID", "PatientName", "PatientBirthDate")
STUDY_FIELDS = ("StudyInstanceUID", "SeriesInstanceUID", "AccessionNumber")


class Export:
    """The images under a folder, and the header fields of those that are DICOM.

    Args:
        root: The folder or zip.
        join: `file`, `folder` or a DICOM keyword: what the table's ids name. `None` tries the usual ones.
        fields: Further DICOM keywords to read.
    """

    def __init__(self, root: Path, join: str | None, fields: Iterable[str] = ()) -> None:
        self.root = root
        if join is None:
            self.ways = ["file", *FIELDS, "folder"]
        else:
            self.ways = [join.lower() if join.lower() in ("file", "folder") else field_keyword(join)]
        self.entries = list_images(root)
        if not self.entries:
            raise MedcapError(f"{root} holds no images. Set data.images to the folder or zip that has them.")
        keywords = {*self.ways, *fields, *_PATIENT_FIELDS, *STUDY_FIELDS} - {"file", "folder"}
        self.fields = _read_fields(self.entries, sorted(keywords))
        self.lookup = cache(self._lookup)

    def patients(self, images: Sequence[ImageRef]) -> set[str]:
        return self.values("PatientID", images)

    def values(self, keyword: str, images: Sequence[ImageRef]) -> set[str]:
        return {value for image in images if (value := self.fields.get(image, {}).get(keyword))}

    def _lookup(self, way: str) -> Lookup:
        if way == "file":
            pairs = zip(unique_ids(self.entries), self.entries, strict=True)
            return Lookup([Match(name, entry.relative, (entry.ref,)) for name, entry in pairs], paths=True)
        found: dict[str, list[ImageRef]] = {}
        if way == "folder":
            for relative, image in self.entries:
                while relative := relative.rpartition("/")[0]:
                    found.setdefault(relative, []).append(image)
        else:
            for image, fields in self.fields.items():
                if way in fields:
                    found.setdefault(fields[way], []).append(image)
        names = {path: path.rpartition("/")[2] if way == "folder" else path for path in found}
        uses = Counter(names.values())
        targets = [
            Match(name if uses[name] == 1 else path, path, tuple(found[path])) for path, name in names.items()
        ]
        return Lookup(targets, paths=way == "folder")


def field_keyword(name: str) -> str:
    """The DICOM keyword that `name` spells, in any case and with or without spaces."""
    from pydicom.datadict import keyword_dict

    for keyword in keyword_dict:
        if keyword and keyword.lower() == name_key(name):
            return keyword
    common = ["file", "folder", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
    raise MedcapError(f"data.join={name} is not a DICOM keyword. {suggest(name, [*common, 'PatientID'])}")


def _read_fields(entries: Sequence[Entry], keywords: Sequence[str]) -> dict[ImageRef, dict[str, str]]:
    """The fields that each DICOM file has, as text. Other images are left out."""
    others = (*PICTURE_SUFFIXES, ".nii", ".nii.gz")
    files = [entry for entry in entries if not entry.relative.lower().endswith(others)]
    if not files:
        return {}
    tags = tags_of(*keywords)
    fields, unreadable = {}, []
    with warnings.catch_warnings(action="ignore"):  # Real exports break the rules on lengths and UIDs.
        for entry in track(files, "Reading DICOM headers", len(files)):
            try:
                with open_bytes(entry.ref) as stream:
                    if not is_dicom(stream.read(HEAD_BYTES)):
                        unreadable.append(entry.relative)
                        continue
                    values = read_elements(stream, tags).values()
            except Exception as error:  # pydicom has no one error for a damaged file.
                unreadable.append(entry.relative + f" ({error})" * isinstance(error, Unreadable))
                continue
            fields[entry.ref] = {key: value for key in keywords if (value := text(values, key))}
    if unreadable:
        log.warning("%d file(s) have no readable DICOM header: %s.", len(unreadable), listing(unreadable, 5))
    return fields
