"""Turns a linear model's scores for each region of an image into heat maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from medcap.contracts import Evidence
from medcap.inference.heads import Head
from medcap.models import Encoder


def output_names(concepts: Sequence[str], heads: Sequence[Head]) -> list[str]:
    """What each of a classifier's outputs stands for: a concept, `COLUMN: VALUE`, or a column with one output."""
    return [*concepts, *(name for head in heads for name in head.classes or [head.column.name] * head.size)]


def is_mean_of(grid: Tensor, vector: Tensor) -> bool:
    """Whether a vector [channels] is the mean of a grid [regions, channels], to the precision that both are kept in."""
    return vector.shape == grid.shape[1:] and torch.allclose(grid.mean(0), vector, rtol=0.01, atol=0.01)


def evidence_of(encoder: Encoder, labels: Sequence[str], scores: Tensor) -> tuple[Evidence, ...]:
    """Maps from `scores` [labels, regions], cut to the regions that add more than the mean one, and summing to 1."""
    maps = (scores - scores.mean(1, keepdim=True)).clamp(min=1e-20)
    maps = (maps / maps.sum(1, keepdim=True)).unflatten(1, encoder.spec.grid)
    return tuple(
        Evidence(label, heatmap, encoder.framing.box, in_square=not encoder.framing.stretch)
        for label, heatmap in zip(labels, maps.cpu().numpy(), strict=True)
    )
