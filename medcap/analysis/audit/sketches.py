"""Tiny grey versions of images, and the fingerprints by which copies are recognised."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medcap.contracts import ImageRef
from medcap.data.images import LOADER_VERSION, decoding_pool, load_image
from medcap.formats.atomic import atomic_write
from medcap.permissions import make_private_folder
from medcap.progress import Progress

SIDE = 21
_MARGIN = 2  # Unrelated figures share frames and borders.
_FAINT = 5  # Edges of about this many grey levels count half.
_BATCH = 2048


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
