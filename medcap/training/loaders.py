"""The DataModule's loaders. Each pass follows the module's phase, so no Trainer has to reload them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from medcap.features.examples import BATCH_SIZE, Examples
from medcap.models.encoders.base import PictureEncoder
from medcap.training.batches import Batch, EvaluationBatch, TrainingSet, micro_batches
from medcap.training.settings import default_workers
from medcap.training.state import derived_seed
from medcap.training.stopping import outlive_stop_signals

if TYPE_CHECKING:
    from medcap.training.datamodule import DataModule


class TrainingLoader:
    """This rank's micro-batches of the module's next epoch, or what remains of one that was resumed."""

    def __init__(self, data: "DataModule") -> None:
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

    def __init__(self, data: "DataModule", split: str) -> None:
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
