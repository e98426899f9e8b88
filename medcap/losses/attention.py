"""The attention regulariser of the 2019 paper, equations 1 to 4.

Each function takes attention [B, T, N] and a mask of real steps [B, T], and gives one value per image.
"""

from dataclasses import dataclass

from torch import Tensor

from medcap.errors import MedcapError


def coverage(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 1: low when every region gets attention over the course of the sequence."""
    return (1 - (attention * real[..., None]).sum(1)).square().sum(-1)


def saliency(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 2: high when each step's map has a peak."""
    mean = attention.mean(-1).masked_fill(~real, 1)
    return ((attention.amax(-1) - mean) / mean * real).sum(1) / real.sum(1)


def time_diversity(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 3, with the population standard deviation: high when the maps differ between steps."""
    weights = (real / real.sum(1, keepdim=True))[..., None]
    # Dividing first keeps the variance of a region with almost no attention from underflowing.
    relative = attention / (attention * weights).sum(1, keepdim=True).clamp(min=1e-12)
    variance = ((relative - (relative * weights).sum(1, keepdim=True)).square() * weights).sum(1)
    varies = variance > 1e-12  # The root's gradient is infinite at zero.
    return (variance.masked_fill(~varies, 1).sqrt() * varies).mean(-1)


@dataclass(frozen=True)
class AttentionRegulariser:
    lambda1: float
    lambda2: float
    lambda3: float
    delta: float

    def __post_init__(self) -> None:
        if min(self.lambda1, self.lambda2, self.lambda3) < 0 or self.delta <= 0:
            raise MedcapError("loss.lambda1 to loss.lambda3 must be zero or more, and loss.delta above zero.")

    def __bool__(self) -> bool:
        return any((self.lambda1, self.lambda2, self.lambda3))

    def __call__(self, attention: Tensor, real: Tensor) -> dict[str, Tensor]:
        """The three terms of equation 4."""
        attention = attention.float()
        return {
            "coverage": self.lambda1 * coverage(attention, real),
            "saliency": self.lambda2 / saliency(attention, real).clamp(min=self.delta),
            "time_diversity": self.lambda3 / time_diversity(attention, real).clamp(min=self.delta),
        }
