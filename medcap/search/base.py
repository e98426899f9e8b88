"""The base class of searches, with the rules on which tokens may come next."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from medcap.ranges import check_range

if TYPE_CHECKING:
    from medcap.contracts import Task
    from medcap.models import Decoder, Features
    from medcap.text import Codec

MOST_STEPS = 4096
MOST_ROWS = 1024
"""The most beams or samples of one image."""


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without START and END."""
    confidences: list[float]
    """One probability for each token."""


class Search:
    tasks: tuple[Task, ...] = ("concepts", "captions")

    def __init__(self, max_length: int, no_repeat_ngram: int) -> None:
        """`max_length` counts steps. `no_repeat_ngram=n` lets no run of n tokens occur twice, and 0 is off."""
        check_range("search.max_length", max_length, 1, MOST_STEPS)
        check_range("search.no_repeat_ngram", no_repeat_ngram, 0, MOST_STEPS)
        self.max_length, self.no_repeat_ngram = max_length, no_repeat_ngram

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        """One result for each image, which the other images of the batch do not affect."""
        raise NotImplementedError

    def allowed(self, logits: Tensor, history: Tensor, codec: Codec) -> Tensor:
        """Log-probabilities [rows, V], with minus infinity for what may not follow `history` [rows, steps]."""
        scores = logits.float().log_softmax(-1)
        scores[:, list(codec.banned)] = -torch.inf
        size = self.no_repeat_ngram
        if 0 < size <= history.shape[1]:
            grams = history.unfold(1, size, 1)
            suffix = history[:, None, history.shape[1] - size + 1 :]
            rows, places = (grams[..., :-1] == suffix).all(-1).nonzero(as_tuple=True)
            scores[rows, grams[rows, places, -1]] = -torch.inf
        return scores
