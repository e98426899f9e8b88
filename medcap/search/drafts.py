"""The expected ROUGE-1 of partly written captions, updated word by word."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from medcap.scoring.pair_scorer import Floats
from medcap.scoring.terms import Terms
from medcap.text.normalise import rouge_words

_words = lru_cache(maxsize=1 << 16)(rouge_words)


class Draft(NamedTuple):
    """A partly written caption."""

    words: tuple[str, ...] = ()
    earned: float = 0.0
    """The summed expected value of `words`, which are complete."""
    tail: str = ""
    """The text since the last space. The next subword may still extend it."""


class DraftScorer:
    """Extends one image's drafts, and estimates their ROUGE-1.

    Args:
        terms: The words that can score. A word's second use is a term of its own.
        values: [terms], each term's expected contribution to this image's ROUGE-1.
    """

    def __init__(self, terms: Terms, values: Floats) -> None:
        self._terms, self._array = terms, np.maximum(values, 0)
        self._values = dict(zip(terms.columns, self._array.tolist(), strict=True))
        self._completions: dict[str, float] = {}
        # The value that one more word needs to raise the score, measured at the best bag of words.
        sums = np.sort(self._array)[::-1].cumsum()
        self._price = float((sums / (np.arange(len(sums)) + 1 + terms.typical_length)).max(initial=0))

    def close(self, draft: Draft) -> Draft:
        """Return the draft with its tail counted as whole words."""
        return self.add(draft, _words(draft.tail, accents=self._terms.accents)) if draft.tail else draft

    def add(self, draft: Draft, more: Iterable[str]) -> Draft:
        """Append whole words, as ROUGE counts them."""
        words, earned, _ = draft
        for word in more:
            words, earned = (*words, word), earned + self._values.get((word, words.count(word)), 0.0)
        return Draft(words, earned)

    def extend(self, draft: Draft, piece: str) -> Draft:
        """Append a token's text, as `Codec.piece` gives it. Each space in it completes a word."""
        first, *later = piece.split(" ")
        draft = Draft(draft.words, draft.earned, draft.tail + first)
        for text in later:
            words, earned, _ = self.close(draft)
            draft = Draft(words, earned, text)
        return draft

    def score(self, draft: Draft) -> float:
        """The expected ROUGE-1, if the caption ends here."""
        words, earned, _ = self.close(draft)
        return self._terms.score(earned, len(words))

    def heuristic(self, draft: Draft) -> float:
        """A score for ranking unfinished captions. An incomplete word counts as its best completion."""
        words, earned, _ = self.close(draft)
        if len(words) > len(draft.words):
            earned = max(earned, draft.earned + self._best_completion(words[-1]))
        return earned - self._price * len(words)

    def _best_completion(self, beginning: str) -> float:
        if beginning not in self._completions:
            first, end = (
                bisect_left(self._terms.columns, (beginning + edge, 0)) for edge in ("\0", "\U0010ffff")
            )
            self._completions[beginning] = float(self._array[first:end].max(initial=0))
        return self._completions[beginning]
