"""When the encoder trains, and how fast."""

from collections.abc import Sequence
from typing import NamedTuple

from medcap.errors import MedcapError


class Rates(NamedTuple):
    decoder: float
    stages: Sequence[float | None]
    """From the encoder's input to its output. None keeps a stage frozen."""


class Schedule:
    trains_encoder = True
    fixed_statistics = False
    """Whether BatchNorm keeps its running statistics while the encoder trains."""

    def unfreezes(self, scores: Sequence[float]) -> bool:
        """Whether the next epoch trains the encoder, given the validation score of each epoch so far."""
        raise NotImplementedError

    def rates(self, optimiser_rate: float, stages: int, epochs: float) -> Rates:
        """The learning rates for the step that ends `epochs` after the unfreeze."""
        raise NotImplementedError

    def check(self, max_epochs: int) -> None:
        """Refuse a run that is too short for this schedule."""


class Frozen(Schedule):
    trains_encoder = False

    def unfreezes(self, scores: Sequence[float]) -> bool:
        return False


class TwoPhase(Schedule):
    """Frozen, then everything at the rate `lr`.

    It switches after `unfreeze_epoch` epochs, or, when that is null, after `patience` epochs with no new best.
    """

    def __init__(self, unfreeze_epoch: int | None, patience: int, lr: float, fixed_statistics: bool) -> None:
        if (unfreeze_epoch is not None and unfreeze_epoch < 0) or patience < 1 or lr < 0:
            raise MedcapError(
                "schedule.unfreeze_epoch and schedule.lr must be 0 or more, and patience 1 or more."
            )
        self.unfreeze_epoch, self.patience, self.lr = unfreeze_epoch, patience, lr
        self.fixed_statistics = fixed_statistics

    def unfreezes(self, scores: Sequence[float]) -> bool:
        if self.unfreeze_epoch is not None:
            return len(scores) >= self.unfreeze_epoch
        return len(scores) > self.patience and max(scores[-self.patience :]) <= max(scores[: -self.patience])

    def rates(self, optimiser_rate: float, stages: int, epochs: float) -> Rates:
        return Rates(self.lr, [self.lr] * stages)

    def check(self, max_epochs: int) -> None:
        earliest = self.patience + 1 if self.unfreeze_epoch is None else self.unfreeze_epoch
        if earliest >= max_epochs:
            raise MedcapError(
                f"The encoder would never train: it stays frozen for {earliest} epochs or more, of "
                f"{max_epochs}. Raise trainer.max_epochs, set a lower schedule.unfreeze_epoch, or use schedule=frozen."
            )
