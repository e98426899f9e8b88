"""Find the images in a folder or a zip, and give each an id of its own."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import ImageRef
from medcap.data.images.elements import HEAD_BYTES, holds_no_image, is_dicom
from medcap.data.images.storage import open_bytes, open_zip
from medcap.errors import MedcapError, listing
from medcap.formats.ids import DICOM_SUFFIXES, normal_name, strip_image_suffix

log = logging.getLogger(__name__)
_LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}
_LITTER |= {"system volume information", "lost+found"}
_ZIP_UTF8_FLAG = 0x800
_DOCUMENT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".xml", ".md", ".zip", ".parquet")


class Entry(NamedTuple):
    """A file on the disk or in a zip."""

    relative: str
    """Its path below the root, with forward slashes, spelt the same on every system."""
    ref: ImageRef

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]


def find_images(root: Path) -> list[tuple[str, ImageRef]]:
    """Every image in a file, a nested folder or a zip, sorted by id."""
    images = list(walk_input(root))
    return sorted(zip(unique_ids(images), (entry.ref for entry in images), strict=True))


def is_lone_file(path: Path) -> bool:
    return path.is_file() and not _is_zip(path.name)


def walk_input(root: Path) -> Iterator[Entry]:
    """The images to predict for: the one file that `root` names, or those in a folder or a zip.

    A further zip counts as an image that cannot be read, so that what it holds is not passed over in silence.
    """
    if is_lone_file(root):
        yield Entry(normal_name(root.name), ImageRef(str(root.absolute())))
        return
    names, others = set(), list[Entry]()
    for entry in _walk_images(root, others):
        names.add(entry.name)
        yield entry
    yield from (entry for entry in others if _is_zip(entry.name) and _holds_other_images(entry, names))


def _holds_other_images(archive: Entry, names: set[str]) -> bool:
    """A zip that lies beside its own unpacked images, or holds none, loses nothing."""
    if archive.ref.member is not None:
        return True
    try:
        return any(
            member.name not in names and _is_image(member) for member in _members(archive.ref.path, "", [])
        )
    except MedcapError:
        return True


def list_images(root: Path) -> list[Entry]:
    """The images below a folder or in a zip, with a note on the other files."""
    return sorted(_walk_images(root, []), key=lambda entry: entry.relative)


def _walk_images(root: Path, others: list[Entry]) -> Iterator[Entry]:
    """The images, unsorted and one at a time. The other files are added to `others`."""
    for entry in _files(root, into_zips=False):
        if _is_image(entry):
            yield entry
        else:
            others.append(entry)
    if others:
        names = listing(sorted(entry.relative for entry in others), 3)
        log.info(
            "Passed over %d file(s) in %s that hold no image medcap reads: %s.", len(others), root, names
        )


def list_files(root: Path, *, into_zips: bool = False) -> list[Entry]:
    """The files below a folder or in a zip, without hidden and system files. `into_zips` takes zips for folders."""
    return sorted(_files(root, into_zips=into_zips), key=lambda entry: entry.relative)


def _files(root: Path, *, into_zips: bool) -> Iterator[Entry]:
    if not root.exists():
        raise MedcapError(f"{root} does not exist. Check the path.")
    litter: list[str] = []
    if root.is_dir():
        for entry in _walk(str(root.absolute()), "", (), litter):
            if into_zips and _is_zip(entry.relative):
                for member in _members(entry.ref.path, entry.relative + "/", litter):
                    if _is_zip(member.name):
                        log.warning(
                            "%s is a zip in a zip, which is not read. Unpack the outer one.", member.ref
                        )
                    else:
                        yield member
            else:
                yield entry
    else:
        yield from _members(str(root.absolute()), "", litter)
    if litter:
        log.info("Passed over %d hidden or system file(s) in %s: %s.", len(litter), root, listing(litter, 3))


def sort_out(entries: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The images, and the rest. A damaged image counts as an image, so that it is reported, not lost."""
    images: list[Entry] = []
    others: list[Entry] = []
    for entry in entries:
        (images if _is_image(entry) else others).append(entry)
    return images, others


def unique_ids(entries: Sequence[Entry]) -> list[str]:
    """An id for each entry: its name without the suffix or, where names repeat, its relative path."""
    names = [strip_image_suffix(entry.name) for entry in entries]
    if len(set(names)) == len(names):
        return names
    # Each entry's candidates, the shortest last. Those that clash move on together, until none does.
    forms = [
        [e.relative, strip_image_suffix(e.relative), name] for e, name in zip(entries, names, strict=True)
    ]
    while True:
        counts = Counter(form[-1] for form in forms)
        clashing = [form for form in forms if counts[form[-1]] > 1]
        if not clashing:
            return [form[-1] for form in forms]
        if all(len(form) == 1 for form in clashing):
            raise MedcapError(f"Two images are both called {clashing[0][0]}. Remove or rename one.")
        for form in clashing:
            if len(form) > 1:
                form.pop()


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _is_litter(name: str) -> bool:
    return (name.startswith((".", "~$")) and name not in (".", "..")) or name.lower() in _LITTER


def _walk(folder: str, prefix: str, above: tuple[str, ...], litter: list[str]) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if real in above:  # A link to a folder that holds it.
        return
    try:
        with os.scandir(folder) as scan:
            children = sorted(scan, key=lambda child: child.name)
    except OSError as error:
        raise MedcapError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    for child in children:
        relative = prefix + normal_name(child.name)
        if _is_litter(child.name):
            litter.append(relative)
        elif child.is_dir():
            yield from _walk(child.path, relative + "/", (*above, real), litter)
        elif child.is_file() or child.is_symlink():  # A broken link is reported as a missing image.
            yield Entry(relative, ImageRef(child.path))


def _members(path: str, prefix: str, litter: list[str]) -> Iterator[Entry]:
    for info in open_zip(path).infolist():
        relative = member = info.filename
        if not (info.flag_bits & _ZIP_UTF8_FLAG or member.isascii()):  # macOS writes UTF-8 without the flag.
            with suppress(UnicodeError):  # Any other name stays as zipfile read it.
                relative = member.encode("cp437").decode()
        relative = normal_name(relative).replace("\\", "/").removeprefix("./")  # Windows tools may write \.
        if relative.endswith("/") or not relative:
            continue
        if any(map(_is_litter, relative.split("/"))):
            litter.append(prefix + relative)
        else:
            yield Entry(prefix + relative, ImageRef(path, member))


def _is_image(entry: Entry) -> bool:
    name = entry.name.lower()
    named_dicom = name.endswith(DICOM_SUFFIXES)
    if not named_dicom and strip_image_suffix(name) != name:
        return True
    if name == "dicomdir" or name.endswith(_DOCUMENT_SUFFIXES):
        return False
    try:
        with open_bytes(entry.ref) as stream:
            if not is_dicom(stream.read(HEAD_BYTES)):
                return named_dicom
            stream.seek(0)
            return not holds_no_image(stream)
    except Exception:  # A file that cannot be opened may be an image, and loading it gives the reason.
        return True
