"""Fixed per-channel scaling of features, measured once on training images."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    """Gives each channel a mean of 0 and a spread of 1 on the training images. Until it is fitted, it does nothing.

    Args:
        kind: The kind of feature that it is fitted on.
        width: The number of channels.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Measure the channels.

        Args:
            batches: Training features, each [images, ..., channels].
        """
        count, total, squares = 0, torch.zeros(()).double(), torch.zeros(()).double()
        for batch in batches:
            rows = batch.flatten(end_dim=-2).cpu().double()
            count, total, squares = count + len(rows), total + rows.sum(0), squares + rows.square().sum(0)
        mean = total / count
        spread = (squares / count - mean.square()).clamp(min=0).sqrt()
        # A channel that is nearly constant in training must not be scaled up hugely for an image that activates it.
        floor = 0.1 * float(spread.mean())
        self.mean.copy_(mean)
        self.scale.copy_(1 / spread.clamp(min=floor) if floor > 1e-7 else torch.ones_like(spread))

    def forward(self, features: Tensor) -> Tensor:
        """Scale features, [..., channels], keeping their shape."""
        return torch.addcmul(-self.mean * self.scale, features, self.scale)
