"""A multi-label classifier: one sigmoid for each concept, and one softmax for each choice column."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from medcap.contracts import Evidence, Prediction, Task
from medcap.features.examples import Examples
from medcap.inference.choice_decision import ChoiceValues, choice_token
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.memory import informative, teaches
from medcap.inference.predictors.base import STANDARDISER_IMAGES
from medcap.inference.predictors.classifier import Classifier
from medcap.models import Encoder, Features, TaggerHead
from medcap.ranges import check_range
from medcap.search import Search
from medcap.text import Codec


class TaggerPredictor(Classifier):
    """`penalty` weighs half the head's squared weights against the loss summed over the training images."""

    encoder: Encoder
    kinds = ("grid",)
    calibrated = ("decision.", "choice_decision.", *Classifier.calibrated)

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        codec: Codec,
        exponent: float,
        dropout: float,
        penalty: float,
        thresholds: str,
        search: Search | None = None,
        choice_values: ChoiceValues | None = None,
        has_labels: bool = True,
        risk: float | None = None,
    ) -> None:
        super().__init__(task, encoder, choice_values, has_labels, risk)
        check_range("model.penalty", penalty, 0, 10**9)
        check_range("model.exponent", exponent, 1, 100)
        self.codec, self.penalty = codec, penalty
        self.decision = ConceptDecision(task, codec, search, thresholds)
        self.sizes = [len(self.decision.names), *self.choice_decision.sizes]
        """The head's outputs: the concepts, then each choice column's values."""
        self.head = TaggerHead(encoder.spec.width("grid"), sum(self.sizes), exponent, dropout)

    def fit(self, train: Examples, val: Examples) -> None:
        labelled = [record for record in train.records if record.concepts is not None]
        counts = self.decision.incidence(train.truths(self.task)).sum(axis=0)
        known = len(labelled) - self.decision.incidence([own.unknown for own in labelled]).sum(axis=0)
        shares = self.choice_decision.frequencies(
            self.choice_decision.indices([r.choices for r in train.records])
        )
        # The head starts from log-odds, and a softmax should start from the log of each value's share.
        starts = [torch.from_numpy((counts + 0.5) / (known + 1)), *(own.log().sigmoid() for own in shares)]
        self.head.fit((features["grid"] for features in train.sample(STANDARDISER_IMAGES)), torch.cat(starts))

    def calibrate_proposals(self, val: Examples) -> None:
        def rate(features: Features) -> tuple[Ratings, list[Tensor]]:
            logits, columns = self._logits(features)
            return Ratings.of(logits), [own.cpu() for own in columns]

        val = informative(val, self.task, or_choices=True)
        ratings, columns = zip(*val.map(rate, "Tuning thresholds"), strict=True)
        values = self.choice_decision.indices([record.choices for record in val.records])
        for column, batches in enumerate(zip(*columns, strict=True)):
            self.choice_decision.fit(column, torch.cat(batches), values[:, column])
        rows = [row for row, own in enumerate(val.records) if teaches(own, self.task, val.skip_empty)]
        if self.has_labels and rows:
            labelled = val.subset(rows)
            self.decision.fit(
                Ratings(*(part[rows] for part in Ratings.join(ratings))),
                labelled.truths(self.task),
                skip_empty=val.skip_empty,
                unknown=[record.unknown for record in labelled.records],
            )

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        logits, columns = self._logits(features)
        predictions: list[Prediction] = self.choice_decision(self.decision(logits), columns)
        if explain:
            pairs = zip(predictions, features["grid"], strict=True)
            predictions = [replace(found, evidence=self._evidence(found, grid)) for found, grid in pairs]
        return predictions

    def label_thresholds(self) -> dict[str, float]:
        return self._with_risk(self.decision.named_thresholds())

    def _rate(self, features: Features, keys: Sequence[str]) -> NDArray[np.float32]:
        return self.decision.probabilities(self._logits(features)[0], keys)

    def _logits(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        concepts, *columns = self.head(features["grid"]).split(self.sizes, dim=1)
        return concepts, columns

    def _evidence(self, found: Prediction, grid: Tensor) -> tuple[Evidence, ...]:
        """Class activation maps, cut to the regions that add more than the mean region, and summing to 1."""
        outputs = {name: self.decision.names.index(name) for name in found.concepts or ()}
        for (column, values), first in zip(self.choice_values.items(), accumulate(self.sizes), strict=False):
            outputs[choice_token(column, found.choices[column])] = first + values.index(found.choices[column])
        names, concepts = list(outputs), torch.tensor(list(outputs.values()), dtype=torch.long)
        maps = self.head.activation_maps(grid, concepts.to(grid.device, non_blocking=True))
        maps = (maps - maps.mean(1, keepdim=True)).clamp(min=1e-20)
        maps = (maps / maps.sum(1, keepdim=True)).unflatten(1, self.encoder.spec.grid)
        box, in_square = self.encoder.framing.box, not self.encoder.framing.stretch
        return tuple(
            Evidence(name, own, box, in_square=in_square)
            for name, own in zip(names, maps.cpu().numpy(), strict=True)
        )
