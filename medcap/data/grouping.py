"""The files of a folder or a zip, grouped into the files, folders, series or studies that get one answer each."""

import logging
import pickle
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import get_args

from medcap.contracts import ImageRef, Record, Unit, Unused
from medcap.data.discovery import Entry, unique_ids, walk_input
from medcap.data.identity import MixedPatients, ScatteredSeries, series_key
from medcap.data.images.headers import DicomHeader, Header, NiftiHeader, find_header
from medcap.data.images.masks import is_mask_volume, is_named_like_a_mask
from medcap.data.series import Sampler
from medcap.data.sources.table.export import field_keyword
from medcap.data.stacks import MASK
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.ids import NIFTI_SUFFIXES, normal_name
from medcap.progress import track

log = logging.getLogger(__name__)
PLURALS: dict[Unit, str] = {"file": "images", "folder": "folders", "series": "series", "study": "studies"}
_File = tuple[Entry, Header]
_Alone = tuple[Entry, tuple[ImageRef, ...]]


@dataclass(frozen=True)
class Grouping:
    per: Unit
    depth: int | None = None
    """With `per="folder"`: the level of the folders below the input, where 0 is the input itself."""
    id_field: str | None = None
    """With `per="series"` or `"study"`: the DICOM field that names them in place of their UID."""
    height: int = 1
    """Without `depth`: how many levels above its files a folder lies."""

    def __post_init__(self) -> None:
        if self.per not in get_args(Unit):
            raise MedcapError(f"per={self.per} is not a choice. {suggest(str(self.per), get_args(Unit))}")
        if self.depth is not None and (self.per != "folder" or self.depth < 0):
            raise MedcapError("depth= is for per=folder, and is 0 or more. Add per=folder, or leave it out.")
        if self.id_field is not None and self.per not in ("series", "study"):
            raise MedcapError(
                "id_field= names series or studies. Add per=series or per=study, or leave it out."
            )
        _ = self.keyword

    @property
    def keyword(self) -> str | None:
        try:
            return self.id_field and field_keyword(self.id_field)
        except MedcapError:
            raise MedcapError(
                f"id_field={self.id_field} is not a DICOM keyword. Give one such as AccessionNumber."
            ) from None

    def records(
        self, roots: Sequence[Path], sampler: Sampler, refused: dict[str, str] | None = None
    ) -> dict[str, tuple[ImageRef, ...]]:
        """Each record's sampled images, sorted by id. Only one record's headers are in memory at a time.

        A record of several patients is an error. Given `refused`, it has no images, and the reason goes there.
        """
        reasons: dict[str, str] = {}
        groups: dict[str, tuple[ImageRef, ...]] = {}
        names: dict[str, str] = {}
        alone: list[_Alone] = []
        folders: set[str] = set()
        strays = []
        for key, files in self._groups(roots, folders):
            if key is not None:
                names[key] = self._name(key, files, roots)
                try:
                    groups[key] = sampler.sample(
                        names[key] or key, ((one.ref, header) for one, header in files)
                    )
                except MixedPatients as error:
                    if refused is None:
                        raise
                    groups[key], reasons[key] = (), error.reason
                continue
            ((entry, header),) = files
            alone.append((entry, sampler.sample(entry.relative, [(entry.ref, header)])))
            if self.per != "file" and not isinstance(header, NiftiHeader):
                strays.append(entry.relative)
        alone = _without_masks(alone, sampler, has_groups=bool(groups))
        self._report_strays(strays, is_all=not groups and len(strays) == len(alone) > 1)
        sampler.report()
        # As in a table's join, a folder's name serves only if no other folder has it.
        uses = (
            Counter(f.rpartition("/")[2] for f in folders)
            if self.per == "folder"
            else Counter(names.values())
        )
        ids = [name if name and uses[name] <= 1 else key or name for key, name in names.items()]
        if self.id_field and (
            unnamed := [key for key, name in zip(names, ids, strict=True) if name != names[key]]
        ):
            message = "%s is empty or repeated for %d of them, which go by their UIDs: %s."
            log.warning(message, self.id_field, len(unnamed), listing(unnamed, 3))
        if refused is not None:
            refused |= {name: reasons[key] for key, name in zip(names, ids, strict=True) if key in reasons}
        found = dict(zip(ids, groups.values(), strict=True))
        for name, (entry, images) in zip(unique_ids([entry for entry, _ in alone]), alone, strict=True):
            found[entry.relative if name in found else name] = images
        if len(found) < len(groups) + len(alone):
            raise MedcapError(f"A file and a {self.per} in {listing(roots)} have the same name. Rename one.")
        return dict(sorted(found.items()))

    def _groups(self, roots: Sequence[Path], folders: set[str]) -> Iterator[tuple[str | None, list[_File]]]:
        """A file with no group comes alone, under None. A large export is sorted on the disk, in a temporary table."""
        keyword, scattered = self.keyword, ScatteredSeries()
        with closing(sqlite3.connect("")) as table:
            table.execute("CREATE TABLE files (key BLOB, file BLOB)")
            for above, entry in track(_entries(roots), "Reading headers", None):
                file = entry, find_header(entry.ref, keyword)
                if (key := self._key(*file, above)) is None:
                    yield None, [file]
                    continue
                folders.update(_folders_of(entry.relative) if self.per == "folder" else ())
                if self.per == "series" and isinstance(file[1], DicomHeader):
                    scattered.add(entry.ref, file[1])
                table.execute("INSERT INTO files VALUES (?, ?)", (_stored(key), pickle.dumps(file)))
            table.execute("CREATE INDEX by_key ON files (key)")
            renamed = ((_stored(new), _stored(old)) for old, new in scattered.joined().items())
            table.executemany("UPDATE files SET key = ? WHERE key = ?", renamed)
            rows = table.execute("SELECT key, file FROM files ORDER BY key")
            for key, group_rows in groupby(self._outermost(rows), key=lambda row: row[0]):
                files = sorted(
                    (pickle.loads(file) for _, file in group_rows), key=lambda file: file[0].relative
                )
                if key == "" and self.depth != 0 and _has_several(table):  # Files that lie above the folders.
                    yield from ((None, [file]) for file in files)
                else:
                    yield key, files

    def _key(self, entry: Entry, header: Header, above: int) -> str | None:
        if self.per == "folder":
            parts = entry.relative.split("/")
            if self.depth is not None:
                return "/".join(parts[: above + self.depth]) if len(parts) > above + self.depth else None
            return "/".join(parts[: -self.height])
        if self.per == "file" or not isinstance(header, DicomHeader):
            return None
        if self.per == "study":
            return header.study or header.accession or None
        if header.series or series_key(entry.ref, header) is None:
            return header.series or None
        # With no UID, a series goes by its folder, its number and a checksum of its other fields.
        traits = zlib.crc32(ascii((header.study, header.patient, header.traits)).encode())
        return f"{entry.relative.removesuffix(entry.name)}series{header.traits[0]}-{traits:08x}"

    def _outermost(self, rows: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[str, bytes]]:
        """A folder holds its subfolders' files too, as it does in training."""
        current = b"/"
        for key, file in rows:
            if not (self.per == "folder" and current != b"/" and key.startswith(current)):
                current = key
            yield current[:-1].decode(errors="surrogatepass"), file

    def _name(self, key: str, files: Sequence[_File], roots: Sequence[Path]) -> str:
        if self.per == "folder":
            root = roots[0].resolve()
            return key.rpartition("/")[2] or normal_name(root.name if root.is_dir() else root.stem)
        values = {header.name for _, header in files if isinstance(header, DicomHeader)} - {""}
        return key if self.id_field is None else values.pop() if len(values) == 1 else ""

    def _report_strays(self, strays: Sequence[str], *, is_all: bool) -> None:
        lack = "lie above those folders" if self.per == "folder" else f"have no {self.per.title()}InstanceUID"
        if strays and is_all:
            remedy = "Lower depth=." if self.per == "folder" else "Use per=folder or per=file."
            raise MedcapError(f"With per={self.per}, all the files {lack}: {listing(strays, 3)}. {remedy}")
        if strays:
            log.warning(
                "%d file(s) %s, so each gets its own answer: %s.", len(strays), lack, listing(strays, 5)
            )


def _stored(key: str) -> bytes:
    return f"{key}/".encode(errors="surrogatepass")


def _without_masks(alone: list[_Alone], sampler: Sampler, *, has_groups: bool) -> list[_Alone]:
    """A mask among scans gets no answer. Since any file may be one that was asked for, it needs a mask's name."""
    volumes = [entry for entry, _ in alone if entry.name.lower().endswith(NIFTI_SUFFIXES)]
    if sampler.slices is None or len(alone) + has_groups < 2:
        return alone
    masks = {entry for entry in volumes if is_named_like_a_mask(entry.ref) and is_mask_volume(entry.ref)}
    if len(masks) == len(alone) and not has_groups:
        return alone
    sampler.unused += [
        Unused(entry.relative, str(entry.ref), len(images), MASK) for entry, images in alone if entry in masks
    ]
    return [(entry, images) for entry, images in alone if entry not in masks]


def _has_several(table: sqlite3.Connection) -> bool:
    return bool(table.execute("SELECT min(key) < max(key) FROM files").fetchone()[0])


def _entries(roots: Sequence[Path]) -> Iterator[tuple[int, Entry]]:
    """List the files under the roots. With several roots, each file is named by its whole path.

    Each file comes with the number of folders that this adds to its name.
    """
    for root in roots:
        above = (root.absolute() if root.is_dir() else root.absolute().parent).parts[1:] if roots[1:] else ()
        prefix = "".join(f"{normal_name(part)}/" for part in above)
        yield from (
            (len(above), entry._replace(relative=prefix + entry.relative)) for entry in walk_input(root)
        )


def _folders_of(relative: str) -> Iterator[str]:
    while relative := relative.rpartition("/")[0]:
        yield relative


def folder_height(records: Iterable[Record]) -> int:
    """How many levels above their files the folders that name these records usually lie."""
    heights: Counter[int] = Counter()
    for record in records:
        name = record.id.rpartition("/")[2]
        found = []
        for image in record.images:
            above = normal_name(image.member or image.path).replace("\\", "/").split("/")[-2::-1]
            found += [above.index(name) + 1] if name in above else []
        heights[min(found, default=1)] += 1
    return max(sorted(heights), key=heights.__getitem__, default=1)
