"""Writes `history.csv` and the progress lines from what was logged in each epoch."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from medcap.formats.tables import write_table
from medcap.progress import Progress
from medcap.training.module import BaseModule

log = logging.getLogger(__name__)


class EpochValues(Logger):
    """The Lightning logger that keeps every value logged in the present epoch."""

    name, version = "history", ""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.values: dict[str, list[float]] = defaultdict(list)

    @property
    def save_dir(self) -> str:
        return str(self.folder)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        for name, value in metrics.items():
            self.values[name].append(float(value))

    def log_hyperparams(self, *unused: Any, **ignored: Any) -> None:
        """Do nothing, because the run's `config.yaml` already has the hyperparameters."""


class HistoryLogger(Callback):
    """A callback that writes `history.csv`, with one row for each epoch.

    An epoch's row is written when the next begins, because by then every callback has logged its values.
    """

    def __init__(self, module: BaseModule, path: Path) -> None:
        self.module, self.path, self.logger = module, path, EpochValues(path.parent)
        self.rows: list[dict[str, Any]] = []
        self._open = ExitStack()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "values": dict(self.logger.values)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self.logger.values.update(state_dict["values"])

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        # With a longer interval, some epochs would have none of the values that are logged at each step.
        trainer.log_every_n_steps = min(trainer.log_every_n_steps, per_epoch)  # type: ignore[attr-defined]
        self._written = self.module.state.step
        total = int(trainer.estimated_stepping_batches)
        self.progress = self._open.enter_context(Progress("Training", total, self._written))

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close_epoch(trainer)
        self.progress.label = f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"

    def on_train_batch_end(self, trainer: Trainer, *unused: Any) -> None:
        self.progress.advance(self.module.state.step - self.progress.done)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        with self._open:
            self._close_epoch(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._open.close()

    def _close_epoch(self, trainer: Trainer) -> None:
        state, name = self.module.state, self.module.score
        if state.step == self._written:
            return
        place = {"epoch": state.latest_epoch, "step": state.step, "phase": state.phase}
        epoch_row = place | {key: total / count for key, (total, count) in state.sums.items()} | state.row
        row: dict[str, Any] = epoch_row | {
            key: fmean(all_) for key, all_ in self.logger.values.items() if key not in epoch_row
        }
        self.rows = [*(earlier for earlier in self.rows if earlier["epoch"] != row["epoch"]), row]
        self._written = state.step
        self.logger.values.clear()
        self.module.world.on_rank_zero(self.write_history)
        for logger in trainer.loggers:
            if hasattr(logger, "end_epoch"):
                logger.end_epoch(self.rows)
        figures = [f"loss {row['loss/total']:.3f}"] if "loss/total" in row else []
        split = "trained-on" if self.module.meta.refitted else "validation"
        figures += [f"{split} {name} {row[f'val/{name}']:.4f}"] if f"val/{name}" in row else []
        log.info(
            "Epoch %d/%d%s: %s, %s left",
            *(row["epoch"], trainer.max_epochs, "" if state.frozen else " (end to end)"),
            *(", ".join(figures), self.progress.time_left()),
        )

    def write_history(self) -> None:
        columns = list(dict.fromkeys(key for row in self.rows for key in row))
        # A refit trains on its validation split, whose scores must not pass for those of new images.
        header = (
            [re.sub("^val/", "trained_on/", key) for key in columns] if self.module.meta.refitted else columns
        )
        write_table(self.path, header, ([row.get(key, "") for key in columns] for row in self.rows))
