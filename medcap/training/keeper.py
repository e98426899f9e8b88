"""Writes the checkpoints, switches the phase, and stops cleanly on a signal."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO

from medcap.errors import MedcapError
from medcap.inference.checkpoint import (
    CheckpointMeta,
    header,
    read_checkpoint,
    save_checkpoint,
    write_tensors,
)
from medcap.training.datamodule import DataModule
from medcap.training.module import BaseModule
from medcap.training.stopping import STOP_SIGNALS, Stopped

log = logging.getLogger(__name__)
LAST = "last.ckpt"


class StopListener(Callback):
    """Notes a stop signal, for the `Keeper` to act on between steps.

    It must be the first callback. Until it runs, Lightning's SIGTERM handler is in place, and that one
    starts a broadcast which the other ranks do not expect. Lightning restores the earlier handlers at its end.
    """

    def __init__(self) -> None:
        self.number = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._note)

    def _note(self, number: int, frame: object) -> None:
        if self.number and number == signal.SIGINT:  # A second Ctrl-C does not wait for the step to end.
            raise Stopped(number)
        self.number = number


class WholeCheckpoints(TorchCheckpointIO):
    def __init__(self, epoch: int) -> None:
        super().__init__()
        self.epoch = epoch
        self._waiting: list[tuple[Path, dict[str, Any]]] = []

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Held for `write`: a full disk here would leave the other ranks waiting at Lightning's barrier."""
        self._waiting.append((Path(path), checkpoint))

    def write(self) -> None:
        write_tensors(*self._waiting.pop())

    def load_checkpoint(
        self, path: Any, map_location: Callable[..., Any] | None = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Lightning's loop counters are dropped: `RunState` says where to go on, down to the batch."""
        content = read_checkpoint(Path(path))
        content.pop("loops", None)
        return {**content, "epoch": self.epoch}


class Keeper(Callback):
    """`best.ckpt` is the best epoch, or the last with `keep_last`. It runs after the `Recorder`."""

    def __init__(
        self,
        module: BaseModule,
        data: DataModule,
        folder: Path,
        about: CheckpointMeta,
        keep_last: bool,
        minutes: float,
    ) -> None:
        self.module, self.data, self.state, self.world = module, data, module.state, data.store.world
        self.folder, self.about, self.keep_last, self.seconds = folder, about, keep_last, minutes * 60
        self.listener, self.files = StopListener(), WholeCheckpoints(module.state.epoch)
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % self.data.accumulate == 0 and self.state.batch < self.data.batches_per_epoch:
            self._save_or_stop(trainer, due=time.monotonic() - self._saved_at >= self.seconds)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        state = self.state
        self._refuse_ruined_weights()
        self.world.on_rank_zero(self._save_best)
        if state.epoch < (trainer.max_epochs or 0):
            self.module.choose_phase()
        self._save_or_stop(trainer, due=True)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["medcap"] = header(self.module.predictor, self._now())

    def _now(self) -> CheckpointMeta:
        return replace(self.about, epoch=self.state.epoch, phase=self.state.phase)

    def _save_best(self) -> None:
        *earlier, score = self.state.scores
        names = ["best"] if self.keep_last or all(score > other for other in earlier) else []
        if self.module.schedule.trains_encoder and all(
            score > s for s in earlier[self.state.unfrozen_at or 0 :]
        ):
            names.append(f"best_{self.state.phase}")
        for name in names:
            save_checkpoint(self.folder / f"{name}.ckpt", self.module.predictor, self._now())

    def _save_or_stop(self, trainer: Trainer, due: bool) -> None:
        """The ranks agree first, because a signal or the clock reaches each at its own moment."""
        flags = [due, self.listener.number == signal.SIGTERM, self.listener.number == signal.SIGINT]
        any_due, terminated, interrupted = self.world.add([float(flag) for flag in flags])
        if any_due or terminated or interrupted:
            if self.state.batch:
                self._refuse_ruined_weights()
                self.module.share_statistics()
            trainer.save_checkpoint(self.folder / LAST, weights_only=False)
            self.world.on_rank_zero(self.files.write)
            self._saved_at = time.monotonic()
        if terminated or interrupted:
            raise Stopped(signal.SIGTERM if terminated else signal.SIGINT)

    def _refuse_ruined_weights(self) -> None:
        if not all(bool(p.isfinite().all()) for group in self.module.groups.values() for p in group):
            raise MedcapError(
                f"The weights are no longer finite at step {self.state.step}. The checkpoints so far are intact. "
                "Train again with a lower optim.lr or schedule.lr."
            )
