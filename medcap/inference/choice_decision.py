"""From a logit for every value of a choice column to its one value, with calibrated probabilities."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from medcap.contracts import Prediction
from medcap.scoring.choices import Choices
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
ChoiceValues: TypeAlias = Mapping[str, Sequence[str]]
"""Each choice column's values."""
UNKNOWN = -1


def choice_token(column: str, value: str) -> str:
    """How a choice is shown among concepts."""
    return f"{column}: {value}"


class ChoiceDecision(nn.Module):
    """A softmax for each column, with temperature scaling (Guo et al., 2017). Logits come as one tensor a column."""

    temperatures: Tensor

    def __init__(self, values: ChoiceValues) -> None:
        super().__init__()
        self.values = {column: list(own) for column, own in values.items()}
        self.sizes = [len(own) for own in values.values()]
        self.register_buffer("temperatures", torch.ones(len(values)), persistent=bool(values))

    def indices(self, records: Sequence[Choices]) -> Tensor:
        """[records, columns]: the place of each record's value, or `UNKNOWN` for a blank or a new value."""
        found = torch.empty(len(records), len(self.values), dtype=torch.long)
        for at, (column, values) in enumerate(self.values.items()):
            places = {value_key(value): place for place, value in enumerate(values)}
            keys = (value_key(record.get(column, "")) for record in records)
            found[:, at] = torch.tensor([places.get(key, UNKNOWN) for key in keys], dtype=torch.long)
        return found

    def frequencies(self, indices: Tensor) -> list[Tensor]:
        """Each column's values' shares of the known records, with half a record added to each value."""
        pairs = zip(indices.T, self.sizes, strict=True)
        counts = (own[own != UNKNOWN].bincount(minlength=size) + 0.5 for own, size in pairs)
        return [own / own.sum() for own in counts]

    def fit(self, column: int, logits: Tensor, wanted: Tensor) -> None:
        """Set one column's temperature. The logits must come from a model that never saw these records."""
        from scipy import optimize

        known = wanted != UNKNOWN
        if not known.any():
            name = list(self.values)[column]
            log.warning("No held-out record has a training value of '%s', so it is not calibrated.", name)
            return
        logits, wanted = logits.cpu().double()[known], wanted[known]

        def cost(power: float) -> float:
            """A weak prior at 1 keeps the temperature above 0 when every held-out answer is right."""
            return float(cross_entropy(logits / math.exp(power), wanted, reduction="sum")) + power**2 / 2

        self.temperatures[column].fill_(math.exp(optimize.minimize_scalar(cost, bounds=(-5, 5)).x))

    def forward(self, predictions: Sequence[Prediction], logits: Sequence[Tensor]) -> list[Prediction]:
        """The predictions with their choices added. Values are listed likeliest first; a tie goes to the commoner."""
        if not self.values:
            return list(predictions)
        rated: list[dict[str, dict[str, float]]] = [{} for _ in predictions]
        for (column, values), own, temperature in zip(
            self.values.items(), logits, self.temperatures.tolist(), strict=True
        ):
            chances, places = (own.cpu().double() / temperature).softmax(1).sort(descending=True, stable=True)
            for record, row, order in zip(rated, chances.tolist(), places.tolist(), strict=True):
                record[column] = dict(zip(map(values.__getitem__, order), row, strict=True))
        return [
            replace(found, choices={name: next(iter(own[name])) for name in own}, choice_confidences=own)
            for found, own in zip(predictions, rated, strict=True)
        ]
