"""`model.risk` for concepts and further columns: state only what is surer than a calibrated threshold."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError, check_range
from medcap.inference.heads import Head
from medcap.inference.risk import risk_threshold
from medcap.targets import Targets


class Abstention(nn.Module):
    """One threshold for the concepts together, then one for each further column. Each keeps `risk` by itself."""

    thresholds: Tensor

    def __init__(self, risk: float, targets: Targets, heads: Sequence[Head]) -> None:
        super().__init__()
        if not targets.main.is_labels:
            raise MedcapError(
                "This model abstains only from labels and classes. Leave the risk out. Captions keep a "
                "risk only in a single run of experiment=safe_captions."
            )
        if unable := [head.column for head in heads if not head.can_abstain]:
            raise MedcapError(
                f"A model cannot abstain from the {unable[0].kind} column '{unable[0].name}'. Leave the risk out, "
                "or learn that column in a run of its own."
            )
        check_range("model.risk", risk, 0.001, 0.5)
        self.risk, self.heads, self.has_labels = risk, heads, targets.has_labels
        self.register_buffer("thresholds", torch.ones(1 + len(heads), dtype=torch.float64))

    def fit(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> None:
        """Set each threshold on the records whose truth is known. The model must not have been fitted on them."""
        pairs = list(zip(records, predictions, strict=True))
        if self.has_labels:
            self._set(
                0, "labels", [(r, _surest_false_concept(r, p)) for r, p in pairs if r.concepts is not None]
            )
        for at, head in enumerate(self.heads, 1):
            known = (pair for pair in pairs if head.column.is_known(pair[0]))
            errors = [(r, -math.inf if head.is_right(r, p) else head.confidence(p)) for r, p in known]
            self._set(at, f"a value of '{head.column.name}'", errors)

    def _set(self, at: int, what: str, errors: Sequence[tuple[Record, float]]) -> None:
        """Set one threshold so that it keeps `risk`.

        `errors` has each record with the confidence of its surest wrong statement, or -inf for none.
        """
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
            values = dict(found.values)
            for head, limit in zip(self.heads, limits, strict=True):
                if head.confidence(found) <= limit:
                    dropped.add(head.column.describe(found))
                    values[head.column.name] = ""
            return replace(
                found,
                concepts=tuple(name for name in found.concepts or () if name not in dropped),
                values=values,
                evidence=tuple(evidence for evidence in found.evidence if evidence.token not in dropped),
            )

        return list(map(cut, predictions))


def _surest_false_concept(record: Record, found: Prediction) -> float:
    """Every rated concept counts, chosen or not, so that the threshold also holds under another search."""
    possible = {name.upper() for name in (*(record.concepts or ()), *record.unknown)}
    return max(
        (p for name, p in found.confidences.items() if name.upper() not in possible), default=-math.inf
    )
