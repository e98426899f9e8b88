"""The tagger's LightningModule."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.inference import TaggerPredictor
from medcap.losses import MultiLabelLoss
from medcap.models import Features
from medcap.models.cpu_kernels import inferring
from medcap.text.codecs import SPECIALS
from medcap.training.batches import Batch, Example
from medcap.training.module import BaseModule

SURELY_ABSENT = -100.0
"""The logit that stands in for an unknown label's. It costs nothing and has no gradient."""


class TaggerModule(BaseModule):
    """Trains a multi-label classifier, and logs its pooling's exponent."""

    predictor: TaggerPredictor

    def check(self) -> None:
        if not isinstance(self.loss, MultiLabelLoss):
            raise MedcapError("The tagger needs a multi-label loss: loss=bce or loss=asymmetric.")

    def on_train_start(self) -> None:
        super().on_train_start()
        if not self.state.step and self.next_epoch_is_frozen():
            self._fit_pooling(cache=True)

    def on_validation_epoch_start(self) -> None:
        if self._validates_training() and not self.state.frozen:
            self._fit_pooling(cache=False)
        super().on_validation_epoch_start()

    def _fit_pooling(self, *, cache: bool) -> None:
        """The slice pooling takes no gradient step, so it is fitted again whenever the encoder has moved."""
        if (pooling := self.predictor.pooling) is not None:
            self.share_statistics()
            store, needs = replace(self.data.store, world=self.world), self.predictor.needs()
            with inferring(self.predictor):
                pooling.fit(store.open(needs, self.data.records["train"], cache=cache))

    def targets(self, records: Sequence[Record]) -> list[list[Example]]:
        plain, predictor = super().targets(records), self.predictor
        if not predictor.heads and not any(record.unknown for record in records):
            return plain
        codes = [head.codes(record.values for record in records).tolist() for head in predictor.heads]
        doubts = predictor.decision.incidence([record.unknown for record in records]).tolil().rows
        extras = (
            {
                "columns": [column[at] for column in codes],
                "unknown": [len(SPECIALS) + i for i in doubt],
                "unlabelled": [int(record.concepts is None)],
            }
            for at, (record, doubt) in enumerate(zip(records, doubts, strict=True))
        )
        return [
            [one._replace(extras=more) for one in examples]
            for examples, more in zip(plain, extras, strict=True)
        ]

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
        if self.predictor.targets.has_labels:
            terms["concepts"] = self.loss(logits, presence(batch.ids)) / images
        if extras and columns:
            losses: dict[str, list[Tensor]] = {}
            for column, outputs, codes in zip(
                self.predictor.heads, columns, extras["columns"].T, strict=True
            ):
                losses.setdefault(f"{column.column.kind}s", []).append(column.loss(outputs, codes))
            terms |= {name: torch.stack(sums).sum() / images for name, sums in losses.items()}
        # The optimiser's weight decay would also shrink the exponent and the encoder, and not fade with more data.
        if penalty := self.predictor.penalty / batch.share.training_examples:
            # A channel's mean square is 1 while the encoder is frozen. One that trains would enlarge its features
            # to get round the penalty, and then memorise the labels.
            squares = features.size if self.state.frozen else embedded.square().sum(0)
            terms["penalty"] = (head.weight.square().sum(0) * squares).sum() * (penalty / 2 / images)
        return terms
