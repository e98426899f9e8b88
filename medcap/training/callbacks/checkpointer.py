"""Writes a run's checkpoints, and stops it cleanly on a signal."""

import logging
import signal
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from medcap.errors import MedcapError, listing
from medcap.inference.checkpoint import Checkpoint
from medcap.training.module import BaseModule
from medcap.training.stopping import STOP_SIGNALS, Stopped

log = logging.getLogger(__name__)
LAST = "last.ckpt"


class Checkpointer(Callback):
    """A callback that writes the run's checkpoints.

    `best.ckpt` holds the best validation, or the last with `keep_last`. `last.ckpt` is written between steps.

    It must run before the user's callbacks, so that it saves their state as the previous step left it.
    """

    def __init__(
        self, module: BaseModule, folder: Path, keep_last: bool, minutes: float, limits: list[Any]
    ) -> None:
        self.module, self.folder, self.keep_last, self.seconds = module, folder, keep_last, minutes * 60
        self.best: dict[str, float] = {}
        self.signal, self.limits, self._ended = 0, limits, False

    def state_dict(self) -> dict[str, Any]:
        """`ended` has the limits under which training came to its end, so that `resume=` does not go past it."""
        return {"best": self.best, "ended": self.limits if self._ended else None}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Replace Lightning's SIGTERM handler, which does not save. Lightning restores the earlier ones."""
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._note)
        self._saved_at, self._saved_step, self._checked = time.monotonic(), self.module.state.step, False

    def _note(self, number: int, frame: object) -> None:
        if self.signal and number == signal.SIGINT:  # A second Ctrl-C does not wait for the step to end.
            raise Stopped(number)
        self.signal = number

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save_or_stop(trainer, due=True)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx and batch_idx % trainer.accumulate_grad_batches == 0:
            self._save_or_stop(trainer, due=time.monotonic() - self._saved_at >= self.seconds)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._ended = True
        self._save_or_stop(trainer, due=True)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        score, phases = self.module.state.scores[-1], self.module.schedule.trains_encoder
        names = ["best", f"best_{self.module.state.phase}"][: 1 + phases]
        names = [
            n for n in names if n not in self.best or score > self.best[n] or (n == "best" and self.keep_last)
        ]
        self.best |= dict.fromkeys(names, score)
        # Lightning's checkpoint has the weights that were scored, also when a callback averages them.
        self.module.world.on_rank_zero(partial(self._write_best, names, self._checkpoint(trainer)))

    def _write_best(self, names: list[str], checkpoint: Checkpoint) -> None:
        for name in names:
            checkpoint.without_optimiser().save(self.folder / f"{name}.ckpt")

    def _checkpoint(self, trainer: Trainer) -> Checkpoint:
        """Build Lightning's checkpoint without writing it.

        If Lightning wrote it, a full disk would leave the other ranks waiting.
        """
        finite = [p.isfinite().all() for p in self.module.parameters() if p.requires_grad]
        if finite and not torch.stack(finite).all():
            raise MedcapError(
                f"The weights are no longer finite at step {self.module.state.step}. The checkpoints so far are "
                "intact. Train again with a lower optim.lr or schedule.lr."
            )
        content: dict[str, Any] = {}
        trainer.save_checkpoint(self.folder / LAST, weights_only=False, storage_options=content)
        return Checkpoint(content)

    def _save_or_stop(self, trainer: Trainer, due: bool) -> None:
        """The ranks agree first, because a signal or the clock reaches each at its own moment."""
        world, state = self.module.world, self.module.state
        flags = world.add([due, self.signal == signal.SIGTERM, self.signal == signal.SIGINT])
        if any(flags) and state.step != self._saved_step:
            if state.batch:
                self.module.share_statistics()
            world.on_rank_zero(partial(self._write_last, self._checkpoint(trainer)))
            self._saved_at, self._saved_step = time.monotonic(), state.step
        if any(flags[1:]):
            raise Stopped(signal.SIGTERM if flags[1] else signal.SIGINT)

    def _write_last(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.folder / LAST)
        if not self._checked and (
            odd := torch.serialization.get_unsafe_globals_in_checkpoint(self.folder / LAST)
        ):
            log.warning(
                "This run cannot be resumed: a state_dict holds %s. Save tensors and plain values.",
                listing(odd),
            )
        self._checked = True
