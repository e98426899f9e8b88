"""The tagger's LightningModule."""

from torch import Tensor

from medcap.errors import MedcapError
from medcap.inference import TaggerPredictor
from medcap.losses import MultiLabelLoss
from medcap.models import Features
from medcap.training.batches import Batch
from medcap.training.module import BaseModule


class TaggerModule(BaseModule):
    """Trains a multi-label classifier, and logs its pooling's exponent."""

    predictor: TaggerPredictor

    def check(self) -> None:
        if not isinstance(self.loss, MultiLabelLoss):
            raise MedcapError("The tagger needs a multi-label loss: loss=bce or loss=asymmetric.")

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        head, images = self.predictor.head, batch.share.total_examples
        self.watched["tagger/exponent"] = head.exponent.detach().clone()
        present = self.predictor.decision.presence(batch.ids)
        embedded = head.embed(features["grid"])
        terms = {"concepts": self.loss(head.classify(embedded), present) / images}
        # The optimiser's weight decay would also shrink the exponent and the encoder, and not fade with more data.
        if penalty := self.predictor.penalty / batch.share.training_examples:
            # A channel's mean square is 1 while the encoder is frozen. One that trains would enlarge its features
            # to get round the penalty, and then memorise the labels.
            squares = features.size if self.state.frozen else embedded.square().sum(0)
            terms["penalty"] = (head.weight.square().sum(0) * squares).sum() * (penalty / 2 / images)
        return terms
