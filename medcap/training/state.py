"""How far a run has come. It is saved in `last.ckpt`, and everything else about resuming follows from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

PHASES = ("frozen", "end_to_end")


@dataclass
class RunState:
    epoch: int = 0
    """Finished epochs."""
    batch: int = 0
    """Optimiser steps taken in the present epoch."""
    step: int = 0
    unfrozen_at: int | None = None
    """How many epochs had finished when the encoder began to train."""
    scores: list[float] = field(default_factory=list)
    """The validation score after each finished epoch."""
    history: list[dict[str, Any]] = field(default_factory=list)
    sums: dict[str, list[float]] = field(default_factory=dict)
    """The total and the count of each value that is averaged over the present epoch."""
    row: dict[str, float] = field(default_factory=dict)
    """The present epoch's other values."""

    @property
    def frozen(self) -> bool:
        return self.unfrozen_at is None

    @property
    def phase(self) -> str:
        return PHASES[0] if self.frozen else PHASES[1]


def derived_seed(*numbers: int) -> int:
    """Every random choice is seeded from its place in the run, so a resumed run makes the same choices."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
