"""Concepts from kernel ridge regression on frozen features, fitted in closed form."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn.functional import softplus

from medcap.contracts import Prediction, Task
from medcap.features.examples import Examples
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.memory import informative
from medcap.inference.predictors.base import Predictor
from medcap.inference.ridge import KernelRidge
from medcap.models import Encoder, Features
from medcap.search import Search
from medcap.text import Codec

log = logging.getLogger(__name__)
MOST_CONCEPTS = 8192
"""The fit holds several arrays of landmarks by concepts, so only this many of the commonest get a score."""
SOFTNESS = 0.02
NEIGHBOURS_SHOWN = 5


class KernelPredictor(Predictor):
    """Kernel ridge regression to concepts. It is tuned on held-out training groups, never on validation."""

    holds_training_data = True

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        codec: Codec,
        penalty: float | Sequence[float],
        landmarks: int,
        search: Search | None = None,
    ) -> None:
        super().__init__(task, encoder)
        self.decision = ConceptDecision(task, codec, search, thresholds="shared")
        self.head = KernelRidge(task, encoder.spec, penalty, landmarks)
        self.kinds = self.head.kinds

    def fit(self, train: Examples, val: Examples) -> None:
        train = informative(train, self.task)
        truths = train.truths(self.task)
        if (concepts := len(self.decision.names)) > MOST_CONCEPTS:
            log.info("Of %d concepts, only the %d commonest can be predicted.", concepts, MOST_CONCEPTS)
        rows, scores = self.head.fit(train, self.decision.incidence(truths)[:, :MOST_CONCEPTS])
        self.decision.fit(
            Ratings.of(_logits(scores)), [truths[row] for row in rows], skip_empty=train.skip_empty
        )

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        predictions: list[Prediction] = self.decision(_logits(self.head(features)))
        if not explain:
            return predictions
        nearest = self.head.memory.nearest(self.head.memory(features), NEIGHBOURS_SHOWN)
        return [replace(found, neighbours=own) for found, own in zip(predictions, nearest, strict=True)]


def _logits(scores: Tensor) -> Tensor:
    """The log-odds of a regression's scores. A soft clamp to between 0 and 1 keeps the order of those outside."""
    scores = scores.double() / SOFTNESS
    return softplus(scores).log() - softplus(1 / SOFTNESS - scores).log()
