"""From an upload to the records that `predict` would find in it, under names that identify nobody."""

import re
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import ImageRef, Unit
from medcap.data.discovery import list_files, sort_out
from medcap.data.grouping import Grouping
from medcap.data.identity import MixedPatients, series_key
from medcap.data.images.headers import DicomHeader, find_header
from medcap.data.images.limits import Unreadable
from medcap.data.images.loader import forget_files, read_image, reason
from medcap.data.images.storage import open_zip
from medcap.errors import MedcapError
from medcap.formats.ids import IMAGE_SUFFIXES, PICTURE_SUFFIXES, base_name, strip_image_suffix
from medcap.inference.model import Model
from medcap.serving.limits import MAX_ZIP_ENTRIES, MB
from medcap.serving.uploads import Upload

_ZIP_ENTRY = b"PK\x01\x02"


class Found(NamedTuple):
    key: str
    """As `predict` names it. It can be a UID or a patient's folder, so it never leaves the server."""
    id: str
    per: Unit
    images: Sequence[ImageRef]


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


def find_records(path: Path, name: str, model: Model, per: Unit) -> list[Found]:
    """The records in an upload, in `predict`'s order and with the model's own slices and window.

    A file outside a zip is one record.
    """
    if path.suffix != ".zip":
        file = ImageRef(str(path))
        images = model.sampler().sample("", [(file, find_header(file))])
        return [Found("", strip_image_suffix(name), "file", images)]
    try:
        records = Grouping(per, height=model.about.folder_height).records([path], model.sampler())
    except MixedPatients as error:
        raise Unreadable(
            f"a {per} in it has images of {error.count} patients; zip each patient apart"
        ) from None
    except MedcapError:
        if per == "file":
            raise Unreadable("two of its files have the same name; rename one") from None
        return find_records(path, name, model, "file")  # As for a zip of PNGs, which has no study.
    if not records:
        raise Unreadable(
            "it holds no image; zip JPEG, PNG, TIFF, BMP, DICOM or NIfTI files, and not other zips"
        )
    counts: Counter[str] = Counter()
    found = []
    for key, images in records.items():
        unit = per if per == "folder" or _is_grouped(images[0], per) else "file"
        counts[unit] += 1
        label = f"{name}: {'image' if unit == 'file' else unit} {counts[unit]}"
        member = base_name(images[0].member or "")
        # DICOM files are often named after their UIDs or their patients.
        is_named = unit == "file" and member.lower().endswith(PICTURE_SUFFIXES)
        found.append(Found(key, f"{label} ({member})" if is_named else label, unit, images))
    return found


def left_out(path: Path) -> str | None:
    """What `predict` says in the terminal of a zip's other files, without their names. One may be a lost slice."""
    if path.suffix != ".zip":
        return None
    names = (entry.name.lower() for entry in sort_out(list_files(path))[1])
    others = sum(name != "dicomdir" and not name.endswith(".zip") for name in names)  # A zip gets an error.
    return f"Left out of this zip: {others:,} file(s) with no image that medcap reads." if others else None


def _is_grouped(image: ImageRef, per: Unit) -> bool:
    if per == "file" or not isinstance(header := find_header(image), DicomHeader):
        return False
    return bool(header.study if per == "study" else series_key(image, header))


def why_unreadable(images: Sequence[ImageRef]) -> str | None:
    """The first bad image's fault, without the decoder's own words, which can quote a header or a path."""
    for image in images:
        try:
            read_image(image, lambda warning: None)
        except Exception as error:  # Decoders raise every kind of error on a damaged file.
            return re.sub(r" \(.*\)", "", reason(error), flags=re.DOTALL)
    return None
