"""Beam search, batched over images and beams."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from medcap.errors import check_range
from medcap.search.base import MOST_ROWS, Hypothesis, Search, to_device, to_host

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.text import Codec


class BeamSearch(Search):
    """Beam search. Each step keeps an image's likeliest continuations, and sets aside those that end.

    An unfinished sequence is returned only if none finished.

    Args:
        width: The number of beams for each image.
        max_length: As in `Search`.
        length_penalty: Finished sequences are ranked by log-probability over length, END included, to this power.
        no_repeat_ngram: As in `Search`.
    """

    no_repeat_ngram = 2

    def __init__(
        self, width: int, max_length: int | None, length_penalty: float, no_repeat_ngram: int | None
    ) -> None:
        super().__init__(max_length, no_repeat_ngram)
        check_range("search.width", width, 1, MOST_ROWS)
        check_range("search.length_penalty", length_penalty, 0, 10)  # Any more would overflow at MOST_STEPS.
        self.width, self.length_penalty = width, length_penalty

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        return [found[0] for found in self.ranked(decoder, features, codec)]

    def ranked(self, decoder: Decoder, features: Features, codec: Codec) -> list[list[Hypothesis]]:
        """Search as `__call__` does, and keep the runners-up.

        Args:
            decoder: In evaluation mode.
            features: The batch's features.
            codec: The decoder's codec.

        Returns:
            For each image, best first, up to `width` of the sequences that finished before the best one was
            certain.
        """
        if 0 < features.size <= MOST_ROWS // self.width:  # `select` would copy them all.
            return self._ranked(decoder, features, codec)
        chunks = torch.arange(features.size).split(MOST_ROWS // self.width)
        return [found for chunk in chunks for found in self._ranked(decoder, features.select(chunk), codec)]

    def _ranked(self, decoder: Decoder, features: Features, codec: Codec) -> list[list[Hypothesis]]:
        state = decoder.start(features)
        device = next(decoder.parameters()).device
        results: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(features.size)]
        images = torch.arange(features.size)
        best = torch.full((features.size,), -torch.inf)  # of the finished sequences
        history = torch.full((features.size, 1), codec.start)  # [B * K, steps + 1]
        totals = torch.zeros(features.size, 1)  # the log-probability after each step
        for length in range(1, self.max_length + 1):
            logits, state, *_ = decoder.step(state, to_device(history[:, -1], device))
            scores, tokens, parents = self._extend(
                self.allowed(logits, history[:, 1:], codec), totals, len(images)
            )
            history = torch.cat([history[parents], tokens[..., None]], dim=-1)  # [B, K, steps + 1]
            totals = torch.cat([totals[parents], scores[..., None]], dim=-1)

            ended = tokens == codec.end
            finished = (scores / length**self.length_penalty).masked_fill(~ended, -torch.inf)
            for index, beam in finished.isfinite().nonzero().tolist():
                found = _hypothesis(history[index, beam, :-1], totals[index, beam, :-1])
                results[int(images[index])].append((float(finished[index, beam]), found))
            best = torch.maximum(best, finished.amax(1))
            totals[..., -1].masked_fill_(ended, -torch.inf)

            if length == self.max_length:
                for index in best.isinf().nonzero().flatten().tolist():
                    results[int(images[index])] = [(0.0, _hypothesis(history[index, 0], totals[index, 0]))]
                break
            # Log-probabilities only fall, so this bounds whatever a live beam can reach within `usual_length`.
            bound = totals[..., -1].amax(1) / max(self.usual_length, length + 1) ** self.length_penalty
            going = (bound > best).nonzero().squeeze(1)
            if not len(going):
                break
            remaining = to_device(going, device) if len(going) < len(images) else None
            state = decoder.reorder(state, to_device(parents[going].flatten(), device), remaining)
            images, best = images[going], best[going]
            history, totals = history[going].flatten(0, 1), totals[going].flatten(0, 1)
        return [
            [found for _, found in sorted(candidates, key=lambda pair: -pair[0])[: self.width]]
            for candidates in results
        ]

    def _extend(self, scores: Tensor, totals: Tensor, images: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's best continuations, best first: total, token and parent row, each [B, K]."""
        scores, tokens = to_host(*scores.topk(min(self.width, scores.shape[1])))
        candidates = (scores + totals[:, -1:]).view(images, -1)
        chosen, places = candidates.topk(min(self.width, candidates.shape[1]))
        first_rows = torch.arange(images)[:, None] * (len(scores) // images)
        return chosen, tokens.view(images, -1).gather(1, places), first_rows + places // scores.shape[1]


def _hypothesis(history: Tensor, totals: Tensor) -> Hypothesis:
    return Hypothesis(history[1:].tolist(), totals.diff().exp().tolist())
