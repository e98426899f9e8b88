"""`model.risk` for concepts and choice columns: state only what is surer than a calibrated threshold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.inference.choice_decision import choice_token
from medcap.inference.risk import risk_threshold
from medcap.ranges import check_range
from medcap.text.spelling import value_key


class Abstention(nn.Module):
    """One threshold for the concepts together, then one for each choice column. Each keeps `risk` by itself."""

    thresholds: Tensor

    def __init__(self, risk: float, columns: Iterable[str], *, has_labels: bool) -> None:
        super().__init__()
        check_range("model.risk", risk, 0.001, 0.5)
        self.risk, self.columns, self.has_labels = risk, list(columns), has_labels
        self.register_buffer("thresholds", torch.ones(1 + len(self.columns), dtype=torch.float64))

    def fit(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> None:
        """Each threshold is set on the records whose truth is known. The model must not have been fitted on them."""
        pairs = list(zip(records, predictions, strict=True))
        if self.has_labels:
            self._set(
                0, "labels", [(r, _surest_false_concept(r, p)) for r, p in pairs if r.concepts is not None]
            )
        for at, name in enumerate(self.columns, 1):
            errors = [(r, _false_choice(r, p, name)) for r, p in pairs if r.choices.get(name)]
            self._set(at, f"a value of '{name}'", errors)

    def _set(self, at: int, what: str, errors: Sequence[tuple[Record, float]]) -> None:
        """`errors` has each record with the confidence of its surest wrong statement, or -inf for none."""
        if not errors:
            raise MedcapError(
                f"model.risk is calibrated on validation, where no record has {what}. "
                "Fill some in, or leave model.risk out."
            )
        confidences = torch.tensor([[confidence] for _, confidence in errors], dtype=torch.float64)
        groups = [record.group for record, _ in errors]
        threshold = risk_threshold(confidences, confidences.isfinite(), groups, self.risk)
        self.thresholds[at].fill_(min(max(threshold, -1), 2))  # Weight averaging cannot take an infinity.

    def forward(self, predictions: Sequence[Prediction]) -> list[Prediction]:
        """Drop the concepts and blank the values that are not sure enough. The confidences stay."""
        least, *limits = self.thresholds.tolist()

        def cut(found: Prediction) -> Prediction:
            dropped = {name for name in found.concepts or () if found.confidences[name] <= least}
            choices = {
                name: found.choices[name] if max(found.choice_confidences[name].values()) > limit else ""
                for name, limit in zip(self.columns, limits, strict=True)
            }
            dropped |= {choice_token(name, found.choices[name]) for name in choices if not choices[name]}
            return replace(
                found,
                concepts=tuple(name for name in found.concepts or () if name not in dropped),
                choices=choices,
                evidence=tuple(own for own in found.evidence if own.token not in dropped),
            )

        return list(map(cut, predictions))


def _surest_false_concept(record: Record, found: Prediction) -> float:
    """Every rated concept counts, chosen or not, so that the threshold also holds under another search."""
    possible = {name.upper() for name in (*(record.concepts or ()), *record.unknown)}
    return max(
        (p for name, p in found.confidences.items() if name.upper() not in possible), default=-math.inf
    )


def _false_choice(record: Record, found: Prediction, column: str) -> float:
    value = found.choices[column]
    is_right = value_key(value) == value_key(record.choices[column])
    return -math.inf if is_right else found.choice_confidences[column][value]
