"""CIDEr as `pycocoevalcap` computes it (CIDEr-D), on the text that ImageCLEF scores from 2023."""

from collections.abc import Sequence

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.

from medcap.contracts import Truth
from medcap.scoring.ngrams import Counts, count_ngrams, lengths, paired_sums, row_sums, shared_columns
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import text_2023

ORDERS = 4
SIGMA = 6.0


class Cider(PairScorer):
    """N-grams are weighted by their rarity in `truth`, so an image's score depends on the whole split."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str]) -> None:
        self._references = References(truth)
        texts = [text_2023(text).split() for text in (*self._references.texts, *answers)]
        split = len(self._references.texts)
        # The reference package measures length in bigrams.
        self._reference_lengths, self._answer_lengths = np.split(np.maximum(lengths(texts) - 1, 0), [split])
        owners = np.repeat(np.arange(len(truth)), self._references.counts)
        by_image = scipy.sparse.csr_array((np.ones(split), (owners, np.arange(split))))
        self._orders: list[tuple[Counts, ...]] = []
        for weights in count_ngrams(texts, ORDERS):
            images_with = (by_image @ weights[:split] > 0).sum(axis=0)
            weights.data *= np.log(len(truth) / np.maximum(images_with, 1))[weights.indices]
            norms = np.sqrt(row_sums(weights.power(2)))
            norms[norms == 0] = 1
            self._orders.append(
                (*shared_columns(weights[:split], weights[split:]), *np.split(norms, [split]))
            )

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        references, answers, starts = self._references.expand(images, answers)
        similarity = np.zeros(len(references))
        for wanted, given, wanted_norms, given_norms in self._orders:
            clipped = paired_sums(lambda a, b: a.minimum(b).multiply(a), wanted, references, given, answers)
            similarity += clipped / (wanted_norms[references] * given_norms[answers])
        gap = self._reference_lengths[references] - self._answer_lengths[answers]
        similarity *= np.exp(-(gap**2) / (2 * SIGMA**2))
        return 10 / ORDERS * np.add.reduceat(similarity, starts) / self._references.counts[images]
