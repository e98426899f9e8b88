"""Finding the image file that a label row names."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from medcap.contracts import ImageRef, Record
from medcap.data.discovery import Entry, sort_out, unique_ids
from medcap.data.images.storage import checksum
from medcap.errors import MedcapError, listing
from medcap.formats.ids import strip_image_suffix

log = logging.getLogger(__name__)


class ImageIndex:
    """The images among some files, found by name or by the end of their path, with or without a suffix."""

    def __init__(self, files: Iterable[Entry], place: Path) -> None:
        self.place = place
        self.entries = sort_out(files)[0]
        self._used: set[ImageRef] = set()
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        self._by_folder_and_stem: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            parts = strip_image_suffix(entry.relative).split("/")
            self._by_stem[parts[-1]].append(entry)
            self._by_folder_and_stem["/".join(parts[-2:])].append(entry)

    def find(self, name: str) -> ImageRef | None:
        path = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        parts = strip_image_suffix(path).split("/")
        found = self._by_stem.get(parts[-1], [])
        if len(parts) > 1:  # R2Gen calls every study's images 0.png and 1.png, so the folder must match too.
            flat = found if len(found) == 1 and "/" not in found[0].relative else []
            found = self._by_folder_and_stem.get("/".join(parts[-2:]), flat)
        if len(found) > 1:
            found = self._by_ending.get(path, found)
        self._used.update(entry.ref for entry in found)
        found = without_copies(found)
        if len(found) > 1:
            raise MedcapError(
                f"The labels name '{name}', which could be any of {listing((e.ref for e in found), 3)}. "
                "Keep one copy."
            )
        return found[0].ref if found else None

    def report_unlisted(self) -> None:
        unlisted = [entry.relative for entry in self.entries if entry.ref not in self._used]
        if unlisted:
            log.warning(
                "%d image(s) in %s are in no label row and are not used: %s.",
                *(len(unlisted), self.place, listing(unlisted, 5)),
            )

    def unlabelled(self) -> list[Record]:
        """Each image as a record to predict."""
        entries = [entry for same in self._by_stem.values() for entry in without_copies(same)]
        if copies := len(self.entries) - len(entries):
            log.info(
                "%d image(s) in %s are copies of another of the same name, and count once.",
                copies,
                self.place,
            )
        records = [Record(name, (e.ref,)) for name, e in zip(unique_ids(entries), entries, strict=True)]
        return sorted(records, key=lambda record: record.id)

    @cached_property
    def _by_ending(self) -> dict[str, list[Entry]]:
        """For sets in which every patient has a `study1/view1.png`, so that only a longer path names one."""
        index: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            parts = entry.relative.split("/")
            for start in range(len(parts)):
                index["/".join(parts[start:])].append(entry)
        return index


def without_copies(entries: list[Entry]) -> list[Entry]:
    """One of each set of copies, such as an unpacked image and its zip's, or one in each task's folder."""
    if len(entries) < 2:
        return entries
    distinct: dict[tuple[str, int, int], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.ref.member is not None):
        distinct.setdefault((entry.name, *checksum(entry.ref)), entry)
    return list(distinct.values())
