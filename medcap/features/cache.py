"""The feature cache: half-precision arrays on disk, memory-mapped and shared between runs.

A folder holds one kind of feature for one encoder and preprocessing. In it, each shard is an array and a list
of its rows' keys. A key is an image's digest, or stands for the mean of a long record's images. Shards have
random names, are never changed, and count only once the list exists, so neither a killed build nor a concurrent one
can corrupt the cache.

A third file holds the shard's checksum, and its array's size and times when it was last checked. A shard is read
in full again only once those have changed, which keeps the start quick on a large cache.
"""

import hashlib
import logging
import math
import shutil
import time
import uuid
import zlib
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from torch import Tensor

from medcap.contracts import ImageRef
from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.features.code_digest import code_digest
from medcap.features.encoding import encode_images
from medcap.features.pixels import PREPROCESSING
from medcap.formats.atomic import PARTIAL_SUFFIX, atomic_write, write_text
from medcap.models import Encoder, Features
from medcap.models.encoders.quantization import QUANTIZATION_VERSION
from medcap.permissions import make_private_folder
from medcap.progress import Progress, note_progress

log = logging.getLogger(__name__)
CACHE_VERSION = 1
SHARD_BYTES = 256 * 2**20
SHARD_IMAGES = 8192
SHARD_SECONDS = 180
"""A shard is written at least this often, so that a killed pass loses little work."""
SPARE_BYTES = 64 * 2**20
HOLE_VALUES = 1024
"""So many zeros in a row are taken for lost disk blocks, in a shard that has no checksum."""
Entry: TypeAlias = Sequence[str]
"""The digests of the images whose mean features make one row. Most entries are a single image."""


def encoder_key(encoder: Encoder) -> str:
    """Name the cache's folder for an encoder.

    Args:
        encoder: Its weights, settings, preprocessing and quantization count, and for a user's class its code.

    Returns:
        24 hexadecimal digits, which change whenever the features would.
    """
    described = (CACHE_VERSION, PREPROCESSING, encoder.identity, encoder.resize, encoder.image_size)
    digest = hashlib.sha256((repr(described) + code_digest(encoder)).encode())
    if not encoder.framing.stretch:
        digest.update(repr(encoder.framing).encode())
    if encoder.quantized_to:
        digest.update(f"{encoder.quantized_to} {QUANTIZATION_VERSION}".encode())
    for part in _state_bytes(encoder.state_dict()):
        digest.update(part)
    return digest.hexdigest()[:24]


def _state_bytes(state: object) -> Iterator[bytes | memoryview]:
    """Besides tensors, `get_extra_state` may put any plain values into a state dict."""
    if isinstance(state, torch.Tensor):
        yield state.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
    elif isinstance(state, Mapping | list | tuple):
        items = state.items() if isinstance(state, Mapping) else enumerate(state)
        for name, value in sorted(items, key=lambda item: str(item[0])):
            yield str(name).encode()
            yield from _state_bytes(value)
    else:
        yield repr(state).encode()


class Shards:
    """The cached features of one kind, by image digest. It pickles without its memory maps, for spawned workers.

    Args:
        folder: Where this kind's shards are.
        shape: Of one image's features: (regions, width) for a grid, and otherwise (width,).
    """

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self.folder, self.shape = folder, shape
        self.places: dict[str, tuple[str, int]] = {}
        self._seen: set[str] = set()
        self._maps: dict[str, NDArray[np.float16]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_maps": {}}

    def refresh(self, wanted: Container[str] | None = None) -> None:
        """Index the shards that have appeared since the last call. A damaged one is deleted, and so built again.

        Args:
            wanted: A shard with none of these digests is passed over for good. None takes every shard.
        """
        for listing in sorted(self.folder.glob("*.txt")):
            if (name := listing.stem) in self._seen:
                continue
            self._seen.add(name)
            try:
                digests = listing.read_text(encoding="ascii").split()
                if wanted is None or any(digest in wanted for digest in digests):
                    self._verify(name, digests)
                    note_progress()
                    self.places.update((digest, (name, row)) for row, digest in enumerate(digests))
            except (
                OSError,
                ValueError,
                EOFError,
                SyntaxError,
                TokenError,
            ) as error:  # As numpy reads a header.
                log.warning(
                    "A part of the feature cache is damaged, and is built again: %s (%s)", listing, error
                )
                if not isinstance(error, OSError) or isinstance(error, FileNotFoundError):
                    for suffix in (".txt", ".npy", ".sum"):
                        with suppress(OSError):
                            listing.with_suffix(suffix).unlink()

    def add(self, digests: Sequence[str], rows: NDArray[np.float16]) -> None:
        """Write a new shard. It can be read after the next `refresh`.

        Args:
            digests: One for each row.
            rows: [images, *shape].
        """
        name = uuid.uuid4().hex
        with atomic_write(self.folder / f"{name}.npy") as partial, partial.open("wb") as file:
            np.save(file, rows)
        self._remember(name, digests, _checksum(digests, np.ascontiguousarray(rows)))
        write_text(self.folder / f"{name}.txt", "\n".join(digests))

    def _verify(self, name: str, digests: Sequence[str]) -> None:
        rows = np.load(self.folder / f"{name}.npy", mmap_mode="r")  # Not kept: a map holds its file open.
        if rows.shape != (len(digests), *self.shape) or rows.dtype != np.float16:
            raise ValueError("it has the wrong shape")
        record = self.folder / f"{name}.sum"
        checksum, _, stamp = (record.read_text(encoding="ascii") if record.exists() else "").partition(" ")
        if stamp == self._stamp(name, digests):
            return
        found = _checksum(digests, rows)
        if found != checksum if checksum else _has_holes(rows):
            raise ValueError("its values have changed")
        with suppress(MedcapError):  # A read-only cache is checked each time.
            self._remember(name, digests, found)

    def _stamp(self, name: str, digests: Sequence[str]) -> str:
        status = (self.folder / f"{name}.npy").stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {_checksum(digests)}"

    def _remember(self, name: str, digests: Sequence[str], checksum: str) -> None:
        write_text(self.folder / f"{name}.sum", f"{checksum} {self._stamp(name, digests)}")

    def read(self, digests: Sequence[str]) -> Tensor:
        """Read features from disk.

        Args:
            digests: Each must be in `places`.

        Returns:
            [images, *shape], in half precision.
        """
        rows = np.empty((len(digests), *self.shape), np.float16)
        for index, digest in enumerate(digests):
            name, row = self.places[digest]
            rows[index] = self._map(name)[row]
        return torch.from_numpy(rows)

    def _map(self, name: str) -> NDArray[np.float16]:
        if name not in self._maps:
            self._maps[name] = np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))
        return self._maps[name]


def _checksum(digests: Sequence[str], rows: Any = b"") -> str:
    return f"{zlib.crc32(rows, zlib.crc32(' '.join(digests).encode())):08x}"


def _has_holes(rows: NDArray[np.float16]) -> bool:
    """The signs of damage in a shard from before checksums: stretches of zeros, or values that are not finite."""
    values = rows.reshape(-1).view(np.uint16)
    size = min(HOLE_VALUES, len(values) // len(rows))
    blocks = values[len(values) % size :].reshape(-1, size)
    return not (blocks.any(axis=1).all() and np.isfinite(rows).all())


def mean_key(digests: Sequence[str]) -> str:
    """The key of the row that holds the mean of these images' features. For one image, that is its digest."""
    return digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()[:32]


def open_cache(
    cache_dir: Path,
    encoder: Encoder,
    kinds: Sequence[str],
    per_image: Sequence[str],
    entries: Sequence[Entry],
    images: Mapping[str, ImageRef],
    world: World,
) -> dict[str, Shards]:
    """Open an encoder's cache, after encoding the images that it lacks. Every rank must call this.

    Args:
        cache_dir: The root of medcap's cache.
        encoder: A frozen encoder.
        kinds: The kinds of feature that are needed for each entry.
        per_image: The kinds that are needed for each image of an entry.
        entries: What needs a row.
        images: The images, by the digest of their content.
        world: The ranks, which share the encoding.

    Returns:
        The shards of each kind.
    """
    folder, spec = cache_dir / "features" / world.on_rank_zero(lambda: encoder_key(encoder)), encoder.spec
    shapes: dict[str, tuple[int, ...]] = {
        kind: (spec.width("grid" if kind == "peak" else kind),) for kind in (*kinds, *per_image, "pooled")
    }
    shapes |= {"grid": (math.prod(spec.grid), spec.width("grid"))} if "grid" in shapes else {}
    # Pooled features cost next to nothing beside the others, and save the next model a pass of the encoder.
    cache = {kind: Shards(folder / kind, shape) for kind, shape in shapes.items()}
    by_key, needed = {mean_key(entry): entry for entry in entries}, dict.fromkeys((*kinds, *per_image))
    keys = by_key.keys() | images.keys()

    def missing() -> list[Entry]:
        for kind in needed:
            cache[kind].refresh(keys)
        return [
            entry
            for key, entry in by_key.items()
            if any(key not in cache[kind].places for kind in kinds)
            or any(digest not in cache[kind].places for kind in per_image for digest in entry)
        ]

    if any(world.gather(bool(missing()))):
        make_private_folder(folder)
        lock = FileLock(folder / "build.lock")
        try:
            world.on_rank_zero(lambda: _claim(lock, folder))
            todo = world.on_rank_zero(lambda: _with_room(missing(), cache, folder))
            world.each(lambda: _build(encoder, cache, todo[world.rank :: world.size], images))
        finally:
            lock.release()
        if missing():
            raise MedcapError(
                f"The cache in {folder} lacks features just written. All nodes must share cache_dir."
            )
    return {kind: cache[kind] for kind in needed}


def _claim(lock: FileLock, folder: Path) -> None:
    """Wait for any other run that is building the same features, and delete a killed run's partial files."""
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another run that is caching the same features.")
        while not lock.is_locked:
            note_progress()  # Or the other ranks would take this wait for a hang.
            with suppress(Timeout):
                lock.acquire(timeout=1)
    for litter in folder.glob(f"*/.*{PARTIAL_SUFFIX}"):
        litter.unlink(missing_ok=True)


def _rows(kind: str, entries: Sequence[Entry]) -> int:
    """The rows that these entries add to one kind. Each image of a mean keeps its own vectors, but not its grid."""
    return len(entries) + (0 if kind == "grid" else sum(len(entry) for entry in entries if len(entry) > 1))


def _bytes(cache: Mapping[str, Shards], entries: Sequence[Entry]) -> int:
    return sum(2 * math.prod(shards.shape) * _rows(kind, entries) for kind, shards in cache.items())


def _with_room(todo: list[Entry], cache: Mapping[str, Shards], folder: Path) -> list[Entry]:
    needed, free, count = _bytes(cache, todo), shutil.disk_usage(folder).free, sum(map(len, todo))
    if todo and needed + SPARE_BYTES > free:
        raise MedcapError(
            f"Caching features for {count:,} images needs {(needed + SPARE_BYTES) / 1e9:.2f} GB, and {folder} "
            f"has {free / 1e9:.2f} GB free. Free some space, set cache_dir=DIR, or go without it: cache=false."
        )
    if todo:
        log.info("Caching features for %s images (%.2f GB) in %s", f"{count:,}", needed / 1e9, folder)
    return todo


def _build(
    encoder: Encoder, cache: Mapping[str, Shards], entries: Sequence[Entry], images: Mapping[str, ImageRef]
) -> None:
    with Progress("Encoding images", sum(map(len, entries))) as progress:
        for part in _in_parts(cache, entries):
            writer = _ShardWriter(cache, part, progress)
            pictures = [images[digest] for entry in part for digest in entry]
            encode_images(encoder, pictures, list(cache), writer.take)


def _in_parts(cache: Mapping[str, Shards], entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Cut the entries into parts that each fit in a shard."""
    part: list[Entry] = []
    images = size = 0
    for entry in entries:
        images, size = images + len(entry), size + _bytes(cache, [entry])
        if part and (images > SHARD_IMAGES or size > SHARD_BYTES):
            yield part
            part, images, size = [], len(entry), _bytes(cache, [entry])
        part.append(entry)
    if part:
        yield part


class _ShardWriter:
    """Takes the features of some entries' images, in order, and writes their rows."""

    def __init__(self, cache: Mapping[str, Shards], entries: Sequence[Entry], progress: Progress) -> None:
        self._cache, self._progress, self._saved_at = cache, progress, time.monotonic()
        self._rows = {
            kind: np.empty((_rows(kind, entries), *shards.shape), np.float16)
            for kind, shards in cache.items()
        }
        self._keys: dict[str, list[str]] = {kind: [] for kind in cache}
        self._coming = deque((entry, place) for entry in entries for place in range(len(entry)))
        self._sums: dict[str, NDArray[np.float32]] = {}

    def take(self, features: Features) -> None:
        arrays = {kind: tensor.half().cpu().numpy() for kind, tensor in features.tensors.items()}
        for row in range(features.size):
            entry, place = self._coming.popleft()
            for kind, array in arrays.items():
                if len(entry) == 1 or kind != "grid":
                    self._add(kind, entry[place], array[row])
                if len(entry) > 1:
                    self._sums[kind] = array[row].astype(np.float32) + (self._sums[kind] if place else 0)
                    if place + 1 == len(entry):
                        self._add(kind, mean_key(entry), self._sums[kind] / len(entry))
        self._progress.advance(features.size)
        if not self._coming or time.monotonic() - self._saved_at >= SHARD_SECONDS:
            self._save()

    def _add(self, kind: str, key: str, values: NDArray[Any]) -> None:
        self._rows[kind][len(self._keys[kind])] = values
        self._keys[kind].append(key)

    def _save(self) -> None:
        for kind, keys in self._keys.items():
            if keys:
                self._cache[kind].add(keys, self._rows[kind][: len(keys)])
                keys.clear()
        self._saved_at = time.monotonic()
