"""The concepts with the highest expected F1, from each one's probability of being written at any step."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from medcap.errors import check_range
from medcap.search.base import MOST_ROWS, Hypothesis, Search, to_device, to_host
from medcap.search.expected_f1 import expected_f1
from medcap.search.sampling import ROWS_AT_ONCE, gumbel_noise

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.text import Codec

NEGLIGIBLE = 0.05
"""An image is done once its answer is this unlikely to be any longer."""


class MarginalSearch(Search):
    """Follows a few random paths through the concepts, and adds up the decoder's probabilities along them.

    A path never ends by chance: each step counts by the probability of getting that far. Every step rates every
    concept, so a few paths do the work of many whole samples. They depend on `seed` and on their image alone.

    Args:
        samples: The number of paths for each image.
        seed: Of the paths.
        max_length: The most concepts in an answer, and steps along a path. None is as in `Search`.
    """

    tasks = ("concepts",)

    def __init__(self, samples: int, seed: int, max_length: int | None) -> None:
        super().__init__(max_length, no_repeat_ngram=1)
        check_range("search.samples", samples, 1, 4 * MOST_ROWS)
        check_range("search.seed", seed, 0, 2**64 - 1)
        self.samples, self.seed = samples, seed

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        results = []
        for chunk in torch.arange(features.size).split(max(1, ROWS_AT_ONCE // self.samples)):
            chances, empty = self.probabilities(decoder, features.select(chunk), codec)
            scores = expected_f1(chances, self.max_length)
            # That takes concepts as independent. Where none is likelier than any, the empty answer is best anyway.
            counts = scores.argmax(1) * (empty <= 0.5)
            ranked = chances.topk(scores.shape[1] - 1)
            rows = zip(counts.tolist(), ranked.indices.tolist(), ranked.values.tolist(), strict=True)
            results += [Hypothesis(tokens[:count], values[:count]) for count, tokens, values in rows]
        return results

    def probabilities(self, decoder: Decoder, features: Features, codec: Codec) -> tuple[Tensor, Tensor]:
        """Estimate each concept's probability of being in the answer.

        Args:
            decoder: In evaluation mode.
            features: The batch's features.
            codec: The decoder's codec.

        Returns:
            Those probabilities, [images, vocabulary], and that of an empty answer, [images].
        """
        device, random = next(decoder.parameters()).device, torch.Generator().manual_seed(self.seed)
        images = torch.arange(features.size)
        state = decoder.reorder(
            decoder.start(features), to_device(images.repeat_interleave(self.samples), device)
        )
        history = torch.full((len(images) * self.samples, 1), codec.start)
        reached = torch.ones(len(images), self.samples, device=device)
        total = torch.zeros(len(images), len(codec), device=device)
        for step in range(min(self.max_length, len(codec) - len(codec.banned) - 1)):
            logits, state, *_ = decoder.step(state, to_device(history[:, -1], device))
            scores = self.allowed(logits, history[:, 1:], codec).log_softmax(1).unflatten(0, reached.shape)
            ends = scores[..., codec.end].exp()
            if not step:
                empty = ends[:, 0]
            scores[..., codec.end] = -torch.inf
            total.index_add_(0, to_device(images, device), (reached[..., None] * scores.exp()).mean(1))
            reached = reached * (1 - ends)
            noise = gumbel_noise(self.samples, scores.shape[2], random, device)
            left, tokens = to_host(reached, (scores + noise).argmax(2))
            history = torch.cat([history, tokens.view(-1, 1)], dim=1)
            if not len(going := (left.mean(1) >= NEGLIGIBLE).nonzero().squeeze(1)):
                break
            if len(going) < len(images):
                rows = (going[:, None] * self.samples + torch.arange(self.samples)).flatten()
                state = decoder.reorder(state, to_device(rows, device), kept := to_device(going, device))
                images, reached, history = images[going], reached[kept], history[rows]
        return total.clamp(max=1), empty
