"""The `optim` and `lr_scheduler` groups, and how a schedule's rates combine with a scheduler's."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from medcap.components import checked, construct, find_class, instantiate
from medcap.errors import MedcapError

ParameterGroup = dict[str, Any]
FEWEST_FUSED = 2**20
"""Of a group's weights. Fewer gain little from the fused kernel, which rounds differently."""


class Optimisation:
    """Any torch optimiser, with gradient clipping, step decay and an optional learning-rate scheduler."""

    def __init__(self, settings: Mapping[str, Any], lr_scheduler: Mapping[str, Any] | None = None) -> None:
        arguments = self._arguments = dict(settings)
        self.clip_norm: float | None = checked(
            "optim.clip_norm", arguments.pop("clip_norm", None), float | None
        )
        self.halve_every: int | None = checked(
            "optim.halve_every", arguments.pop("halve_every", None), int | None
        )
        self.lr: float = checked("optim.lr", settings.get("lr"), float)
        if any(value is not None and value <= 0 for value in (self.clip_norm, self.halve_every)):
            raise MedcapError("optim.clip_norm and optim.halve_every must be above zero, or null for none.")
        self._class = find_class(settings, Optimizer, "optim", trusted=True)
        self.lr_scheduler = dict(lr_scheduler or {})
        trial = self.build(
            {"trial": [nn.Parameter(torch.zeros(1))]}
        )  # Wrong settings fail before data is read.
        if self.lr_scheduler:
            self.scheduler(trial, lambda: 1000)

    def rate(self, epoch: int) -> float:
        return self.lr if self.halve_every is None else self.lr * 0.5 ** (epoch // self.halve_every)

    def build(self, groups: Mapping[str, list[nn.Parameter]] | Iterable[ParameterGroup]) -> Optimizer:
        if isinstance(groups, Mapping):
            groups = [{"name": name, "params": parameters} for name, parameters in groups.items()]
        return construct(self._class, self._arguments, "optim", params=list(map(self._fused, groups)))

    def _fused(self, group: ParameterGroup) -> ParameterGroup:
        """Turn on Adam's fused kernel for a large group of parameters, where that is possible.

        On a CPU, Adam's fused kernel makes one pass over the weights, where its default makes seven.

        It is asked for by group, because Lightning refuses to clip in mixed precision for a fused optimiser.
        """
        chosen = {"fused", "foreach", "differentiable", "capturable"} & {*self._arguments, *group}
        if self._class not in (torch.optim.Adam, torch.optim.AdamW) or chosen:
            return group
        parameters = group["params"]
        plain = isinstance(parameters, list) and all(
            isinstance(p, torch.Tensor) and p.is_cpu and _is_dense(p) and p.dtype == torch.float32
            for p in parameters
        )
        return (
            {**group, "fused": True}
            if plain and sum(p.numel() for p in parameters) >= FEWEST_FUSED
            else group
        )

    def scheduler(self, optimizer: Optimizer, total_steps: Callable[[], float]) -> dict[str, Any]:
        """Lightning's `lr_scheduler` entry. A scheduler that takes `total_steps` is given the run's."""
        settings, given = dict(self.lr_scheduler), {"optimizer": optimizer}
        entry: dict[str, Any] = {
            key: settings.pop(key) for key in ("interval", "frequency", "monitor") if key in settings
        }
        kind = find_class(settings, LRScheduler, "lr_scheduler", trusted=True)
        if "total_steps" in inspect.signature(kind).parameters:
            entry.setdefault("interval", "step")
            if settings.setdefault("total_steps", total_steps()) < 1:
                raise MedcapError("This lr_scheduler needs the run's length. Set max_epochs or max_steps.")
        if entry.get("interval", "epoch") not in ("step", "epoch"):
            raise MedcapError(
                f"lr_scheduler.interval={entry['interval']} is not a choice. Use step or epoch."
            )
        return {"scheduler": instantiate(settings, LRScheduler, "lr_scheduler", **given), **entry}

    def set_rate(self, group: ParameterGroup, rate: float) -> float:
        """Give a group the schedule's `rate` in place of `optim.lr`, and return the rate that it replaces.

        The group keeps its ratio to that rate, so its own `lr`, a scheduler and a callback all take effect.
        """
        before, ratio = group.get("schedule_lr", self.lr), group.get("lr_ratio", 1.0)
        if before and group["lr"] != before * ratio:
            ratio = group["lr"] / before
        group.update(lr=rate * ratio, schedule_lr=rate, lr_ratio=ratio)
        return float(before)


def _is_dense(weights: torch.Tensor) -> bool:
    """Whether a tensor is contiguous, in the usual layout or channels last.

    A convolution's weights are kept channels last. Their gradients and moments then have that layout too.
    """
    return weights.is_contiguous() or weights.is_contiguous(memory_format=torch.channels_last)


class WarmupCosine(LambdaLR):
    """A linear rise over the share `warmup` of all steps, then a half cosine down to `final` times the peak."""

    def __init__(self, optimizer: Optimizer, total_steps: int, warmup: float, final: float) -> None:
        if not (0 <= warmup < 1 and 0 <= final <= 1):
            raise MedcapError("lr_scheduler.warmup must be from 0 to under 1, and final from 0 to 1.")
        rising = math.ceil(warmup * total_steps)

        def factor(step: int) -> float:
            if step < rising:
                return (step + 1) / rising
            done = min(1.0, (step - rising) / max(1, total_steps - rising))
            return final + (1 - final) * (1 + math.cos(math.pi * done)) / 2

        super().__init__(optimizer, factor)
