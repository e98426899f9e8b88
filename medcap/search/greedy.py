"""The likeliest token at each step."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from medcap.search.base import Hypothesis, Search
from medcap.search.transfers import fetched, sent

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.text import Codec


class GreedySearch(Search):
    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        state = decoder.start(features)
        device = next(decoder.parameters()).device
        results = [Hypothesis([], []) for _ in range(features.size)]
        images = torch.arange(features.size)
        history = torch.full((features.size, 1), codec.start)
        for _ in range(self.max_length):
            logits, state, *_ = decoder.step(state, sent(history[:, -1], device))
            scores, tokens = fetched(*self.allowed(logits, history[:, 1:], codec).max(-1))
            history = torch.cat([history, tokens[:, None]], dim=1)
            going = (tokens != codec.end).nonzero().squeeze(1)
            if not len(going):
                break
            if len(going) < len(images):
                kept = sent(going, device)
                state, images, history = decoder.reorder(state, kept, kept), images[going], history[going]
            chosen = zip(images.tolist(), history[:, -1].tolist(), scores[going].exp().tolist(), strict=True)
            for image, token, confidence in chosen:
                results[image].tokens.append(token)
                results[image].confidences.append(confidence)
        return results
