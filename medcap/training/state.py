"""How far a module's training has come. The module alone changes it, and saves it in Lightning's checkpoints."""

from dataclasses import dataclass, field

import numpy as np

PHASES = ("frozen", "end_to_end")


@dataclass
class RunState:
    epoch: int = 0
    """Epochs whose steps have all been taken."""
    batch: int = 0
    """Optimiser steps taken since then."""
    step: int = 0
    unfrozen_at: int | None = None
    """How many epochs had finished when the encoder began to train."""
    weight_size: float | None = None
    """The encoder's at that time, if its rate follows that."""
    scores: list[float] = field(default_factory=list)
    """Each epoch's last validation score, or NaN if it had none. One that is better when lower is negated."""
    sums: dict[str, list[float]] = field(default_factory=dict)
    """The total and the count of each value that is averaged over an epoch."""
    row: dict[str, float] = field(default_factory=dict)
    """The epoch's latest rates and scores."""

    @property
    def frozen(self) -> bool:
        return self.unfrozen_at is None

    @property
    def phase(self) -> str:
        return PHASES[0] if self.frozen else PHASES[1]

    @property
    def latest_epoch(self) -> int:
        """The epoch of the latest step, counted from 1."""
        return self.epoch + bool(self.batch)

    def scores_of(self, epochs: int) -> list[float]:
        """The validation scores of the first `epochs` epochs, with NaN for an epoch that has none."""
        return [*self.scores, *[np.nan] * epochs][:epochs]

    def add(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = [total + value, count + 1]


def derived_seed(*numbers: int) -> int:
    """A seed for one place in a run, so that a resumed run makes the same random choices."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
