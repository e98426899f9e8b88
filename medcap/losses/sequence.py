"""Cross entropy over a sequence's real steps, END included, with the optional attention regulariser."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.errors import MedcapError


class SequenceLoss:
    """`per` names the cross entropy's denominator: `image` sums over steps, and `token` averages over them.

    `weighted` multiplies an image's sum by the longest target's length over its own (the 2019 paper's model D).
    """

    def __init__(
        self, per: str, weighted: bool, lambda1: float, lambda2: float, lambda3: float, delta: float
    ) -> None:
        if per not in ("image", "token"):
            raise MedcapError(f"loss.per={per} is not a choice. Use image or token.")
        self.per, self.weighted = per, weighted
        self.regulariser = AttentionRegulariser(lambda1, lambda2, lambda3, delta)

    def __call__(self, *arguments: Any, **counts: Any) -> dict[str, Tensor]:
        return self.forward(*arguments, **counts)

    def forward(
        self,
        logits: Tensor,
        attention: Tensor | None,
        targets: Tensor,
        real: Tensor,
        *,
        longest: int,
        images: int,
        tokens: int,
    ) -> dict[str, Tensor]:
        """Named terms that add up to the loss. `images` and `tokens` count the whole batch, on all devices."""
        with torch.autocast(logits.device.type, enabled=False):
            # Unlike a mask, a sort does not make the host wait for a GPU to count.
            places = real.flatten().byte().argsort(descending=True, stable=True)[: len(logits)]
            losses = cross_entropy(logits.float(), targets.flatten()[places], reduction="none")
            if self.weighted:
                weights = longest / (real.sum(1, keepdim=True) - 1).clamp(min=1)
                losses = losses * weights.expand_as(real).flatten()[places]
            terms = {"cross_entropy": losses.sum() / (images if self.per == "image" else tokens)}
            if self.regulariser:
                assert attention is not None
                terms |= {
                    name: term.sum() / images for name, term in self.regulariser(attention, real).items()
                }
        return terms

    def token_weight(self, *, longest: int, images: int, tokens: int) -> float:
        """About what one token's cross entropy counts for, so that an auxiliary loss can be given the same scale."""
        weight = longest * images / max(tokens - images, images) if self.weighted else 1
        return weight / (images if self.per == "image" else tokens)


def set_cross_entropy(logits: Tensor, ids: Tensor, lengths: Tensor, specials: int) -> Tensor:
    """The summed cross entropy of all of each image's concepts, as if each came first.

    `logits` are packed as in `Decoded`, with a step for END. `ids` [B, T] are padded past `lengths` [B]. The first
    `specials` tokens are left out of the softmax, so this says nothing of when an answer ends.
    """
    firsts = (lengths + 1).cumsum(0) - lengths - 1
    with torch.autocast(logits.device.type, enabled=False):
        scores = logits[firsts, specials:].float().log_softmax(1)
        return -(scores.gather(1, (ids - specials).clamp(min=0)) * (ids >= specials)).sum()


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
