"""From an upload to the records that `predict` would find in it, each named by where it lies in the upload.

The names are those of the sender's own files and folders, and go back to the sender alone. None comes from a header.
"""

import posixpath
import re
import shutil
import tempfile
import zipfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import VIEW_KEYS, ImageRef, Unit, Unused
from medcap.data.discovery import list_files, sort_out
from medcap.data.grouping import Grouping
from medcap.data.identity import MixedPatients, series_key
from medcap.data.images.headers import DicomHeader, find_header, may_have_header
from medcap.data.images.limits import Unreadable
from medcap.data.images.loader import forget_files, read_image, reason
from medcap.data.images.storage import open_zip
from medcap.data.series import Sampler, pictures_among_scans
from medcap.data.stacks import File
from medcap.errors import MedcapError, listing
from medcap.formats.ids import IMAGE_SUFFIXES
from medcap.inference.model import Model
from medcap.serving.limits import MAX_ZIP_ENTRIES, MB
from medcap.serving.uploads import Upload

_ZIP_ENTRY = b"PK\x01\x02"
_MOST_NAMED = 3


class Found(NamedTuple):
    """One record of an upload, as one model sees it."""

    key: str
    """As `predict` names it. It can be a UID, so it never leaves the server."""
    per: Unit
    images: Sequence[ImageRef]
    source: str | None = None
    """Where it lies in its zip."""
    names: Mapping[str | None, str] = {}
    """The path to show for each member of the zip."""
    notes: Sequence[str] = ()
    stray: str | None = None
    """A sentence, if it is a picture beside the zip's studies or series."""
    refusal: str | None = None
    """Why it gets no answer."""


class _Sampled(NamedTuple):
    files: list[ImageRef]
    unused: list[Unused]
    refusal: str | None


class _ListingSampler(Sampler):
    """Also keeps each record's files, by its first image. A record of several patients spoils no other."""

    def __init__(self, model: Model) -> None:
        super().__init__(**{key: model.about.data.get(key) for key in VIEW_KEYS})
        self.sampled: dict[ImageRef, _Sampled] = {}

    def sample(self, name: str, files: Iterable[File]) -> tuple[ImageRef, ...]:
        files, before, refusal = list(files), len(self.unused), None
        try:
            images = super().sample(name, files)
        except MixedPatients as error:
            images = (files[0][0],)
            refusal = f"No answer, because {error.reason}. Keep each patient's files apart."
        self.sampled[images[0]] = _Sampled([file for file, _ in files], self.unused[before:], refusal)
        return images


@contextmanager
def on_disk(upload: Upload, most_unpacked_mb: int) -> Iterator[Path]:
    """The upload as a file that only this user can read. Nothing of it outlives the block."""
    suffix = next(
        (ending for ending in (*IMAGE_SUFFIXES, ".zip") if upload.name.lower().endswith(ending)), ""
    )
    with tempfile.TemporaryDirectory(prefix="medcap-upload-") as folder, ExitStack() as stack:
        stack.callback(forget_files)
        with (path := Path(folder, f"upload{suffix}")).open("wb") as copy:
            shutil.copyfileobj(upload.content, copy)
        if suffix == ".zip":
            _check_sizes(stack.enter_context(_opened_zip(path)), most_unpacked_mb)
        yield path


def _opened_zip(path: Path) -> zipfile.ZipFile:
    with path.open("rb") as stream:  # Counted by their marks, since listing millions would fill the memory.
        entries = sum(chunk.count(_ZIP_ENTRY) for chunk in iter(lambda: stream.read(MB), b""))
    if entries > MAX_ZIP_ENTRIES:
        raise Unreadable(f"it has over {MAX_ZIP_ENTRIES:,} entries; split it, or use the predict command")
    try:
        return open_zip(str(path))
    except MedcapError:
        raise Unreadable("it is not a whole zip file; make it again") from None


def _check_sizes(archive: zipfile.ZipFile, most_mb: int) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > most_mb * MB:
        raise Unreadable(
            f"it unpacks to over {most_mb:,} MB; split it, or raise the server's max_unpacked_mb"
        )
    # Python's other decompressors do not stop at a member's declared size.
    if {entry.compress_type for entry in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise Unreadable("it uses an unusual compression; make it again as an ordinary zip")


def find_records(path: Path, model: Model, per: Unit) -> list[Found]:
    """The records in an upload, in the order of their paths and with the model's own slices and window.

    A file outside a zip is one record.
    """
    sampler = _ListingSampler(model)
    if path.suffix != ".zip":
        file = ImageRef(str(path))
        images = sampler.sample("", [(file, find_header(file))])
        return [Found("", "file", images, notes=_unused_notes(sampler.unused))]
    try:
        records = Grouping(per, height=model.about.folder_height).records([path], sampler)
    except MedcapError:
        if per == "file":
            raise Unreadable("two of its files have the same name; rename one") from None
        return find_records(path, model, "file")  # As for a zip of PNGs, which has no study.
    if not records:
        raise Unreadable("it holds no picture, DICOM file or NIfTI volume")
    names = {entry.ref.member: entry.relative for entry in list_files(path)}
    sampled = [sampler.sampled[images[0]] for images in records.values()]
    units = [per if per == "folder" or _is_grouped(images[0], per) else "file" for images in records.values()]
    sources = _sources([[names[file.member] for file in one.files] for one in sampled], units)
    stray = f"This picture is in no {per}, so it is answered alone. If it is a viewer's logo, ignore it."
    found = []
    for (key, images), one, unit, source in zip(records.items(), sampled, units, sources, strict=True):
        notes = _unused_notes(one.unused)
        if pictures := [names[image.member] for image in pictures_among_scans(images)]:
            notes.append(
                f"Seen as part of the scan, though it may be a logo: {listing(pictures, _MOST_NAMED)}."
            )
        is_stray = unit != per and per in units and not may_have_header(images[0])
        found.append(Found(key, unit, images, source, names, notes, stray if is_stray else None, one.refusal))
    return sorted(found, key=lambda record: _in_natural_order(record.source or ""))


def _sources(records: Sequence[Sequence[str]], units: Sequence[Unit]) -> list[str]:
    """A name for each record, given its files' paths: its folder if that holds no other, and else its first file."""
    grouped = sorted((path, at) for at, paths in enumerate(records) if units[at] != "file" for path in paths)
    sources = []
    for place, paths in enumerate(records):
        folder = posixpath.dirname(posixpath.commonprefix(list(paths)))
        first, last = (bisect_left(grouped, (folder + end,)) for end in "/0")  # "0" comes right after "/".
        if units[place] != "file" and {at for _, at in grouped[first:last]} == {place}:
            sources.append(folder)
        else:
            more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
            sources.append(min(paths, key=_in_natural_order) + more)
    return sources


def _in_natural_order(path: str) -> list[tuple[int, str]]:
    """A key that puts `case2` before `case10`, as a file manager does."""
    parts = re.split(r"(\d+)", path.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in enumerate(parts)
    ]


def _unused_notes(unused: Iterable[Unused]) -> list[str]:
    counts: Counter[str] = Counter()
    for row in unused:
        counts[row.reason] += row.slices
    return [f"Left out {count:,} image(s), each {why}." for why, count in counts.items()]


def left_out(path: Path) -> str | None:
    """What `predict` says in the terminal of a zip's other files. One may be a lost slice."""
    if path.suffix != ".zip":
        return None
    others = [
        entry.relative
        for entry in sort_out(list_files(path))[1]
        if entry.name.lower() != "dicomdir"
        and not entry.name.lower().endswith(".zip")  # A zip gets an error.
    ]
    if not others:
        return None
    return (
        f"Left out {len(others):,} file(s) with no image that medcap reads: {listing(others, _MOST_NAMED)}."
    )


def _is_grouped(image: ImageRef, per: Unit) -> bool:
    if per == "file" or not isinstance(header := find_header(image), DicomHeader):
        return False
    return bool(header.study if per == "study" else series_key(image, header))


def why_unreadable(found: Found) -> str | None:
    """Which of a record's files cannot be read, and why. A decoder's own words can quote a header, and are left out."""
    faults: dict[str, str] = {}
    for image in found.images:
        name = "this file" if found.per == "file" else found.names[image.member]
        try:
            if name not in faults:
                read_image(image, lambda warning: None)
        except Exception as error:  # Decoders raise every kind of error on a damaged file.
            faults[name] = re.sub(r" \(.*\)", "", reason(error), flags=re.DOTALL)
    if not faults:
        return None
    (name, why), *others = faults.items()
    more = f" The same goes for {listing((name for name, _ in others), _MOST_NAMED)}." * bool(others)
    return f"Cannot read {name}: {why}. Replace it or leave it out.{more}"
