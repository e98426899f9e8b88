"""From a record's files to the slices that a model sees. Training and prediction both come through here."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from medcap.contracts import VIEW_KEYS, ImageRef, Record, Stack, Unused, View
from medcap.data.images.headers import DicomHeader, Header, NiftiHeader, find_header, may_have_header
from medcap.data.images.hounsfield import lacks_hounsfield
from medcap.data.images.masks import is_named_like_a_mask
from medcap.data.images.orientation import PLANES
from medcap.data.stacks import File, check_one_patient, find_stacks
from medcap.data.windows import parse_window
from medcap.errors import MedcapError, check_range, listing, suggest
from medcap.formats.tables import write_table
from medcap.progress import track

log = logging.getLogger(__name__)
UNUSED_HEADER = ("ID", "File", "Slices", "Reason")
_SAMPLED = "series or volume(s) have more slices than data.slices, and are sampled evenly"
_ONLY_AIDS = "record(s) are only a localiser, dose report, screen capture or segmentation, and are kept"
_NOT_HOUNSFIELD = (
    "record(s) have values that are not Hounsfield units, so data.window shows the wrong tissues"
)
_WITH_PICTURES = (
    "record(s) have ordinary pictures among their scans, and the model sees those too, even a logo"
)
_UNPLACED = "CT or MR series lack positions, and are ordered by SliceLocation or else InstanceNumber"


class Sampler:
    """Applies the `data` settings that say how scans are shown, and keeps count of what the user should be told.

    Attributes:
        stacks: Those of each record that `sample_records` has read, by its id and its first image.
        unused: What has been left out so far.
    """

    def __init__(
        self,
        slices: int | str | None,
        window: object,
        plane: str | None = "axial",
        split_series: bool | None = True,
    ) -> None:
        if isinstance(slices, str) and slices != "all":
            raise MedcapError(f"data.slices={slices} is not valid. Give all, a whole number or null.")
        check_range("data.slices", None if slices == "all" else slices, 1, 1024)
        if plane is not None and plane not in PLANES:
            raise MedcapError(f"data.plane={plane} is not a choice. {suggest(str(plane), [*PLANES, 'null'])}")
        self.slices, self.plane, self.split_series = slices, plane, bool(split_series)
        self.window, self._is_for_ct = parse_window(window)
        self.stacks: dict[tuple[str, ImageRef], list[Stack]] = {}
        self.unused: list[Unused] = []
        self._windowed = False
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "Sampler":
        """From a run's `data` settings. One that a stored run lacks is null, which reads scans as that run did."""
        return cls(**{key: data.get(key) for key in VIEW_KEYS})

    def sample_records(self, records: Sequence[Record]) -> list[Record]:
        sampled = list(records)
        if self.slices is not None or self.window is not None:
            scans = [at for at, record in enumerate(records) if _needs_sorting(record.images)]
            for at in track(scans, "Ordering slices", len(scans)):
                record = records[at]
                stacks = self.stacks_of(record.id, [(file, find_header(file)) for file in record.images])
                sampled[at] = replace(record, images=_images(stacks))
                self.stacks[record.id, sampled[at].images[0]] = stacks
        return sampled

    def sample(self, name: str, files: Iterable[File]) -> tuple[ImageRef, ...]:
        """The images of the record `name`, stack after stack."""
        return _images(self.stacks_of(name, list(files)))

    def stacks_of(self, name: str, files: Sequence[File]) -> list[Stack]:
        """The stacks of the record `name`, sampled and windowed."""
        check_one_patient(name, files)
        if self.slices is None:
            stacks = [Stack("file, as stored", "", (file,), 1) for file, _ in files]
        else:
            found = find_stacks(files, plane=self.plane, split_series=self.split_series)
            self.unused += [
                Unused(name, str(file), count, why) for (file, why), count in found.left_out.items()
            ]
            self._notes[_ONLY_AIDS] += [name] * found.only_aids
            self._notes[_UNPLACED] += [name] * found.unplaced
            stacks = [self._spread(name, stack) for stack in found.stacks]
        headers = {file[:3]: header for file, header in files}
        stacks = [_numbered(self._in_window(stack, headers), number) for number, stack in enumerate(stacks)]
        self._notes[_WITH_PICTURES] += [name] * bool(pictures_among_scans(_images(stacks)))
        self._notes[_NOT_HOUNSFIELD] += [name] * any(stack.lacks_hounsfield for stack in stacks)
        return stacks

    def report(self) -> None:
        for note, names in self._notes.items():
            if names:
                level = logging.INFO if note == _SAMPLED else logging.WARNING
                log.log(level, "%d %s: %s.", len(names), note, listing(dict.fromkeys(names), 3))
        by_reason: defaultdict[str, list[Unused]] = defaultdict(list)
        for row in self.unused:
            by_reason[row.reason].append(row)
        for reason, rows in by_reason.items():
            counts = sum(row.slices for row in rows), len({row.id for row in rows})
            files = listing((row.file for row in rows), 3)
            log.info("Left out %d image(s) of %d record(s), each %s: %s.", *counts, reason, files)
        if self.window is not None and not self._windowed:
            kinds = "CT" if self._is_for_ct else "grey"
            log.warning(
                "data.window changes none of these images: it is for %s DICOM files and NIfTI.", kinds
            )

    def _spread(self, name: str, stack: Stack) -> Stack:
        if not isinstance(taken := self.slices, int) or stack.slices <= taken:
            return stack
        self._notes[_SAMPLED].append(name)
        return stack._replace(images=spread(stack.images, taken))

    def _in_window(self, stack: Stack, headers: Mapping[Any, Header]) -> Stack:
        images = list(stack.images)
        middle = images[len(images) // 2]
        is_foreign = (
            self._is_for_ct and self._may_lack_hounsfield(headers[middle[:3]]) and lacks_hounsfield(middle)
        )
        for at, image in enumerate(images):
            header = headers[image[:3]]
            if self.window is not None and self._takes_window(header):
                self._windowed = True
                view = (image.view or View())._replace(window=self.window, lacks_hounsfield=is_foreign)
            elif self.slices == "all" and len(images) > 1 and _is_ct_with_window(header):
                view = (image.view or View())._replace(window="own")  # A whole scan ends in slices of air.
            else:
                continue
            images[at] = image._replace(view=view)
        return stack._replace(images=tuple(images))

    def _takes_window(self, header: Header) -> bool:
        if header is None or isinstance(header, NiftiHeader):
            return header is not None
        return header.is_grey and (header.is_ct or not self._is_for_ct)

    def _may_lack_hounsfield(self, header: Header) -> bool:
        return self._takes_window(header) and not (
            isinstance(header, DicomHeader) and header.has_hounsfield_intercept
        )


def spread(images: Sequence[ImageRef], most: int) -> tuple[ImageRef, ...]:
    """The middle of each of `most` equal parts, which avoids the empty slices at either end."""
    taken = min(most, len(images))
    return tuple(images[(2 * part + 1) * len(images) // (2 * taken)] for part in range(taken))


def pictures_among_scans(images: Sequence[ImageRef]) -> list[ImageRef]:
    """A record's ordinary pictures, if it has DICOM or NIfTI files too. A viewer's logo may be one."""
    pictures = [image for image in images if not may_have_header(image)]
    return pictures if len(pictures) < len(images) else []


def write_unused(path: Path, unused: Sequence[Unused]) -> None:
    if unused:
        write_table(path, UNUSED_HEADER, unused)


def _needs_sorting(files: Sequence[ImageRef]) -> bool:
    return any(map(may_have_header, files)) or (len(files) > 1 and any(map(is_named_like_a_mask, files)))


def _is_ct_with_window(header: Header) -> bool:
    return isinstance(header, DicomHeader) and header.is_ct and header.has_window


def _numbered(stack: Stack, number: int) -> Stack:
    if len(stack.images) == 1:
        return stack
    return stack._replace(images=tuple(image._replace(stack=number) for image in stack.images))


def _images(stacks: Iterable[Stack]) -> tuple[ImageRef, ...]:
    return tuple(image for stack in stacks for image in stack.images)
