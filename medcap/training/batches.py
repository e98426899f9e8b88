"""Training batches: which examples each process gets at each step, and their tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from medcap.contracts import ImageRef, Record, Task
from medcap.distributed import World
from medcap.features.examples import CachedFeatures, Examples, FeatureStore, Need
from medcap.features.pixels import central_crop, load_square
from medcap.models.framing import Framing
from medcap.text import Codec
from medcap.training.augmentation import Augmentation

STEP_IMAGES = 16
"""The most images of one record that a training step encodes."""


class Example(NamedTuple):
    """One training example. A record with several captions gives several."""

    images: tuple[ImageRef, ...]
    ids: list[int]
    extras: Mapping[str, Sequence[float]] | None = None
    """Whatever else its module needs. All of a training set's targets have the same keys."""


def codec_examples(records: Sequence[Record], codec: Codec, task: Task) -> list[list[Example]]:
    return [
        [Example(record.images, ids) for ids in codec.targets(record.truth(task) or ())] for record in records
    ]


class TrainingData(Protocol):
    """What a module may ask of its DataModule."""

    records: dict[str, Sequence[Record]]
    target_counts: list[int]
    store: FeatureStore


class MicroBatch(NamedTuple):
    """One process's part of one global batch, for one forward pass."""

    examples: list[int]
    total_examples: int
    """In the whole global batch, like `total_ids`: the losses' denominators."""
    total_ids: int
    filler: bool
    """Whether the batch had no example left for this pass, which repeats one and counts for nothing."""
    training_examples: int = 1
    """The size of the whole training set."""
    seed: int = 0
    """The run's."""


class Batch(NamedTuple):
    inputs: dict[str, Tensor]
    """Cached features by kind, or else `pixels`."""
    images_per_example: list[int]
    """The rows of `inputs` that each example has."""
    ids: Tensor  # [B, longest], padded with zeros
    lengths: Tensor  # [B]
    share: MicroBatch
    extras: dict[str, Tensor] | None = None
    """The targets' extras, each padded as `ids` is."""


class EvaluationBatch(list[int]):
    """Some records' places in their split, and those records with their features."""

    def __init__(self, places: Sequence[int], split: Examples) -> None:
        super().__init__(places)
        self.examples = split.subset(places)


def micro_batches(
    targets: Sequence[Example], batch_size: int, seed: int, first_batch: int, world: World, accumulate: int
) -> list[MicroBatch]:
    """This rank's micro-batches, `accumulate` to a step. The global batches do not depend on how they are split."""
    order = np.random.default_rng(seed).permutation(len(targets)).tolist()
    shares = []
    for first in range(first_batch * batch_size, len(order), batch_size):
        batch = order[first : first + batch_size]
        total_ids = sum(len(targets[index].ids) for index in batch)
        for turn in range(accumulate):
            mine = batch[turn * world.size + world.rank :: accumulate * world.size]
            shares.append(MicroBatch(mine or batch[:1], len(batch), total_ids, not mine, len(order)))
    return shares


@dataclass(frozen=True)
class TrainingSet(Dataset[Batch]):
    """The training examples as a Dataset. Its index is a whole `MicroBatch`, so a batch is one read of the cache."""

    targets: Sequence[Example]
    cached: CachedFeatures | None
    framing: Framing
    augmentation: Augmentation | None
    seed: int
    live: Need | None = None
    """Without a cache: an encoder that prepares its own pixels, and so is run here."""
    shuffles: bool = False
    """As in `Codec`."""

    def __getitem__(self, share: MicroBatch) -> Batch:
        targets = [self.targets[index] for index in share.examples]
        if self.cached is not None:
            keys = [self.cached.keys(target.images) for target in targets]
            inputs, counts = self.cached.read(list(chain.from_iterable(keys))).tensors, list(map(len, keys))
        else:
            images = list(map(self._images, share.examples))
            counts = list(map(len, images))
            if self.live is not None:
                inputs = self.live.encode(list(chain.from_iterable(images))).tensors
            else:
                views = (
                    view for pair in zip(share.examples, images, strict=True) for view in self._pixels(*pair)
                )
                inputs = {"pixels": torch.stack(list(views))}
        ids, rows = _padded(list(map(self._ids, share.examples))), [t.extras for t in targets if t.extras]
        extras = {key: _padded([row[key] for row in rows]) for key in rows[0]} if rows else None
        lengths = torch.tensor([len(target.ids) for target in targets])
        return Batch(inputs, counts, ids, lengths, share, extras)

    def _ids(self, index: int) -> list[int]:
        ids = self.targets[index].ids
        return (
            np.random.default_rng((self.seed, index, 1)).permutation(ids).tolist() if self.shuffles else ids
        )

    def _images(self, index: int) -> Sequence[ImageRef]:
        """An example's images. A long record gives one from each of `STEP_IMAGES` equal parts, new in each epoch."""
        if len(images := self.targets[index].images) <= STEP_IMAGES:
            return images
        places = np.arange(STEP_IMAGES) + np.random.default_rng((self.seed, index, 2)).random(STEP_IMAGES)
        return [images[int(place * len(images) / STEP_IMAGES)] for place in places]

    def _pixels(self, index: int, images: Sequence[ImageRef]) -> list[Tensor]:
        squares = [load_square(image, self.framing) for image in images]
        if self.augmentation is None:
            return [central_crop(square, self.framing.size) for square in squares]
        random = np.random.default_rng((self.seed, index))
        return [self.augmentation(square, self.framing.size, random) for square in squares]


def _padded(rows: Sequence[Sequence[float]]) -> Tensor:
    """Pad rows with zeros into a `[rows, longest]` tensor: of integers for whole numbers, and else of floats."""
    longest = max(map(len, rows))
    return torch.tensor(
        [[*row, *[0] * (longest - len(row))] for row in rows], dtype=None if longest else torch.long
    )
