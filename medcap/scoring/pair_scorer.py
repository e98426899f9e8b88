"""The interface of every score, so that shuffles and baselines are written once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Truth

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]


class PairScorer(ABC):
    """Scores any of a list of answers against any of a list of truths."""

    pair_budget = 200_000
    """About how many pairs may be scored to estimate the mean under shuffling."""

    @abstractmethod
    def __call__(self, images: Indices, answers: Indices) -> Floats:
        """The score of each `answers[k]` against the truth of `images[k]`."""

    def table(self, images: int, answers: int) -> Floats:
        """[answers, images]: the score of every answer against every image."""
        rows, columns = np.indices((answers, images)).reshape(2, -1)
        return self(columns, rows).reshape(answers, images)

    def parts(self, images: Indices, answers: Indices) -> dict[str, Floats]:
        """Further values of these pairs by name, whose means are reported beside the score."""
        return {}

    def exact_means(self, answers: Indices) -> tuple[Floats, Floats] | None:
        """Each image's mean over `answers` and each one's mean over all images, if a closed form exists."""
        return None


class References:
    """Every image's reference captions in one flat list."""

    def __init__(self, truth: Sequence[Truth]) -> None:
        self.texts = [text for references in truth for text in references]
        self.counts = np.array([len(references) for references in truth], dtype=np.intp)
        self.firsts = np.cumsum(self.counts) - self.counts

    def expand(self, images: Indices, answers: Indices) -> tuple[Indices, Indices, Indices]:
        """One (reference, answer) pair for each reference of each image, and each image's first pair."""
        counts = self.counts[images]
        starts = np.cumsum(counts) - counts
        references = np.repeat(self.firsts[images] - starts, counts) + np.arange(counts.sum())
        return references, np.repeat(answers, counts), starts
