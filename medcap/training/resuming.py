"""Resumes `last.ckpt` at its very step, also with other numbers of devices and accumulated passes."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO

from medcap.inference.checkpoint import Checkpoint


class CheckpointFiles(TorchCheckpointIO):
    """Writes whole files or none, and reads nothing but tensors and plain values."""

    def __init__(self, module: LightningModule) -> None:
        super().__init__()
        self.module = module

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """A dict given as `storage_options` receives the checkpoint in place of the file."""
        if storage_options is None:
            Checkpoint(checkpoint).save(Path(path))
        else:
            storage_options.update(checkpoint)

    def load_checkpoint(self, path: Any, *unused: Any, **ignored: Any) -> dict[str, Any]:
        saved = Checkpoint.open(path)
        return {**saved.content, "loops": {"fit_loop": _fit_loop(saved.progress, self.module.trainer)}}


def _fit_loop(progress: dict[str, Any], trainer: Trainer) -> dict[str, Any]:
    """The checkpoint's loop counters, as this Trainer would have saved them at the end of the same step."""
    epoch, step, passes = progress["epoch"], progress["step"], trainer.accumulate_grad_batches
    within = int(progress["batch"] > 0)
    restarts = int(within or trainer.max_steps != -1)  # Lightning then completes that step's counts itself.

    def counts(started: int, processed: int, completed: int) -> dict[str, int]:
        return {"ready": started, "started": started, "processed": processed, "completed": completed}

    epochs = counts(epoch + within, epoch, epoch)
    total, current = (
        counts(n * passes, n * passes, n * passes - restarts) for n in (step, progress["batch"])
    )
    steps = {"total": {"ready": step, "completed": step}, "current": {}}
    return {
        "epoch_progress": {"total": epochs, "current": epochs},
        "epoch_loop.state_dict": {"_batches_that_stepped": step - restarts},
        "epoch_loop.batch_progress": {"total": total, "current": current, "is_last_batch": False},
        "epoch_loop.automatic_optimization.optim_progress": {
            "optimizer": {"step": steps, "zero_grad": steps}
        },
    }


def upgrade_format_1(content: dict[str, Any], module: LightningModule, groups: list[dict[str, Any]]) -> None:
    """Convert a format 1 checkpoint in place, so that its run can resume.

    Format 1 kept the history in `progress`, had no scheduler, and trained no parameter of a loss.
    """
    progress = content["progress"]
    scores, switch = progress["scores"], progress["unfrozen_at"]
    phases = {
        "best": scores,
        "best_frozen": scores[:switch],
        "best_end_to_end": [] if switch is None else scores[switch:],
    }
    content["callbacks"] |= {
        "HistoryLogger": {"rows": progress["history"], "values": {}},
        "Checkpointer": {
            "best": {name: max(phase_scores) for name, phase_scores in phases.items() if phase_scores}
        },
    }
    content["state_dict"] = {**module.state_dict(), **content["state_dict"]}
    saved = content["optimizer_states"][0]["param_groups"]
    for group in groups[len(saved) :]:
        first = sum(len(earlier["params"]) for earlier in saved)
        saved.append({**saved[0], **group, "params": list(range(first, first + len(group["params"])))})
    for group in saved:
        group["schedule_lr"] = group["lr"]


class ResumedPlateau(Callback):
    """Steps a plateau scheduler after an epoch that was resumed in its middle, which Lightning leaves out."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._first_epoch = trainer.current_epoch
        self._before = [
            (c, c.scheduler.last_epoch) for c in trainer.lr_scheduler_configs if c.reduce_on_plateau
        ]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for config, steps in self._before if trainer.current_epoch == self._first_epoch + 1 else ():
            if config.scheduler.last_epoch == steps and trainer.current_epoch % config.frequency == 0:
                pl_module.lr_scheduler_step(config.scheduler, trainer.callback_metrics[config.monitor or ""])
