"""A paired difference between two sets of answers, and what to call it."""

import math
from typing import Literal, NamedTuple

NOTHING = 1e-9
"""A difference below this is rounding."""


class Gap(NamedTuple):
    """One side's score less the other's, with its 95% interval. The ends are NaN if there is no interval."""

    difference: float
    low: float
    high: float
    lower_is_better: bool = False

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > NOTHING or self.high < -NOTHING

    @property
    def is_ahead(self) -> bool:
        """Whether the first side has the better score, clearly or not."""
        return (self.difference < 0) == self.lower_is_better

    @property
    def verdict(self) -> Literal["better", "worse", "tie", "unclear"]:
        if abs(self.difference) < NOTHING:
            return "tie"
        if not self.clear:
            return "unclear"
        return "better" if self.is_ahead else "worse"

    def reversed(self) -> "Gap":
        """The same gap, seen from the other side."""
        return Gap(-self.difference, -self.high, -self.low, self.lower_is_better)
