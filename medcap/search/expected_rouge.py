"""A beam search for the fluent caption with the highest expected ROUGE-1."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import torch

from medcap.errors import check_range
from medcap.scoring.terms import Terms
from medcap.search.base import MOST_ROWS, Hypothesis, to_device, to_host
from medcap.search.drafts import Draft, DraftScorer
from medcap.search.sampling import ROWS_AT_ONCE, SamplingSearch

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from medcap.models import Decoder, Features
    from medcap.text import Codec


class _Beam(NamedTuple):
    draft: Draft
    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    """Each token's log-probability."""
    total: float = 0.0


class ExpectedRougeSearch(SamplingSearch):
    """A beam search for the highest expected ROUGE-1 plus `fluency` times the decoder's log-probability.

    The words' expected values come from a concept model (see `guided`), or else from the decoder's own samples.
    An unfinished caption is returned only if none can end.

    Args:
        width: The number of beams for each image.
        choices: Only this many of a beam's likeliest tokens may come next.
        fluency: The ROUGE-1 that one nat of log-probability is worth.
        token_bonus: Nats added for each token. Every token lowers the log-probability, so without them captions
            would be too short.
        samples: As in `SamplingSearch`.
        temperature: As in `SamplingSearch`.
        seed: As in `SamplingSearch`.
        max_length: As in `Search`.
        no_repeat_ngram: As in `Search`.
    """

    tasks = ("captions",)
    max_length = usual_length = 32

    def __init__(
        self,
        width: int,
        choices: int,
        fluency: float,
        token_bonus: float,
        samples: int,
        temperature: float,
        seed: int,
        max_length: int | None,
        no_repeat_ngram: int | None,
    ) -> None:
        super().__init__(samples, temperature, seed, max_length, no_repeat_ngram)
        check_range("search.width", width, 1, MOST_ROWS)
        check_range("search.choices", choices, 1, 1024)
        check_range("search.fluency", fluency, 1e-12, 1_000_000)
        check_range("search.token_bonus", token_bonus, -100, 100)
        self.width, self.choices, self.fluency = width, choices, fluency
        self.token_bonus = token_bonus

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        scorers = []
        for samples in self.draw(decoder, features, codec):
            captions = [tuple(str(codec.decode(sample.tokens)) for sample in samples)]
            terms = Terms.of(captions, min_count=1)
            scorers.append(DraftScorer(terms, terms.values(captions).toarray()[0]))
        return self.guided(decoder, features, codec, scorers)

    def guided(
        self, decoder: Decoder, features: Features, codec: Codec, scorers: Sequence[DraftScorer]
    ) -> list[Hypothesis]:
        """Search with the words' expected values given, and not estimated from samples.

        Args:
            decoder: In evaluation mode.
            features: The batch's features.
            codec: The decoder's codec.
            scorers: One for each image.

        Returns:
            One hypothesis for each image.
        """
        results, piece = [], cache(codec.piece)
        for chunk in torch.arange(features.size).split(max(1, ROWS_AT_ONCE // self.width)):
            chunk_scorers = [scorers[index] for index in chunk.tolist()]
            found = self._search(decoder, features.select(chunk), codec, chunk_scorers, piece)
            results += [Hypothesis(list(beam.tokens), list(map(math.exp, beam.scores))) for beam in found]
        return results

    def _search(
        self,
        decoder: Decoder,
        features: Features,
        codec: Codec,
        scorers: Sequence[DraftScorer],
        piece: Callable[[int], str],
    ) -> list[_Beam]:
        device = next(decoder.parameters()).device
        state, beams = decoder.start(features), [_Beam(Draft())] * features.size
        history = torch.full((features.size, 1), codec.start)
        finished: dict[int, tuple[float, _Beam]] = {}
        for step in range(self.max_length):
            # An image is settled once `usual_length` steps have found nothing better than its best caption.
            settled = {
                key for key, (_, best) in finished.items() if step >= len(best.tokens) + self.usual_length
            }
            if len(settled) == len(scorers):
                break
            logits, state, *_ = decoder.step(state, to_device(history[:, -1], device))
            scores = self.allowed(logits, history[:, 1:], codec)
            likeliest = to_host(*scores.topk(min(self.choices, scores.shape[1])))
            tops, tokens = (part.tolist() for part in likeliest)
            count, chosen = len(beams) // len(scorers), []
            for image, scorer in enumerate(scorers):
                options = []
                for row in range(image * count, (image + 1) * count):
                    beam = beams[row]
                    for score, token in zip(tops[row], tokens[row], strict=True):
                        fluency = self.fluency * (beam.total + score + self.token_bonus)
                        if token != codec.end:
                            draft = scorer.extend(beam.draft, piece(token))
                            options.append((scorer.heuristic(draft) + fluency, row, token, score, draft))
                            continue
                        merit = scorer.score(beam.draft) + fluency
                        if image not in settled and merit > finished.get(image, (-math.inf,))[0]:
                            finished[image] = merit, beam
                        # A placeholder row: a decoder needs the same number of rows for every image.
                        options.append((-math.inf, row, token, -math.inf, beam.draft))
                chosen += sorted(options, key=lambda option: -option[0])[: self.width]
            beams = [
                _Beam(
                    draft,
                    (*beams[row].tokens, token),
                    (*beams[row].scores, score),
                    beams[row].total + score + self.token_bonus,
                )
                for _, row, token, score, draft in chosen
            ]
            rows, added = torch.tensor([option[1:3] for option in chosen]).unbind(1)
            state = decoder.reorder(state, to_device(rows, device))
            history = torch.cat([history[rows], added[:, None]], dim=1)
        count = len(beams) // len(scorers)
        return [
            finished[image][1] if image in finished else beams[image * count] for image in range(len(scorers))
        ]
