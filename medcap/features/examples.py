"""Records together with their features, from the cache or from the live encoder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch

from medcap.contracts import ImageRef, Record, Task, Truth
from medcap.data.sampling import fixed_sample
from medcap.distributed import World
from medcap.features.cache import Shards, mean_key, open_cache
from medcap.features.encoding import encode_images
from medcap.features.pixels import Flag, Picture
from medcap.models import Encoder, Features
from medcap.models.features import Bag
from medcap.progress import note_progress, track
from medcap.scoring import ScoreRules

T = TypeVar("T")
BATCH_SIZE = 64
MOST_IMAGES = 64
"""The most images whose features are held before they are averaged."""
MOST_GRIDS = 32
"""Of a record with more images than this, the cache keeps the mean grid, and not each image's."""


class Need(NamedTuple):
    """The kinds of feature that a predictor reads from one encoder."""

    encoder: Encoder
    kinds: tuple[str, ...]
    per_image: tuple[str, ...] = ()
    """The kinds of vector that it also reads for each image of a record, as `Features.bags`."""

    def encode(self, images: Sequence[Picture], flag: Flag | None = None) -> Features:
        found: list[Features] = []
        encode_images(self.encoder, images, self.kinds, found.append, flag)
        return _concatenated(found, self.kinds)

    def encode_records(self, records: Sequence[Sequence[Picture]], flag: Flag | None = None) -> Features:
        """One row for each record, from one pass of the encoder over its images."""
        both, vectors = Need(self.encoder, tuple(dict.fromkeys((*self.kinds, *self.per_image)))), []

        def read(images: Sequence[Picture]) -> Features:
            found = both.encode(images, flag)
            if self.per_image:
                vectors.append(torch.cat([found[kind] for kind in self.per_image], dim=1).half().cpu())
            return Features(found.size, {kind: found[kind] for kind in self.kinds})

        means = mean_features(read, records)
        if not vectors:
            return means
        parts = torch.cat(vectors).split(list(map(len, records)))
        return replace(means, bags=tuple(map(Bag, parts, map(_stack_sizes, records))))


def _stack_sizes(images: Sequence[Picture]) -> list[int]:
    sizes = []
    for stack, run in groupby(image.stack if isinstance(image, ImageRef) else None for image in images):
        count = len(list(run))
        sizes += [1] * count if stack is None else [count]
    return sizes


def mean_features(read: Callable[[Sequence[T]], Features], records: Sequence[Sequence[T]]) -> Features:
    """The mean of each record's images' features, for training and prediction alike, in bounded memory."""
    counts = [len(images) for images in records]
    if sum(counts) <= MOST_IMAGES:
        return read([image for images in records for image in images]).per_record(counts)
    if half := len(records) // 2:
        halves = [mean_features(read, records[:half]), mean_features(read, records[half:])]
        return _concatenated(halves, halves[0].tensors)
    sums: dict[str, torch.Tensor] = {}
    for first in range(0, counts[0], MOST_IMAGES):
        for kind, tensor in read(records[0][first : first + MOST_IMAGES]).tensors.items():
            sums[kind] = tensor.float().sum(0, keepdim=True) + sums.get(kind, 0)
    return Features(1, {kind: total / counts[0] for kind, total in sums.items()})


def _concatenated(parts: Sequence[Features], kinds: Iterable[str]) -> Features:
    tensors = {kind: torch.cat([part[kind] for part in parts]) for kind in kinds}
    return Features(sum(part.size for part in parts), tensors)


@dataclass(frozen=True)
class CachedFeatures:
    """One `Need`'s features in the cache."""

    kinds: tuple[str, ...]
    per_image: tuple[str, ...]
    shards: Mapping[str, Shards]
    digests: Mapping[ImageRef, str]

    @classmethod
    def open(
        cls,
        folder: Path,
        need: Need,
        records: Sequence[Record],
        digests: Mapping[ImageRef, str],
        world: World,
    ) -> CachedFeatures:
        """Encode whatever the cache lacks of these records."""
        images = {digests[image]: image for record in records for image in record.images}
        means = [
            [digests[image] for image in record.images]
            for record in records
            if _keeps_mean(need.kinds, record.images)
        ]
        alone = {
            digests[image]
            for record in records
            if not _keeps_mean(need.kinds, record.images)
            for image in record.images
        }
        entries = [*([digest] for digest in images if digest in alone), *means]
        shards = open_cache(folder, need.encoder, need.kinds, need.per_image, entries, images, world)
        return cls(need.kinds, need.per_image, shards, digests)

    def keys(self, images: Sequence[ImageRef]) -> list[str]:
        """The keys of the rows whose mean is a record's features."""
        digests = [self.digests[image] for image in images]
        return [mean_key(digests)] if _keeps_mean(self.kinds, images) else digests

    def read(self, keys: Sequence[str], device: torch.device | None = None) -> Features:
        return Features(len(keys), {kind: self.shards[kind].read(keys).to(device) for kind in self.kinds})

    def read_records(self, records: Sequence[Sequence[ImageRef]], device: torch.device) -> Features:
        """One row for each record."""
        means = mean_features(partial(self.read, device=device), list(map(self.keys, records)))
        return replace(means, bags=tuple(map(self._bag, records))) if self.per_image else means

    def _bag(self, images: Sequence[ImageRef]) -> Bag:
        digests = [self.digests[image] for image in images]
        vectors = torch.cat([self.shards[kind].read(digests) for kind in self.per_image], dim=1)
        return Bag(vectors, _stack_sizes(images))


def _keeps_mean(kinds: Sequence[str], images: Sequence[ImageRef]) -> bool:
    return "grid" in kinds and len(images) > MOST_GRIDS


@dataclass(frozen=True)
class Examples:
    """Records with access to their features, in batches. Predictors are fitted on them and predict for them."""

    records: Sequence[Record]
    needs: Sequence[Need]
    cached: Sequence[CachedFeatures] | None = None
    world: World = field(default_factory=World)
    skip_empty: bool = False
    """The data's rule for concept F1, as in `Corpus`."""
    rules: ScoreRules = field(default_factory=ScoreRules)
    """The run's rules, for a predictor that tunes itself by a score."""
    private_words: frozenset[str] = frozenset()
    """The words of too few patients' captions, which a vocabulary must not have."""

    def __len__(self) -> int:
        return len(self.records)

    def truths(self, task: Task) -> list[Truth]:
        return [record.truth(task) or () for record in self.records]

    def subset(self, indices: Sequence[int]) -> Examples:
        return replace(self, records=[self.records[index] for index in indices])

    def sample(self, most: int) -> Examples:
        return self.subset(fixed_sample(len(self), most))

    def features(self, indices: Sequence[int]) -> Features:
        note_progress()
        records = tuple(self.records[index] for index in indices)
        images = [record.images for record in records]
        if self.cached is None:
            parts = [need.encode_records(images) for need in self.needs]
        else:
            pairs = zip(self.cached, self.needs, strict=True)
            parts = [cached.read_records(images, need.encoder.mean.device) for cached, need in pairs]
        return Features.join(len(indices), [replace(part, records=records) for part in parts])

    def batches(self) -> list[range]:
        """The indices of each batch. They do not depend on the number of ranks, so neither do the results."""
        return [range(first, min(first + BATCH_SIZE, len(self))) for first in range(0, len(self), BATCH_SIZE)]

    def __iter__(self) -> Iterator[Features]:
        return (self.features(batch) for batch in self.batches())

    def map(self, work: Callable[[Features], T], label: str) -> list[T]:
        """One result for each batch, in order. The ranks share the work, and each gets all the results."""
        batches, world = self.batches(), self.world
        mine = batches[world.rank :: world.size]
        shares = world.each(lambda: [work(self.features(batch)) for batch in track(mine, label, len(mine))])
        return [shares[index % world.size][index // world.size] for index in range(len(batches))]


@dataclass(frozen=True)
class FeatureStore:
    """Opens records as `Examples`. `cache_dir=None` turns the cache off."""

    cache_dir: Path | None
    digests: Mapping[ImageRef, str]
    world: World = field(default_factory=World)
    skip_empty: bool = False
    rules: ScoreRules = field(default_factory=ScoreRules)

    def open(self, needs: Sequence[Need], records: Sequence[Record], *, cache: bool = True) -> Examples:
        """Fill the cache if need be. It holds the present weights' features, so `cache` is for frozen encoders."""
        cached = None
        if cache and self.cache_dir is not None:
            cached = [
                CachedFeatures.open(self.cache_dir, need, records, self.digests, self.world) for need in needs
            ]
        return Examples(records, needs, cached, self.world, self.skip_empty, self.rules)
