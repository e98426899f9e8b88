"""The LightningModules of the two papers' models."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import SequencePredictor
from medcap.losses import SelfCriticalLoss, SequenceLoss
from medcap.models import Decoded, Features
from medcap.models.decoders.base import step_mask
from medcap.training.batches import Batch
from medcap.training.module import BaseModule
from medcap.training.self_critical import SelfCritical


class SequenceModule(BaseModule):
    """Teacher forcing or self-critical training, for any decoder."""

    predictor: SequencePredictor
    _critic: SelfCritical | None = None

    def check(self) -> None:
        if isinstance(self.loss, SelfCriticalLoss):
            self._critic = SelfCritical(self.predictor, self.loss, self.score, self.rules)
            return
        if not isinstance(self.loss, SequenceLoss):
            raise MedcapError(
                "This model needs a sequence loss: loss=standard, weighted, no_alpha, token_mean or self_critical."
            )
        if self.loss.regulariser and not self.predictor.decoder.attends:
            raise MedcapError(
                "This loss regularises attention, and this decoder has none. "
                "Use loss=token_mean or loss=no_alpha, or an attention decoder, as model=attn_lstm has."
            )

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        if self._critic is not None:
            return self._critical_terms(self._critic, features, batch)
        decoded, targets = self.predictor.teacher_forced(features, batch.ids, batch.lengths)
        self.observe(decoded, batch)
        terms: dict[str, Tensor] = self.loss(
            decoded.logits,
            decoded.attention,
            targets,
            step_mask(batch.lengths + 1, targets.shape[1]),
            longest=self.predictor.codec.longest,
            images=batch.share.total_examples,
            tokens=batch.share.total_ids + batch.share.total_examples,
        )
        return terms

    def _critical_terms(self, critic: SelfCritical, features: Features, batch: Batch) -> dict[str, Tensor]:
        loss, watched = critic.step(features, batch, self.data)
        self.watched |= watched
        if not (weight := critic.loss.cross_entropy):
            return {"self_critical": loss}
        decoded, targets = self.predictor.teacher_forced(features, batch.ids, batch.lengths)
        wanted = targets[step_mask(batch.lengths + 1, targets.shape[1])]
        total = cross_entropy(decoded.logits.float(), wanted, reduction="sum")
        tokens = batch.share.total_ids + batch.share.total_examples
        return {"self_critical": loss, "cross_entropy": weight * total / tokens}

    def review(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> None:
        if self._critic is not None:
            self._critic.check_collapse(records, [own.answer for own in predictions], self.data)

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        """Note whatever is worth watching in this kind of decoder."""


class AttentionModule(SequenceModule):
    """The 2019 attention model. It logs how open the visual gate is, and how sharp the attention."""

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        steps = (batch.lengths + 1).sum()
        if decoded.attention is not None:
            self.watched["attention/peak"] = decoded.attention.detach().amax(-1).sum() / steps
        if decoded.gate is not None:
            self.watched["attention/gate"] = decoded.gate.detach().float().sum() / steps


class NicModule(SequenceModule):
    """The 2017 captioner. It logs how sure the language model is of its next word."""

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        logits = decoded.logits.detach()[:64].float()
        self.watched["decoder/confidence"] = logits.softmax(-1).amax(-1).mean()
