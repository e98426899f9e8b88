"""Which DICOM files are of one patient and of one series, also where an anonymiser has changed their fields."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from medcap.contracts import ImageRef
from medcap.data.images.headers import DicomHeader
from medcap.errors import MedcapError
from medcap.formats.ids import loose

PLACEHOLDER = re.compile(r"anon(ym\w*)?|unknown|none|n/?a|removed|patient|0*|x+|-+|\?+", re.IGNORECASE)
"""What anonymisers write in place of an id or a name."""


class MixedPatients(MedcapError):
    """One record's files are of several patients."""

    def __init__(self, name: str, count: int) -> None:
        self.count = count
        self.reason = f"it has images of {count} patients, by their DICOM headers"
        super().__init__(
            f"{name} has images of {count} patients, by their DICOM headers, and one answer cannot stand for them. "
            "Keep each patient's files apart, or correct the headers."
        )


def count_patients(headers: Iterable[DicomHeader]) -> int:
    """By their ids, or else their names. Under one id, it takes another name and another date of birth."""
    people = {header.patient for header in headers}
    if len(people) < 2:
        return 1
    ids, names, births = (
        {
            loose(value)
            for raw in values
            if not PLACEHOLDER.fullmatch(value := raw.strip("^ ").replace("^", " "))
        }
        for values in zip(*people, strict=True)
    )
    return max(1, len(ids), min(len(names), len(births)) if ids else len(names))


def series_key(file: ImageRef, header: DicomHeader) -> tuple[str, ...] | None:
    """The same for the files of one series, or None for a file that stands alone.

    Slices whose series' UID was removed go by their folder and their other fields, if they have positions.
    """
    if header.series:
        return header.study, header.series
    if header.frames == 1 and header.places[0].position:
        return header.study, _folder(file), *header.traits
    return None


class ScatteredSeries:
    """Finds the series whose every slice was given a series UID of its own."""

    def __init__(self) -> None:
        self._single: dict[str, tuple[tuple[object, ...], int] | None] = {}

    def add(self, file: ImageRef, header: DicomHeader) -> None:
        place = header.places[0]
        if header.series in self._single or header.frames > 1 or place.depth is None or not place.orientation:
            self._single[header.series] = None
            return
        # Such anonymisers may also write each slice's own time as the series'.
        alike = header.traits[0], header.study or _folder(file), header.patient, *header.traits[1:-1]
        self._single[header.series] = (*alike, place.orientation.axis), place.depth

    def joined(self) -> dict[str, str]:
        """For each such UID, the least of its series' UIDs."""
        found: defaultdict[tuple[object, ...], dict[str, int]] = defaultdict(dict)
        for uid, single in self._single.items():
            if uid and single:
                found[single[0]][uid] = single[1]
        joined: dict[str, str] = {}
        for (number, *_), depths in found.items():
            if _is_series(depths.values(), is_numbered=bool(number)):
                joined |= dict.fromkeys(depths, min(depths))
        return joined


def _is_series(depths: Collection[int], *, is_numbered: bool) -> bool:
    return len(set(depths)) >= (2 if is_numbered else 3)


def _folder(file: ImageRef) -> str:
    return (file.member or file.path).replace("\\", "/").rpartition("/")[0]
