"""The training step of `loss=self_critical`, and its watch for a model that stops looking at the image."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from medcap.contracts import Answer, Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import SequencePredictor
from medcap.losses import SelfCriticalLoss
from medcap.models import Features
from medcap.scoring import ScoreRules
from medcap.targets import TaskTarget
from medcap.training.batches import Batch, TrainingData
from medcap.training.rewards import Reward
from medcap.training.rollouts import roll_out

log = logging.getLogger(__name__)
LEAST_GAIN = 0.05
"""The share of its score that a model must lose when its answers are shuffled."""


class SelfCritical:
    def __init__(
        self, predictor: SequencePredictor, loss: SelfCriticalLoss, score: str, rules: ScoreRules
    ) -> None:
        self.predictor, self.loss, self.score, self.rules = predictor, loss, score, rules
        self.weights = loss.weights or {score: 1.0}
        for name in self.weights:
            reward = predictor.targets.score(name)
            if name == "similarity":
                raise MedcapError(
                    "similarity reads image files, so it cannot be a reward. Change loss.reward."
                )
            if reward.lower_is_better and self.weights[name] > 0:
                raise MedcapError(
                    f"{name} is better when lower, so give it a weight below 0, "
                    f"as in 'loss.reward={{cider:1,{name}:-0.5}}'."
                )
        self._reward: Reward | None = None
        self._records: list[Record] = []
        self._collapsed = False

    def step(self, features: Features, batch: Batch, data: TrainingData) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and the samples' mean reward, mean length and distinct share."""
        predictor, codec, reward = self.predictor, self.predictor.codec, self._reward_for(data)
        samples, log_probabilities = roll_out(
            predictor.decoder, features, codec, self.loss.samples, predictor.search.max_length
        )
        answers = [codec.decode(sample) for sample in samples]
        rewards = torch.from_numpy(reward([self._records[index] for index in batch.share.examples], answers))
        given = rewards.float().to(log_probabilities.device, non_blocking=True)
        return self.loss(log_probabilities, given) / batch.share.total_examples, {
            "samples/reward": rewards.mean(),
            "samples/length": torch.tensor(sum(map(len, samples)) / len(samples)),
            "samples/distinct": torch.tensor(len(set(map(_unordered, answers))) / len(answers)),
        }

    def check_collapse(
        self, records: Sequence[Record], predictions: Sequence[Prediction], data: TrainingData
    ) -> None:
        """Warn when the answers score nearly as well on other images as on their own.

        It goes by the score that chooses the checkpoint, because a reward need not depend on the truth.
        """
        score, order = (
            self._target(data).score(self.score),
            np.random.default_rng(0).permutation(len(predictions)),
        )
        real, shuffled = (
            score.mean(records, said) for said in (predictions, [predictions[at] for at in order])
        )
        warned, self._collapsed = self._collapsed, real - shuffled < LEAST_GAIN * abs(real)
        if self._collapsed and not warned:
            log.warning(
                "The model has nearly stopped using the image: its answers' %s is %.3f, and %.3f when "
                "they are shuffled among the images. Lower optim.lr, train for fewer epochs, or change loss.reward.",
                self.score,
                real,
                shuffled,
            )

    def _reward_for(self, data: TrainingData) -> Reward:
        if self._reward is None:
            train = data.records["train"]
            self._reward = Reward(self.weights, self._target(data), train)
            counts = zip(train, data.target_counts, strict=True)
            self._records = [own for own, count in counts for _ in range(count)]
        return self._reward

    def _target(self, data: TrainingData) -> TaskTarget:
        rules = replace(self.rules, device=str(self.predictor.encoder.mean.device))
        return self.predictor.targets.under(data.store.skip_empty, rules).main


def _unordered(answer: Answer) -> str | frozenset[str]:
    return answer if isinstance(answer, str) else frozenset(answer)
