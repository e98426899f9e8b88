"""The tagger's LightningModule."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.inference import TaggerPredictor
from medcap.inference.choice_decision import UNKNOWN
from medcap.losses import MultiLabelLoss
from medcap.models import Features
from medcap.text.codecs import SPECIALS
from medcap.training.batches import Batch, Target
from medcap.training.module import BaseModule

SURELY_ABSENT = -100.0
"""The logit that stands in for an unknown label's. It costs nothing and has no gradient."""


class TaggerModule(BaseModule):
    """Trains a multi-label classifier, and logs its pooling's exponent."""

    predictor: TaggerPredictor

    def check(self) -> None:
        if not isinstance(self.loss, MultiLabelLoss):
            raise MedcapError("The tagger needs a multi-label loss: loss=bce or loss=asymmetric.")

    def targets(self, records: Sequence[Record]) -> list[list[Target]]:
        plain, predictor = super().targets(records), self.predictor
        if not predictor.choice_values and not any(record.unknown for record in records):
            return plain
        values = predictor.choice_decision.indices([record.choices for record in records]).tolist()
        doubts = predictor.decision.incidence([record.unknown for record in records]).tolil().rows
        extras = (
            {
                "choices": own,
                "unknown": [len(SPECIALS) + i for i in doubt],
                "unlabelled": [record.concepts is None],
            }
            for record, own, doubt in zip(records, values, doubts, strict=True)
        )
        return [[one._replace(extras=more) for one in own] for own, more in zip(plain, extras, strict=True)]

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        head, images = self.predictor.head, batch.share.total_examples
        self.watched["tagger/exponent"] = head.exponent.detach().clone()
        presence, embedded = self.predictor.decision.presence, head.embed(features["grid"])
        logits, *columns = head.classify(embedded).split(self.predictor.sizes, dim=1)
        terms = {}
        if extras := batch.extras:
            logits = logits.masked_fill(
                presence(extras["unknown"]) | extras["unlabelled"].bool(), SURELY_ABSENT
            )
        if self.predictor.has_labels:
            terms["concepts"] = self.loss(logits, presence(batch.ids)) / images
        if extras and columns:
            pairs = zip(columns, extras["choices"].T, strict=True)
            losses = [cross_entropy(*pair, ignore_index=UNKNOWN, reduction="sum") for pair in pairs]
            terms["choices"] = torch.stack(losses).sum() / images
        # The optimiser's weight decay would also shrink the exponent and the encoder, and not fade with more data.
        if penalty := self.predictor.penalty / batch.share.training_examples:
            # A channel's mean square is 1 while the encoder is frozen. One that trains would enlarge its features
            # to get round the penalty, and then memorise the labels.
            squares = features.size if self.state.frozen else embedded.square().sum(0)
            terms["penalty"] = (head.weight.square().sum(0) * squares).sum() * (penalty / 2 / images)
        return terms
