"""The `optim` group: any torch optimiser, with gradient clipping and step decay."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from medcap.components import checked, construct, find_class
from medcap.errors import MedcapError


class Optimisation:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._arguments = dict(settings)
        self.clip_norm: float | None = checked(
            "optim.clip_norm", self._arguments.pop("clip_norm", None), float | None
        )
        self.halve_every: int | None = checked(
            "optim.halve_every", self._arguments.pop("halve_every", None), int | None
        )
        self.lr: float = checked("optim.lr", settings.get("lr"), float)
        if any(value is not None and value <= 0 for value in (self.clip_norm, self.halve_every)):
            raise MedcapError("optim.clip_norm and optim.halve_every must be above zero, or null for none.")
        self._class = find_class(settings, Optimizer, "optim", trusted=True)
        self.build(
            {"trial": [nn.Parameter(torch.zeros(1))]}
        )  # Wrong settings fail now, before any data is read.

    def rate(self, epoch: int) -> float:
        return self.lr if self.halve_every is None else self.lr * 0.5 ** (epoch // self.halve_every)

    def build(self, groups: Mapping[str, list[nn.Parameter]]) -> Optimizer:
        params = [{"name": name, "params": parameters} for name, parameters in groups.items()]
        return construct(self._class, self._arguments, "optim", params=params)
