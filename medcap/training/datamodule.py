"""The one DataModule, and its loaders. They serve cached features wherever the input is fixed and the encoder frozen.

Each pass follows the module's phase, so no Trainer has to reload them.
"""

import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from medcap.contracts import Record, Task
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images, labelled, read_corpus, read_for_training
from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.features.examples import BATCH_SIZE, Examples, FeatureStore
from medcap.models import Encoder
from medcap.models.encoders.base import PictureEncoder
from medcap.scoring import ScoreRules
from medcap.training.augmentation import Augmentation
from medcap.training.batches import Batch, EvaluationBatch, Example, TrainingSet, micro_batches
from medcap.training.module import BaseModule
from medcap.training.settings import default_workers
from medcap.training.state import RunState, derived_seed
from medcap.training.stopping import outlive_stop_signals

log = logging.getLogger(__name__)


class DataModule(LightningDataModule):
    """The LightningDataModule for every data set. It reads the records, and serves their images or cached features.

    Training uses the test split only to compare its images with the training images.

    Args:
        settings: The config's `data`. Its `batch_size` is the global one, which is split among the ranks and the
            accumulated passes.
        task: `concepts` or `captions`. Records with no truth for it are left out, except in prediction.
        cache: Whether to keep a frozen encoder's features on disk.
        cache_dir: The cache folder. None means `$MEDCAP_CACHE`, or else the user's cache folder.
        augmentation: Random changes to the training images, whose features are then not cached.
        seed: Decides the order of the examples and their augmentation.
        refit: Train on the validation split too.
        rules: The settings with which scores are computed. None means the defaults.
        world: This process's rank and the number of processes, until a Trainer gives them. None means one process.
    """

    source: CheckedData
    """The training and validation splits as they were read, from `setup` on."""
    module: BaseModule
    targets: list[Example]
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
        """Give every rank the records that a stage needs.

        Args:
            stage: Lightning's stage. Training and validation are always read, and `test` or `predict` adds the test
                split.
        """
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
            record for at, record in enumerate(self.source.corpus.splits["val"]) if at not in skipped
        ]

    def serve(self, module: BaseModule) -> None:
        """Encode the training targets with this module's codec, and follow its encoder and its phase."""
        self.module, self._cached = module, {}
        train, codec = self.records["train"], module.codec
        encoded = module.targets(train)
        self.targets = [target for examples in encoded for target in examples]
        self.target_counts = [len(examples) for examples in encoded]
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
        """Open a split's records together with their features.

        Args:
            split: `train` or `val`, or after their `setup`, `test` or `predict`.

        Returns:
            The records and their features. These are cached while the encoder is frozen, unless the split's images
            are augmented.
        """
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

    def train_dataloader(self) -> "TrainingLoader":
        """A loader of this rank's training micro-batches, each a `Batch`, in a new order for each epoch."""
        return TrainingLoader(self)

    def val_dataloader(self) -> "EvaluationLoader":
        """A loader of this rank's part of the validation split."""
        return EvaluationLoader(self, "val")

    def test_dataloader(self) -> "EvaluationLoader":
        """A loader of this rank's part of the test split's labelled records."""
        self.setup("test")
        return EvaluationLoader(self, "test")

    def predict_dataloader(self) -> "EvaluationLoader":
        """A loader of this rank's part of the test split, including its unlabelled records."""
        self.setup("predict")
        return EvaluationLoader(self, "predict")


class TrainingLoader:
    """This rank's micro-batches of the module's next epoch, or what remains of one that was resumed."""

    def __init__(self, data: DataModule) -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.batches_per_epoch * self.data.accumulate

    def __iter__(self) -> Iterator[Batch]:
        data, state, encoder = self.data, self.data.state, self.data.encoder
        cached, seed = data.examples("train").cached, derived_seed(data.seed, state.epoch)
        first = state.batch if data.running and data.running.ckpt_path else 0
        parts = micro_batches(data.targets, data.batch_size, seed, first, data.world, data.accumulate)
        live = (
            data.module.predictor.needs()[0] if isinstance(encoder, PictureEncoder) and not cached else None
        )
        workers = default_workers(encoder.mean.device) if data.workers is None else data.workers
        loader: DataLoader[Batch] = DataLoader(
            TrainingSet(
                data.targets,
                cached[0] if cached else None,
                encoder.framing,
                data.augmentation,
                seed,
                live,
                data.module.codec.shuffles,
            ),
            batch_size=None,
            sampler=[part._replace(seed=data.seed) for part in parts],
            collate_fn=_unchanged,
            num_workers=0 if live else workers,
            worker_init_fn=outlive_stop_signals,
            pin_memory=encoder.mean.is_cuda and not live,
        )
        return iter(loader)

    def state_dict(self) -> dict[str, Any]:
        """Tells Lightning that this loader resumes. Its place follows from the module's state."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class EvaluationLoader:
    """This rank's batches of one split. No image is repeated: a rank with none gets one empty batch."""

    examples: Examples
    """The whole split, as the latest pass read it."""

    def __init__(self, data: DataModule, split: str) -> None:
        self.data, self.split = data, split

    def __len__(self) -> int:
        world = self.data.world
        return len(range(0, len(self.data.records[self.split]), BATCH_SIZE)[world.rank :: world.size]) or 1

    def __iter__(self) -> Iterator[EvaluationBatch]:
        examples = self.examples = self.data.examples(self.split)
        mine = examples.batches()[examples.world.rank :: examples.world.size] or [range(0)]
        return (EvaluationBatch(places, examples) for places in mine)


def _unchanged(batch: Any) -> Any:
    return batch
