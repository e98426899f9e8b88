"""Scores as torchmetrics metrics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from medcap.contracts import Answer, Truth
from medcap.scoring import per_image


class ConceptF1(Metric):
    """Each image's F1 between two sets of concepts, averaged over images, not over concepts.

    `skip_empty` leaves out images with no true concept. Otherwise they score 1 for an empty answer, else 0.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    total: Tensor
    images: Tensor

    def __init__(self, skip_empty: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.skip_empty = skip_empty
        self.add_state("total", torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("images", torch.zeros((), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predicted: Sequence[Answer], truth: Sequence[Truth]) -> None:
        if truth:
            scores = torch.from_numpy(per_image("f1", truth, predicted, skip_empty=self.skip_empty))
            self.total += float(scores.nansum())
            self.images += int(scores.isfinite().sum())

    def compute(self) -> Tensor:
        return self.total / self.images
