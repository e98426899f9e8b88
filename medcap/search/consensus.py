"""Minimum Bayes risk decoding: of several likely captions, the one with the best mean score against them all."""

from __future__ import annotations

from typing import TYPE_CHECKING

from medcap.errors import MedcapError
from medcap.scoring.registry import build_scorer
from medcap.search.base import MOST_ROWS, Hypothesis
from medcap.search.beam import BeamSearch
from medcap.search.sampling import SamplingSearch

if TYPE_CHECKING:
    from collections.abc import Sequence

    from medcap.models import Decoder, Features
    from medcap.text import Codec

SCORES = ("rouge1", "bleu")  # CIDEr would weigh words by their rarity in the pool, which punishes agreement.


class ConsensusSearch(SamplingSearch):
    """Makes a pool of captions, and answers with the one that has the best mean score against the pool.

    For `model=knn`, the pool is the neighbours' captions.

    Args:
        source: `samples` or `beams`.
        score: `rouge1` or `bleu`.
        samples: The size of the pool.
        temperature: As in `SamplingSearch`.
        seed: As in `SamplingSearch`.
        max_length: As in `Search`.
        no_repeat_ngram: As in `Search`.
    """

    tasks = ("captions",)
    most_samples = MOST_ROWS  # Every pair of them is scored.

    def __init__(
        self,
        source: str,
        score: str,
        samples: int,
        temperature: float,
        seed: int,
        max_length: int | None,
        no_repeat_ngram: int | None,
    ) -> None:
        super().__init__(samples, temperature, seed, max_length, no_repeat_ngram)
        if source not in ("samples", "beams"):
            raise MedcapError(
                f"search.source={source} is not a choice. Use samples or beams; for neighbours, use model=knn."
            )
        if score not in SCORES:
            raise MedcapError(f"search.score={score} is not a choice. Use {' or '.join(SCORES)}.")
        self.score = score
        self._beams = BeamSearch(samples, max_length, length_penalty=1.0, no_repeat_ngram=no_repeat_ngram)
        self._beams.no_repeat_ngram = self.no_repeat_ngram
        self._pools = self._beams.ranked if source == "beams" else self.draw

    def make_room(self, longest: int) -> None:
        super().make_room(longest)
        self._beams.make_room(longest)

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        results = []
        for pool in self._pools(decoder, features, codec):
            captions = [str(codec.decode(found.tokens)) for found in pool]
            results.append(pool[most_central(captions, self.score)])
        return results


def most_central(captions: Sequence[str], score: str) -> int:
    """Find the caption that agrees best with the others.

    Args:
        captions: The pool.
        score: The name of a score for captions.

    Returns:
        The index of the caption with the best mean score against all of them. A tie goes to the first.
    """
    scorer = build_scorer(score, [(caption,) for caption in captions], captions)
    return int(scorer.table(len(captions), len(captions)).mean(axis=1).round(12).argmax())
