"""The tagger's head: generalised-mean pooling, then one linear layer."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from medcap.errors import MedcapError
from medcap.models.standardiser import Standardiser

FLOOR = 1e-6  # Powers need positive values, so a transformer's negative features count as zero.


class TaggerHead(nn.Module):
    """Generalised-mean pooling and a linear layer. The learnt exponent gives the mean at 1, and nears the maximum."""

    prior: Tensor
    """The concepts' training log-odds, from which the logits start."""

    def __init__(self, width: int, concepts: int, exponent: float, dropout: float) -> None:
        super().__init__()
        if exponent < 1 or not 0 <= dropout < 1:
            raise MedcapError("model.exponent must be 1 or more, and model.dropout from 0 to under 1.")
        self.exponent = nn.Parameter(torch.tensor(float(exponent)))
        self.standardise = Standardiser("grid", width)
        self.dropout = nn.Dropout(dropout)
        self.weight = nn.Parameter(torch.zeros(concepts, width))
        self.bias = nn.Parameter(torch.zeros(concepts))
        self.register_buffer("prior", torch.zeros(concepts))

    def fit(self, grids: Iterable[Tensor], frequencies: Tensor) -> None:
        self.standardise.fit(self.pool(grid) for grid in grids)
        self.prior.copy_(frequencies.logit())

    def pool(self, grid: Tensor) -> Tensor:
        """From [B, N, C] to [B, C]."""
        powers, peaks = self._powers(grid)
        return peaks * powers.mean(1) ** (1 / self.exponent)

    def forward(self, grid: Tensor) -> Tensor:
        return self.classify(self.embed(grid))

    def embed(self, grid: Tensor) -> Tensor:
        """Pooled and standardised, [B, C]."""
        # Half precision would round away the small differences that standardising magnifies.
        with torch.autocast(grid.device.type, enabled=False):
            embedded: Tensor = self.standardise(self.pool(grid))
            return embedded

    def classify(self, embedded: Tensor) -> Tensor:
        with torch.autocast(embedded.device.type, enabled=False):
            return nn.functional.linear(self.dropout(embedded), self.weight, self.bias + self.prior)

    def activation_maps(self, grid: Tensor, concepts: Tensor) -> Tensor:
        """[concepts, N] for one image's grid [N, C]: each region's part of the logit, less a constant.

        A channel's pooled value is shared among the regions in proportion to their powers.
        """
        powers = self._powers(grid[None])[0][0]
        parts = powers / powers.sum(0) * self.pool(grid[None]) * self.standardise.scale
        return self.weight[concepts] @ parts.T

    def _powers(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """Powers relative to each channel's peak, which cannot overflow, and those peaks."""
        logs = grid.float().clamp(min=FLOOR).log()
        peaks = logs.detach().amax(1, keepdim=True)
        return ((logs - peaks) * self.exponent).exp(), peaks.squeeze(1).exp()
