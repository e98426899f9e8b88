"""The one DataModule. It serves cached features wherever the input is fixed and the encoder frozen."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import LightningDataModule, Trainer

from medcap.contracts import Record, Task
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images, labelled, read_corpus, read_for_training
from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.features.examples import Examples, FeatureStore
from medcap.models import Encoder
from medcap.scoring import ScoreRules
from medcap.training.augmentation import Augmentation
from medcap.training.batches import Target
from medcap.training.loaders import EvaluationLoader, TrainingLoader
from medcap.training.module import BaseModule
from medcap.training.state import RunState

log = logging.getLogger(__name__)


class DataModule(LightningDataModule):
    """`settings` is the config's `data`. Its `batch_size` is split among the ranks and the accumulated passes.

    `refit` trains on the validation split too. Training only compares the test split's images with its own.
    """

    source: CheckedData
    """The training and validation splits as they were read, from `setup` on."""
    module: BaseModule
    targets: list[Target]
    target_counts: list[int]
    """How many of them each training record gave."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        task: Task,
        *,
        cache: bool = True,
        cache_dir: str | Path | None = None,
        augmentation: Augmentation | None = None,
        seed: int = 0,
        refit: bool = False,
        rules: ScoreRules | None = None,
        world: World | None = None,
    ) -> None:
        super().__init__()
        self.settings, self.task, self.augmentation, self.seed = settings, task, augmentation, seed
        self.batch_size, self.workers = int(settings["batch_size"]), settings["workers"]
        self.home, self.refit, self.prepare_data_per_node = cache_home(cache_dir), refit, False
        self.store = FeatureStore(
            self.home if cache else None, {}, world or World(), rules=rules or ScoreRules()
        )
        self.seen_validation: list[int] = []
        self._prepared: CheckedData | None = None
        self.records: dict[str, Sequence[Record]] = {}
        self._cached: dict[str, tuple[torch.Tensor, Examples]] = {}

    def prepare_data(self) -> None:
        """Fetch and read the data, and check the training and validation images."""
        if self._prepared is None and not self.records:
            self._prepared = self._read_training()

    def setup(self, stage: str = "fit") -> None:
        """Give every rank the records that `stage` needs."""
        if "train" not in self.records:
            data = self.source = self.world.on_rank_zero(lambda: self._prepared or self._read_training())
            train, val = (labelled(data.corpus, split, self.task) for split in ("train", "val"))
            data.corpus.splits = {"train": train, "val": val}
            self.records |= {"train": [*train, *val] if self.refit else train, "val": val}
            self.store = replace(self.store, digests=data.digests, skip_empty=data.corpus.skip_empty)
        if stage in ("test", "predict") and stage not in self.records:
            data = self.world.on_rank_zero(self._read_test)
            if not (records := data.corpus.splits["test"]):
                raise MedcapError(f"{data.corpus.name} has no test split. For other images, use medcap.load.")
            self.records[stage] = labelled(data.corpus, "test", self.task) if stage == "test" else records
            self.store = replace(self.store, digests={**self.store.digests, **data.digests})
        if self.trainer is not None and self.trainer.lightning_module is not getattr(self, "module", None):
            self.serve(cast(BaseModule, self.trainer.lightning_module))

    def _read_training(self) -> CheckedData:
        return read_for_training(self.settings, self.home, refit=self.refit)

    def _read_test(self) -> CheckedData:
        corpus = read_corpus(self.settings, self.home)
        return check_images(corpus, ["test"], self.home, skip_bad=self.settings["skip_bad"])

    def leave_out_of_validation(self, places: Collection[int]) -> None:
        """Keep these records of the validation split out of every choice. `source` still has them."""
        self.seen_validation, skipped = sorted(places), set(places)
        self.records["val"] = [
            own for at, own in enumerate(self.source.corpus.splits["val"]) if at not in skipped
        ]

    def serve(self, module: BaseModule) -> None:
        """Encode the training targets with this module's codec, and follow its encoder and its phase."""
        self.module, self._cached = module, {}
        train, codec = self.records["train"], module.codec
        encoded = module.targets(train)
        self.targets = [target for own in encoded for target in own]
        self.target_counts = [len(own) for own in encoded]
        if not self.targets:
            raise MedcapError("Every training image has more concepts than codec.max_concepts. Raise it.")
        if left_out := self.target_counts.count(0):
            log.info(
                "%d of %d training images have over %d concepts: left out.",
                left_out,
                len(train),
                codec.longest,
            )

    @property
    def running(self) -> Trainer | None:
        """The module's Trainer, also when that was given the loaders and not this DataModule."""
        with suppress(AttributeError, RuntimeError):
            return self.trainer or self.module.trainer
        return None

    @property
    def world(self) -> World:
        return World(self.running.global_rank, self.running.world_size) if self.running else self.store.world

    @property
    def accumulate(self) -> int:
        return self.running.accumulate_grad_batches if self.running else 1

    @property
    def encoder(self) -> Encoder:
        return self.module.encoder

    @property
    def state(self) -> RunState:
        return self.module.state

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.targets) / self.batch_size)

    def examples(self, split: str) -> Examples:
        """A split with its features: cached while the encoder is frozen, unless its images are augmented."""
        ahead = split == "train" or not self.state.step
        frozen = self.module.next_epoch_is_frozen() if ahead else self.state.frozen
        store, needs = replace(self.store, world=self.world), self.module.predictor.needs()
        if not frozen or (split == "train" and self.augmentation is not None):
            return store.open(needs, self.records[split], cache=False)
        # Opening the cache hashes every weight. This cheaper sign shows when a checkpoint or a callback changed them.
        tensors = [t for t in (*self.encoder.parameters(), *self.encoder.buffers()) if t.is_floating_point()]
        sizes = torch.stack([tensor.detach().float().norm() for tensor in tensors]).cpu()
        if split not in self._cached or not torch.allclose(sizes, self._cached[split][0], rtol=1e-5):
            self._cached[split] = sizes, store.open(needs, self.records[split])
        return replace(self._cached[split][1], world=store.world)

    def train_dataloader(self) -> TrainingLoader:
        return TrainingLoader(self)

    def val_dataloader(self) -> EvaluationLoader:
        return EvaluationLoader(self, "val")

    def test_dataloader(self) -> EvaluationLoader:
        self.setup("test")
        return EvaluationLoader(self, "test")

    def predict_dataloader(self) -> EvaluationLoader:
        """The test split, with its unlabelled images too."""
        self.setup("predict")
        return EvaluationLoader(self, "predict")
