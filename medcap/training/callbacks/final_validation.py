"""Makes sure that a run's last step is validated."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint


class FinalValidation(Checkpoint):
    """A callback that makes training end with a validation.

    `best.ckpt` is written at a validation, which `max_steps` or a validation interval could otherwise skip.

    As a `Checkpoint` it runs after the callbacks that stop training, and keeps Lightning from adding its own.
    """

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *unused: Any) -> None:
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        if (
            trainer.should_stop
            or trainer.global_step == trainer.max_steps
            or (last_epoch and trainer.is_last_batch)
        ):
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
