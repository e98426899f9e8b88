"""Sentence BLEU as ImageCLEF computed it in 2017, 2018 and 2021, with the NLTK of that time."""

from collections.abc import Sequence

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.ngrams import count_ngrams, lengths, row_sums, shared_columns
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import stems_2017

ORDERS = 4


class Bleu(PairScorer):
    def __init__(self, truth: Sequence[Truth], answers: Sequence[str]) -> None:
        self._references = references = References(truth)
        texts = [stems_2017(text) for text in (*references.texts, *answers)]
        split = len(references.texts)
        self._reference_lengths, self._answer_lengths = np.split(lengths(texts), [split])
        self._counts = []
        for counts in count_ngrams(texts, ORDERS):
            wanted, given = shared_columns(counts[:split], counts[split:])
            ceiling = wanted[references.firsts]
            for slot in range(1, references.counts.max()):
                ceiling = ceiling.maximum(wanted[references.firsts + np.minimum(slot, references.counts - 1)])
            self._counts.append((ceiling, given))

    def precisions(self, images: Indices, answers: Indices) -> Floats:
        """The clipped precision of each order, one row to an order. An answer too short for it has 0."""
        matches = [row_sums(ceiling[images].minimum(given[answers])) for ceiling, given in self._counts]
        totals = self._answer_lengths[answers] - np.arange(ORDERS)[:, None]
        return np.asarray(np.stack(matches) / np.maximum(totals, 1), dtype=np.float64)

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        precisions = self.precisions(images, answers)
        # Orders with no match drop out, and the others keep their weight of a quarter.
        score = np.where(precisions > 0, precisions, 1.0).prod(axis=0) ** (1 / ORDERS) * (precisions[0] > 0)
        given, wanted = self._answer_lengths[answers], self._closest_length(images, answers)
        brevity = np.exp(np.minimum(1 - wanted / np.maximum(given, 1), 0))
        return np.where((given == 0) & (wanted == 0), 1.0, score * brevity)

    def _closest_length(self, images: Indices, answers: Indices) -> Indices:
        references, repeated, starts = self._references.expand(images, answers)
        excess = self._reference_lengths[references] - self._answer_lengths[repeated]
        # Ranks 0, -1, +1, -2, ... in that order, so that the shorter reference wins a tie.
        rank = np.minimum.reduceat(2 * np.abs(excess) + (excess > 0), starts)
        return np.asarray(self._answer_lengths[answers] + np.where(rank % 2, 1, -1) * (rank // 2))
