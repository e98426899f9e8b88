"""Corpus BLEU and ROUGE-L as `pycocoevalcap` computes them, on the words that report-generation papers score."""

import re
from collections.abc import Sequence

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.bleu import NgramMatches
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import plain_words

# The package's guards against dividing by zero. They decide the score when an order has no match.
_TINY, _SMALL = 1e-15, 1e-9
_BETA = 1.2
_SENTENCE_END = re.compile(r"[.!?]+(?=\s|$)")


def report_words(text: str) -> list[str]:
    """Lower-case words, with "." as a word at each sentence end and other ASCII punctuation deleted."""
    return [word for sentence in _SENTENCE_END.split(text) for word in (*plain_words(sentence), ".")][:-1]


class CocoBleu(PairScorer):
    """Cumulative BLEU of a whole corpus, which is no mean of its captions' scores.

    A pair's value is therefore the BLEU of all the pairs in the call, plus that pair's first-order effect on it (its
    influence function). The values average to the corpus BLEU, and their spread gives its interval.
    """

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str], order: int) -> None:
        self._ngrams, self._order = NgramMatches(truth, answers, report_words, order), order

    def _counts(self, images: Indices, answers: Indices) -> Floats:
        """A column for each pair: matches by order, n-grams by order, the answer's length and the reference's."""
        ngrams = self._ngrams
        sizes = ngrams.answer_lengths[answers], ngrams.closest_length(images, answers)
        return np.vstack([ngrams.matches(images, answers), ngrams.totals(answers), *sizes])

    def _bleu(self, counts: Floats) -> Floats:
        matches, totals, (given, wanted) = np.split(counts, [self._order, 2 * self._order])
        brevity = np.exp(np.minimum(1 - (wanted + _SMALL) / (given + _TINY), 0))
        return np.asarray(((matches + _TINY) / (totals + _SMALL)).prod(axis=0) ** (1 / self._order) * brevity)

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        counts = self._counts(images, answers)
        sums = counts.sum(axis=1, keepdims=True)
        # Each count's departure from its mean, as a share of that mean.
        shares = np.where(sums > 0, counts * len(images) / np.maximum(sums, 1) - 1, 0)
        matches, totals, (given, wanted) = np.split(shares, [self._order, 2 * self._order])
        effect = (matches - totals).mean(axis=0)
        if 0 < sums[-2, 0] < sums[-1, 0]:
            effect += sums[-1, 0] / sums[-2, 0] * (given - wanted)
        return np.asarray(self._bleu(sums) * (1 + effect))

    def alone(self, images: Indices, answers: Indices) -> Floats:
        """Each pair's BLEU as a corpus of its own."""
        return self._bleu(self._counts(images, answers))

    def table(self, images: int, answers: int) -> Floats:
        return np.stack([self(np.arange(images), np.full(images, answer)) for answer in range(answers)])


class RougeL(PairScorer):
    """The F score of the longest common subsequence, from the best precision and the best recall over references."""

    pair_budget = 50_000

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str]) -> None:
        self._references = References(truth)
        # The package splits at single spaces, so to it an empty text is one empty word.
        self._wanted = [report_words(text) or [""] for text in self._references.texts]
        given = [report_words(text) or [""] for text in answers]
        self._sizes, self._places = [len(words) for words in given], [_places(words) for words in given]

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        references, answers, starts = self._references.expand(images, answers)
        common, given, wanted = np.array(
            [
                (
                    _common(self._wanted[r], self._places[a], self._sizes[a]),
                    self._sizes[a],
                    len(self._wanted[r]),
                )
                for r, a in zip(references.tolist(), answers.tolist(), strict=True)
            ]
        ).T
        precision, recall = (np.maximum.reduceat(common / size, starts) for size in (given, wanted))
        return np.asarray(
            (1 + _BETA**2) * precision * recall / np.maximum(recall + _BETA**2 * precision, _TINY)
        )


def _places(words: list[str]) -> dict[str, int]:
    """Each word's places in a text, as bits."""
    places: dict[str, int] = {}
    for place, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << place
    return places


def _common(words: list[str], places: dict[str, int], size: int) -> int:
    """The length of the longest common subsequence, with one row of its table held in the bits of an integer."""
    row = full = (1 << size) - 1
    for word in words:
        if matched := row & places.get(word, 0):
            row = ((row + matched) | (row - matched)) & full
    return size - row.bit_count()
