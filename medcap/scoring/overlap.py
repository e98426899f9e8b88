"""Concept F1 and ROUGE-1, which are one formula: twice the overlap of two bags over their summed sizes."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.

from medcap.contracts import Truth
from medcap.scoring.ngrams import Counts, count_ngrams, lengths, paired_sums, shared_columns
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import rouge_words, text_2023

# Stands for an empty truth or answer, which then scores 1 against another empty one and 0 otherwise.
_NOTHING = [""]
_SECONDARY = frozenset(
    {
        *("C0002978", "C0040405", "C0024485", "C0032743", "C0041618", "C1306645", "C1140618"),
        *("C0037949", "C0030797", "C0023216", "C0037303", "C0817096", "C0006141", "C0000726"),
    }
)


def secondary_concepts(edition: int | None) -> frozenset[str]:
    """The modalities and body regions that secondary F1 covers."""
    return _SECONDARY | {"C0920367"} if edition is None or edition >= 2025 else _SECONDARY


def concept_set(concepts: Iterable[str], within: frozenset[str] | None = None) -> list[str]:
    found = {concept.upper() for concept in concepts}
    return sorted(found if within is None else found & within)


class _Overlap(PairScorer):
    def __init__(self, truth: list[list[str]], answers: list[list[str]]) -> None:
        counts = next(count_ngrams(truth + answers, 1))
        # A word's k-th use in a text gets its own column, which turns the clipped overlap into a product.
        layers = [shared_columns(counts[: len(truth)], counts[len(truth) :])]
        while layers[-1][0].nnz:
            layers.append(shared_columns(*(side - (side > 0) for side in layers[-1])))
        self._truth, self._answers = (
            scipy.sparse.hstack([layer > 0 for layer in side], format="csr", dtype=np.float64)
            for side in zip(*layers, strict=True)
        )
        self._truth_sizes, self._answer_sizes = lengths(truth), lengths(answers)

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        common = paired_sums(lambda a, b: a.multiply(b), self._truth, images, self._answers, answers)
        return np.asarray(2 * common / np.maximum(self._truth_sizes[images] + self._answer_sizes[answers], 1))

    def exact_means(self, answers: Indices) -> tuple[Floats, Floats] | None:
        truth = self._truth, self._truth_sizes
        chosen = self._answers[answers], self._answer_sizes[answers]
        return _mean_against(*truth, *chosen), _mean_against(*chosen, *truth)


def _mean_against(bags: Counts, sizes: Indices, others: Counts, other_sizes: Indices) -> Floats:
    """Each bag's mean score against `others`. Those of one size share a denominator, so they are summed first."""
    total = np.zeros(len(sizes))
    for size in np.unique(other_sizes):
        pooled = others[np.flatnonzero(other_sizes == size)].sum(axis=0)
        total += 2 * (bags @ pooled) / np.maximum(sizes + size, 1)
    return total / len(other_sizes)


class ConceptF1(_Overlap):
    def __init__(
        self, truth: Sequence[Truth], answers: Sequence[Iterable[str]], within: frozenset[str] | None = None
    ) -> None:
        super().__init__(
            [concept_set(concepts, within) or _NOTHING for concepts in truth],
            [concept_set(concepts, within) or _NOTHING for concepts in answers],
        )


class CaptionOverlap(_Overlap):
    """The overlap of what `_words` finds in a caption and in its best reference."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str]) -> None:
        self._references = References(truth)
        super().__init__(list(map(self._words, self._references.texts)), list(map(self._words, answers)))

    @abstractmethod
    def _words(self, text: str) -> list[str]: ...

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        references, answers, starts = self._references.expand(images, answers)
        return np.maximum.reduceat(super().__call__(references, answers), starts)

    def exact_means(self, answers: Indices) -> tuple[Floats, Floats] | None:
        return super().exact_means(answers) if self._references.counts.max() == 1 else None


class Rouge1(CaptionOverlap):
    """The F score of Google's `rouge-score`, with no stemmer."""

    def __init__(
        self, truth: Sequence[Truth], answers: Sequence[str], *, any_script: bool = True, accents: bool = True
    ) -> None:
        self._split = partial(rouge_words, any_script=any_script, accents=accents)
        super().__init__(truth, answers)

    def _words(self, text: str) -> list[str]:
        return self._split(text) or ([] if text_2023(text) else _NOTHING)
