"""When the encoder trains, and how fast."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from medcap.errors import MedcapError


class Rates(NamedTuple):
    decoder: float
    stages: Sequence[float | None]
    """From the encoder's input to its output. None keeps a stage frozen."""
    relative: bool = False
    """Whether the stages' rates are in units of `Encoder.weight_size`."""


class Schedule:
    """The base class of schedules, which decide when the encoder starts to train, and the learning rates after that.

    A run has up to two phases: the encoder is frozen, and then it trains. A subclass implements `unfreezes` and
    `rates`, and sets `trains_encoder` to False if the second phase never comes.
    """

    trains_encoder = True
    fixed_statistics = False
    """Whether the encoder runs as it does in prediction while it trains, with BatchNorm's statistics fixed."""
    max_epochs: int | None = None
    """The Trainer's limit, once it is known."""

    def unfreezes(self, scores: Sequence[float]) -> bool:
        """Decide whether the frozen phase is over.

        Args:
            scores: The validation score of each epoch so far, or NaN for an epoch that has none. Higher is
                always better, whatever the direction of the score itself.

        Returns:
            True if the next epoch trains the encoder. It then trains for the rest of the run.
        """
        raise NotImplementedError

    def rates(self, optimiser_rate: float, stages: int, epochs: float) -> Rates:
        """Give the learning rates for one step. It is called only once the encoder is unfrozen.

        Args:
            optimiser_rate: The rate that `optim` gives for this epoch, after any halving.
            stages: The number of the encoder's stages.
            epochs: The time from the unfreeze to the end of this step, in epochs, such as 0.25.

        Returns:
            The decoder's rate, and a rate for each stage from the encoder's input to its output. None keeps a stage
            frozen.
        """
        raise NotImplementedError

    def check(self, max_epochs: int) -> None:
        """Raise `MedcapError` if the run is too short for this schedule. By default any length will do.

        Args:
            max_epochs: The Trainer's limit on epochs.
        """


class Frozen(Schedule):
    trains_encoder = False

    def unfreezes(self, scores: Sequence[float]) -> bool:
        return False


class TwoPhase(Schedule):
    """Frozen, then everything at the rate `lr`, as in the 2017 paper.

    It switches after `unfreeze_epoch` epochs or, if that is null, `patience` validated epochs with no new best.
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
        scores = [score for score in scores if not math.isnan(score)]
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


class FineTune(TwoPhase):
    """Frozen, and then the encoder joins in while the rest of the model goes on at the optimiser's rate.

    The encoder's rate rises to `lr` over `warmup_epochs`, and halves every `half_life` epochs. A null `lr` follows the
    size of its weights: Adam moves each weight by about the rate, and published weights differ tenfold in size.
    It waits for a plateau through at most half of the epochs.
    """

    RELATIVE_RATE = 0.002

    def __init__(
        self,
        unfreeze_epoch: int | None,
        patience: int,
        lr: float | None,
        fixed_statistics: bool,
        warmup_epochs: float,
        half_life: float | None,
    ) -> None:
        super().__init__(unfreeze_epoch, patience, self.RELATIVE_RATE if lr is None else lr, fixed_statistics)
        if warmup_epochs < 0 or (half_life is not None and half_life <= 0):
            raise MedcapError("schedule.warmup_epochs must be 0 or more, and schedule.half_life above 0.")
        self.relative, self.warmup_epochs, self.half_life = lr is None, warmup_epochs, half_life

    def unfreezes(self, scores: Sequence[float]) -> bool:
        is_half_way = self.max_epochs is not None and len(scores) >= max(1, self.max_epochs // 2)
        return super().unfreezes(scores) or (self.unfreeze_epoch is None and is_half_way)

    def rates(self, optimiser_rate: float, stages: int, epochs: float) -> Rates:
        rate = self.lr * _warmth(epochs, self.warmup_epochs) * _decay(epochs, self.half_life)
        return Rates(optimiser_rate, [rate] * stages, self.relative)

    def check(self, max_epochs: int) -> None:
        if self.unfreeze_epoch is not None:
            super().check(max_epochs)
        elif max_epochs < 2:
            raise MedcapError(
                "The encoder would never train, as two phases need two epochs. "
                "Raise trainer.max_epochs, or use schedule=end_to_end or schedule=frozen."
            )


class Gradual(TwoPhase):
    """Frozen, then one stage at a time from the output down, with BatchNorm's statistics fixed.

    A stage joins every `epochs_per_stage`, its rate rises from zero over `warmup_epochs`, and each stage's
    full rate is `layer_decay` times that of what lies above it. The decoder runs at `lr`,
    which halves every `half_life` epochs.
    """

    def __init__(
        self,
        unfreeze_epoch: int | None,
        patience: int,
        lr: float,
        fixed_statistics: bool,
        epochs_per_stage: float,
        warmup_epochs: float,
        layer_decay: float,
        half_life: float | None,
    ) -> None:
        super().__init__(unfreeze_epoch, patience, lr, fixed_statistics)
        if min(epochs_per_stage, warmup_epochs, layer_decay) < 0 or (
            half_life is not None and half_life <= 0
        ):
            raise MedcapError(
                "The schedule's epochs and layer_decay must be 0 or more, and its half_life above 0."
            )
        self.epochs_per_stage, self.warmup_epochs = epochs_per_stage, warmup_epochs
        self.layer_decay, self.half_life = layer_decay, half_life

    def rates(self, optimiser_rate: float, stages: int, epochs: float) -> Rates:
        top = self.lr * _decay(epochs, self.half_life)
        rates: list[float | None] = []
        for depth in reversed(range(stages)):
            age = epochs - depth * self.epochs_per_stage
            warmth = _warmth(age, self.warmup_epochs)
            rates.append(top * self.layer_decay ** (depth + 1) * warmth if age > 0 else None)
        return Rates(top, rates)


def _warmth(epochs: float, warmup_epochs: float) -> float:
    return min(1.0, epochs / warmup_epochs) if warmup_epochs else 1.0


def _decay(epochs: float, half_life: float | None) -> float:
    return 1.0 if half_life is None else float(0.5 ** (epochs / half_life))
