"""Concepts and choice columns from kernel ridge regression on frozen features, fitted in closed form."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import softplus

from medcap.contracts import Prediction, Task
from medcap.features.examples import Examples
from medcap.inference.choice_decision import UNKNOWN, ChoiceValues
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.memory import informative, teaches
from medcap.inference.predictors.classifier import Classifier
from medcap.inference.ridge import KernelRidge
from medcap.models import Encoder, Features
from medcap.search import Search
from medcap.text import Codec

log = logging.getLogger(__name__)
MOST_CONCEPTS = 8192
"""The fit holds several arrays of landmarks by concepts, so only this many of the commonest get a score."""
SOFTNESS = 0.02
SHARPNESS = 6
"""Turns the scores of a column's values, from about 0 to 1, into logits that need a temperature near 1."""
NEIGHBOURS_SHOWN = 5


class KernelPredictor(Classifier):
    """Kernel ridge regression to concepts and values. It is tuned on held-out training groups.

    Only a `risk` reads validation.
    """

    holds_training_data = True

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        codec: Codec,
        penalty: float | Sequence[float],
        landmarks: int,
        search: Search | None = None,
        choice_values: ChoiceValues | None = None,
        has_labels: bool = True,
        risk: float | None = None,
    ) -> None:
        super().__init__(task, encoder, choice_values, has_labels, risk)
        self.decision = ConceptDecision(task, codec, search, thresholds="shared")
        self.head = KernelRidge(task, encoder.spec, penalty, landmarks)
        self.kinds = self.head.kinds

    def fit(self, train: Examples, val: Examples) -> None:
        train = informative(train, self.task, or_choices=True)
        records, truths = train.records, train.truths(self.task)
        if (concepts := len(self.decision.names)) > MOST_CONCEPTS:
            log.info("Of %d concepts, only the %d commonest can be predicted.", concepts, MOST_CONCEPTS)
        unlabelled = frozenset(
            i for i, own in enumerate(records) if not teaches(own, self.task, train.skip_empty)
        )
        doubts = self.decision.incidence([own.unknown for own in records])[:, :MOST_CONCEPTS].T.tolil().rows
        targets = [self.decision.incidence(truths)[:, :MOST_CONCEPTS]]
        unknown = [unlabelled.union(rows) if rows else unlabelled for rows in doubts]
        values = self.choice_decision.indices([own.choices for own in records])
        for own, size in zip(values.T.numpy(), self.choice_decision.sizes, strict=True):
            filled = np.flatnonzero(own != UNKNOWN)
            targets.append(sparse.csr_array((np.ones(len(filled)), (filled, own[filled])), (len(own), size)))
            unknown += [frozenset(np.flatnonzero(own == UNKNOWN).tolist())] * size
        rows, scores = self.head.fit(train, sparse.hstack(targets, format="csr"), unknown)
        logits, columns = self._logits(scores)
        for column, own in enumerate(columns):
            self.choice_decision.fit(column, own, values[rows, column])
        if places := [place for place, row in enumerate(rows) if row not in unlabelled]:
            self.decision.fit(
                Ratings.of(logits.cpu()[places]),
                [truths[rows[place]] for place in places],
                skip_empty=train.skip_empty,
                unknown=[records[rows[place]].unknown for place in places],
            )

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        logits, columns = self._logits(self.head(features))
        predictions: list[Prediction] = self.choice_decision(self.decision(logits), columns)
        if not explain:
            return predictions
        memory = self.head.memory
        nearest = map(memory.with_choices, memory.nearest(memory(features), NEIGHBOURS_SHOWN))
        return [replace(found, neighbours=own) for found, own in zip(predictions, nearest, strict=True)]

    def known_labels(self) -> list[str]:
        return self.decision.names[:MOST_CONCEPTS]

    def label_thresholds(self) -> dict[str, float]:
        return self._with_risk(self.decision.named_thresholds())

    def _rate(self, features: Features, keys: Sequence[str]) -> NDArray[np.float32]:
        return self.decision.probabilities(self._logits(self.head(features))[0], keys)

    def _logits(self, scores: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The concepts' logits, and those of each choice column's values."""
        sizes = self.choice_decision.sizes
        concepts, *columns = scores.split([scores.shape[1] - sum(sizes), *sizes], dim=1)
        return _log_odds(concepts), [SHARPNESS * own for own in columns]


def _log_odds(scores: Tensor) -> Tensor:
    """The log-odds of a regression's scores. A soft clamp to between 0 and 1 keeps the order of those outside."""
    scores = scores.double() / SOFTNESS
    return softplus(scores).log() - softplus(1 / SOFTNESS - scores).log()
