"""Self-critical training: sampled answers, their rewards, and a watch for a model that stops looking at the image."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from medcap.contracts import Answer, Prediction, Record
from medcap.data.sampling import fixed_sample
from medcap.errors import MedcapError
from medcap.inference import SequencePredictor
from medcap.losses import SelfCriticalLoss
from medcap.models import Decoder, Features
from medcap.models.decoders.base import step_mask
from medcap.scoring import ScoreRules
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.unknowns import without_unknown
from medcap.search.base import to_device
from medcap.search.sampling import drop_ended
from medcap.targets import TaskTarget
from medcap.text import Codec
from medcap.training.batches import Batch, TrainingData

log = logging.getLogger(__name__)
RARITY_RECORDS = 1000
"""CIDEr weighs n-grams by their rarity, of which one batch says too little, so this many records are added."""
LEAST_GAIN = 0.05
"""The share of its score that a model must lose when its answers are shuffled."""


def roll_out(
    decoder: Decoder, features: Features, codec: Codec, samples: int, most_steps: int
) -> tuple[list[list[int]], Tensor]:
    """Each image's samples in turn, without END, and their log-probabilities [images, samples] with gradients.

    A sample that is cut off at `most_steps` never chose END, so its probability has no such factor.
    """
    device = next(decoder.parameters()).device
    banned = to_device(torch.tensor(codec.banned, dtype=torch.long), device)
    with _without_dropout(decoder):
        steps, lengths = _draw(decoder, features, codec, samples, most_steps, banned)
        owners = torch.arange(features.size).repeat_interleave(samples)
        logits = decoder(
            features.select(owners), to_device(steps[:, :-1], device), to_device(lengths, device)
        ).logits
    rows, places = step_mask(lengths, steps.shape[1] - 1).nonzero(as_tuple=True)
    losses = nn.functional.cross_entropy(
        logits.float().index_fill(1, banned, -torch.inf),
        to_device(steps[rows, places + 1], device),
        reduction="none",
    )
    sums = losses.new_zeros(len(steps)).index_add(0, to_device(rows, device), -losses)
    written = [[token for token in tokens if token != codec.end] for tokens in steps[:, 1:].tolist()]
    return written, sums.view(-1, samples)


@torch.no_grad()
def _draw(
    decoder: Decoder, features: Features, codec: Codec, samples: int, most_steps: int, banned: Tensor
) -> tuple[Tensor, Tensor]:
    """Sample answers from the decoder.

    Returns, on the CPU, each sample's tokens from START on, padded with END, and the number of steps that it took.
    """
    device, images, places = banned.device, features.size, torch.arange(features.size * samples)
    state = decoder.reorder(decoder.start(features), to_device(places // samples, device))
    steps, lengths = torch.full((len(places), most_steps + 1), codec.end), torch.zeros_like(places)
    steps[:, 0], live = codec.start, torch.ones_like(places, dtype=torch.bool)
    for step in range(most_steps):
        logits, state, *_ = decoder.step(state, to_device(steps[places, step], device))
        # One uniform number for each row is far cheaper than `multinomial`'s one for each token.
        bounds = logits.float().index_fill(1, banned, -torch.inf).softmax(1).cumsum(1)
        drawn = (1 - torch.rand_like(bounds[:, :1])) * bounds[:, -1:]
        tokens = torch.searchsorted(bounds, drawn)[:, 0].cpu()
        steps[places[live], step + 1] = tokens[live]
        lengths[places[live]] += 1
        live &= tokens != codec.end
        if not live.any():
            break
        state, rows, going = drop_ended(decoder, state, live.view(images, -1), device)
        images, places, live = len(going), places[rows], live[rows]
    return steps[:, : int(lengths.max()) + 1], lengths


@contextmanager
def _without_dropout(decoder: Decoder) -> Iterator[None]:
    """Turn dropout off during a block, so that sampling and the gradient's pass use the same distribution.

    Recurrent layers keep their mode, because cuDNN's LSTM has a backward pass only in training mode.
    """
    modes = [(part, part.training) for part in decoder.modules()]
    for part, _ in modes:
        part.training = part.training and isinstance(part, nn.RNNBase)
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


class Reward:
    """A record that a score leaves out earns nothing from it, and neither does an unknown label."""

    def __init__(self, weights: Mapping[str, float], target: TaskTarget, train: Sequence[Record]) -> None:
        self.scores = [(target.score(name), weight) for name, weight in weights.items()]
        self._background = [train[index] for index in fixed_sample(len(train), RARITY_RECORDS)]

    def __call__(self, records: Sequence[Record], answers: Sequence[Answer]) -> Floats:
        """Each answer's reward, as `[records, samples]`. `answers` has the first record's samples, then the next's."""
        samples = len(answers) // len(records)
        owners = np.repeat(np.arange(len(records)), samples)
        known = [
            without_unknown(answer, records[owner].unknown)
            for owner, answer in zip(owners.tolist(), answers, strict=True)
        ]
        ids = {record.id for record in records}
        others = [record for record in self._background if record.id not in ids]
        total = np.zeros(len(answers))
        for score, weight in self.scores:
            truth = [score.truth(one) or () for one in (*records, *(others if score.name == "cider" else ()))]
            counted = list(map(score.counts, truth[: len(records)]))
            if len(places := np.flatnonzero(np.repeat(counted, samples))):
                total[places] += weight * score.scorer(truth, known)(owners[places], places)
        return total.reshape(-1, samples)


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
            self._records = [record for record, count in counts for _ in range(count)]
        return self._reward

    def _target(self, data: TrainingData) -> TaskTarget:
        rules = replace(self.rules, device=str(self.predictor.encoder.mean.device))
        return self.predictor.targets.under(data.store.skip_empty, rules).main


def _unordered(answer: Answer) -> str | frozenset[str]:
    return answer if isinstance(answer, str) else frozenset(answer)
