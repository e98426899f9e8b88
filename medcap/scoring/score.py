"""The type of every score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.scoring.intervals import ZERO_TO_ONE, Bounds, Estimate, mean_with_interval
from medcap.scoring.pair_scorer import Floats

Blind: TypeAlias = Mapping[str, Answer]
"""For each score by name, the best answer that ignores the image."""

SUFFIXES = ("", "_low", "_high", "_gain", "_gain_low", "_gain_high", "_baseline")
"""What follows a score's name in the keys of `metrics.json`."""
GAP = "_blind_gap"
"""What follows a score's name in the key of its paired gap to the image-blind answer, which has an interval."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """A way to judge predictions. `Targets.score(name)` gives one, under a model's or a data set's rules.

    Attributes:
        name: As users type it, and as `metrics.json` has it.
        title: As tables and pages show it.
        bounds: Its lowest and highest possible values, which its intervals need.
        lower_is_better: Its direction.
        count_key: The key of `metrics.json` that counts its records, if it may cover fewer than the split has.
        splits_by_record: Whether any subgroup's score is the mean of those records' `values` in the whole split.
        needs_confidences: Whether it reads the probabilities, which a file of predictions does not hold.
    """

    name: str
    title: str
    bounds: Bounds = ZERO_TO_ONE
    lower_is_better: bool = False
    count_key: str | None = None
    splits_by_record: bool = True
    needs_confidences: bool = False

    def truth(self, record: Record) -> Truth | None:
        """What a record's answer is compared with, or None if that is not known."""
        raise NotImplementedError

    def values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        """One value for each record, whose mean is the score. NaN marks a record that the score leaves out."""
        raise NotImplementedError

    def shown_values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        """Each record's own score, for a page. It differs from `values` only where those are weighted."""
        return self.values(records, predictions)

    def mean(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> float:
        """The score. It raises `MedcapError` if it leaves out every record."""
        raise NotImplementedError

    def blind_prediction(self, blind: Blind) -> Prediction | None:
        """The image-blind prediction for this score, if `blind` has one."""
        raise NotImplementedError

    def estimate(self, records: Sequence[Record], values: Floats) -> Estimate:
        """The mean of these records' values, with a 95% interval that counts each patient once."""
        known = np.flatnonzero(~np.isnan(values))
        return mean_with_interval(values[known], [records[at].group for at in known.tolist()], self.bounds)

    def class_count(self, records: Sequence[Record]) -> int:
        """How many classes the score is a mean over, for these records. Means over different classes do not compare."""
        return 1

    def merit(self, value: float) -> float:
        """The value with the sign that makes higher better, by which epochs, settings and runs are ranked."""
        return -value if self.lower_is_better else value
