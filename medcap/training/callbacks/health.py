"""Watches the encoder: its drift from its first weights, and its dead ReLUs."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from medcap.data.sampling import fixed_sample
from medcap.features.encoding import ENCODER_BATCH
from medcap.features.pixels import pixel_batches
from medcap.models import Encoder
from medcap.models.cpu_kernels import inferring
from medcap.training.datamodule import DataModule
from medcap.training.module import BaseModule

log = logging.getLogger(__name__)
PROBE_IMAGES = 32
EARLY_CHECKS = (3, 10, 30, 100, 300, 1000, 3000)
"""Steps into an end-to-end epoch at which to look, because the harm is done long before a large epoch ends."""
DEAD_RISE = 0.05
DRIFT = 0.25
SCORE_FALL = 0.25


def dead_relus(encoder: Encoder, probe: Sequence[Tensor]) -> dict[str, float]:
    """The share of ReLU channels that are zero at every position of every probe image, by stage and overall."""
    alive: dict[tuple[str, int, int], Tensor] = {}

    def note(stage: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        channels = output.movedim(1 if output.dim() == 4 else -1, 0)
        fired = channels.amax(tuple(range(1, channels.dim()))) > 0
        key = (stage, id(module), len(fired))
        alive[key] = alive.get(key, fired) | fired

    hooks = [
        module.register_forward_hook(partial(note, stage))
        for stage, modules in encoder.stages().items()
        for module in modules
        if isinstance(module, nn.ReLU | nn.ReLU6)
    ]
    try:
        with inferring(encoder):
            for pixels in probe if hooks else ():
                encoder(pixels, ())
    finally:
        for hook in hooks:
            hook.remove()
    groups = {f"_{stage}": [v for key, v in alive.items() if key[0] == stage] for stage in encoder.stages()}
    groups[""] = list(alive.values())
    return {f"dead_relu{name}": float((~torch.cat(v)).float().mean()) for name, v in groups.items() if v}


def drift(encoder: Encoder, first: Mapping[str, Sequence[Tensor]]) -> dict[str, float]:
    """The distance from the first weights over their norm, by stage and overall."""
    squares = {}
    for stage, parameters in encoder.stage_parameters().items():
        moved = sum(
            float((p.detach().cpu() - p0).square().sum())
            for p, p0 in zip(parameters, first[stage], strict=True)
        )
        squares[f"drift_{stage}"] = (moved, sum(float(p0.square().sum()) for p0 in first[stage]))
    squares["drift"] = (
        sum(moved for moved, _ in squares.values()),
        sum(size for _, size in squares.values()),
    )
    return {name: (moved / size) ** 0.5 for name, (moved, size) in squares.items() if size}


class EncoderHealth(Callback):
    """Logs the encoder's drift and dead ReLUs on the first rank, and warns when training may be ruining it."""

    def __init__(self, module: BaseModule, data: DataModule) -> None:
        self.module, self.data = module, data
        self.first_weights: dict[str, list[Tensor]] = {}
        self.first: dict[str, float] = {}
        self._warned: set[str] = set()

    def state_dict(self) -> dict[str, Any]:
        return {"first_weights": self.first_weights, "first": self.first}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_weights, self.first = state_dict["first_weights"], state_dict["first"]

    @cached_property
    def probe(self) -> list[Tensor]:
        records, encoder = self.data.records["train"], self.module.encoder
        images = [records[index].images[0] for index in fixed_sample(len(records), PROBE_IMAGES)]
        return list(pixel_batches(images, encoder.framing, ENCODER_BATCH))

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.first or not trainer.is_global_zero:
            return
        if self.module.schedule.trains_encoder:
            stages = self.module.encoder.stage_parameters()
            self.first_weights = {
                name: [p.detach().cpu().clone() for p in group] for name, group in stages.items()
            }
        # A run that only ever reads cached features would run its encoder for this alone.
        idle = not self.module.schedule.trains_encoder and self.data.augmentation is None
        self.first = {"drift": 0.0} if idle else self._measure()

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        state = self.module.state
        early = state.epoch == state.unfrozen_at and state.batch in EARLY_CHECKS
        if early and trainer.is_global_zero and batch_idx % trainer.accumulate_grad_batches == 0:
            self._judge(self._measure())

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        state = self.module.state
        now = self.first if state.frozen else self._measure()
        values = {f"encoder/{name}": value for name, value in now.items()}
        self.module.log_exactly(values, rank_zero_only=True, reduce_fx="max")
        self._judge(now)
        before = [score for score in state.scores[: state.unfrozen_at or 0] if not math.isnan(score)]
        score = state.row.get(f"val/{self.module.score}", math.nan)
        noise = 0.5 / len(self.data.records["val"]) ** 0.5  # About two standard errors of a per-image score.
        if before and max(before) - score > max(SCORE_FALL * abs(max(before)), noise):
            self._warn("score", f"the validation score fell from {max(before):.3f} to {score:.3f}")

    def _measure(self) -> dict[str, float]:
        moved = drift(self.module.encoder, self.first_weights) if self.first_weights else {"drift": 0.0}
        return {**moved, **dead_relus(self.module.encoder, self.probe)}

    def _judge(self, now: Mapping[str, float]) -> None:
        for name, value in now.items():
            kind, _, stage = name.partition("_stage")
            if stage and kind == "dead_relu" and value > self.first[name] + DEAD_RISE:
                self._warn(
                    kind, f"dead ReLUs in stage {stage} rose from {self.first[name]:.1%} to {value:.1%}"
                )
            elif stage and kind == "drift" and not value <= DRIFT:
                self._warn(kind, f"the weights of stage {stage} have moved by {value:.0%} of their size")

    def _warn(self, kind: str, sign: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            remedy = "schedule.lr below the rates in history.csv"
            if kind != "drift" and not self.module.schedule.fixed_statistics:
                remedy = f"schedule.fixed_statistics=true, or {remedy}"
            log.warning(
                "End-to-end training may be ruining the encoder: by step %d, %s. "
                "Set %s. Each phase's best checkpoint is kept.",
                *(self.module.state.step, sign, remedy),
            )
