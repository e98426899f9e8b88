"""Self-critical sequence training: a policy gradient whose reward is a score."""

import math
from collections.abc import Mapping

from torch import Tensor

from medcap.errors import MedcapError, check_range


class SelfCriticalLoss:
    """REINFORCE with a leave-one-out baseline: each sample is compared with the mean reward of its image's others.

    Args:
        reward: A score's name, or weights by name. None means the score that chooses the checkpoint.
        samples: The number of answers drawn for each image.
        cross_entropy: The weight of the true answers' mean token loss, which the training module adds.
    """

    def __init__(
        self, reward: str | Mapping[str, float] | None, samples: int, cross_entropy: float = 0.0
    ) -> None:
        check_range("loss.cross_entropy", cross_entropy, 0, 1000)
        check_range("loss.samples", samples, 2, 256)
        self.samples, self.cross_entropy = samples, cross_entropy
        self.weights = dict(reward) if isinstance(reward, Mapping) else {}
        if isinstance(reward, str):
            self.weights = {reward: 1.0}
        numbers = all(type(value) in (int, float) and math.isfinite(value) for value in self.weights.values())
        if reward is not None and not (numbers and any(self.weights.values())):
            raise MedcapError(
                "loss.reward takes a score's name, or weights that are not all 0, "
                "as in 'loss.reward={cider:1,claim_f1:0.5}'."
            )

    def __call__(self, log_probabilities: Tensor, rewards: Tensor) -> Tensor:
        """Compute the loss for one part of a batch.

        Args:
            log_probabilities: [images, samples], of each whole sample.
            rewards: [images, samples].

        Returns:
            A scalar, summed over images. Its value estimates minus the expected reward, and its gradient is an
            unbiased estimate of the gradient of that.
        """
        baseline = (rewards.sum(1, keepdim=True) - rewards) / (self.samples - 1)
        surrogate = (rewards - baseline) * (log_probabilities - log_probabilities.detach())
        return -(rewards + surrogate).mean(1).sum()
