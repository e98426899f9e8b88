"""Which of the training captions' statements a model can be sure of, and from what score."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from medcap.contracts import Truth
from medcap.scoring.pair_scorer import Floats
from medcap.text.claims import Vocabulary
from medcap.text.statements import NeutralWords, StatementReader

LEAST_PRECISION = 0.95
LEAST_SCORE = 0.5
FEWEST_IMAGES = 8
MOST_STATEMENTS = 2048


class Sureness:
    """Decides which statements a model is sure of for an image: those that score above their own threshold."""

    def __init__(
        self, reader: StatementReader, statements: Sequence[str], thresholds: Sequence[float]
    ) -> None:
        self.reader, self.statements, self.thresholds = reader, list(statements), list(thresholds)

    @classmethod
    def of(cls, truths: Sequence[Truth], vocabulary: Vocabulary) -> "Sureness":
        """Make one for the commonest statements of these captions. It is sure of none until it is calibrated."""
        reader = StatementReader(vocabulary, NeutralWords.of(vocabulary))
        counts = Counter(statement for truth in truths for statement in reader.made_by(truth))
        common = sorted(
            (statement for statement in counts if counts[statement] >= FEWEST_IMAGES),
            key=lambda s: (-counts[s], s),
        )
        del common[MOST_STATEMENTS:]
        return cls(reader, common, [math.inf] * len(common))

    def targets(self, truths: Sequence[Truth]) -> Any:
        """A sparse array [images, statements], with 1 where one of an image's captions makes the statement."""
        places = {statement: column for column, statement in enumerate(self.statements)}
        made = sparse.lil_array((len(truths), len(places)))
        for row, truth in enumerate(truths):
            for statement in self.reader.made_by(truth) & places.keys():
                made[row, places[statement]] = 1
        return made.tocsr()

    def calibrate(self, scores: Floats, targets: Floats) -> None:
        """Choose each statement's threshold from `scores` and `targets`.

        Both are [images, statements], for images that the scores were not fitted on.
        """
        self.thresholds = list(map(_threshold, scores.T, targets.T))

    def __call__(self, scores: Floats) -> frozenset[str]:
        """The statements that one image's scores make sure."""
        return frozenset(self.statements[column] for column in np.flatnonzero(scores > self.thresholds))

    def to_dict(self) -> dict[str, Any]:
        """Its state as plain values.

        The word lists are included, so that a change to the built-in ones leaves a stored model as it is.
        """
        return {
            "vocabulary": self.reader.vocabulary.to_dict(),
            "neutral": {name: sorted(words) for name, words in self.reader.neutral._asdict().items()},
            "statements": self.statements,
            "thresholds": self.thresholds,
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Sureness":
        vocabulary = Vocabulary(state["vocabulary"], "The checkpoint's claim vocabulary")
        neutral = NeutralWords(**{name: frozenset(words) for name, words in state["neutral"].items()})
        return cls(StatementReader(vocabulary, neutral), state["statements"], state["thresholds"])


def _threshold(scores: Floats, made: Floats) -> float:
    """The lowest score above which there are `FEWEST_IMAGES`, and `LEAST_PRECISION` of them make the statement."""
    order = np.lexsort((made, -scores))
    scores, made = np.append(scores[order], -np.inf), made[order]
    counts = np.arange(1, len(made) + 1)
    passes = (made.cumsum() >= LEAST_PRECISION * counts) & (counts >= FEWEST_IMAGES)
    cuts = np.flatnonzero(passes & (made > 0) & (scores[:-1] > np.maximum(scores[1:], LEAST_SCORE)))
    return max(float(scores[cuts[-1] : cuts[-1] + 2].mean()), LEAST_SCORE) if len(cuts) else math.inf
