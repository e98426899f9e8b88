"""The parts of Lightning that would give a wrong model with medcap, each refused by name."""

import ast
import inspect
from typing import Any

from pytorch_lightning import LightningModule, Trainer, callbacks, strategies

from medcap.errors import MedcapError

_CALLBACKS = {
    callbacks.BaseFinetuning: "schedule= freezes and unfreezes the encoder. Use schedule=gradual",
    callbacks.BatchSizeFinder: "it would not change the batches. Set data.batch_size",
    callbacks.GradientAccumulationScheduler: "accumulation splits a batch here. Set accumulate_grad_batches",
    callbacks.ModelPruning: "a pruned layer's weights have other names, so its checkpoints would not open",
    callbacks.StochasticWeightAveraging: "it resets BatchNorm's statistics. Use Lightning's WeightAveraging",
}
_HOOKS = (
    "on_train_batch_start",
    "optimizer_step",
    "on_validation_epoch_start",
    "on_validation_epoch_end",
    "on_save_checkpoint",
)


def check_trainer(trainer: Trainer) -> None:
    """Refuse a Trainer whose callbacks, strategy or precision would give a wrong model.

    Args:
        trainer: medcap's own Trainer, or one that the user built.

    Raises:
        MedcapError: It names the part, and what to use in its place.
    """
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        for kind, reason in _CALLBACKS.items():
            if isinstance(callback, kind):
                raise MedcapError(f"{type(callback).__name__} cannot work with medcap: {reason}.")
    if (name := type(trainer.strategy).__name__) == "DeepSpeedStrategy" or not isinstance(
        trainer.strategy, strategies.SingleDeviceStrategy | strategies.DDPStrategy
    ):
        raise MedcapError(
            f"{name} cannot work with medcap, which needs whole weights on each device. Use ddp."
        )
    if trainer.overfit_batches:  # type: ignore[attr-defined]
        raise MedcapError(
            "overfit_batches cannot work with medcap, which shuffles each epoch. Use data.limit."
        )
    if trainer.precision not in ("32-true", "16-mixed", "bf16-mixed"):
        raise MedcapError(
            f"precision={trainer.precision} cannot work with medcap. Use 32 or a mixed precision."
        )


def check_hooks(module: LightningModule, base: type) -> None:
    """Refuse a subclass that replaces one of the hooks by which `base` keeps its step and phase.

    A hook whose source cannot be read, such as one made by `exec`, is trusted.

    Args:
        module: The module that will be trained.
        base: Its classes from this one up are not checked.

    Raises:
        MedcapError: An overriding hook never refers to the one that it overrides.
    """
    kinds = type(module).__mro__
    for kind in kinds[: kinds.index(base)]:
        for hook in (hook for hook in _HOOKS if hook in vars(kind)):
            if _replaces(vars(kind)[hook], hook):
                raise MedcapError(
                    f"{kind.__name__}.{hook} must call super().{hook}(...), or training goes wrong."
                )


def _replaces(method: Any, name: str) -> bool:
    """Whether a method's source lacks any use of an attribute called `name`."""
    try:
        source = inspect.getsource(method)
        tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    except (OSError, TypeError, SyntaxError):
        return False
    return not any(isinstance(node, ast.Attribute) and node.attr == name for node in ast.walk(tree))
