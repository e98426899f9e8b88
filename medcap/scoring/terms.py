"""ROUGE-1 as a sum over a caption's words, so that its expectation can be estimated word by word.

A term is the k-th use of a word. A caption of n words scores 2 / (n + m) for each term that it shares with a
reference of m words. Terms are valued for a caption of typical length t, at 2 / (t + m), and their sum is then
scaled by 2t / (n + t). That is exact where n or m is t.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.

from medcap.contracts import Truth
from medcap.errors import MedcapError
from medcap.text.normalise import rouge_words

Term = tuple[str, int]
MOST_TERMS = 8192


class Terms(NamedTuple):
    columns: list[Term]
    """Sorted, so that the words that begin alike are together."""
    typical_length: float
    accents: bool = False
    """Whether its words are whole. A checkpoint that does not say has words that were cut at accented letters."""

    @classmethod
    def of(cls, truths: Sequence[Truth], min_count: int) -> "Terms":
        """The commonest terms that occur in `min_count` captions. There may be none."""
        texts = [rouge_words(caption) for truth in truths for caption in truth]
        counts = Counter(term for words in texts for term in terms_in(words))
        ranked = sorted((term for term in counts if counts[term] >= min_count), key=lambda t: (-counts[t], t))
        return cls(sorted(ranked[:MOST_TERMS]), float(max(mean(map(len, texts)), 1)), accents=True)

    def values(self, truths: Sequence[Truth]) -> Any:
        """A sparse array [images, terms] of what each term would earn, as a mean over an image's references."""
        places = {term: column for column, term in enumerate(self.columns)}
        rows, columns, values = [], [], []
        for row, truth in enumerate(truths):
            for words in (rouge_words(caption, accents=self.accents) for caption in truth):
                found = [places[term] for term in terms_in(words) if term in places]
                rows += [row] * len(found)
                columns += found
                values += [2 / (self.typical_length + len(words)) / len(truth)] * len(found)
        shape = (len(truths), len(self.columns))
        return scipy.sparse.csr_array((values, (rows, columns)), shape=shape, dtype=np.float64)

    def score(self, earned: float, length: int) -> float:
        """The ROUGE-1 of a caption of `length` words, whose terms' values add up to `earned`."""
        return earned * 2 * self.typical_length / (length + self.typical_length)


def training_terms(truths: Sequence[Truth], min_count: int) -> Terms:
    terms = Terms.of(truths, min_count)
    if not terms.columns:
        raise MedcapError(
            f"No word occurs in {min_count} training captions. "
            "Lower model.min_count, or use model=transformer task=captions."
        )
    return terms


def terms_in(words: Sequence[str]) -> Iterator[Term]:
    return ((word, use) for word, count in Counter(words).items() for use in range(count))
