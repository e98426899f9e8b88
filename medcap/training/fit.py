"""Sets Lightning's Trainer up for one process of a job, and runs it."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from medcap.distributed import World
from medcap.inference.checkpoint import CheckpointMeta
from medcap.training.datamodule import DataModule
from medcap.training.health import EncoderHealth
from medcap.training.keeper import LAST, Keeper
from medcap.training.module import BaseModule
from medcap.training.recorder import Recorder
from medcap.training.settings import TrainerSettings

log = logging.getLogger(__name__)
_KNOWN_CODE = ("medcap.", "torch.", "timm.", "torchmetrics.")


class _Launched(LightningEnvironment):
    """The processes already run and are connected. Lightning sees each as a node with one device."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self._world.rank

    def teardown(self) -> None:
        """The base class would remove WORLD_SIZE, which is the launcher's."""


def fit(
    module: BaseModule,
    data: DataModule,
    settings: TrainerSettings,
    *,
    device: torch.device,
    checkpoints: Path,
    history: Path,
    about: CheckpointMeta,
    keep_last: bool,
    baselines: Mapping[str, float],
    loggers: Sequence[Logger],
) -> None:
    """Train from `module.state` onwards, leaving the best predictor in `checkpoints`."""
    world, state = data.store.world, module.state
    recorder = Recorder(module, data, history, settings.max_epochs, settings.log_every_n_steps, baselines)
    keeper = Keeper(module, data, checkpoints, about, keep_last, settings.checkpoint_minutes)
    # A user's own network may leave a parameter unused, which one process allows and DDP by default does not.
    outside = any(not type(part).__module__.startswith(_KNOWN_CODE) for part in module.predictor.modules())
    strategy = (
        SingleDeviceStrategy(device)
        if world.size == 1
        else DDPStrategy(
            parallel_devices=[device],
            find_unused_parameters=module.schedule.trains_encoder or outside,
            broadcast_buffers=False,
        )
    )
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        # Lightning's hints about workers, evaluation mode and Slurm concern choices that are made on purpose here.
        warnings.simplefilter("ignore", PossibleUserWarning)
        for notice in (
            "GPU available but not",
            "LeafSpec",
            "overridden `transfer_batch",
            "`broadcast_buffers",
        ):
            warnings.filterwarnings("ignore", message=f".*{notice}")
        trainer = Trainer(
            accelerator=device.type,
            devices=1 if device.type == "cpu" else [device.index],
            num_nodes=world.size,
            strategy=strategy,
            plugins=[keeper.files, _Launched(world)],
            precision=settings.precision_on(device),  # type: ignore[arg-type]
            max_epochs=settings.max_epochs,
            accumulate_grad_batches=data.accumulate,
            gradient_clip_val=module.optimisation.clip_norm,
            callbacks=[keeper.listener, EncoderHealth(module, data), recorder, keeper],
            logger=list(loggers) or False,
            default_root_dir=checkpoints.parent,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            num_sanity_val_steps=0,
            inference_mode=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit_loop.epoch_progress.current.processed = state.epoch  # type: ignore[attr-defined]
        if state.epoch < settings.max_epochs:
            trainer.fit(module, datamodule=data, ckpt_path=checkpoints / LAST if state.step else None)
    if module.schedule.trains_encoder and state.frozen:
        log.warning(
            "Validation kept improving, so the encoder never trained. "
            "Resume with a higher trainer.max_epochs, or set schedule.unfreeze_epoch."
        )
