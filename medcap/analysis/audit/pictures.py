"""Images that are missing, unreadable or blank, and images that are copies of each other."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.analysis.audit.clustering import cluster
from medcap.analysis.audit.values import rows_of
from medcap.contracts import Corpus, ImageRef
from medcap.data.corpus import problems_of
from medcap.data.images import LOADER_VERSION, decoding_pool, load_image
from medcap.data.inspection import inspect
from medcap.data.related import distinctive
from medcap.formats.atomic import atomic_write
from medcap.permissions import make_private_folder
from medcap.progress import Progress

SIDE = 21
_MARGIN = 2  # Unrelated figures share frames and borders.
_FAINT = 5  # Edges of about this many grey levels count half.
_BATCH = 2048
LEAST_SIMILARITY = 0.95


def sketch(image: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def sketch_images(images: Mapping[str, ImageRef], cache_dir: Path) -> NDArray[np.uint8]:
    """One sketch for each image, keyed by digest. They are cached, so a second audit decodes nothing."""
    key = hashlib.sha256(ascii((LOADER_VERSION, SIDE, list(images))).encode()).hexdigest()[:24]
    path = cache_dir / "sketches" / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path), dtype=np.uint8)
    refs = list(images.values())
    sketches = np.empty((len(refs), SIDE, SIDE), dtype=np.uint8)
    with decoding_pool() as pool, Progress("Looking for copies", len(refs)) as progress:
        for start in range(0, len(refs), _BATCH):
            batch = pool.map(lambda ref: sketch(load_image(ref)), refs[start : start + _BATCH])
            for index, small in enumerate(batch, start):
                sketches[index] = small
                progress.advance()
    make_private_folder(path.parent)
    with atomic_write(path) as partial, partial.open("wb") as stream:
        np.save(stream, sketches)
    return sketches


def fingerprints(sketches: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Unit vectors of edge directions, or zeros for an image with no edge.

    An edge's strength is flattened, or a bright outline would make all scans of one body part look alike.
    """
    vectors = np.empty((len(sketches), 2 * (SIDE - 2 * _MARGIN - 1) ** 2), dtype=np.float32)
    for start in range(0, len(sketches), _BATCH):
        grey = sketches[start : start + _BATCH, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].astype(np.float32)
        edges = np.stack([grey[:, :-1, 1:], grey[:, 1:, :-1]], axis=1) - grey[:, None, :-1, :-1]
        edges = (edges / (np.linalg.norm(edges, axis=1, keepdims=True) + _FAINT)).reshape(len(grey), -1)
        vectors[start : start + _BATCH] = edges / np.maximum(
            np.linalg.norm(edges, axis=1, keepdims=True), 1e-6
        )
    return vectors


@dataclass
class Fault:
    kind: Literal["missing", "unreadable", "blank"]
    split: str | None
    id: str | None
    image: str | None
    reason: str | None


@dataclass
class Copy:
    split: str
    id: str | None
    image: ImageRef | None
    similarity: float
    """To the first of its set."""


@dataclass
class Duplicates:
    identical: bool
    """Whether the files are the same, byte for byte."""
    splits: list[str]
    copies: list[Copy]
    conflicting: bool = False
    """Whether the files are identical, and their records' labels differ."""


class _Use(NamedTuple):
    """One record's use of an image."""

    record: int
    split: str
    id: str
    image: ImageRef
    is_slice: bool


def check_pictures(corpus: Corpus, cache_dir: Path) -> tuple[list[Fault], list[Duplicates]]:
    """The faults, and the sets of copies with those that cross splits first.

    A scan is blank only if all its slices are. Its neighbouring slices, and those at its ends, are no copies.
    """
    records = rows_of(corpus)
    digests, reasons, contents = inspect((image for _, row in records for image in row.images), cache_dir)
    faults = [Fault("missing", None, *problem) for problem in corpus.problems]
    uses: list[_Use] = []
    for number, (split, record) in enumerate(records):
        faults += [
            Fault("unreadable", split, *problem) for problem in problems_of(record.id, record.images, reasons)
        ]
        stacks = corpus.stacks.get((record.id, record.images[0]), ()) if record.images else ()
        for images in [stack.images for stack in stacks] or [(image,) for image in record.images]:
            good = [image for image in images if image in digests]
            telling = distinctive(good, contents) or good[:1]
            uses += [_Use(number, split, record.id, image, len(images) > 1) for image in telling]
    distinct = {digests[use.image]: use.image for use in uses}
    rows = {digest: row for row, digest in enumerate(distinct)}
    sketches = sketch_images(distinct, cache_dir)
    blank = np.ptp(sketches, axis=(1, 2)) == 0
    vectors = fingerprints(sketches)
    labels = cluster(vectors, LEAST_SIMILARITY)

    sets = defaultdict(list)
    for use in uses:
        if not blank[row := rows[digests[use.image]]]:
            sets[labels[row]].append((row, use))
        elif not (use.is_slice and use.image in contents):
            faults.append(Fault("blank", use.split, use.id, str(use.image), "it is all but one shade"))
    duplicates = []
    for members in _once_for_each_scan(sets.values()):
        first = members[0][0]
        copies = [
            Copy(
                use.split,
                use.id,
                use.image,
                1.0 if row == first else round(float(vectors[first] @ vectors[row]), 3),
            )
            for row, use in members
        ]
        splits = list(dict.fromkeys(copy.split for copy in copies))
        duplicates.append(Duplicates(all(row == first for row, _ in members), splits, copies))
    return faults, sorted(duplicates, key=lambda found: (len(found.splits) == 1, -len(found.copies)))


def _once_for_each_scan(sets: Iterable[list[tuple[int, _Use]]]) -> list[list[tuple[int, _Use]]]:
    """The sets that have copies. One slice stands for a record's scan in a set, and one set for the same scans."""
    kept: dict[frozenset[object], list[tuple[int, _Use]]] = {}
    for members in sets:
        firsts: dict[object, tuple[int, _Use]] = {}
        for row, use in members:
            firsts.setdefault(use.record if use.is_slice else use, (row, use))
        if len(firsts) > 1:
            kept.setdefault(frozenset(firsts), list(firsts.values()))
    return list(kept.values())
