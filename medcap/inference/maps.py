"""Turns a linear model's scores for each region of an image into heat maps."""

from collections.abc import Sequence

from torch import Tensor

from medcap.contracts import Evidence
from medcap.models import Encoder


def evidence_of(encoder: Encoder, labels: Sequence[str], scores: Tensor) -> tuple[Evidence, ...]:
    """Maps from `scores` [labels, regions], cut to the regions that add more than the mean one, and summing to 1."""
    maps = (scores - scores.mean(1, keepdim=True)).clamp(min=1e-20)
    maps = (maps / maps.sum(1, keepdim=True)).unflatten(1, encoder.spec.grid)
    return tuple(
        Evidence(label, heatmap, encoder.framing.box, in_square=not encoder.framing.stretch)
        for label, heatmap in zip(labels, maps.cpu().numpy(), strict=True)
    )
