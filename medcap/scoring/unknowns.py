"""Leaves an image's unknown labels out of any answer that is scored against it."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import numpy as np

from medcap.contracts import Answer
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer

Unknown: TypeAlias = Sequence[Collection[str]]
"""Each image's labels that are neither present nor absent."""


def without_unknown(answer: Answer, unknown: Collection[str]) -> Answer:
    if isinstance(answer, str) or not unknown:
        return answer
    keys = {label.upper() for label in unknown}
    return tuple(label for label in answer if label.upper() not in keys)


class KnownLabelsOnly(PairScorer):
    """A shuffled or image-blind answer loses the unknown labels of the image that receives it, as its own does."""

    pair_budget = 50_000

    def __init__(
        self,
        build: Callable[[Sequence[Answer]], PairScorer],
        answers: Sequence[Answer],
        unknown: Unknown,
    ) -> None:
        self._build, self._answers, self._unknown = build, answers, unknown

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        kinds: dict[Answer, int] = {}
        pairs = zip(images.tolist(), answers.tolist(), strict=True)
        kept = (without_unknown(self._answers[answer], self._unknown[image]) for image, answer in pairs)
        places = np.array([kinds.setdefault(answer, len(kinds)) for answer in kept], dtype=np.intp)
        return self._build(list(kinds))(images, places)
