"""The LightningModule that trains a vision-language model's adapter."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.inference import VlmPredictor
from medcap.models import Features
from medcap.training.batches import Batch, Example
from medcap.training.sequence_modules import SequenceModule


class VlmModule(SequenceModule):
    """Teacher forcing on the caption alone. Each example names its record, which retrieval must leave out."""

    predictor: VlmPredictor
    _records: Sequence[Record] = ()

    def check(self) -> None:
        super().check()
        if not len(self.predictor.decoder.adapter):
            raise MedcapError(
                "decoder.rank=0 leaves nothing to train. Use experiment=vlm_zero_shot or experiment=vlm_retrieval."
            )

    def targets(self, records: Sequence[Record]) -> list[list[Example]]:
        self._records = records
        return [
            [target._replace(extras={"record": [place]}) for target in examples]
            for place, examples in enumerate(super().targets(records))
        ]

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        assert batch.extras is not None
        records = tuple(self._records[place] for place in batch.extras["record"][:, 0].tolist())
        return super().terms(self.predictor.prepared(replace(features, records=records)), batch)
