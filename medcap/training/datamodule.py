"""The one DataModule. It serves cached features wherever the input is fixed and the encoder frozen."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.features.examples import Examples, FeatureStore
from medcap.inference.predictors.base import Predictor
from medcap.text import Codec
from medcap.training.augmentation import Augmentation
from medcap.training.batches import Batch, Target, TrainingSet, micro_batches
from medcap.training.state import RunState, derived_seed
from medcap.training.stopping import outlive_stop_signals

log = logging.getLogger(__name__)


class DataModule(LightningDataModule):
    """`batch_size` is global: it is shared among the ranks, and among `accumulate` passes on each."""

    def __init__(
        self,
        predictor: Predictor,
        codec: Codec,
        store: FeatureStore,
        train: Sequence[Record],
        val: Sequence[Record],
        *,
        state: RunState,
        batch_size: int,
        accumulate: int,
        workers: int,
        augmentation: Augmentation | None,
        seed: int,
    ) -> None:
        super().__init__()
        assert predictor.encoder is not None
        self.encoder, self.needs = predictor.encoder, predictor.needs()
        self.store, self.state, self.augmentation, self.seed = store, state, augmentation, seed
        self.batch_size, self.accumulate, self.workers = batch_size, accumulate, workers
        self.records = {"train": train, "val": val}
        self._opened: dict[tuple[str, bool], Examples] = {}
        encoded = [codec.targets(record.truth(predictor.task) or ()) for record in train]
        self.targets = [
            Target(record.images, ids) for record, own in zip(train, encoded, strict=True) for ids in own
        ]
        if not self.targets:
            raise MedcapError("Every training image has more concepts than codec.max_concepts. Raise it.")
        if left_out := sum(not own for own in encoded):
            log.info(
                "%d of %d training images have over %d concepts: left out.",
                left_out,
                len(train),
                codec.longest,
            )

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.targets) / self.batch_size)

    def examples(self, split: str) -> Examples:
        cache = self.state.frozen and (split != "train" or self.augmentation is None)
        if (split, cache) not in self._opened:
            self._opened[split, cache] = self.store.open(self.needs, self.records[split], cache=cache)
        return self._opened[split, cache]

    def train_dataloader(self) -> DataLoader[Batch]:
        """What remains of the present epoch. The trainer asks again for each epoch."""
        cached, encoder = self.examples("train").cached, self.encoder
        seed = derived_seed(self.seed, self.state.epoch)
        dataset = TrainingSet(
            self.targets,
            cached[0] if cached else None,
            encoder.resize,
            encoder.image_size,
            self.augmentation,
            seed,
        )
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=micro_batches(
                self.targets, self.batch_size, seed, self.state.batch, self.store.world, self.accumulate
            ),
            collate_fn=_unchanged,
            num_workers=self.workers,
            worker_init_fn=outlive_stop_signals,
            pin_memory=encoder.mean.is_cuda,
        )

    def val_dataloader(self) -> DataLoader[list[int]]:
        """Batches of indices into `examples("val")`. No image is repeated: a rank with none gets an empty batch."""
        world = self.store.world
        batches: Any = [
            list(batch) for batch in self.examples("val").batches()[world.rank :: world.size]
        ] or [[]]
        return DataLoader(batches, batch_size=None, collate_fn=_unchanged)


def _unchanged(batch: Any) -> Any:
    return batch
