"""Builds Lightning's Trainer for one process of a job, and runs it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import CheckpointIO
from pytorch_lightning.strategies import DDPStrategy

from medcap.components import instantiate
from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.models.hub import overflows_in_fp16
from medcap.training.callbacks import Checkpointer, EncoderHealth, FinalValidation, HistoryLogger
from medcap.training.callbacks.checkpointer import LAST
from medcap.training.compatibility import check_trainer
from medcap.training.datamodule import DataModule
from medcap.training.module import BaseModule
from medcap.training.resuming import CheckpointFiles, ResumedPlateau
from medcap.training.settings import TrainerSettings

_DEFAULTS = {"num_sanity_val_steps": 0, "enable_progress_bar": False, "enable_model_summary": False}
_KNOWN_CODE = ("medcap.", "torch.", "timm.", "torchmetrics.")
_NOTICES = (
    "GPU available",
    "TPU available",
    "💡",
    "Using ",
    "`Trainer",
    "Restor",
    "Loading `",
    "LOCAL_RANK",
    "--",
)


class _Launched(LightningEnvironment):
    """Processes that medcap, torchrun or Slurm has already started, `per_node` to a node."""

    def __init__(self, world: World, per_node: int) -> None:
        super().__init__()
        self._node, self._local = divmod(world.rank, per_node)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self._local

    def node_rank(self) -> int:
        return self._node

    def teardown(self) -> None:
        """Keep WORLD_SIZE, which is the launcher's and which the base class removes."""


def _node_devices(world: World, local_rank: int, device: torch.device) -> list[int]:
    """This node's devices. Where nodes differ, or a process sees only its own GPU, each process counts as one."""
    ranks, indices = zip(
        *world.gather((local_rank, local_rank if device.index is None else device.index)), strict=True
    )
    size = max(ranks) + 1
    nodes = [indices[first : first + size] for first in range(0, world.size, size)]
    regular = list(ranks) == [*range(size)] * len(nodes) and all(len(set(node)) == size for node in nodes)
    return list(nodes[world.rank // size]) if regular else [indices[world.rank]]


def _precision(settings: TrainerSettings, module: BaseModule, device: torch.device) -> str:
    precision = settings.precision_on(device)
    configs = (getattr(part, "config", None) for part in module.predictor.modules())
    if precision != "16-mixed" or not any(map(overflows_in_fp16, configs)):
        return precision
    if settings.precision != "auto":
        raise MedcapError("Gemma 3 models overflow in fp16. Use trainer.precision=32 or bf16-mixed.")
    return "32-true"


def build_trainer(
    settings: TrainerSettings,
    module: BaseModule,
    callbacks: Sequence[Callback],
    device: torch.device,
    world: World | None = None,
    local_rank: int = 0,
    **given: Any,
) -> Trainer:
    world = world or World()
    devices, arguments = _node_devices(world, local_rank, device), {**_DEFAULTS, **settings.arguments()}
    given = {key: value for key, value in given.items() if key not in arguments}
    plugins = arguments.pop("plugins", None) or []
    plugins = [
        instantiate(p, object, "trainer.plugins")
        for p in (plugins if isinstance(plugins, list) else [plugins])
    ]
    if unsupported := [
        type(plugin).__name__ for plugin in plugins if isinstance(plugin, CheckpointIO | ClusterEnvironment)
    ]:
        raise MedcapError(
            f"{unsupported[0]} cannot work with medcap, which starts processes and writes checkpoints itself."
        )
    if world.size > 1 and arguments.get("strategy", "auto") == "auto":
        # One process allows an unused parameter, as a user's own network may have, and DDP by default does not.
        outside = any(
            not type(part).__module__.startswith(_KNOWN_CODE) for part in module.predictor.modules()
        )
        unused = module.schedule.trains_encoder or outside
        given["strategy"] = DDPStrategy(find_unused_parameters=unused, broadcast_buffers=False)
        arguments.pop("strategy", None)
    if any(word in str(arguments.get("strategy")) for word in ("spawn", "fork", "notebook")):
        raise MedcapError(
            f"trainer.strategy={arguments['strategy']} cannot work: medcap starts the processes. Use ddp."
        )
    with quiet_lightning():
        trainer = instantiate(
            arguments,
            Trainer,
            "trainer",
            accelerator=device.type,
            devices=len(devices) if device.type == "cpu" else devices,
            num_nodes=world.size // len(devices),
            precision=_precision(settings, module, device),
            plugins=[*plugins, CheckpointFiles(module), _Launched(world, len(devices))],
            callbacks=list(callbacks),
            **given,
        )
    check_trainer(trainer)
    return trainer


def fit(
    module: BaseModule,
    data: DataModule,
    settings: TrainerSettings,
    *,
    device: torch.device,
    checkpoints: Path,
    history: Path,
    keep_last: bool,
    loggers: Sequence[Logger],
    callbacks: Sequence[Callback] = (),
    local_rank: int = 0,
) -> None:
    """Train, from `last.ckpt` if there is one, and leave the best predictor in `checkpoints`."""
    rows = HistoryLogger(module, history)
    saver = Checkpointer(module, checkpoints, keep_last, settings.checkpoint_minutes, settings.limits())
    for callback in callbacks:  # Lightning's own files must not take the names of the run's.
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(checkpoints / "lightning")
        if (
            isinstance(callback, ModelCheckpoint)
            and Path(callback.dirpath or "").resolve() == checkpoints.resolve()
        ):
            raise MedcapError(
                f"ModelCheckpoint could replace the run's own files in {checkpoints}. Leave dirpath out."
            )
    every = [rows, ResumedPlateau(), saver, EncoderHealth(module, data), *callbacks, FinalValidation()]
    given = {"logger": [*loggers, rows.logger], "default_root_dir": checkpoints.parent}
    trainer = build_trainer(settings, module, every, device, data.world, local_rank, **given)
    with quiet_lightning():
        trainer.fit(module, datamodule=data, ckpt_path=checkpoints / LAST if module.state.step else None)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's notices about devices, workers and evaluation mode, which medcap has chosen on purpose."""

    def wanted(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or not record.getMessage().lstrip().startswith(_NOTICES)

    names = ("pytorch_lightning.utilities.rank_zero", "lightning_fabric.utilities.rank_zero")
    loggers = [logging.getLogger(name) for name in (*names, "pytorch_lightning.accelerators.cuda")]
    for logger in loggers:
        logger.addFilter(wanted)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings(
                "ignore", ".*(GPU available but|LeafSpec|overridden `transfer|`broadcast_buffers)"
            )
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(wanted)
