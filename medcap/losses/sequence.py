"""The loss of a sequence model: cross entropy, and the attention regulariser of the 2019 paper (equations 1 to 4)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.errors import MedcapError


class SequenceLoss:
    """Cross entropy over each sequence's tokens and its END, plus an optional attention regulariser.

    A subclass overrides `forward` or `__call__`.

    Args:
        per: What the summed cross entropy is divided by: `image` or `token`.
        weighted: Multiply each image's sum by the longest target's length over its own, as in the 2019 paper's
            model D.
        lambda1: The weight of `coverage`. With all three weights at 0, the decoder needs no attention.
        lambda2: The weight of the inverse of `saliency`.
        lambda3: The weight of the inverse of `time_diversity`.
        delta: A floor under saliency and diversity, which keeps their inverses finite.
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
        """Compute the named terms that add up to the loss, for one part of a batch.

        Args:
            logits: [tokens, vocabulary], packed, with no padding. Row i scores `targets[real][i]`.
            attention: [images, steps, regions], zero at padded steps. None if the decoder does not attend.
            targets: [images, steps], each image's token ids, then END, then padding.
            real: [images, steps], True where a target is not padding.
            longest: The codec's cap on a target's length, or else the longest in training, without END.
            images: The number of examples in the whole batch, over all devices and accumulated passes.
            tokens: The number of real steps in that whole batch, END included.

        Returns:
            Scalars by name, each a sum over this part divided by `images` or `tokens`. Each is logged as
            `loss/NAME`.
        """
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
        """The average weight of one token's cross entropy, so that an auxiliary loss can be given the same scale.

        Args:
            longest: As in `forward`.
            images: As in `forward`.
            tokens: As in `forward`.

        Returns:
            The factor for a sum of tokens' losses.
        """
        weight = longest * images / max(tokens - images, images) if self.weighted else 1
        return weight / (images if self.per == "image" else tokens)


def set_cross_entropy(logits: Tensor, ids: Tensor, lengths: Tensor, specials: int) -> Tensor:
    """An auxiliary loss that asks the first step to predict every one of an image's concepts.

    Args:
        logits: [tokens, vocabulary], packed, with `lengths + 1` rows for each image.
        ids: [images, steps], each image's concepts, padded with a special token.
        lengths: [images], the number of concepts.
        specials: The number of special tokens, which open the vocabulary. They are left out of the softmax, so
            this loss says nothing of when an answer ends.

    Returns:
        The cross entropy, summed over images and concepts.
    """
    firsts = (lengths + 1).cumsum(0) - lengths - 1
    with torch.autocast(logits.device.type, enabled=False):
        scores = logits[firsts, specials:].float().log_softmax(1)
        return -(scores.gather(1, (ids - specials).clamp(min=0)) * (ids >= specials)).sum()


def coverage(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 1: low when every region gets attention over the course of the sequence.

    Args:
        attention: [images, steps, regions].
        real: [images, steps], True where a step is not padding.

    Returns:
        [images].
    """
    return (1 - (attention * real[..., None]).sum(1)).square().sum(-1)


def saliency(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 2: high when each step's map has a peak.

    Args:
        attention: [images, steps, regions].
        real: [images, steps], True where a step is not padding.

    Returns:
        [images].
    """
    mean = attention.mean(-1).masked_fill(~real, 1)
    return ((attention.amax(-1) - mean) / mean * real).sum(1) / real.sum(1)


def time_diversity(attention: Tensor, real: Tensor) -> Tensor:
    """Equation 3, with the population standard deviation: high when the maps differ between steps.

    Args:
        attention: [images, steps, regions].
        real: [images, steps], True where a step is not padding.

    Returns:
        [images].
    """
    weights = (real / real.sum(1, keepdim=True))[..., None]
    # Dividing first keeps the variance of a region with almost no attention from underflowing.
    relative = attention / (attention * weights).sum(1, keepdim=True).clamp(min=1e-12)
    variance = ((relative - (relative * weights).sum(1, keepdim=True)).square() * weights).sum(1)
    varies = variance > 1e-12  # The root's gradient is infinite at zero.
    return (variance.masked_fill(~varies, 1).sqrt() * varies).mean(-1)


@dataclass(frozen=True)
class AttentionRegulariser:
    """Rewards attention that covers the image, has a peak, and moves between steps. It is false if all weights are 0.

    Args:
        lambda1: The weight of `coverage`.
        lambda2: The weight of the inverse of `saliency`.
        lambda3: The weight of the inverse of `time_diversity`.
        delta: A floor under saliency and diversity.
    """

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
        """Compute the three terms of equation 4.

        Args:
            attention: [images, steps, regions].
            real: [images, steps], True where a step is not padding.

        Returns:
            The weighted `coverage`, `saliency` and `time_diversity` terms, each [images].
        """
        attention = attention.float()
        return {
            "coverage": self.lambda1 * coverage(attention, real),
            "saliency": self.lambda2 / saliency(attention, real).clamp(min=self.delta),
            "time_diversity": self.lambda3 / time_diversity(attention, real).clamp(min=self.delta),
        }
