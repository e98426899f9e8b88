"""A multi-label classifier: one sigmoid for each concept."""

from dataclasses import replace

import torch
from torch import Tensor

from medcap.contracts import Evidence, Prediction, Task
from medcap.features.examples import Examples
from medcap.features.pixels import crop_box
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.memory import informative
from medcap.inference.predictors.base import STANDARDISER_IMAGES, Predictor
from medcap.models import Encoder, Features, TaggerHead
from medcap.ranges import check_range
from medcap.search import Search
from medcap.text import Codec


class TaggerPredictor(Predictor):
    """`penalty` weighs half the head's squared weights against the loss summed over the training images."""

    encoder: Encoder
    kinds = ("grid",)
    calibrated = ("decision.",)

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
    ) -> None:
        super().__init__(task, encoder)
        check_range("model.penalty", penalty, 0, 10**9)
        check_range("model.exponent", exponent, 1, 100)
        self.codec, self.penalty = codec, penalty
        self.decision = ConceptDecision(task, codec, search, thresholds)
        self.head = TaggerHead(encoder.spec.width("grid"), len(self.decision.names), exponent, dropout)

    def fit(self, train: Examples, val: Examples) -> None:
        counts = torch.from_numpy(self.decision.incidence(train.truths(self.task)).sum(axis=0))
        grids = (features["grid"] for features in train.sample(STANDARDISER_IMAGES))
        self.head.fit(grids, (counts + 0.5) / (len(train) + 1))

    def calibrate(self, val: Examples) -> None:
        val = informative(val, self.task)
        ratings = val.map(lambda features: Ratings.of(self.head(features["grid"])), "Tuning thresholds")
        self.decision.fit(Ratings.join(ratings), val.truths(self.task), skip_empty=val.skip_empty)

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        predictions: list[Prediction] = self.decision(self.head(features["grid"]))
        if explain:
            pairs = zip(predictions, features["grid"], strict=True)
            predictions = [replace(found, evidence=self._evidence(found, grid)) for found, grid in pairs]
        return predictions

    def _evidence(self, found: Prediction, grid: Tensor) -> tuple[Evidence, ...]:
        """Class activation maps, cut to the regions that add more than the mean region, and summing to 1."""
        names = found.concepts or ()
        concepts = torch.tensor([self.decision.names.index(name) for name in names], dtype=torch.long)
        maps = self.head.activation_maps(grid, concepts.to(grid.device, non_blocking=True))
        maps = (maps - maps.mean(1, keepdim=True)).clamp(min=1e-20)
        maps = (maps / maps.sum(1, keepdim=True)).unflatten(1, self.encoder.spec.grid)
        box = crop_box(self.encoder.resize, self.encoder.image_size)
        return tuple(Evidence(name, own, box) for name, own in zip(names, maps.cpu().numpy(), strict=True))
