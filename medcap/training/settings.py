"""The `trainer` group, and what its automatic values come to on this machine."""

import os
from dataclasses import dataclass

import torch

from medcap.errors import MedcapError, suggest

PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


@dataclass(frozen=True)
class TrainerSettings:
    accelerator: str
    devices: int | str
    num_nodes: int
    precision: str
    max_epochs: int
    accumulate_grad_batches: int
    checkpoint_minutes: float
    log_every_n_steps: int

    def __post_init__(self) -> None:
        if self.devices != "auto" and (not isinstance(self.devices, int) or self.devices < 1):
            raise MedcapError(
                f"trainer.devices={self.devices} is not valid. Give auto or a number of processes for each node, "
                "and choose among GPUs with CUDA_VISIBLE_DEVICES."
            )
        for name in ("num_nodes", "max_epochs", "accumulate_grad_batches", "log_every_n_steps"):
            if getattr(self, name) < 1:
                raise MedcapError(f"trainer.{name} must be 1 or more.")
        if self.precision not in (choices := ("auto", *PRECISIONS, *PRECISIONS.values())):
            raise MedcapError(
                f"trainer.precision={self.precision} is not a choice. {suggest(self.precision, choices)}"
            )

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
    """A scheduler may allow this process only a few of the machine's cores."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers(device: torch.device) -> int:
    """On a CPU, workers would take their cores from the model."""
    if device.type == "cpu":
        return 0
    cores = min(usable_cores(), (os.cpu_count() or 1) // torch.cuda.device_count())
    return min(8, max(1, cores - 1))
