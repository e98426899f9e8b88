"""The likeliest token at each step."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from medcap.search.base import Hypothesis, Search, to_device, to_host

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.text import Codec


class GreedySearch(Search):
    """Takes the likeliest token at each step.

    Concepts that were learnt in random order share their probability, so END would win too soon. Such an answer
    ends when the probability of having ended passes a half, which is at its median length.

    Args:
        max_length: As in `Search`.
        no_repeat_ngram: As in `Search`.
    """

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        state = decoder.start(features)
        device = next(decoder.parameters()).device
        results = [Hypothesis([], []) for _ in range(features.size)]
        images = torch.arange(features.size)
        history = torch.full((features.size, 1), codec.start)
        reached = torch.ones(features.size, device=device)
        for _ in range(self.max_length):
            logits, state, *_ = decoder.step(state, to_device(history[:, -1], device))
            options = self.allowed(logits, history[:, 1:], codec)
            if codec.shuffles:
                reached = reached * (1 - options[:, codec.end].exp())
                options[:, codec.end] = torch.where(reached < 0.5, 0, torch.finfo(options.dtype).min)
            scores, tokens = to_host(*options.max(-1))
            history = torch.cat([history, tokens[:, None]], dim=1)
            going = (tokens != codec.end).nonzero().squeeze(1)
            if not len(going):
                break
            if len(going) < len(images):
                kept = to_device(going, device)
                state, reached = decoder.reorder(state, kept, kept), reached[kept]
                images, history = images[going], history[going]
            chosen = zip(images.tolist(), history[:, -1].tolist(), scores[going].exp().tolist(), strict=True)
            for image, token, confidence in chosen:
                results[image].tokens.append(token)
                results[image].confidences.append(confidence)
        return results
