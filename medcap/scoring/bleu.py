"""Sentence BLEU as ImageCLEF computed it in 2017, 2018 and 2021, with the NLTK of that time."""

from collections.abc import Callable, Sequence

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.ngrams import count_ngrams, lengths, paired_sums, shared_columns
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import stems_2017

ORDERS = 4


class NgramMatches:
    """The counts that every kind of BLEU is made of. Each array has one row to an order."""

    def __init__(
        self, truth: Sequence[Truth], answers: Sequence[str], words: Callable[[str], list[str]], orders: int
    ) -> None:
        self._references = references = References(truth)
        texts = [words(text) for text in (*references.texts, *answers)]
        split = len(references.texts)
        self._reference_lengths, self.answer_lengths = np.split(lengths(texts), [split])
        self._counts = []
        for counts in count_ngrams(texts, orders):
            wanted, given = shared_columns(counts[:split], counts[split:])
            ceiling = wanted[references.firsts]
            for slot in range(1, references.counts.max()):
                ceiling = ceiling.maximum(wanted[references.firsts + np.minimum(slot, references.counts - 1)])
            self._counts.append((ceiling, given))

    def matches(self, images: Indices, answers: Indices) -> Floats:
        """Clipped at the most that any one reference has."""
        return np.stack(
            [
                paired_sums(lambda a, b: a.minimum(b), ceiling, images, given, answers)
                for ceiling, given in self._counts
            ]
        )

    def totals(self, answers: Indices) -> Indices:
        return np.asarray(np.maximum(self.answer_lengths[answers] - np.arange(len(self._counts))[:, None], 0))

    def closest_length(self, images: Indices, answers: Indices) -> Indices:
        references, repeated, starts = self._references.expand(images, answers)
        excess = self._reference_lengths[references] - self.answer_lengths[repeated]
        # Ranks 0, -1, +1, -2, ... in that order, so that the shorter reference wins a tie.
        rank = np.minimum.reduceat(2 * np.abs(excess) + (excess > 0), starts)
        return np.asarray(self.answer_lengths[answers] + np.where(rank % 2, 1, -1) * (rank // 2))


class Bleu(PairScorer):
    def __init__(self, truth: Sequence[Truth], answers: Sequence[str]) -> None:
        self._ngrams = NgramMatches(truth, answers, stems_2017, ORDERS)

    def precisions(self, images: Indices, answers: Indices) -> Floats:
        """The clipped precision of each order, one row to an order. An answer too short for it has 0."""
        return self._ngrams.matches(images, answers) / np.maximum(self._ngrams.totals(answers), 1)

    def parts(self, images: Indices, answers: Indices) -> dict[str, Floats]:
        return {f"bleu{order}": values for order, values in enumerate(self.precisions(images, answers), 1)}

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        precisions = self.precisions(images, answers)
        # Orders with no match drop out, and the others keep their weight of a quarter.
        score = np.where(precisions > 0, precisions, 1.0).prod(axis=0) ** (1 / ORDERS) * (precisions[0] > 0)
        given, wanted = self._ngrams.answer_lengths[answers], self._ngrams.closest_length(images, answers)
        brevity = np.exp(np.minimum(1 - wanted / np.maximum(given, 1), 0))
        return np.where((given == 0) & (wanted == 0), 1.0, score * brevity)
