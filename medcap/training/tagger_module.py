"""The tagger's LightningModule."""

from torch import Tensor

from medcap.errors import MedcapError
from medcap.inference import TaggerPredictor
from medcap.losses import MultiLabelLoss
from medcap.models import Features
from medcap.training.batches import Batch
from medcap.training.module import BaseModule


class TaggerModule(BaseModule):
    """It logs the pooling's exponent."""

    predictor: TaggerPredictor

    def check(self) -> None:
        if not isinstance(self.loss, MultiLabelLoss):
            raise MedcapError("The tagger needs a multi-label loss: loss=bce or loss=asymmetric.")

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        head, images = self.predictor.head, batch.share.total_examples
        self.watched["tagger/exponent"] = head.exponent.detach().clone()
        present = self.predictor.decision.presence(batch.ids)
        terms = {"concepts": self.loss(head(features["grid"]), present) / images}
        # The optimiser's weight decay would also shrink the exponent and the encoder, and not fade with more data.
        if penalty := self.predictor.penalty / len(self.data.targets):
            terms["penalty"] = head.weight.square().sum() * (penalty / 2 * features.size / images)
        return terms
