"""An image's id is its file name less a known suffix. Any other dot belongs to the id."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from medcap.formats.cells import whole_number

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2", ".pgm", ".ppm")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
IMAGE_SUFFIXES = PICTURE_SUFFIXES + DICOM_SUFFIXES + NIFTI_SUFFIXES
_THOUSANDS = re.compile(r"\d{1,3}([, '’]\d{3})+")


def strip_image_suffix(name: str) -> str:
    """A file's name without its suffix, if that is an image's, such as `.png` or `.nii.gz`."""
    stem, dot, suffix = name.rpartition(".")
    if suffix.lower() == "gz" and stem[1:].lower().endswith(".nii"):
        return stem[:-4]
    return stem if stem and dot + suffix.lower() in IMAGE_SUFFIXES else name


def ids_of(names: Collection[str]) -> list[str]:
    """Turn names of images into ids.

    Args:
        names: File names or ids.

    Returns:
        Each name without its suffix, unless only the suffix tells two images apart, as in `a.jpg` and `a.png`.
    """
    stems = {name: strip_image_suffix(name) for name in names if "." in name}
    files = Counter(stem for name, stem in stems.items() if stem != name)
    return [stems[name] if name in stems and files[stems[name]] == 1 else name for name in names]


def normal_name(name: str) -> str:
    """A file's name in composed form (NFC). Under a locale that is not UTF-8 it arrives as escaped bytes."""
    raw = name.encode("utf-8", "surrogateescape")
    return name if name.isascii() else unicodedata.normalize("NFC", raw.decode("utf-8", "surrogateescape"))


def base_name(path: str) -> str:
    """The `normal_name` of a file without its folders, whichever system's slashes the path has."""
    return normal_name(path.replace("\\", "/").rpartition("/")[2])


def whole_id(name: str) -> str:
    """`12.0` as `12`. Exactly three zeros may be thousands, so `12,000` and `12.000` are left as they are."""
    return name if name[-4:] in (".000", ",000") and len(name) < 8 else whole_number(name)


def loose(name: str) -> str:
    """An id without what spreadsheets and file systems change: case, width, accents' form, leading zeros."""
    name = unicodedata.normalize("NFKC", normal_name(name)).replace("\u200b", "")
    name = whole_id(name.removeprefix("'"))
    if _THOUSANDS.fullmatch(name):
        name = re.sub(r"\D", "", name)
    return name.lstrip("0") or "0" if name.isdecimal() else name.casefold()


def respellings(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Match ids that differ only in case, leading zeros or folders.

    Args:
        names: The ids of one file.
        known: The ids of another.

    Returns:
        The known id for each name that is not known itself, where the match is one to one.
    """
    strays, free = set(names).difference(known), set(known).difference(names)
    if not (strays and free):
        return {}
    pairs = {*_endings(strays, free), *((name, other) for other, name in _endings(free, strays))}
    uses = Counter(name for pair in pairs for name in pair)
    return {name: other for name, other in sorted(pairs) if uses[name] == uses[other] == 1}


def _endings(paths: Iterable[str], ends: Iterable[str]) -> Iterator[tuple[str, str]]:
    spellings = defaultdict(list)
    for end in ends:
        spellings[loose(end.replace("\\", "/"))].append(end)
    for path in paths:
        parts = path.replace("\\", "/").split("/")
        for start in range(len(parts)):
            yield from ((path, end) for end in spellings.get(loose("/".join(parts[start:])), ()))
