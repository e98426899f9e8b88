"""F1 of CheXpert's 14 observations, as medcap's rules read them. Papers use CheXbert, so the numbers differ."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer
from medcap.text.claims import Vocabulary
from medcap.text.reports import ABSENT, CHEXPERT, Labeller, LanguageCheck


@lru_cache(maxsize=2)
def _readers(vocabulary: Vocabulary) -> tuple[Labeller, LanguageCheck]:
    labeller = Labeller(vocabulary, list(CHEXPERT))
    return labeller, LanguageCheck(labeller.reader)


@lru_cache(maxsize=1 << 16)
def observations(vocabulary: Vocabulary, texts: Truth) -> frozenset[str] | None:
    """Those that the texts affirm or doubt. None if they are not in English, or say nothing of any finding."""
    labeller, language = _readers(vocabulary)
    if language.is_foreign(texts) or not (report := labeller.read(texts)).is_informative:
        return None
    return frozenset(name for name, label in report.labels.items() if label.value != ABSENT)


class ChexpertF1(PairScorer):
    """The F1 of a whole corpus: of all observations pooled, or with `macro` the mean over those that occur.

    As for `CocoBleu`, a pair's value is the F1 of all the pairs in the call, plus that pair's first-order effect.
    """

    def __init__(
        self, truth: Sequence[Truth], answers: Sequence[str], vocabulary: Vocabulary, *, macro: bool
    ) -> None:
        def marks(reports: Sequence[Truth]) -> Floats:
            found = (observations(vocabulary, texts) or () for texts in reports)
            return np.array([[name in names for name in CHEXPERT] for names in found], dtype=np.float64)

        self._wanted, self._given, self._macro = marks(truth), marks([(text,) for text in answers]), macro

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        wanted, given = self._wanted[images], self._given[answers]
        shared, sizes = 2 * wanted * given, wanted + given
        if not self._macro:
            shared, sizes = shared.sum(axis=1, keepdims=True), sizes.sum(axis=1, keepdims=True)
        if not (occurs := sizes.any(axis=0)).any():
            return np.zeros(len(images))
        shared, sizes = shared[:, occurs], sizes[:, occurs]
        scores = shared.sum(axis=0) / sizes.sum(axis=0)
        return np.asarray((scores + (shared - scores * sizes) / sizes.mean(axis=0)).mean(axis=1))

    def table(self, images: int, answers: int) -> Floats:
        return np.stack([self(np.arange(images), np.full(images, answer)) for answer in range(answers)])
