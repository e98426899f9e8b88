"""Binary cross entropy over concepts, and the asymmetric loss that generalises it."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from medcap.errors import MedcapError


class MultiLabelLoss:
    """A tagger's loss: the asymmetric loss of Ridnik and others (2021), or with all settings at 0 cross entropy.

    A subclass overrides `forward` or `__call__`.

    Args:
        gamma_positive: The focal exponent of positives. Above 0, easy ones count less.
        gamma_negative: The same for negatives.
        margin: A negative with a lower probability than this costs nothing.
    """

    def __init__(self, gamma_positive: float, gamma_negative: float, margin: float) -> None:
        if min(gamma_positive, gamma_negative) < 0 or not 0 <= margin < 1:
            raise MedcapError("The loss's gammas must be 0 or more, and loss.margin from 0 to under 1.")
        self.gamma_positive, self.gamma_negative, self.margin = gamma_positive, gamma_negative, margin

    def __call__(self, logits: Tensor, present: Tensor) -> Tensor:
        return self.forward(logits, present)

    def forward(self, logits: Tensor, present: Tensor) -> Tensor:
        """Compute the loss for one part of a batch.

        Args:
            logits: [images, concepts], before the sigmoid.
            present: [images, concepts], True where the image has the concept.

        Returns:
            A scalar, the sum over images and concepts. The caller divides it by the size of the whole batch.
        """
        logits = logits.float()
        if not (self.gamma_positive or self.gamma_negative or self.margin):
            return binary_cross_entropy_with_logits(logits, present.float(), reduction="sum")
        positive, negative = logsigmoid(logits), logsigmoid(-logits)
        if self.gamma_positive:
            positive = positive * (self.gamma_positive * negative).exp()
        if self.margin:
            negative = (negative.exp() + self.margin).clamp(max=1).log()
        if self.gamma_negative:  # The floor keeps the gradient finite for a gamma under 1.
            negative = negative * (-negative.expm1()).clamp(min=1e-8) ** self.gamma_negative
        return -torch.where(present, positive, negative).sum()
