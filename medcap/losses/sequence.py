"""Cross entropy over a sequence's real steps, END included, with the optional attention regulariser."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.errors import MedcapError
from medcap.losses.attention import AttentionRegulariser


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
