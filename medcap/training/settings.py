"""The `trainer` group, and what its automatic values come to on this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from medcap.components import construct
from medcap.distributed import choose_device
from medcap.errors import MedcapError, check_range, suggest

PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
_REFUSED = {
    "logger": "Choose loggers with logger=",
    "callbacks": "Add one as +callbacks.NAME._target_=package.module.Class",
    "barebones": "It would turn off the run's history and checkpoints",
}


@dataclass(frozen=True)
class TrainerSettings:
    """The keys of `trainer` that medcap acts on. `others` go to Lightning's Trainer as they are."""

    accelerator: str
    devices: int | str | list[int]
    num_nodes: int
    precision: str
    max_epochs: int
    accumulate_grad_batches: int
    checkpoint_minutes: float
    log_every_n_steps: int
    timeout_minutes: float = 30
    _target_: str = "pytorch_lightning.Trainer"
    others: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "TrainerSettings":
        settings = {key: value for key, value in config.items() if key in cls.__dataclass_fields__}
        others = {key: value for key, value in config.items() if key not in settings or key == "_target_"}
        return construct(cls, settings, "trainer", others=others)

    def arguments(self) -> dict[str, Any]:
        shared = ("_target_", "max_epochs", "accumulate_grad_batches", "log_every_n_steps")
        return {**{name: getattr(self, name) for name in shared}, **self.others}

    def limits(self) -> list[Any]:
        """The settings that decide when training ends."""
        return [self.max_epochs, *map(self.others.get, ("min_epochs", "max_steps", "min_steps", "max_time"))]

    def __post_init__(self) -> None:
        listed = self.devices if isinstance(self.devices, list) else None
        if listed is None:
            valid = self.devices in ("auto", -1) or (isinstance(self.devices, int) and self.devices > 0)
        else:
            valid = 0 < len(listed) == len({gpu for gpu in listed if isinstance(gpu, int) and gpu >= 0})
        if not valid:
            raise MedcapError(
                f"trainer.devices={self.devices} is not valid. Give auto, a number of processes for each node, "
                "or a list of GPUs such as [0,1]."
            )
        for key in self.others.keys() & _REFUSED:
            raise MedcapError(f"trainer.{key} cannot work with medcap. {_REFUSED[key]}.")
        for key in ("limit_train_batches", "limit_val_batches", "max_steps", "enable_checkpointing"):
            if self.others.get(key) == 0:
                raise MedcapError(f"trainer.{key}={self.others[key]} would leave the run with no best.ckpt.")
        check_range("trainer.devices", self.devices if isinstance(self.devices, int) else None, -1, 256)
        check_range("trainer.accumulate_grad_batches", self.accumulate_grad_batches, 1, 4096)
        check_range("trainer.timeout_minutes", self.timeout_minutes, 0.01, 720)
        for name in ("num_nodes", "max_epochs", "log_every_n_steps"):
            if getattr(self, name) < 1:
                raise MedcapError(f"trainer.{name} must be 1 or more.")
        if self.precision not in (choices := ("auto", *PRECISIONS, *PRECISIONS.values())):
            raise MedcapError(
                f"trainer.precision={self.precision} is not a choice. {suggest(self.precision, choices)}"
            )

    def device(self, local_rank: int = 0) -> torch.device:
        """The device of one of this node's processes."""
        device = choose_device(self.accelerator, local_rank)
        if isinstance(self.devices, list):
            if device.type == "cpu":
                raise MedcapError(
                    f"trainer.devices={self.devices} lists GPUs, and none is in use. Use trainer=ddp_cpu."
                )
            device = choose_device(f"cuda:{self.devices[local_rank % len(self.devices)]}")
        self.precision_on(device)
        return device

    def precision_on(self, device: torch.device) -> str:
        if self.precision == "auto":
            if device.type == "cpu":  # bf16 is twice as fast on some CPUs, and many times slower on others.
                return "32-true"
            return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
        precision = PRECISIONS.get(self.precision, self.precision)
        if precision == "16-mixed" and device.type == "cpu":
            raise MedcapError(
                "fp16 needs a GPU. On a CPU use trainer.precision=32 or trainer.precision=bf16-mixed."
            )
        return precision


def usable_cores() -> int:
    """The cores that this process may use, which a scheduler may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers(device: torch.device) -> int:
    """How many loader processes to start. On a CPU none, as they would take their cores from the model."""
    if device.type == "cpu":
        return 0
    cores = min(usable_cores(), (os.cpu_count() or 1) // torch.cuda.device_count())
    return min(8, max(1, cores - 1))
