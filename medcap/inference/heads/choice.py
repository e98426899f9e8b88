"""From a logit for every value of a choice column to its one value, with calibrated probabilities."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.contracts import Prediction, Record
from medcap.inference.heads.base import ColumnHead
from medcap.targets.choice import Choice
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
MIXING_STEPS = 200


class ChoiceHead(ColumnHead[Choice]):
    """A softmax with temperature scaling (Guo et al., 2017). A code is a value's place, and a new value has none."""

    stored_as = "choice_decision", "temperatures"
    uncalibrated = 1.0
    can_abstain = True

    @property
    def size(self) -> int:
        return len(self.column.values)

    @property
    def classes(self) -> list[str]:
        return list(map(self.column.token, self.column.values))

    def code(self, cell: str) -> float:
        return self.column.places.get(value_key(cell), math.nan)

    def shares(self, codes: Tensor) -> Tensor:
        """Each value's share of the known records. Half a record is added to each, so that none is zero."""
        counts = codes[~codes.isnan()].long().bincount(minlength=self.size) + 0.5
        return counts / counts.sum()

    def regression_targets(self, codes: Tensor) -> sparse.csr_array:
        filled = np.flatnonzero(~codes.isnan().numpy())
        places = codes.numpy()[filled].astype(np.int64)
        return sparse.csr_array((np.ones(len(filled)), (filled, places)), (len(codes), self.size))

    def loss(self, outputs: Tensor, codes: Tensor) -> Tensor:
        return cross_entropy(outputs, codes.nan_to_num(-1).long(), ignore_index=-1, reduction="sum")

    def vote(self, codes: Tensor, neighbours: Sequence[list[int]]) -> Tensor:
        """Count the neighbours' votes for each value.

        One more vote, split as the training values are, keeps every value possible.
        """
        votes = [codes[places].long().bincount(minlength=self.size) for places in neighbours]
        return (torch.stack(votes) + self.shares(codes)).log()

    def calibrate(self, outputs: Tensor, codes: Tensor) -> None:
        from scipy import optimize

        if not (known := ~codes.isnan()).any():
            log.warning(
                "No held-out record has a training value of '%s', so it is not calibrated.", self.column.name
            )
            return
        logits, wanted = outputs.cpu().double()[known], codes[known]

        def cost(power: float) -> float:
            """The held-out loss at the temperature `exp(power)`.

            A weak prior at 1 keeps the temperature above 0 when every held-out answer is right.
            """
            return float(self.loss(logits / math.exp(power), wanted)) + power**2 / 2

        self.calibration.fill_(math.exp(optimize.minimize_scalar(cost, bounds=(-5, 5)).x))

    def answer(self, predictions: Sequence[Prediction], outputs: Tensor) -> list[Prediction]:
        """Add this column's value and probabilities to each prediction, likeliest first. A tie goes to the commoner."""
        logits, name, answered = outputs.cpu().double() / float(self.calibration), self.column.name, []
        chances, places = logits.softmax(1).sort(descending=True, stable=True)
        for found, row, order in zip(predictions, chances.tolist(), places.tolist(), strict=True):
            rated = {self.column.values[place]: chance for place, chance in zip(order, row, strict=True)}
            values, confidences = (
                found.values | {name: next(iter(rated))},
                found.choice_confidences | {name: rated},
            )
            answered.append(replace(found, values=values, choice_confidences=confidences))
        return answered

    def output_of(self, prediction: Prediction) -> int:
        return self.column.values.index(prediction.choices[self.column.name])

    def ballot(self, prediction: Prediction) -> NDArray[np.float64]:
        chances = np.zeros(self.size)
        for value, chance in prediction.choice_confidences[self.column.name].items():
            chances[self.column.places[value_key(value)]] = chance
        return chances

    def mixing_weights(self, ballots: NDArray[np.float64], codes: Tensor) -> NDArray[np.float64]:
        """The mixture that makes the true values likeliest, by expectation maximisation."""
        chances = ballots[np.arange(len(codes)), codes.long().numpy()]
        weights = super().mixing_weights(ballots, codes)
        for _ in range(MIXING_STEPS):
            parts = (chances + 1e-12) * weights
            weights = (parts / parts.sum(1, keepdims=True)).mean(0)
        return weights

    def mixed(self, mean: NDArray[np.float64]) -> Tensor:
        return torch.from_numpy(mean).clamp(min=1e-12).log()

    def confidence(self, prediction: Prediction) -> float:
        return max(prediction.choice_confidences[self.column.name].values())

    def is_right(self, record: Record, prediction: Prediction) -> bool:
        return bool(self.column.compare([record], [self.column.cell(prediction)])[0])
