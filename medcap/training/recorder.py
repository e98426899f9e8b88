"""Counts steps and epochs, and sends each one's values to the terminal, `history.csv` and the loggers."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer

from medcap.errors import MedcapError
from medcap.formats.tables import write_table
from medcap.progress import Progress
from medcap.training.datamodule import DataModule
from medcap.training.module import BaseModule
from medcap.training.state import PHASES

log = logging.getLogger(__name__)


class Recorder(Callback):
    """`baselines` holds the image-blind answers' validation scores, to be drawn beside the model's."""

    def __init__(
        self,
        module: BaseModule,
        data: DataModule,
        path: Path,
        epochs: int,
        every: int,
        baselines: Mapping[str, float],
    ) -> None:
        self.module, self.data, self.state = module, data, module.state
        self.path, self.epochs, self.every, self.baselines = path, epochs, every, baselines
        self._terms: dict[str, torch.Tensor] = {}
        self._sampled: dict[str, float] = {}
        self._open = ExitStack()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        per_epoch = self.data.batches_per_epoch
        done = self.state.epoch * per_epoch + self.state.batch
        self.progress = self._open.enter_context(Progress("Training", self.epochs * per_epoch, done))

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.progress.label = f"Epoch {self.state.epoch + 1}/{self.epochs}"

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer
    ) -> None:
        """Gradients here are unscaled and not yet clipped."""
        if self.state.batch % self.every:
            return
        for group in optimizer.param_groups:
            gradients = [parameter.grad for parameter in group["params"] if parameter.grad is not None]
            norm = float(torch.nn.utils.get_total_norm(gradients))
            if math.isfinite(norm):  # fp16's scaler overflows on purpose now and then, and skips that step.
                self._sampled[f"gradient_norm/{group['name']}"] = norm
        self._sampled |= {name: float(value) for name, value in self.module.watched.items()}

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._terms = {name: term + self._terms.get(name, 0) for name, term in outputs["terms"].items()}
        if (batch_idx + 1) % self.data.accumulate:
            return
        totals = self.data.store.world.add(torch.stack(list(self._terms.values())).tolist())
        values = {
            "loss/total": sum(totals),
            **{f"loss/{n}": v for n, v in zip(self._terms, totals, strict=True)},
        }
        if not math.isfinite(values["loss/total"]):
            raise MedcapError(
                f"The loss became {values['loss/total']} at step {self.state.step + 1}. The checkpoints so far are "
                "intact. Train again with a lower optim.lr or schedule.lr, or with trainer.precision=32."
            )
        values |= self._sampled
        self._terms, self._sampled = {}, {}
        for name, value in values.items():
            total, count = self.state.sums.get(name, (0.0, 0))
            self.state.sums[name] = [total + value, count + 1]
        self.state.step += 1
        if self.state.batch % self.every == 0:
            self._send(trainer, {**values, **self._schedule(trainer)})
        self.state.batch += 1
        self.progress.advance()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        state, name = self.state, self.module.score
        row = {key: total / count for key, (total, count) in state.sums.items()} | state.row
        row |= {f"val/{key}_baseline": value for key, value in self.baselines.items() if f"val/{key}" in row}
        row |= self._schedule(trainer)
        state.epoch += 1
        state.scores.append(row[f"val/{name}"])
        state.history.append({"epoch": state.epoch, "step": state.step, "phase": state.phase, **row})
        epoch_means = {key: row[key] for key in state.sums}
        state.batch, state.sums, state.row = 0, {}, {}
        self._send(trainer, {"epoch": state.epoch, **{k: v for k, v in row.items() if k not in epoch_means}})
        self.data.store.world.on_rank_zero(self.write_history)
        log.info(
            "Epoch %d/%d%s: loss %.3f, validation %s %.4f, %s left",
            *(state.epoch, self.epochs, "" if state.frozen else " (end to end)", row["loss/total"]),
            *(name, state.scores[-1], self.progress.time_left()),
        )

    def write_history(self) -> None:
        columns = list(dict.fromkeys(key for row in self.state.history for key in row))
        write_table(self.path, columns, ([row.get(key, "") for key in columns] for row in self.state.history))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._open.close()

    def _schedule(self, trainer: Trainer) -> dict[str, float]:
        groups = trainer.optimizers[0].param_groups
        trainable = sum(p.numel() for group in groups for p in group["params"] if p.requires_grad)
        return {
            "schedule/phase": PHASES.index(self.state.phase) + 1,
            "schedule/trainable_parameters": trainable,
            **{f"schedule/lr_{group['name']}": group["lr"] for group in groups},
        }

    def _send(self, trainer: Trainer, values: Mapping[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(dict(values), step=self.state.step)
