"""A multi-label classifier: one sigmoid for each concept, and a head for each further column."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from medcap.contracts import Evidence, Prediction, Task
from medcap.errors import check_range
from medcap.features.examples import Examples, Need
from medcap.features.pixels import Picture
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.heads import with_answers
from medcap.inference.maps import evidence_of, output_names
from medcap.inference.predictor import STANDARDISER_IMAGES, Columns
from medcap.inference.predictors.pooling_classifier import PoolingClassifier
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Encoder, Features, TaggerHead
from medcap.search import Search
from medcap.targets import ColumnTarget, Concepts
from medcap.text import Codec


class TaggerPredictor(PoolingClassifier):
    """A multi-label classifier over the encoder's grid of features.

    `penalty` weighs half the head's squared weights against the loss summed over the training images.
    """

    encoder: Encoder
    kinds = ("grid",)
    learns = (Concepts, ColumnTarget)
    alternative = "model=transformer"
    calibrated = ("decision.", *PoolingClassifier.calibrated)
    calibrates_heads = True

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
        columns: Columns = (),
        has_labels: bool = True,
        risk: float | None = None,
        pooling: str = "mean",
    ) -> None:
        super().__init__(task, encoder, columns, has_labels, risk)
        check_range("model.penalty", penalty, 0, 10**9)
        check_range("model.exponent", exponent, 1, 100)
        self.codec, self.penalty = codec, penalty
        self.decision = ConceptDecision(codec, search, thresholds)
        self.sizes = [len(self.decision.names), *(head.size for head in self.heads)]
        """The head's outputs: the concepts, then each further column's."""
        self.head = TaggerHead(encoder.spec.width("grid"), sum(self.sizes), exponent, dropout)
        self.pooling = SlicePooling.called(pooling, encoder.spec, self.decision.names, self.heads)

    def fit(self, train: Examples, val: Examples) -> None:
        labelled = [record for record in train.records if record.concepts is not None]
        counts = self.decision.incidence(train.truths(self.task)).sum(axis=0)
        known = len(labelled) - self.decision.incidence([record.unknown for record in labelled]).sum(axis=0)
        shares = [head.shares(head.codes(record.values for record in train.records)) for head in self.heads]
        # The head starts from log-odds, and a softmax should start from the log of each value's share.
        starts = [
            torch.from_numpy((counts + 0.5) / (known + 1)),
            *(share.log().sigmoid() for share in shares),
        ]
        self.head.fit((features["grid"] for features in train.sample(STANDARDISER_IMAGES)), torch.cat(starts))

    def calibrate_proposals(self, val: Examples) -> None:
        def rate(features: Features) -> tuple[Ratings, list[Tensor]]:
            logits, columns = self.logits(features)
            return Ratings.of(logits), [outputs.cpu() for outputs in columns]

        val, main = self.informative(val), self.targets_on(val).main
        ratings, columns = zip(*val.map(rate, "Tuning thresholds"), strict=True)
        for head, batches in zip(self.heads, zip(*columns, strict=True), strict=True):
            head.calibrate(torch.cat(batches), head.codes(record.values for record in val.records))
        rows = [row for row, record in enumerate(val.records) if main.is_informative(record)]
        if self.targets.has_labels and rows:
            labelled = val.subset(rows)
            self.decision.fit(
                Ratings(*(part[rows] for part in Ratings.join(ratings))),
                labelled.truths(self.task),
                skip_empty=val.skip_empty,
                unknown=[record.unknown for record in labelled.records],
            )

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        logits, columns = self.logits(features)
        predictions = with_answers(self.heads, self.decision(logits), columns)
        if explain:
            pairs = zip(predictions, features["grid"], strict=True)
            predictions = [replace(found, evidence=self._evidence(found, grid)) for found, grid in pairs]
        return predictions

    def label_thresholds(self) -> dict[str, float]:
        return self._with_risk(self.decision.named_thresholds())

    def _rate(self, features: Features, keys: Sequence[str]) -> NDArray[np.float32]:
        return self.decision.probabilities(self.logits(features)[0], keys)

    def mean_logits(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        concepts, *columns = self.head(features["grid"]).split(self.sizes, dim=1)
        return concepts, columns

    def evidence_for(self, image: Picture, label: str) -> Evidence:
        grid = Need(self.encoder, self.kinds).encode([image])["grid"][0]
        output = torch.tensor(
            [output_names(self.decision.names, self.heads).index(label)], device=grid.device
        )
        return evidence_of(self.encoder, [label], self.head.activation_maps(grid, output))[0]

    def _evidence(self, found: Prediction, grid: Tensor) -> tuple[Evidence, ...]:
        """The class activation map of each answer."""
        outputs = {name: self.decision.names.index(name) for name in found.concepts or ()}
        for head, first in zip(self.heads, accumulate(self.sizes), strict=False):
            outputs[head.column.describe(found)] = first + head.output_of(found)
        names, concepts = list(outputs), torch.tensor(list(outputs.values()), dtype=torch.long)
        maps = self.head.activation_maps(grid, concepts.to(grid.device, non_blocking=True))
        return evidence_of(self.encoder, names, maps)
